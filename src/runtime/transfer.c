// Copies between the host and devices, and between devices.
#include "runtime/buffer.h"
#include "runtime/device.h"
#include "runtime/stream.h"

// An empty buffer for a user's array.
static hilo_status *buffer_for(hilo_device *device, hilo_shape shape, const void *data, size_t size,
                               hilo_buffer **out_buffer) {
  int64_t count = 0;
  RETURN_IF_ERROR(shape_count(shape, &count));
  RETURN_IF_ERROR(
      check_host_array(shape, (size_t)count * hilo_dtype_size(shape.dtype), data, size));
  *out_buffer = buffer_new(device, shape, size);
  return *out_buffer ? NULL : status_out_of_memory();
}

// Releases the buffer if there is a failure, and passes that on.
static hilo_status *keep_unless(hilo_status *status, hilo_buffer **buffer) {
  if (status) {
    hilo_buffer_release(*buffer);
    *buffer = NULL;
  }
  return status;
}

hilo_status *hilo_buffer_upload(hilo_device *device, hilo_shape shape, const void *data,
                                size_t size, hilo_buffer **out_buffer) {
  *out_buffer = NULL;
  REQUIRE_ARGUMENT(device);
  RETURN_IF_ERROR(buffer_for(device, shape, data, size, out_buffer));
  int64_t start = trace_start(&device->client->trace);
  hilo_status *status = memory_write(*out_buffer, data);
  trace_span(&device->client->trace, THIS_THREAD, "upload", device->name, start);
  return keep_unless(status, out_buffer);
}

static hilo_status *perform_upload(hilo_event *event) {
  return memory_write(event->buffers[0], event->job.host_data);
}

hilo_status *hilo_buffer_borrow(hilo_device *device, hilo_stream *stream, hilo_shape shape,
                                const void *data, size_t size, void (*release)(void *state),
                                void *state, hilo_buffer **out_buffer) {
  *out_buffer = NULL;
  REQUIRE_ARGUMENT(device);
  RETURN_IF_ERROR(stream_choose(device, &stream));
  RETURN_IF_ERROR(buffer_for(device, shape, data, size, out_buffer));
  hilo_buffer *buffer = *out_buffer;
  if (device->vtable->host_memory && data) {
    buffer->residence.borrowed = data;
    buffer->release = release;
    buffer->release_state = state;
    return NULL;
  }
  hilo_event *event = NULL;
  RETURN_IF_ERROR(keep_unless(stream_prepare(stream, 1, &event), out_buffer));
  event->job = (job){"upload", perform_upload, .host_data = (void *)data, .release = release,
                     .release_state = state};
  event_add_output(event, buffer);
  stream_submit(event, true);
  return NULL;
}

// An event whose input is `buffer`, with room for one output.
static hilo_status *prepare_reading(hilo_stream *stream, hilo_buffer *buffer, job j,
                                    hilo_event **out_event) {
  hilo_event *event = NULL;
  RETURN_IF_ERROR(stream_prepare(stream, 2, &event));
  hilo_status *status = memory_claim(&buffer, 1);
  if (status) {
    hilo_event_release(event);
    return status;
  }
  event->job = j;
  event_set_inputs(event, &buffer, 1);
  *out_event = event;
  return NULL;
}

static hilo_status *perform_copy(hilo_event *event) {
  return memory_copy(event->buffers[0], event->buffers[1]);
}

hilo_status *hilo_buffer_copy(hilo_buffer *buffer, hilo_device *device, hilo_stream *stream,
                              hilo_buffer **out_buffer) {
  *out_buffer = NULL;
  REQUIRE_ARGUMENT(buffer);
  REQUIRE_ARGUMENT(device);
  if (buffer->device->client != device->client) {
    return status_wrong_device("the buffer", buffer->device, device);
  }
  RETURN_IF_ERROR(stream_choose(device, &stream));
  *out_buffer = buffer_new(device, buffer->shape, buffer->size);
  if (!*out_buffer) return status_out_of_memory();
  hilo_event *event = NULL;
  job j = {.verb = "copy", .perform = perform_copy};
  RETURN_IF_ERROR(keep_unless(prepare_reading(stream, buffer, j, &event), out_buffer));
  event_add_output(event, *out_buffer);
  stream_submit(event, true);
  return NULL;
}

static hilo_status *perform_download(hilo_event *event) {
  return memory_read(event->buffers[0], event->job.host_data);
}

