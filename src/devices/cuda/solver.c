#include "devices/cuda/solver.h"

#include <ctype.h>
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

#include "base/integers.h"
#include "compile/target/gpu_abi.h"
#include "devices/cuda/blas.h"
#include "devices/cuda/solver_routines.h"

enum { NAME_BYTES = 48 };

// ---- Finding a function.

static bool is_of_blas(const solver_routine *r) { return !strncmp(r->function, "cublas", 6); }

// Does for cuSOLVER what blas_seek() does for cuBLAS.
static void solver_seek(gpu *g) {
  if (g->solver_library.is_sought) return;
  void *library = open_nvidia_library(g->driver, &kSolverLibrary);
  const char *missing = NULL;
  cuda_solver *out = &g->solver;
  if (library) {
    SOLVER_FUNCTIONS(BIND_FUNCTION)
  }
  g->solver_library.handle = missing ? NULL : library;
  g->solver_library.is_sought = true;
}

// NULL if it is not installed.
static void *library_of(gpu *g, const solver_routine *r) {
  struct sought_library *library = is_of_blas(r) ? &g->blas_library : &g->solver_library;
  if (library->is_sought) return library->handle;
  pthread_mutex_lock(&g->programs_lock);
  is_of_blas(r) ? blas_seek(g) : solver_seek(g);
  pthread_mutex_unlock(&g->programs_lock);
  return library->handle;
}

static bool is_complex(char letter) { return letter == 'c' || letter == 'z'; }
static bool is_double(char letter) { return letter == 'd' || letter == 'z'; }

// Gives a routine's name the spelling that it has for the type with this letter.
static void respell(char *name, char letter) {
  if (!is_complex(letter)) return;
  if (!strncmp(name, "sy", 2)) name[0] = 'h', name[1] = 'e';
  if (!strncmp(name, "or", 2)) name[0] = 'u', name[1] = 'n';
}

static bool serves(const solver_routine *r, const char *symbol) {
  char name[NAME_BYTES];
  size_t length = (size_t)snprintf(name, sizeof name, "%c%s", *symbol, r->routine);
  respell(name + 1, *symbol);
  return strcspn(symbol, "_") == length && !memcmp(name, symbol, length);
}

static void *find_function(gpu *g, const solver_routine *r, char letter, const char *suffix) {
  char name[NAME_BYTES];
  snprintf(name, sizeof name, "%s%s", r->function, suffix);
  char *mark = strchr(name, '?');
  if (mark) {
    *mark = (char)toupper(letter);
    respell(mark + 1, letter);
  }
  void *library = library_of(g, r);
  return library ? dlsym(library, name) : NULL;
}

bool solver_has_routine(gpu *g, const char *symbol) {
  for (int i = 0; i < COUNT_OF(kSolverRoutines); i++) {
    const solver_routine *r = &kSolverRoutines[i];
    if (!r->longest_side && serves(r, symbol)) return find_function(g, r, *symbol, "");
  }
  return false;
}

// ---- Handles.

static hilo_status *solver_status(const gpu *g, cusolverStatus_t result) {
  if (!result) return NULL;
  return status_new(result == CUSOLVER_STATUS_ALLOC_FAILED ? HILO_OUT_OF_MEMORY : HILO_FAILED,
                    "cuSOLVER failed on %s, with status %d", g->device->name, (int)result);
}

void solver_release(queue *q) {
  const cuda_solver *solver = &q->gpu->solver;
  if (q->syevj) solver->cusolverDnDestroySyevjInfo(q->syevj);
  if (q->gesvdj) solver->cusolverDnDestroyGesvdjInfo(q->gesvdj);
  if (q->solver) solver->cusolverDnDestroy(q->solver);
  q->syevj = NULL;
  q->gesvdj = NULL;
  q->solver = NULL;
}

static hilo_status *solver_prepare(queue *q) {
  const cuda_solver *solver = &q->gpu->solver;
  if (q->solver) return NULL;
  cusolverDnHandle_t handle = NULL;
  cusolverStatus_t result;  // without memory, it may also say that it could not initialize
  while ((result = solver->cusolverDnCreate(&handle)) && memory_relieve(q->gpu->device)) continue;
  RETURN_IF_ERROR(solver_status(q->gpu, result));
  q->solver = handle;
  result = solver->cusolverDnSetStream(handle, q->stream);
  if (!result) result = solver->cusolverDnCreateSyevjInfo(&q->syevj);
  if (!result) result = solver->cusolverDnCreateGesvdjInfo(&q->gesvdj);
  if (result) solver_release(q);
  return solver_status(q->gpu, result);
}

// ---- Parameters.

