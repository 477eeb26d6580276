#include "devices/cuda/stand_in/problems.h"

#include <assert.h>
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "lapack/lapack.h"

// It ignores HILO_LAPACK, so that a test can take Hilo's own LAPACK away.
void call_lapack(char type, const char *name, const void *const *arguments) {
  char symbol[16];
  snprintf(symbol, sizeof symbol, "%c%s_", type, name);
  void *library = dlopen("liblapack.so.3", RTLD_LAZY);
  void *routine = library ? dlsym(library, symbol) : NULL;
  if (!routine) {
    broken("the stand-in needs liblapack.so.3");
    return;
  }
  uintptr_t words[MOST_WORDS];
  for (int i = 0; i < MOST_WORDS; i++) words[i] = *arguments ? (uintptr_t)*arguments++ : 1;
  call_with_words(routine, words);
}

void *host_work(const problems *p, int *out_count) {
  *out_count = 4 * (p->m + p->n + 16) * (p->m + p->n + 16);
  void *work = calloc((size_t)*out_count, element_bytes('z'));
  assert(work);
  return work;
}

int solve_getrf(const problems *p, void *const *arrays) {
  int info = 0;
  LAPACK(p->type, "getrf", &p->m, &p->n, arrays[0], &p->m, arrays[1], &info);
  return info;
}

// The work is overwritten throughout, so it must overlap no other array.
static CUresult solve_all(const void *arguments) {
  const problems *p = arguments;
  for (int problem = 0; problem < p->count; problem++) {
    void *arrays[MOST_ARRAYS] = {0};
    for (int i = 0; i < MOST_ARRAYS && p->arrays[i].bytes; i++) {
      const device_array *a = &p->arrays[i];
      arrays[i] = a->is_list ? ((void **)a->at)[problem] : (char *)a->at + problem * a->bytes;
    }
    if (p->work && !problem) memset(p->work, 0xFF, p->work_bytes);
    int info = p->solve(p, arrays);
    if (p->info) p->info[problem] = info;
  }
  if (p->work) memset(p->work, 0xFF, p->work_bytes);
  return CUDA_SUCCESS;
}

CUresult queue_problems(CUstream stream, const problems *p) {
  RULE(p->count > 0 && p->m > 0 && p->n > 0, "a problem is empty");
  block *blocks[MOST_ARRAYS + 2];
  size_t used = 0, count = (size_t)p->count;
  for (int i = 0; i < MOST_ARRAYS && p->arrays[i].bytes; i++) {
    const device_array *a = &p->arrays[i];
    blocks[used++] = live_block(a->at, count * (a->is_list ? sizeof(void *) : a->bytes), false);
  }
  RULE((uintptr_t)p->arrays[0].at % element_bytes(p->type) == 0, "a matrix is misaligned");
  if (p->info) blocks[used++] = live_block(p->info, count * sizeof(int), false);
  if (p->work_bytes) blocks[used++] = live_block(p->work, p->work_bytes, false);
  for (size_t i = 0; i < used; i++)
    RULE(blocks[i], "an array leaves the live allocations of this context");
  stand_in.routines++;
  return queue_work(stream, solve_all, p, sizeof *p, blocks, used);
}
