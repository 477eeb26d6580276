// Arrays on their way to a device, between devices, and back.
#include <stdlib.h>

#include "plugin/ffi.h"

// A host array is used in place only if it is worth an event, and as well aligned as Hilo's own.
enum { SMALLEST_BORROWED = 64 << 10, CACHE_LINE = 64 };

// NULL is row-major too.
static hilo_status *require_row_major(const PJRT_Buffer_MemoryLayout *layout, size_t rank) {
  if (!layout) return NULL;
  bool fits = layout->type == PJRT_Buffer_MemoryLayout_Type_Tiled && !layout->tiled.num_tiles &&
              layout->tiled.minor_to_major_size == rank;
  for (size_t i = 0; fits && i < rank; i++) {
    fits = layout->tiled.minor_to_major[i] == (int64_t)(rank - 1 - i);
  }
  return fits ? NULL : status_new(HILO_UNSUPPORTED, "Hilo has no layout but the row-major one");
}

// An array that a client has described, and the memory that it is for.
typedef struct arrival {
  PJRT_Memory *memory;
  hilo_shape shape;
  size_t size;
} arrival;

static hilo_status *read_arrival(PJRT_Device *device, PJRT_Memory *memory, int type,
                                 const int64_t *sizes, size_t rank, arrival *out) {
  static const int64_t kEmpty = 0;
  if (!memory && !device) return status_new(HILO_INVALID, "the array is for no device or memory");
  *out = (arrival){memory ? memory : device->memories, {dtype_of_pjrt(type), (int)rank, sizes}, 0};
  if (type == PJRT_Buffer_Type_TOKEN) {  // see tokens_as_arrays()
    out->shape = (hilo_shape){HILO_BOOL, 1, &kEmpty};
    return NULL;
  }
  if (!out->shape.dtype) {
    return status_new(HILO_UNSUPPORTED, "Hilo has no buffers of PJRT's element type %d", type);
  }
  if (rank > HILO_MAX_RANK) {
    return status_new(HILO_UNSUPPORTED, "the array has rank %zu, and the most is %d", rank,
                      HILO_MAX_RANK);
  }
  out->size = hilo_dtype_size(out->shape.dtype);
  for (size_t d = 0; d < rank; d++) {
    if (sizes[d] < 0 || __builtin_mul_overflow(out->size, (size_t)sizes[d], &out->size)) {
      return status_new(HILO_INVALID, "dimension %zu of the array is negative or too large", d);
    }
  }
  return NULL;
}

// Drops the last axes for as long as their elements lie in order. Returns the bytes in such a run.
static size_t merge_dense_axes(hilo_shape *shape, const int64_t *strides) {
  size_t run = hilo_dtype_size(shape->dtype);
  for (; shape->rank; shape->rank--) {
    int64_t length = shape->dims[shape->rank - 1];
    if (length != 1 && strides[shape->rank - 1] != (int64_t)run) break;
    run *= (size_t)length;
  }
  return run;
}

static inline void copy_runs(char *to, const char *from, int64_t count, int64_t stride,
                             size_t run) {
  for (int64_t i = 0; i < count; i++) memcpy(to + (size_t)i * run, from + i * stride, run);
}

// Copies a run from each position of `rank` axes, at least one. Returns the end of what it wrote.
static char *gather(char *to, const char *from, int rank, const int64_t *sizes,
                    const int64_t *strides, size_t run) {
  if (rank > 1) {
    for (int64_t i = 0; i < *sizes; i++) {
      to = gather(to, from + i * *strides, rank - 1, sizes + 1, strides + 1, run);
    }
    return to;
  }
  switch (run) {  // a known size makes each copy one move
    case 4: copy_runs(to, from, *sizes, *strides, 4); break;
    case 8: copy_runs(to, from, *sizes, *strides, 8); break;
    default: copy_runs(to, from, *sizes, *strides, run);
  }
  return to + (size_t)*sizes * run;
}

// On a GPU, borrowing would only queue a copy behind the device's runs, one of which may be waiting
// for this thread in a callback.
static bool can_borrow(const arrival *a) { return !a->memory->device->client->is_on_gpu; }

static hilo_status *upload_strided(const arrival *a, const void *data, hilo_shape outer,
                                   const int64_t *strides, size_t run, hilo_buffer **out_own) {
  void *dense = NULL;
  if (posix_memalign(&dense, CACHE_LINE, a->size)) return status_out_of_memory();
  gather(dense, data, outer.rank, outer.dims, strides, run);
  hilo_device *device = a->memory->device->own;
  hilo_status *status =
      can_borrow(a)
          ? hilo_buffer_borrow(device, NULL, a->shape, dense, a->size, free, dense, out_own)
          : hilo_buffer_upload(device, a->shape, dense, a->size, out_own);
  if (status || !can_borrow(a)) free(dense);
  return status;
}

// Signals `done` when the host's array is free again, whether or not it succeeds.
static hilo_status *upload(const PJRT_Client_BufferFromHostBuffer_Args *args, const arrival *a,
                           PJRT_Event *done, hilo_buffer **out_own) {
  hilo_device *device = a->memory->device->own;
  hilo_shape outer = a->shape;
  size_t run = args->num_byte_strides ? merge_dense_axes(&outer, args->byte_strides) : a->size;
  hilo_status *status = NULL;
  if (a->size && args->data && run != a->size) {
    status = upload_strided(a, args->data, outer, args->byte_strides, run, out_own);
  } else if (args->host_buffer_semantics >= PJRT_HostBufferSemantics_kImmutableZeroCopy &&
             can_borrow(a) && a->size >= SMALLEST_BORROWED &&
             (uintptr_t)args->data % CACHE_LINE == 0) {
    status = hilo_buffer_borrow(device, NULL, a->shape, args->data, a->size, event_signal, done,
                                out_own);
    if (!status) return NULL;
  } else {
    status = hilo_buffer_upload(device, a->shape, args->data, a->size, out_own);
  }
  event_signal(done);
  return status;
}

