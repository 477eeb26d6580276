// Blocks run one after another. A thread runs until it meets others, and the order of blocks, warps
// and lanes keeps changing, so that a missing barrier gives wrong results.
#undef _FORTIFY_SOURCE
#include "support/grid.h"

#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <ucontext.h>

#include "devices/host/loader.h"
#include "support/grid_format.h"

enum {
  WARP = 32,
  MOST_THREADS = 1024,
  MOST_SHARED = 48 << 10,
  STACK_BYTES = 256 << 10,
  POISON = 0xFF
};

struct grid_kernel {
  char name[32];
  int64_t parameter_bytes;
  bool threads_meet;
  grid_function *function;
};

struct grid_module {
  loaded_code code;
  int count;
  grid_kernel kernels[];
};

// ---- Modules.

static bool load_object(grid_module *m, const char *letters) {
  size_t size = strcspn(letters, "\n") / 2;
  unsigned char *object = malloc(size + 1);
  grid_function **functions = (grid_function **)calloc((size_t)m->count + 1, sizeof *functions);
  for (size_t i = 0; object && i < size; i++)
    object[i] = (unsigned char)((letters[2 * i] - 'a') * 16 + letters[2 * i + 1] - 'a');
  if (object && functions) hilo_status_free(load_code(object, size, &m->code));
  if (m->code.entry) m->code.entry((void *const *)functions, NULL, NULL, NULL);
  for (int i = 0; functions && i < m->count; i++) m->kernels[i].function = functions[i];
  free((void *)functions);
  free(object);
  return m->code.entry;
}

grid_module *grid_load(const char *ptx) {
  const char *object = strstr(ptx, GRID_OBJECT_MARK);
  size_t count = 0;
  for (const char *at = ptx; (at = strstr(at, GRID_KERNEL_MARK)); at++) count++;
  grid_module *m = object ? calloc(1, sizeof *m + count * sizeof(grid_kernel)) : NULL;
  if (!m) return NULL;
  for (char *at = (char *)ptx; (at = strstr(at, GRID_KERNEL_MARK));) {
    grid_kernel *k = &m->kernels[m->count++];
    at += strlen(GRID_KERNEL_MARK);
    size_t length = strcspn(at, " ");
    memcpy(k->name, at, length % sizeof k->name);
    k->parameter_bytes = strtol(at + length, &at, 10);
    k->threads_meet = strtol(at, &at, 10);
  }
  if (load_object(m, object + strlen(GRID_OBJECT_MARK))) return m;
  free(m);
  return NULL;
}

void grid_unload(grid_module *module) {
  if (module) unload_code(&module->code);
  free(module);
}

const grid_kernel *grid_find(const grid_module *module, const char *name) {
  for (int i = 0; i < module->count; i++) {
    if (!strcmp(module->kernels[i].name, name)) return &module->kernels[i];
  }
  return NULL;
}

int64_t grid_parameter_bytes(const grid_kernel *kernel) { return kernel->parameter_bytes; }

// ---- Fibers. The compiler's own jumps switch them, since swapcontext() makes a system call. The
// sanitizers must not see these functions, which do not return as they were called.

#define SWITCHES __attribute__((noinline, no_sanitize("address", "thread", "undefined")))

typedef struct processor processor;

typedef struct fiber {
  grid_thread self;  // first, so that the two convert
  processor *processor;
  bool born;
  grid_wait wait;
  uint32_t mask;
  int32_t value, lane, answer;
  void *resume[5];
} fiber;

struct processor {
  char stacks[MOST_THREADS][STACK_BYTES];
  unsigned char shared[MOST_SHARED];
  fiber fibers[MOST_THREADS];
  void *resume[5];
  ucontext_t start;
  const grid_launch *launch;
  unsigned short seed[3];
};

SWITCHES static void jump(void **to) { __builtin_longjmp(to, 1); }

SWITCHES static int32_t pause_fiber(fiber *f, grid_wait reason) {
  f->wait = reason;
  if (!__builtin_setjmp(f->resume)) jump(f->processor->resume);
  return f->answer;
}

SWITCHES static int32_t meet(grid_thread *self, grid_wait reason, uint32_t mask, int32_t value,
                             int32_t lane) {
  fiber *f = (fiber *)self;
  f->mask = mask;
  f->value = value;
  f->lane = lane;
  return pause_fiber(f, reason);
}

static _Thread_local fiber *newborn;

SWITCHES static void live(void) {
  for (fiber *f = newborn;; pause_fiber(f, AT_END))
    f->processor->launch->kernel->function(f->processor->launch->parameters, &f->self,
                                           f->processor->shared);
}

SWITCHES static void resume(processor *p, fiber *f) {
  if (__builtin_setjmp(p->resume)) return;
  if (f->born) jump(f->resume);
  f->born = true;
  newborn = f;
  getcontext(&p->start);
  p->start.uc_stack = (stack_t){.ss_sp = p->stacks[f - p->fibers], .ss_size = STACK_BYTES};
  makecontext(&p->start, live, 0);
  setcontext(&p->start);
}

// ---- Launches.

static bool goes_backwards(processor *p) { return nrand48(p->seed) >> 20 & 1; }

static bool has_lane(uint32_t mask, int lane) { return mask >> lane & 1; }

static bool waits_for_lanes(const fiber *f) { return f->wait > AT_BARRIER && f->wait < AT_END; }