// One call of a function, for `count` problems.
typedef struct invocation {
  queue *queue;
  const solver_call *call;
  const solver_routine *routine;
  char letter;
  int64_t count;
  // By the routine's argument: its array for the first problem, and the addresses of them all.
  char *arrays[MOST_FORTRAN_ARGUMENTS], *lists[MOST_FORTRAN_ARGUMENTS];
  char *work, *host_work;
  int lwork;
  size_t work_bytes, host_bytes;
} invocation;

// A list of words, which starts with the one that is meant.
static size_t word_length(const char *words) { return strcspn(words, " ["); }
static bool is_word(const char *words, const char *word) {
  return word_length(words) == strlen(word) && !memcmp(words, word, strlen(word));
}
static const char *next_word(const char *words) {
  words += strcspn(words, " ");
  return words + (*words == ' ');
}

// Which of the routine's arguments a parameter is, or -1.
static int argument_named(const solver_routine *r, const fortran_call *f, const char *name) {
  if (is_word(name, "info")) return (int)f->argument_count - 1;
  size_t length = word_length(name);
  int number = 0;
  for (const char *word = r->arguments; *word; word = next_word(word), number++) {
    if (word_length(word) == length && !memcmp(word, name, length)) return number;
  }
  return -1;
}

// The libraries number the choices for which LAPACK has letters.
static int32_t translate_value(const char *name, int32_t value) {
  if (is_word(name, "uplo")) return value == 'L' ? CUBLAS_FILL_MODE_LOWER : CUBLAS_FILL_MODE_UPPER;
  if (is_word(name, "side")) return value == 'L' ? CUBLAS_SIDE_LEFT : CUBLAS_SIDE_RIGHT;
  if (is_word(name, "diag")) return value == 'U' ? CUBLAS_DIAG_UNIT : CUBLAS_DIAG_NON_UNIT;
  if (is_word(name, "trans"))
    return value == 'N' ? CUBLAS_OP_N : value == 'T' ? CUBLAS_OP_T : CUBLAS_OP_C;
  if (is_word(name, "jobz"))
    return value == 'N' ? CUSOLVER_EIG_MODE_NOVECTOR : CUSOLVER_EIG_MODE_VECTOR;
  return value;
}

// FUNCTION_bufferSize is given the addresses of the sizes, which it sets.
static uintptr_t parameter_named(invocation *v, const char *name, bool is_sizing) {
  static const float kSingleOne[2] = {1, 0};
  static const _Alignas(16) double kDoubleOne[2] = {1, 0};
  const fortran_call *f = v->call->fortran;
  int i = argument_named(v->routine, f, name);
  if (i >= 0 && f->arguments[i].place == FORTRAN_VALUE)
    return (uintptr_t)translate_value(name, f->arguments[i].number);
  if (i >= 0) return (uintptr_t)(name[word_length(name)] == '[' ? v->lists[i] : v->arrays[i]);
  bool doubles = is_double(v->letter);
  uintptr_t real_type = doubles ? CUDA_R_64F : CUDA_R_32F;
  const struct {
    const char *name;
    uintptr_t value;
  } others[] = {
      {"count", (uintptr_t)v->count},
      {"work", (uintptr_t)v->work},
      {"lwork", is_sizing ? (uintptr_t)&v->lwork : (uintptr_t)v->lwork},
      {"work_bytes", is_sizing ? (uintptr_t)&v->work_bytes : v->work_bytes},
      {"host_work", (uintptr_t)v->host_work},
      {"host_bytes", is_sizing ? (uintptr_t)&v->host_bytes : v->host_bytes},
      {"syevj", (uintptr_t)v->queue->syevj},
      {"gesvdj", (uintptr_t)v->queue->gesvdj},
      {"type", !is_complex(v->letter) ? real_type
               : doubles              ? CUDA_C_64F
                                      : CUDA_C_32F},
      {"real_type", real_type},
      {"one", doubles ? (uintptr_t)kDoubleOne : (uintptr_t)kSingleOne},
  };
  for (i = 0; i < COUNT_OF(others); i++) {
    if (is_word(name, others[i].name)) return others[i].value;
  }
  return 0;
}

static hilo_status *invoke(invocation *v, bool is_sizing) {
  const solver_routine *r = v->routine;
  gpu *g = v->queue->gpu;
  uintptr_t words[MOST_WORDS] = {is_of_blas(r) ? (uintptr_t)v->queue->blas
                                               : (uintptr_t)v->queue->solver};
  int count = 1;
  for (const char *name = is_sizing ? r->sizing : r->parameters; *name; name = next_word(name))
    words[count++] = parameter_named(v, name, is_sizing);
  int result =
      call_with_words(find_function(g, r, v->letter, is_sizing ? "_bufferSize" : ""), words);
  return is_of_blas(r) ? blas_status(g, (cublasStatus_t)result)
                       : solver_status(g, (cusolverStatus_t)result);
}

