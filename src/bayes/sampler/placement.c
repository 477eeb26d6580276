#include "bayes/sampler/placement.h"

#include <string.h>

#include "base/attempt.h"
#include "base/release.h"
#include "ir/tensor.h"

static hilo_buffer *lend_tensor(arena *owner, hilo_device *device, hilo_tensor *tensor) {
  hilo_buffer *buffer = NULL;
  hilo_tensor_retain(tensor);  // first, as a device that copies it may let go at once
  hilo_status *status =
      hilo_buffer_borrow(device, NULL, hilo_tensor_shape(tensor), hilo_tensor_data(tensor),
                         hilo_tensor_size(tensor), release_tensor, tensor, &buffer);
  if (status) hilo_tensor_release(tensor);
  fail_if(status);
  arena_defer(owner, release_buffer, buffer);
  return buffer;
}

data_placement place_data(arena *owner, hilo_device *device, hilo_tensor *const *data,
                          size_t count) {
  data_placement p = {device, NEW_ARRAY(owner, hilo_buffer *, count), count};
  for (size_t i = 0; i < count; i++) p.data[i] = lend_tensor(owner, device, data[i]);
  return p;
}

size_t argument_bytes(const hilo_signature *signature, size_t index) {
  hilo_shape shape = hilo_signature_argument(signature, index)->shape;
  int64_t count = 0;
  fail_if(shape_count(shape, &count));
  return (size_t)count * hilo_dtype_size(shape.dtype);
}

hilo_buffer *placement_upload(arena *owner, const data_placement *p,
                              const hilo_signature *signature, size_t index, const void *contents) {
  hilo_buffer *buffer = NULL;
  fail_if(hilo_buffer_upload(p->device, hilo_signature_argument(signature, index)->shape, contents,
                             argument_bytes(signature, index), &buffer));
  arena_defer(owner, release_buffer, buffer);
  return buffer;
}

hilo_buffer **placement_launch(arena *owner, const data_placement *p, hilo_executable *program,
                               const hilo_launch_options *launch, hilo_buffer *const *leading) {
  const hilo_signature *signature = hilo_executable_signature(program);
  size_t count = hilo_signature_argument_count(signature), leading_count = count - p->data_count;
  size_t result_count = hilo_signature_result_count(signature);
  hilo_buffer **arguments = NEW_ARRAY(owner, hilo_buffer *, count);
  hilo_buffer **results = NEW_ARRAY(owner, hilo_buffer *, result_count);
  memcpy(arguments, leading, leading_count * sizeof *arguments);
  memcpy(arguments + leading_count, p->data, p->data_count * sizeof *arguments);
  hilo_launch_options options = {.size = sizeof options, .stream = hilo_device_stream(p->device)};
  fail_if(hilo_executable_launch(program, launch ? launch : &options, arguments, count, results,
                                 result_count, NULL));
  for (size_t i = 0; i < result_count; i++) arena_defer(owner, release_buffer, results[i]);
  return results;
}
