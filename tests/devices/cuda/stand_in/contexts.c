// The stand-in's calls, handles, GPUs and contexts.
#include <assert.h>
#include <stdio.h>
#include <stdlib.h>

#include "devices/cuda/stand_in/stand_in.h"

enum { FIRST_HANDLE = 40, DEEPEST = 8 };  // a CUdevice is not an ordinal

stand_in_controls stand_in = {13000, 2, {90, 70}, .free_bytes = (size_t)4 << 30};
pthread_mutex_t the_lock = PTHREAD_MUTEX_INITIALIZER;
object *objects[KINDS];

static bool is_initialized;
static CUcontext primaries[2];
static _Thread_local CUcontext stack[DEEPEST];
static _Thread_local int depth;

CUresult broken(const char *rule) {
  if (stand_in.on_broken_rule) {
    stand_in.on_broken_rule(rule);
    return CUDA_ERROR_INVALID_VALUE;
  }
  fprintf(stderr, "a rule of the CUDA driver is broken: %s\n", rule);
  abort();
}

CUcontext current_context(void) { return depth ? stack[depth - 1] : NULL; }

CUresult begin_call(const char *function, need needed) {
  pthread_mutex_lock(&the_lock);
  RULE(needed == NOTHING || is_initialized, "cuInit comes first");
  RULE(needed != CONTEXT || exists(A_CONTEXT, current_context()), "no context is current");
  if (++stand_in.calls == stand_in.failing_call) {
    stand_in.failed_function = function;
    return stand_in.failure;
  }
  return needed == CONTEXT ? current_context()->fault : CUDA_SUCCESS;
}

void end_call(const CUresult *error) {
  (void)error;
  pthread_mutex_unlock(&the_lock);
}

void *new_object(kind k, size_t size) {
  object *o = calloc(1, size);
  assert(o);
  *o = (object){objects[k], current_context()};
  return objects[k] = o;
}

static object **link_to(kind k, const void *handle) {
  object **link = &objects[k];
  while (*link && *link != handle) link = &(*link)->next;
  return link;
}

void delete_object(kind k, void *handle) {
  *link_to(k, handle) = ((object *)handle)->next;
  free(handle);
}

bool exists(kind k, const void *handle) { return *link_to(k, handle); }

bool is_here(kind k, const void *handle) {
  return exists(k, handle) && ((const object *)handle)->context == current_context();
}

// ---- The driver and its GPUs.

CUresult cuDriverGetVersion(int *version) {
  BEGIN(NOTHING);
  *version = stand_in.version;
  return CUDA_SUCCESS;
}

CUresult cuInit(unsigned flags) {
  BEGIN(NOTHING);
  RULE(!flags, "cuInit takes no flags");
  is_initialized = true;
  return stand_in.gpu_count ? CUDA_SUCCESS : CUDA_ERROR_NO_DEVICE;
}

CUresult cuGetErrorName(CUresult result, const char **name) {
  *name = result == CUDA_ERROR_OUT_OF_MEMORY     ? "CUDA_ERROR_OUT_OF_MEMORY"
          : result == CUDA_ERROR_ILLEGAL_ADDRESS ? "CUDA_ERROR_ILLEGAL_ADDRESS"
          : result == CUDA_ERROR_INVALID_PTX     ? "CUDA_ERROR_INVALID_PTX"
                                                 : NULL;
  return *name ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuGetErrorString(CUresult result, const char **words) {
  return cuGetErrorName(result, words);
}

CUresult cuDeviceGetCount(int *count) {
  BEGIN(INITIALIZATION);
  *count = stand_in.gpu_count;
  return CUDA_SUCCESS;
}

#define BEGIN_ON(device) \
  BEGIN(INITIALIZATION); \
  RULE((device) >= FIRST_HANDLE && (device) < FIRST_HANDLE + stand_in.gpu_count, "no such GPU")

CUresult cuDeviceGet(CUdevice *device, int ordinal) {
  BEGIN_ON(FIRST_HANDLE + ordinal);
  *device = FIRST_HANDLE + ordinal;
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetName(char *name, int size, CUdevice device) {
  BEGIN_ON(device);
  snprintf(name, (size_t)size, "stand-in");
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute which, CUdevice device) {
  BEGIN_ON(device);
  int capability = stand_in.capabilities[device - FIRST_HANDLE];
  switch (which) {
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: *value = capability / 10; break;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR: *value = capability % 10; break;
  }
  return CUDA_SUCCESS;
}

CUresult cuDeviceTotalMem(size_t *bytes, CUdevice device) {
  BEGIN_ON(device);
  *bytes = (size_t)4 << 30;
  return CUDA_SUCCESS;
}

// ---- Contexts.

static CUcontext new_context(CUdevice device) {
  CUcontext context = new_object(A_CONTEXT, sizeof *context);
  context->object.context = NULL;
  context->device = device;
  stand_in.contexts++;
  return context;
}

// What has leaked stays on the lists, in no context.
static CUresult delete_context(CUcontext context) {
  bool has_leaks = false;
  for (int k = 0; k < KINDS; k++) {
    for (object *o = objects[k]; o; o = o->next) {
      if (o->context != context) continue;
      has_leaks = true;
      o->context = NULL;
    }
  }
  delete_object(A_CONTEXT, context);
  stand_in.contexts--;
  RULE(!has_leaks, "a context was released with something left in it");
  return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device) {
  BEGIN_ON(device);
  CUcontext *primary = &primaries[device - FIRST_HANDLE];
  if (!*primary) *primary = new_context(device);
  (*primary)->references++;
  *context = *primary;
  return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRelease(CUdevice device) {
  BEGIN_RELEASE(INITIALIZATION);
  CUcontext context = primaries[device - FIRST_HANDLE];
  RULE(context, "the primary context was not retained");
  if (--context->references) return error;
  primaries[device - FIRST_HANDLE] = NULL;
  RULE(context != current_context(), "a context was left current");
  RETURN_IF_FAILED(delete_context(context));
  return error;
}

// Unlike the real one, it does not make the context current.
CUresult cuCtxCreate(CUcontext *context, unsigned flags, CUdevice device) {
  BEGIN_ON(device);
  RULE(!flags, "the stand-in knows no flags");
  *context = new_context(device);
  return CUDA_SUCCESS;
}

CUresult cuCtxDestroy(CUcontext context) {
  BEGIN(INITIALIZATION);
  RULE(exists(A_CONTEXT, context) && !context->references, "no such context");
  return delete_context(context);
}

CUresult cuCtxPushCurrent(CUcontext context) {
  BEGIN(INITIALIZATION);
  RULE(exists(A_CONTEXT, context), "no such context");
  RULE(depth < DEEPEST, "contexts are pushed and not popped");
  stack[depth++] = context;
  return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent(CUcontext *context) {
  BEGIN_RELEASE(INITIALIZATION);
  RULE(depth, "no context is current");
  *context = stack[--depth];
  return error;
}

CUresult cuCtxGetDevice(CUdevice *device) {
  BEGIN(CONTEXT);
  *device = current_context()->device;
  return CUDA_SUCCESS;
}