hilo_status *hilo_buffer_queue_download(hilo_buffer *buffer, hilo_stream *stream, void *data,
                                        size_t size, hilo_event **out_done) {
  *out_done = NULL;
  REQUIRE_ARGUMENT(buffer);
  RETURN_IF_ERROR(check_host_array(buffer->shape, buffer->size, data, size));
  RETURN_IF_ERROR(stream_choose(buffer->device, &stream));
  job j = {"download", perform_download, .host_data = data};
  RETURN_IF_ERROR(prepare_reading(stream, buffer, j, out_done));
  stream_submit(hilo_event_retain(*out_done), true);
  return NULL;
}

// On success the buffer is filled, and the caller has a claim on it.
static hilo_status *claim_and_await(hilo_buffer *buffer) {
  RETURN_IF_ERROR(memory_claim(&buffer, 1));
  hilo_status *status = buffer->filled ? hilo_event_await(buffer->filled, HILO_FOREVER) : NULL;
  if (status) memory_unclaim(&buffer, 1);
  return status;
}

hilo_status *hilo_buffer_download(hilo_buffer *buffer, void *data, size_t size) {
  REQUIRE_ARGUMENT(buffer);
  RETURN_IF_ERROR(check_host_array(buffer->shape, buffer->size, data, size));
  RETURN_IF_ERROR(claim_and_await(buffer));
  const trace *t = &buffer->device->client->trace;
  int64_t start = trace_start(t);
  hilo_status *status = memory_read(buffer, data);
  trace_span(t, THIS_THREAD, "download", buffer->device->name, start);
  memory_unclaim(&buffer, 1);
  return status;
}

hilo_status *hilo_buffer_map(hilo_buffer *buffer, const void **out_data) {
  *out_data = NULL;
  REQUIRE_ARGUMENT(buffer);
  RETURN_IF_ERROR(claim_and_await(buffer));
  hilo_status *status = memory_map(buffer, out_data);
  memory_unclaim(&buffer, 1);
  return status;
}

void hilo_buffer_unmap(hilo_buffer *buffer) {
  if (buffer) memory_unmap(buffer);
}

// A count too large to be right gives a size that no shape has.
static size_t size_of(hilo_dtype dtype, size_t count) {
  return count > (size_t)MAX_ELEMENTS ? SIZE_MAX : count * hilo_dtype_size(dtype);
}

static hilo_status *upload_typed(hilo_device *device, hilo_shape shape, const void *data,
                                 size_t count, hilo_buffer **out_buffer) {
  return hilo_buffer_upload(device, shape, data, size_of(shape.dtype, count), out_buffer);
}

static hilo_status *download_typed(hilo_buffer *buffer, hilo_dtype dtype, void *data,
                                   size_t count) {
  REQUIRE_ARGUMENT(buffer);
  if (buffer->shape.dtype != dtype) {
    return status_new(HILO_INVALID, "the buffer is a %s, not one of %s",
                      name_shape(buffer->shape).text, hilo_dtype_name(dtype));
  }
  return hilo_buffer_download(buffer, data, size_of(dtype, count));
}

hilo_status *hilo_buffer_upload_f32(hilo_device *device, int rank, const int64_t *sizes,
                                    const float *data, size_t count, hilo_buffer **out_buffer) {
  return upload_typed(device, (hilo_shape){HILO_F32, rank, sizes}, data, count, out_buffer);
}

hilo_status *hilo_buffer_upload_f64(hilo_device *device, int rank, const int64_t *sizes,
                                    const double *data, size_t count, hilo_buffer **out_buffer) {
  return upload_typed(device, (hilo_shape){HILO_F64, rank, sizes}, data, count, out_buffer);
}

hilo_status *hilo_buffer_upload_u64(hilo_device *device, int rank, const int64_t *sizes,
                                    const uint64_t *data, size_t count, hilo_buffer **out_buffer) {
  return upload_typed(device, (hilo_shape){HILO_U64, rank, sizes}, data, count, out_buffer);
}

hilo_status *hilo_buffer_download_f32(hilo_buffer *buffer, float *data, size_t count) {
  return download_typed(buffer, HILO_F32, data, count);
}

hilo_status *hilo_buffer_download_f64(hilo_buffer *buffer, double *data, size_t count) {
  return download_typed(buffer, HILO_F64, data, count);
}

hilo_status *hilo_buffer_download_u64(hilo_buffer *buffer, uint64_t *data, size_t count) {
  return download_typed(buffer, HILO_U64, data, count);
}
