// Buffers: their lives, their descriptions, and reading them in place.
#include <stdlib.h>

#include "plugin/plugin.h"

// Unlike Hilo's, a buffer can be deleted and still be described.
struct PJRT_Buffer {
  atomic_long references;  // its user's, and the external ones
  PJRT_Memory *memory;
  hilo_dtype dtype;
  size_t rank, size;

  pthread_mutex_t lock;
  hilo_buffer *own;  // NULL once it is deleted and has no external references
  bool is_deleted;
  long external_count;  // each is a map of `own`
  // The client knows the address, so one more map keeps the elements from being spilled.
  atomic_bool is_exposed;

  int64_t dims[];  // and then the axes, from minor to major
};

hilo_status *buffer_wrap(PJRT_Memory *memory, hilo_buffer *own, PJRT_Buffer **out_buffer) {
  hilo_shape shape = hilo_buffer_shape(own);
  size_t rank = (size_t)shape.rank;
  PJRT_Buffer *buffer = *out_buffer = malloc(sizeof *buffer + 2 * rank * sizeof *buffer->dims);
  if (!buffer) {
    hilo_buffer_release(own);
    return status_out_of_memory();
  }
  *buffer = (PJRT_Buffer){
      1, memory, shape.dtype, rank, hilo_buffer_size(own), PTHREAD_MUTEX_INITIALIZER, .own = own};
  for (size_t d = 0; d < rank; d++) {
    buffer->dims[d] = shape.dims[d];
    buffer->dims[rank + d] = (int64_t)(rank - 1 - d);
  }
  return NULL;
}

static hilo_status *status_deleted(void) {
  return status_new(HILO_INVALID, "the buffer was deleted or donated");
}

hilo_status *buffer_unwrap(PJRT_Buffer *buffer, hilo_buffer **out_own) {
  *out_own = NULL;
  if (!buffer) return status_new(HILO_INVALID, "the buffer is NULL");
  pthread_mutex_lock(&buffer->lock);
  if (!buffer->is_deleted) *out_own = hilo_buffer_retain(buffer->own);
  pthread_mutex_unlock(&buffer->lock);
  return *out_own ? NULL : status_deleted();
}

// Releases the elements if the buffer is deleted and has no external references. Releasing may call
// back into the client, so it unlocks first.
static void unlock_and_release(PJRT_Buffer *buffer) {
  hilo_buffer *unreachable = buffer->is_deleted && !buffer->external_count ? buffer->own : NULL;
  if (unreachable) buffer->own = NULL;
  pthread_mutex_unlock(&buffer->lock);
  hilo_buffer_release(unreachable);
}

size_t buffer_rank(const PJRT_Buffer *buffer) { return buffer->rank; }
PJRT_Device *buffer_device(const PJRT_Buffer *buffer) { return buffer->memory->device; }

void buffer_delete(PJRT_Buffer *buffer) {
  pthread_mutex_lock(&buffer->lock);
  buffer->is_deleted = true;
  unlock_and_release(buffer);
}

void buffer_release(PJRT_Buffer *buffer) {
  if (!buffer || atomic_fetch_sub(&buffer->references, 1) != 1) return;
  hilo_buffer_release(buffer->own);
  free(buffer);
}

SERVE(Buffer_IsDeleted) {
  pthread_mutex_lock(&args->buffer->lock);
  args->is_deleted = args->buffer->is_deleted;
  pthread_mutex_unlock(&args->buffer->lock);
  return NULL;
}

SERVE(Buffer_ReadyEvent) {
  hilo_buffer *own = NULL;
  hilo_event *filled = NULL;
  device_note_wait(args->buffer->memory->device);
  hilo_status *status = buffer_unwrap(args->buffer, &own);
  if (!status) status = hilo_buffer_event(own, &filled);
  hilo_buffer_release(own);
  args->event = status ? event_of_outcome(status) : event_of_work(filled);
  return args->event ? NULL : as_error(status_out_of_memory());
}

// Python runs its signal handlers only when asked to. The map that follows reports any failure.
static hilo_status *await_interruptibly(hilo_buffer *own) {
  const double interval = 0.05;  // seconds
  while (hilo_buffer_poll(own) == HILO_STATE_PENDING && is_python_thread()) {
    hilo_status *status = hilo_buffer_await(own, interval);
    bool is_late = hilo_status_code(status) == HILO_TIMED_OUT;
    hilo_status_free(status);
    if (is_late && python_was_interrupted())
      return status_new(HILO_CANCELLED, "the wait was interrupted");
  }
  return NULL;
}

