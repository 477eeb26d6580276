// Arrays on a device.
#ifndef HILO_BUFFER_H
#define HILO_BUFFER_H

#include "hilo/stream.h"
#include "hilo/tensor.h"

// An array that never changes. A handle is valid at once, though the work that fills it may still
// be queued. The caller releases each buffer that these functions return.
//
// Host arrays are dense and row-major, and each `size` must be exactly the array's size in bytes.
// A `stream` must belong to the device in question; NULL is that device's own.
typedef struct hilo_buffer hilo_buffer;

// Copies `data` to the device before it returns.
HILO_API hilo_status *hilo_buffer_upload(hilo_device *device, hilo_shape shape, const void *data,
                                         size_t size, hilo_buffer **out_buffer);

// Returns at once. A device that shares the host's memory uses `data` in place, however it is
// aligned; for any other a copy is queued on `stream`.
// Ownership: `data` must not change until `release(state)` is called, once, on any thread.
// `release` may be NULL. It is not called if this function fails.
HILO_API hilo_status *hilo_buffer_borrow(hilo_device *device, hilo_stream *stream, hilo_shape shape,
                                         const void *data, size_t size,
                                         void (*release)(void *state), void *state,
                                         hilo_buffer **out_buffer);

// Queues a copy of `buffer` onto `device`, which may be the one it is on.
HILO_API hilo_status *hilo_buffer_copy(hilo_buffer *buffer, hilo_device *device,
                                       hilo_stream *stream, hilo_buffer **out_buffer);

HILO_API hilo_buffer *hilo_buffer_retain(hilo_buffer *buffer);
HILO_API void hilo_buffer_release(hilo_buffer *buffer);

// These never wait. The size is in bytes; the device is lent for as long as the buffer lives.
HILO_API hilo_shape hilo_buffer_shape(const hilo_buffer *buffer);
HILO_API size_t hilo_buffer_size(const hilo_buffer *buffer);
HILO_API hilo_device *hilo_buffer_device(const hilo_buffer *buffer);

// A buffer that was donated counts as failed.
HILO_API hilo_state hilo_buffer_poll(hilo_buffer *buffer);

// As hilo_event_await(), for the work that fills the buffer.
HILO_API hilo_status *hilo_buffer_await(hilo_buffer *buffer, double timeout);

// Waits for all, then returns the first failure in the array's order. The time-out is for all.
HILO_API hilo_status *hilo_buffer_await_all(hilo_buffer *const *buffers, size_t count,
                                            double timeout);

// The end of the work that fills the buffer. The caller releases the event.
HILO_API hilo_status *hilo_buffer_event(hilo_buffer *buffer, hilo_event **out_event);

// Waits for the buffer and copies it to `data`.
HILO_API hilo_status *hilo_buffer_download(hilo_buffer *buffer, void *data, size_t size);

// Queues that copy. Ownership: `data` is borrowed until `*out_done` ends, which the caller
// releases.
HILO_API hilo_status *hilo_buffer_queue_download(hilo_buffer *buffer, hilo_stream *stream,
                                                 void *data, size_t size, hilo_event **out_done);

// Waits for the buffer and lends its elements for reading: in place if the host can address the
// device's memory, else as a copy. They stay put until a matching unmap, or the last release.
HILO_API hilo_status *hilo_buffer_map(hilo_buffer *buffer, const void **out_data);
HILO_API void hilo_buffer_unmap(hilo_buffer *buffer);

// Like hilo_buffer_map(), but lends the elements in the device's own memory, and never copies. On
// `cuda` the address is a CUdeviceptr, which the host must not read. `pjrt` devices refuse.
HILO_API hilo_status *hilo_buffer_map_on_device(hilo_buffer *buffer, const void **out_address);

// Upload and download, with the element type checked. `count` is the number of elements in `data`.
HILO_API hilo_status *hilo_buffer_upload_f32(hilo_device *device, int rank, const int64_t *sizes,
                                             const float *data, size_t count,
                                             hilo_buffer **out_buffer);
HILO_API hilo_status *hilo_buffer_upload_f64(hilo_device *device, int rank, const int64_t *sizes,
                                             const double *data, size_t count,
                                             hilo_buffer **out_buffer);
HILO_API hilo_status *hilo_buffer_upload_u64(hilo_device *device, int rank, const int64_t *sizes,
                                             const uint64_t *data, size_t count,
                                             hilo_buffer **out_buffer);
HILO_API hilo_status *hilo_buffer_download_f32(hilo_buffer *buffer, float *data, size_t count);
HILO_API hilo_status *hilo_buffer_download_f64(hilo_buffer *buffer, double *data, size_t count);
HILO_API hilo_status *hilo_buffer_download_u64(hilo_buffer *buffer, uint64_t *data, size_t count);

#endif