static hilo_status *receive(PJRT_Client_BufferFromHostBuffer_Args *args) {
  arrival a;
  RETURN_IF_ERROR(
      read_arrival(args->device, args->memory, args->type, args->dims, args->num_dims, &a));
  RETURN_IF_ERROR(require_row_major(args->device_layout, args->num_dims));
  if (args->num_byte_strides && args->num_byte_strides != args->num_dims) {
    return status_new(HILO_INVALID, "the array has %zu dimension(s) but %zu stride(s)",
                      args->num_dims, args->num_byte_strides);
  }
  PJRT_Event *done = event_of_signal();
  if (!done) return status_out_of_memory();
  hilo_buffer *own = NULL;
  hilo_status *status = upload(args, &a, done, &own);
  if (!status) status = buffer_wrap(a.memory, own, &args->buffer);
  if (status) event_release(done);
  args->done_with_host_buffer = status ? NULL : done;
  return status;
}

SERVE(Client_BufferFromHostBuffer) { return as_error(receive(args)); }

typedef struct view {
  void (*on_delete)(void *data, void *state);
  void *data, *state;
} view;

static void end_view(void *own_view) {
  view *v = own_view;
  if (v->on_delete) v->on_delete(v->data, v->state);
  free(v);
}

static hilo_status *create_view(PJRT_Client_CreateViewOfDeviceBuffer_Args *args) {
  arrival a;
  RETURN_IF_ERROR(read_arrival(args->device, HAS_MEMBER(args, memory) ? args->memory : NULL,
                               args->element_type, args->dims, args->num_dims, &a));
  RETURN_IF_ERROR(require_row_major(args->layout, args->num_dims));
  if (!can_borrow(&a))
    return status_new(HILO_UNSUPPORTED, "Hilo cannot make a view of another library's GPU memory");
  view *v = malloc(sizeof *v);
  if (!v) return status_out_of_memory();
  *v = (view){args->on_delete_callback, args->device_buffer_ptr, args->on_delete_callback_arg};
  hilo_buffer *own = NULL;
  hilo_status *status =
      hilo_buffer_borrow(a.memory->device->own, NULL, a.shape, v->data, a.size, end_view, v, &own);
  if (status) free(v);
  return status ? status : buffer_wrap(a.memory, own, &args->buffer);
}

SERVE(Client_CreateViewOfDeviceBuffer) { return as_error(create_view(args)); }

static hilo_status *copy_to(PJRT_Buffer *buffer, PJRT_Memory *memory, PJRT_Buffer **out_copy) {
  hilo_buffer *own = NULL, *copy = NULL;
  RETURN_IF_ERROR(buffer_unwrap(buffer, &own));
  // On the device's own stream, a handler's copy would wait for that handler.
  hilo_stream *stream = NULL;
  hilo_status *status =
      is_holding_device_streams() ? hilo_stream_create(memory->device->own, &stream) : NULL;
  if (!status) status = hilo_buffer_copy(own, memory->device->own, stream, &copy);
  hilo_stream_release(stream);
  hilo_buffer_release(own);
  return status ? status : buffer_wrap(memory, copy, out_copy);
}

SERVE(Buffer_CopyToDevice) {
  return as_error(copy_to(args->buffer, args->dst_device->memories, &args->dst_buffer));
}

SERVE(Buffer_CopyToMemory) {
  return as_error(copy_to(args->buffer, args->dst_memory, &args->dst_buffer));
}

// With no `dst`, the client only wants the size.
static hilo_status *download(PJRT_Buffer_ToHostBuffer_Args *args, hilo_buffer *own) {
  size_t size = hilo_buffer_size(own);
  RETURN_IF_ERROR(require_row_major(args->host_layout, (size_t)hilo_buffer_shape(own).rank));
  if (!args->dst) {
    args->dst_size = size;
    if (size) return NULL;
  }
  if (args->dst_size < size) {
    return status_new(HILO_INVALID, "the buffer has %zu bytes, but the host's array has %zu", size,
                      args->dst_size);
  }
  if (hilo_buffer_poll(own) == HILO_STATE_PENDING && !is_holding_device_streams()) {
    hilo_event *done = NULL;
    RETURN_IF_ERROR(hilo_buffer_queue_download(own, NULL, args->dst, size, &done));
    args->event = event_of_work(hilo_event_retain(done));
    if (!args->event) hilo_status_free(hilo_event_await(done, HILO_FOREVER));
    hilo_event_release(done);
  } else {
    args->event = event_of_outcome(hilo_buffer_download(own, args->dst, size));
  }
  return args->event ? NULL : status_out_of_memory();
}

SERVE(Buffer_ToHostBuffer) {
  hilo_buffer *own = NULL;
  args->event = NULL;
  hilo_status *status = buffer_unwrap(args->src, &own);
  if (!status) device_note_wait(buffer_device(args->src));
  if (!status) status = download(args, own);
  hilo_buffer_release(own);
  return as_error(status);
}