// A result has no address until its run begins, so this waits for it. The caller releases
// `*out_own`, even after a failure.
static hilo_status *map_elements(PJRT_Buffer *buffer, hilo_buffer **out_own,
                                 const void **out_address) {
  RETURN_IF_ERROR(buffer_unwrap(buffer, out_own));
  const PJRT_Memory *memory = buffer->memory;
  if (memory->device->client->is_on_gpu && memory->kind) {
    return status_new(HILO_UNSUPPORTED,
                      "a buffer in %s has no host address, since Hilo keeps it on the GPU",
                      kMemoryKinds[memory->kind]);
  }
  device_note_wait(memory->device);
  RETURN_IF_ERROR(await_interruptibly(*out_own));
  return hilo_buffer_map_on_device(*out_own, out_address);
}

static hilo_status *add_external_reference(PJRT_Buffer *buffer) {
  hilo_buffer *own = NULL;
  hilo_status *status = map_elements(buffer, &own, &(const void *){NULL});
  if (!status) {
    pthread_mutex_lock(&buffer->lock);
    if (!buffer->own) buffer->own = hilo_buffer_retain(own);  // it was deleted meanwhile
    buffer->external_count++;
    buffer->references++;
    pthread_mutex_unlock(&buffer->lock);
  }
  hilo_buffer_release(own);
  return status;
}

static hilo_status *drop_external_reference(PJRT_Buffer *buffer) {
  pthread_mutex_lock(&buffer->lock);
  bool has_any = buffer->external_count > 0;
  if (has_any) {
    buffer->external_count--;
    hilo_buffer_unmap(buffer->own);
  }
  unlock_and_release(buffer);
  if (!has_any) return status_new(HILO_INVALID, "the buffer has no external reference");
  buffer_release(buffer);
  return NULL;
}

// The address is right until the buffer is deleted or donated.
static hilo_status *find_elements(PJRT_Buffer *buffer, const void **out_address) {
  hilo_buffer *own = NULL;
  hilo_status *status = map_elements(buffer, &own, out_address);
  if (!status && atomic_exchange(&buffer->is_exposed, true)) hilo_buffer_unmap(own);
  hilo_buffer_release(own);
  return status;
}

void buffer_offer(PJRT_Buffer *buffer, hilo_buffer *own) {
  if (atomic_exchange(&buffer->is_exposed, false)) hilo_buffer_unmap(own);
}

// The host waits, so the buffer is then ready on every stream.
SERVE(Wait_Until_Buffer_Ready_On_Stream) {
  hilo_buffer *own = NULL;
  hilo_status *status = buffer_unwrap(args->buffer, &own);
  if (!status) status = hilo_buffer_await(own, HILO_FOREVER);
  hilo_buffer_release(own);
  return as_error(status);
}

SERVE(Buffer_IncreaseExternalReferenceCount) {
  return as_error(add_external_reference(args->buffer));
}

SERVE(Buffer_DecreaseExternalReferenceCount) {
  return as_error(drop_external_reference(args->buffer));
}

SERVE(Buffer_OpaqueDeviceMemoryDataPointer) {
  return as_error(find_elements(args->buffer, (const void **)&args->device_memory_ptr));
}

SERVE(Buffer_UnsafePointer) {
  const void *data = NULL;
  hilo_status *status = find_elements(args->buffer, &data);
  args->buffer_pointer = (uintptr_t)data;
  return as_error(status);
}

SERVE(Buffer_GetMemoryLayout) {
  const PJRT_Buffer *buffer = args->buffer;
  args->layout = (PJRT_Buffer_MemoryLayout){
      sizeof args->layout, .type = PJRT_Buffer_MemoryLayout_Type_Tiled,
      .tiled = {sizeof args->layout.tiled, .minor_to_major = buffer->dims + buffer->rank,
                .minor_to_major_size = buffer->rank}};
  return NULL;
}

// clang-format off
ANSWER(Buffer_Destroy, buffer_release(args->buffer))
ANSWER(Buffer_Delete, buffer_delete(args->buffer))
ANSWER(Buffer_ElementType, args->type = pjrt_type_of(args->buffer->dtype))
ANSWER(Buffer_Dimensions, args->dims = args->buffer->dims; args->num_dims = args->buffer->rank)
ANSWER(Buffer_UnpaddedDimensions, args->unpadded_dims = args->buffer->dims;
       args->num_dims = args->buffer->rank)
ANSWER(Buffer_DynamicDimensionIndices, args->dynamic_dim_indices = NULL; args->num_dynamic_dims = 0)
ANSWER(Buffer_OnDeviceSizeInBytes, args->on_device_size_in_bytes = args->buffer->size)
ANSWER(Buffer_Device, args->device = args->buffer->memory->device)
ANSWER(Buffer_Memory, args->memory = args->buffer->memory)
ANSWER(Buffer_IsOnCpu, args->is_on_cpu = !args->buffer->memory->device->client->is_on_gpu)
// clang-format on