// ---- Memory.

static char *carve(void *memory, int64_t *end, int64_t bytes) {
  CUdeviceptr start = (CUdeviceptr)round_up((int64_t)address_of(memory) + *end, GPU_ALIGNMENT);
  *end = (int64_t)(start - address_of(memory)) + bytes;
  return memory_at(start);
}

// Places the arrays that are not results, and then the work, in `memory`. Returns their size.
static int64_t lay_out(invocation *v, void *memory) {
  const solver_call *call = v->call;
  int64_t end = 0;
  for (const char *name = v->routine->parameters; *name; name = next_word(name)) {
    int i = argument_named(v->routine, call->fortran, name);
    const fortran_argument *a = i < 0 ? NULL : &call->fortran->arguments[i];
    if (!a || a->place == FORTRAN_VALUE) continue;
    if (a->place == FORTRAN_RESULT) {
      v->arrays[i] = (char *)call->results[a->number] + call->done * a->bytes;
    } else if (a->operand != NO_OPERAND && v->routine->keeps_operands) {
      v->arrays[i] = (char *)call->operands[a->operand] + call->done * a->bytes;
    } else {
      v->arrays[i] = carve(memory, &end, v->count * a->bytes);
    }
    if (name[word_length(name)] == '[')
      v->lists[i] = carve(memory, &end, v->count * (int64_t)sizeof(void *));
  }
  size_t element_bytes = sizeof(float) << (is_double(v->letter) + is_complex(v->letter));
  if (v->lwork) v->work_bytes = (size_t)v->lwork * element_bytes;
  v->work = carve(memory, &end, (int64_t)v->work_bytes);
  return end;
}

// Takes as many of the problems as the call's memory has room for, and at least one.
static hilo_status *choose_count(invocation *v) {
  const solver_call *call = v->call;
  for (;; v->count = divide_up(v->count, 2)) {
    lay_out(v, call->work);
    if (v->routine->sizing) RETURN_IF_ERROR(invoke(v, true));
    if (v->count == 1 || lay_out(v, call->work) <= call->work_bytes) return NULL;
  }
}

static CUresult fill_arrays(arena *scratch, const invocation *v) {
  const solver_call *call = v->call;
  queue *q = v->queue;
  for (int i = 0; i < call->fortran->argument_count; i++) {
    const fortran_argument *a = &call->fortran->arguments[i];
    if (!v->lists[i]) continue;
    char **list = NEW_ARRAY(scratch, char *, v->count);
    for (int64_t problem = 0; problem < v->count; problem++)
      list[problem] = v->arrays[i] + problem * a->bytes;
    RETURN_IF_FAILED(queue_upload(q, v->lists[i], (void *)list, (size_t)v->count * sizeof *list));
  }
  for (int i = 0; i < call->fortran->argument_count; i++) {
    const fortran_argument *a = &call->fortran->arguments[i];
    if (a->operand == NO_OPERAND) continue;
    const char *operand = (const char *)call->operands[a->operand] + call->done * a->bytes;
    if (operand == v->arrays[i]) continue;
    RETURN_IF_FAILED(q->gpu->driver->cuMemcpyDtoDAsync(
        address_of(v->arrays[i]), address_of(operand), (size_t)(v->count * a->bytes), q->stream));
  }
  return CUDA_SUCCESS;
}

// ---- Calls.

static void require(const queue *q, CUresult result) {
  fail_if(gpu_status(q->gpu, result, "run a factorization"));
}

// Whether it finds eigenvalues of a Hermitian matrix, or singular values.
static bool is_spectral(const char *symbol) {
  return strstr(symbol, "evd") || strstr(symbol, "esdd") || strstr(symbol, "esvd");
}

// What the library may use until its work is done.
typedef struct loan {
  queue *queue;
  CUdeviceptr memory;
} loan;

static void end_loan(void *state) {
  const loan *l = state;
  const cuda_driver *d = l->queue->gpu->driver;
  d->cuStreamSynchronize(l->queue->stream);
  if (l->memory) d->cuMemFree(l->memory);
}

