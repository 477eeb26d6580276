// Buffers, as the runtime sees them.
#ifndef HILO_RUNTIME_BUFFER_H
#define HILO_RUNTIME_BUFFER_H

#include "ir/dtype.h"
#include "ir/tensor.h"
#include "runtime/event.h"
#include "runtime/memory.h"

struct hilo_buffer {
  atomic_long references;
  hilo_device *device;
  hilo_shape shape;
  size_t size;
  hilo_event *filled;            // retained; NULL if the buffer was full from the start
  void (*release)(void *state);  // of the array that it borrows in place, or NULL
  void *release_state;
  residence residence;
  int64_t dims[];
};

// An empty buffer, of a shape that is known to be valid and to have `size` bytes. NULL if there is
// no memory for the handle.
hilo_buffer *buffer_new(hilo_device *device, hilo_shape shape, size_t size);

// These build the job of an event that is not yet queued. Its inputs come first, and are claimed.
// An output is a new, empty buffer on the device of the event's stream.
hilo_status *event_add_inputs(hilo_event *event, hilo_buffer *const *buffers, size_t count);
hilo_status *event_add_output(hilo_event *event, hilo_shape shape, size_t size);

hilo_status *status_donated(void);

// Checks that a user's array has the size in bytes that `shape` has.
hilo_status *check_host_array(hilo_shape shape, size_t wanted, const void *data, size_t size);

// The bits that are clear in an address that generated code can use. A complex number is aligned as
// its parts are.
static inline uintptr_t alignment_mask(hilo_dtype dtype) {
  return (uintptr_t)dtype_of(dtype_of(dtype)->part)->size - 1;
}

#endif
