// A buffer's handle: its life, its description, and waiting for it.
#include "runtime/buffer.h"

#include <stdlib.h>

#include "runtime/device.h"
#include "runtime/stream.h"

hilo_buffer *buffer_new(hilo_device *device, hilo_shape shape, size_t size) {
  size_t bytes = sizeof(hilo_buffer) + (size_t)shape.rank * sizeof(int64_t);
  hilo_buffer *buffer = client_allocate(device->client, bytes);
  if (!buffer) return NULL;
  *buffer = (hilo_buffer){.references = 1,
                          .device = hilo_device_retain(device),
                          .shape = {shape.dtype, shape.rank, buffer->dims},
                          .size = size};
  for (int d = 0; d < shape.rank; d++) buffer->dims[d] = shape.dims[d];
  ring_initialize(&buffer->residence.link);
  return buffer;
}

hilo_buffer *hilo_buffer_retain(hilo_buffer *buffer) {
  if (buffer) atomic_fetch_add(&buffer->references, 1);
  return buffer;
}

void hilo_buffer_release(hilo_buffer *buffer) {
  if (!buffer || atomic_fetch_sub(&buffer->references, 1) != 1) return;
  hilo_device *device = buffer->device;
  memory_forget(buffer);
  if (buffer->release) buffer->release(buffer->release_state);
  hilo_event_release(buffer->filled);
  free(buffer);
  hilo_device_release(device);
}

hilo_status *event_add_inputs(hilo_event *event, hilo_buffer *const *buffers, size_t count) {
  RETURN_IF_ERROR(memory_claim(buffers, count));
  for (size_t i = 0; i < count; i++)
    event->buffers[event->job.input_count++] = hilo_buffer_retain(buffers[i]);
  return NULL;
}

hilo_status *event_add_output(hilo_event *event, hilo_shape shape, size_t size) {
  hilo_buffer *buffer = buffer_new(event->stream->device, shape, size);
  if (!buffer) return status_out_of_memory();
  buffer->filled = hilo_event_retain(event);
  event->buffers[event->job.input_count + event->job.output_count++] = buffer;
  return NULL;
}

hilo_shape hilo_buffer_shape(const hilo_buffer *buffer) { return buffer->shape; }
size_t hilo_buffer_size(const hilo_buffer *buffer) { return buffer->size; }
hilo_device *hilo_buffer_device(const hilo_buffer *buffer) { return buffer->device; }

hilo_status *status_donated(void) { return status_new(HILO_INVALID, "the buffer was donated"); }

hilo_state hilo_buffer_poll(hilo_buffer *buffer) {
  if (memory_is_donated(buffer)) return HILO_STATE_FAILED;
  return buffer->filled ? hilo_event_poll(buffer->filled) : HILO_STATE_READY;
}

hilo_status *hilo_buffer_await_all(hilo_buffer *const *buffers, size_t count, double timeout) {
  if (count) REQUIRE_ARGUMENT(buffers);
  for (size_t i = 0; i < count; i++) REQUIRE_ARGUMENT(buffers[i]);
  int64_t deadline = deadline_after(timeout);
  for (size_t i = 0; i < count; i++) {
    hilo_event *filled = buffers[i]->filled;
    if (filled && !event_wait(filled, deadline)) return status_timed_out();
  }
  for (size_t i = 0; i < count; i++) {
    if (memory_is_donated(buffers[i])) return status_donated();
    if (buffers[i]->filled) RETURN_IF_ERROR(status_copy(buffers[i]->filled->status));
  }
  return NULL;
}

hilo_status *hilo_buffer_await(hilo_buffer *buffer, double timeout) {
  REQUIRE_ARGUMENT(buffer);
  return hilo_buffer_await_all(&buffer, 1, timeout);
}

hilo_status *hilo_buffer_event(hilo_buffer *buffer, hilo_event **out_event) {
  *out_event = NULL;
  REQUIRE_ARGUMENT(buffer);
  if (memory_is_donated(buffer)) return status_donated();
  if (buffer->filled) {
    *out_event = hilo_event_retain(buffer->filled);
    return NULL;
  }
  RETURN_IF_ERROR(event_new(buffer->device->client, 0, out_event));
  atomic_store(&(*out_event)->state, HILO_STATE_READY);
  return NULL;
}

hilo_status *check_host_array(hilo_shape shape, size_t wanted, const void *data, size_t size) {
  if (size != wanted) {
    return status_new(HILO_INVALID, "a %s has %zu bytes, but the array has %zu",
                      name_shape(shape).text, wanted, size);
  }
  return size && !data ? status_new(HILO_INVALID, "the array is NULL") : NULL;
}