// A function that wants more than the call's memory gets an allocation, outside the budget.
static void call_library(arena *scratch, void *state) {
  invocation *v = state;
  queue *q = v->queue;
  fail_if(is_of_blas(v->routine) ? blas_prepare(q) : solver_prepare(q));
  fail_if(choose_count(v));
  int64_t bytes = lay_out(v, v->call->work);
  loan *lent = COPY_ARRAY(scratch, loan, &(loan){.queue = q}, 1);
  if (v->host_bytes) v->host_work = NEW_ARRAY(scratch, char, v->host_bytes);
  bool lends = v->host_bytes || bytes > v->call->work_bytes;
  // The driver's own waits see no cancellation, so they must not have earlier kernels to wait for.
  if (lends || is_spectral(v->call->fortran->symbol)) require(q, queue_drain(q));
  if (lends) arena_defer(scratch, end_loan, lent);
  if (bytes > v->call->work_bytes) {
    CUdeviceptr memory = 0;
    CUresult result;
    while (gpu_made_room(q->gpu, result = q->gpu->driver->cuMemAlloc(&memory, (size_t)bytes)))
      continue;
    require(q, result);
    lay_out(v, memory_at(lent->memory = memory));
  }
  require(q, fill_arrays(scratch, v));
  fail_if(invoke(v, false));
}

// LAPACK finishes the factors of a singular matrix.
static void repeat_singular(arena *scratch, void *state) {
  const invocation *v = state;
  int *statuses = NEW_ARRAY(scratch, int, v->count);
  const char *info = v->arrays[v->call->fortran->argument_count - 1];
  require(v->queue, queue_download(v->queue, statuses, info, (size_t)v->count * sizeof *statuses));
  solver_call one = *v->call;
  for (int64_t i = 0; i < v->count; i++, one.done++) {
    if (!statuses[i]) continue;
    invocation again = {v->queue, &one, v->routine + 1, v->letter, .count = 1};
    fail_if(attempt(call_library, &again));
    require(v->queue, queue_drain(v->queue));
  }
}

static void *host_routine(const char *symbol) {
  void *routine = NULL;
  hilo_status *status = lapack_find(symbol, &routine);
  fail_if(status_prefix(status,
                        is_spectral(symbol)
                            ? "%.*s needs cuSOLVER (pip install nvidia-cusolver), or else "
                              "runs on the host"
                            : "%.*s runs on the host",
                        (int)strcspn(symbol, "_"), symbol));
  return routine;
}

static void call_on_host(arena *scratch, void *state) {
  const invocation *v = state;
  const solver_call *call = v->call;
  const fortran_call *f = call->fortran;
  void *routine = host_routine(f->symbol);
  void *operands[MOST_FORTRAN_ARGUMENTS], *results[MOST_FORTRAN_ARGUMENTS];
  for (int i = 0; i < f->argument_count; i++) {
    const fortran_argument *a = &f->arguments[i];
    size_t size = (size_t)(f->batch * a->bytes);
    if (a->place == FORTRAN_RESULT) results[a->number] = NEW_ARRAY(scratch, char, size);
    if (a->operand == NO_OPERAND) continue;
    operands[a->operand] = NEW_ARRAY(scratch, char, size);
    require(v->queue,
            queue_download(v->queue, operands[a->operand], call->operands[a->operand], size));
  }
  fail_if(lapack_run(routine, f, (const void *const *)operands, results));
  for (int i = 0; i < f->argument_count; i++) {
    const fortran_argument *a = &f->arguments[i];
    if (a->place != FORTRAN_RESULT) continue;
    require(v->queue, queue_upload(v->queue, call->results[a->number], results[a->number],
                                   (size_t)(f->batch * a->bytes)));
  }
}

// A function for batches gives each problem few threads, so it needs enough of them.
static bool suits(const solver_routine *r, const fortran_call *f) {
  enum { SIDE_FOR_EACH_PROBLEM = 64 };
  if (!r->longest_side) return true;
  int64_t columns = f->arguments[argument_named(r, f, "n")].number;
  int m = argument_named(r, f, "m");
  int64_t rows = m < 0 ? columns : f->arguments[m].number, side = max_i64(rows, columns);
  return side <= r->longest_side && side <= SIDE_FOR_EACH_PROBLEM * f->batch &&
         (rows == columns || !r->needs_square);
}

hilo_status *solver_advance(queue *q, solver_call *call) {
  enum { MOST_AT_ONCE = 1 << 16 };  // which keeps the size of the work within an int
  const fortran_call *f = call->fortran;
  invocation v = {q, call, .letter = *f->symbol, .count = f->batch};
  for (int i = 0; i < COUNT_OF(kSolverRoutines) && !v.routine; i++) {
    const solver_routine *r = &kSolverRoutines[i];
    if (!serves(r, f->symbol) || !suits(r, f) || !find_function(q->gpu, r, v.letter, "")) continue;
    v.routine = r;
    v.count = r->longest_side ? min_i64(f->batch - call->done, MOST_AT_ONCE) : 1;
  }
  RETURN_IF_ERROR(attempt(v.routine ? call_library : call_on_host, &v));
  if (v.routine && v.routine->spoils_singular) RETURN_IF_ERROR(attempt(repeat_singular, &v));
  call->done += v.count;
  return NULL;
}