// Lets the lanes in the mask of `lanes[first]` go on, if all have come. Returns any broken rule.
static const char *release_lanes(fiber *lanes, int count, int first) {
  uint32_t mask = lanes[first].mask, votes = 0;
  if (!has_lane(mask, first)) return "a lane is not in its own member mask";
  for (uint32_t rest = mask; rest; rest &= rest - 1) {
    int i = __builtin_ctz(rest);
    if (i >= count || lanes[i].wait != lanes[first].wait || lanes[i].mask != mask) return NULL;
    votes |= (uint32_t)(lanes[i].value != 0) << i;
  }
  for (uint32_t rest = mask; rest; rest &= rest - 1) {
    fiber *f = &lanes[__builtin_ctz(rest)];
    if (f->wait == AT_SHUFFLE && !has_lane(mask, f->lane))
      return "a shuffle reads a lane outside its member mask";
    f->answer = f->wait == AT_SHUFFLE ? lanes[f->lane].value : (int32_t)votes;
    f->wait = NOT_WAITING;
  }
  return NULL;
}

// Runs each lane of a warp up to a barrier of the block, or to its end.
static const char *run_warp(processor *p, fiber *lanes, int count) {
  for (int i = 0; i < count; i++) lanes[i].wait = NOT_WAITING;
  for (;;) {
    bool backwards = goes_backwards(p), ran = false, waiting = false;
    for (int i = 0; i < count; i++) {
      fiber *f = &lanes[backwards ? count - 1 - i : i];
      if (f->wait != NOT_WAITING) continue;
      resume(p, f);
      ran = true;
    }
    for (int i = 0; i < count; i++) {
      if (!waits_for_lanes(&lanes[i])) continue;
      waiting = true;
      const char *fault = release_lanes(lanes, count, i);
      if (fault) return fault;
    }
    if (!waiting) return NULL;
    if (!ran) return "the lanes of a member mask never meet";
  }
}

static const char *run_together(processor *p, int threads) {
  int warps = (threads + WARP - 1) / WARP;
  do {
    bool backwards = goes_backwards(p), any = false;
    for (int i = 0; i < warps; i++) {
      int first = (backwards ? warps - 1 - i : i) * WARP;
      const char *fault =
          run_warp(p, p->fibers + first, threads - first < WARP ? threads - first : WARP);
      if (fault) return fault;
    }
    for (int i = 0; i < threads; i++) {
      if (p->fibers[i].wait != p->fibers->wait) return "part of a block missed a barrier";
      any |= p->fibers[i].value != 0;
    }
    for (int i = 0; i < threads; i++) p->fibers[i].answer = any;
  } while (p->fibers->wait == AT_BARRIER);
  return NULL;
}

static void report(grid_thread *self, int32_t line, int32_t depth, uintptr_t address, int32_t bytes,
                   int32_t element_bytes) {
  const processor *p = ((fiber *)self)->processor;
  if (address - (uintptr_t)p->shared < MOST_SHARED) return;
  uintptr_t offset = address - (uintptr_t)p->stacks[self->thread];
  bool is_local = offset < STACK_BYTES;
  p->launch->observe(p->launch->state,
                     &(grid_event){self->thread, line, depth, is_local, is_local ? offset : address,
                                   bytes, element_bytes});
}

static const char *run_block(processor *p, int32_t block) {
  const grid_launch *l = p->launch;
  int threads = l->threads;
  // On a fiber, local memory is known by its address.
  bool backwards = goes_backwards(p), on_fibers = l->kernel->threads_meet || l->observe;
  for (int i = 0; i < threads; i++) {
    fiber *f = &p->fibers[backwards ? threads - 1 - i : i];
    f->processor = p;
    f->self = (grid_thread){meet, (int32_t)(f - p->fibers), block, (int32_t)l->blocks,
                            .report = l->observe ? report : NULL};
    if (!on_fibers) l->kernel->function(l->parameters, &f->self, p->shared);
  }
  const char *fault = on_fibers ? run_together(p, threads) : NULL;
  for (int i = 0; i < threads && !fault; i++) {
    if (p->fibers[i].self.misaligned) fault = "an address is less aligned than its access says";
  }
  return fault;
}

static _Atomic(processor *) idle;

const char *grid_run_blocks(const grid_launch *launch, int64_t first, int64_t end) {
  enum { WATCHED = 4096 };  // bytes beyond the shared memory
  int64_t shared_bytes = launch->shared_bytes;
  if (launch->blocks < 1 || launch->blocks > INT32_MAX || launch->threads < 1 ||
      launch->threads > MOST_THREADS || shared_bytes > MOST_SHARED)
    return "the launch has an impossible size";
  processor *p = atomic_exchange(&idle, NULL);
  if (!p)
    p = mmap(NULL, sizeof *p, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE,
             -1, 0);
  if (p == MAP_FAILED) return "there is no memory for the threads' stacks";
  p->launch = launch;
  size_t watched =
      (size_t)(shared_bytes + WATCHED < MOST_SHARED ? shared_bytes + WATCHED : MOST_SHARED);
  const char *fault = NULL;
  bool backwards = goes_backwards(p);
  for (int64_t i = 0; i < end - first && !fault; i++) {
    memset(p->shared, POISON, watched);
    fault = run_block(p, (int32_t)(backwards ? end - 1 - i : first + i));
    unsigned char kept = POISON;
    for (size_t j = (size_t)shared_bytes; j < watched; j++) kept &= p->shared[j];
    if (kept != POISON) fault = "a block wrote beyond its shared memory";
  }
  if (!fault) p = atomic_exchange(&idle, p);  // after a fault, fibers may be stuck
  if (p) munmap(p, sizeof *p);
  return fault;
}

const char *grid_run(const grid_kernel *kernel, int64_t blocks, int threads, int64_t shared_bytes,
                     const void *parameters) {
  return grid_run_blocks(
      &(grid_launch){kernel, blocks, threads, shared_bytes, .parameters = parameters}, 0, blocks);
}
