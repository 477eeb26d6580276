// Copies between the host and devices, and between devices.
#include "runtime/buffer.h"
#include "runtime/device.h"
#include "runtime/stream.h"

static hilo_status *check_user_array(hilo_shape shape, const void *data, size_t size) {
  RETURN_IF_ERROR(shape_count(shape, &(int64_t){0}));
  return check_host_array(shape, shape_size(shape), data, size);
}

hilo_status *hilo_buffer_upload(hilo_device *device, hilo_shape shape, const void *data,
                                size_t size, hilo_buffer **out_buffer) {
  *out_buffer = NULL;
  REQUIRE_ARGUMENT(device);
  RETURN_IF_ERROR(check_user_array(shape, data, size));
  hilo_buffer *buffer = buffer_new(device, shape, size);
  if (!buffer) return status_out_of_memory();
  int64_t start = trace_start(&device->client->trace);
  hilo_status *status = memory_write(buffer, data);
  trace_span(&device->client->trace, THIS_THREAD, "upload", device->name, start);
  if (status) hilo_buffer_release(buffer);
  if (!status) *out_buffer = buffer;
  return status;
}

// Queues a job that reads `source` (or NULL), and fills a new buffer.
static hilo_status *queue_fill(hilo_stream *stream, job j, hilo_buffer *source, hilo_shape shape,
                               size_t size, hilo_buffer **out_buffer) {
  hilo_event *event = NULL;
  RETURN_IF_ERROR(stream_prepare(stream, 2, &event));
  event->job = j;
  hilo_status *status = event_add_inputs(event, &source, source != NULL);
  if (!status) status = event_add_output(event, shape, size);
  if (status) {
    event->job.release = NULL;  // the array is still the caller's
    stream_discard(event);
    return status;
  }
  *out_buffer = hilo_buffer_retain(event->buffers[event->job.input_count]);
  stream_submit(event, true);
  return NULL;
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
  RETURN_IF_ERROR(check_user_array(shape, data, size));
  if (!device->vtable->host_memory || !data) {
    job j = {"upload", perform_upload, .host_data = (void *)data, .release = release,
             .release_state = state};
    return queue_fill(stream, j, NULL, shape, size, out_buffer);
  }
  hilo_buffer *buffer = *out_buffer = buffer_new(device, shape, size);
  if (!buffer) return status_out_of_memory();
  buffer->residence.borrowed = data;
  buffer->release = release;
  buffer->release_state = state;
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
  job j = {.verb = "copy", .perform = perform_copy};
  return queue_fill(stream, j, buffer, buffer->shape, buffer->size, out_buffer);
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
  hilo_event *event = NULL;
  RETURN_IF_ERROR(stream_prepare(stream, 1, &event));
  event->job = (job){"download", perform_download, .host_data = data};
  hilo_status *status = event_add_inputs(event, &buffer, 1);
  if (status) {
    stream_discard(event);
    return status;
  }
  *out_done = hilo_event_retain(event);
  stream_submit(event, true);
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

hilo_status *hilo_buffer_map_on_device(hilo_buffer *buffer, const void **out_address) {
  *out_address = NULL;
  REQUIRE_ARGUMENT(buffer);
  if (!buffer->device->vtable->allocate) {
    return status_new(HILO_UNSUPPORTED, "%s does not give the addresses of its buffers",
                      buffer->device->name);
  }
  RETURN_IF_ERROR(claim_and_await(buffer));
  hilo_status *status = memory_map_on_device(buffer, out_address);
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
  return hilo_buffer_upload(device, (hilo_shape){HILO_F32, rank, sizes}, data,
                            size_of(HILO_F32, count), out_buffer);
}

hilo_status *hilo_buffer_upload_f64(hilo_device *device, int rank, const int64_t *sizes,
                                    const double *data, size_t count, hilo_buffer **out_buffer) {
  return hilo_buffer_upload(device, (hilo_shape){HILO_F64, rank, sizes}, data,
                            size_of(HILO_F64, count), out_buffer);
}

hilo_status *hilo_buffer_upload_u64(hilo_device *device, int rank, const int64_t *sizes,
                                    const uint64_t *data, size_t count, hilo_buffer **out_buffer) {
  return hilo_buffer_upload(device, (hilo_shape){HILO_U64, rank, sizes}, data,
                            size_of(HILO_U64, count), out_buffer);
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
