// What the stand-in's files share. One lock guards all of it.
#ifndef HILO_TESTS_DEVICES_CUDA_STAND_IN_STAND_IN_H
#define HILO_TESTS_DEVICES_CUDA_STAND_IN_STAND_IN_H

#include <pthread.h>

#include "devices/cuda/driver.h"
#include "devices/cuda/stand_in/controls.h"

#define EXPORTED __attribute__((visibility("default")))
#define DECLARE(name, suffix, ...) EXPORTED CUresult name(__VA_ARGS__) __asm__(#name #suffix);
DRIVER_FUNCTIONS(DECLARE)
DECLARE(cuCtxCreate, _v2, CUcontext *, unsigned, CUdevice)
DECLARE(cuCtxDestroy, _v2, CUcontext)

EXPORTED extern stand_in_controls stand_in;
extern pthread_mutex_t the_lock;

// ---- Calls.

typedef enum need { NOTHING, INITIALIZATION, CONTEXT } need;

EXPORTED CUresult begin_call(const char *function, need needed);
EXPORTED void end_call(const CUresult *error);

// Holds the lock until the function returns. `error` is an injected failure, or the context's
// fault. A function that releases something does so all the same.
#define BEGIN_RELEASE(needed) \
  __attribute__((cleanup(end_call))) const CUresult error = begin_call(__func__, needed)
#define BEGIN(needed)    \
  BEGIN_RELEASE(needed); \
  if (error) return error

EXPORTED CUresult broken(const char *rule);
#define RULE(condition, rule) \
  if (!(condition)) return broken(rule)

// ---- Handles. Each begins with an object.

typedef enum kind {
  A_CONTEXT,
  A_STREAM,
  AN_EVENT,
  A_MODULE,
  A_KERNEL,
  A_BLOCK,
  A_BLAS,
  A_SOLVER,
  KINDS
} kind;

typedef struct object {
  struct object *next;  // of its kind
  CUcontext context;
} object;

struct CUctx_st {
  object object;
  CUdevice device;
  int references;
  CUresult fault;
  size_t used_bytes;
};

struct cublasContext {
  object object;
  CUstream stream;
  cublasMath_t mode;
};

extern object *objects[KINDS];

EXPORTED CUcontext current_context(void);
EXPORTED void *new_object(kind k, size_t size);  // zeroed, in the current context
EXPORTED void delete_object(kind k, void *handle);
bool exists(kind k, const void *handle);
EXPORTED bool is_here(kind k, const void *handle);  // it exists, in the current context

// ---- Memory.

typedef struct block {
  object object;
  char *start;
  size_t size;
  bool is_pinned, is_mapped, is_freed;
  int users;  // queued work
} block;

// The block that holds an address, which may have been freed lately; or NULL.
block *block_at(const void *address);

// The same, but NULL unless the range is all in one live block of the current context.
EXPORTED block *live_block(const void *address, size_t size, bool is_pinned);

// ---- Queued work.

typedef CUresult work_function(const void *arguments);

// Copies the arguments. The blocks, of which some may be NULL, are in use until the work is done.
EXPORTED CUresult queue_work(CUstream stream, work_function *work, const void *arguments,
                             size_t size, block *const *blocks, size_t block_count);

#endif
