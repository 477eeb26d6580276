#include "runtime/launch.h"

#include <stdlib.h>
#include <string.h>

#include "runtime/buffer.h"
#include "runtime/dynamic.h"
#include "runtime/fence.h"
#include "runtime/replica_group.h"
#include "runtime/stream.h"

hilo_status *clear_results(const void *arguments, size_t argument_count, void *out_results,
                           size_t result_count) {
  size_t result_size = result_count * sizeof(void *);
  if (overlaps(arguments, argument_count * sizeof(void *), out_results, result_size)) {
    return status_new(HILO_INVALID, "the arrays of arguments and of results overlap");
  }
  if (result_count && !out_results) return status_new(HILO_INVALID, "the array of results is NULL");
  if (result_count) memset(out_results, 0, result_size);
  if (argument_count && !arguments)
    return status_new(HILO_INVALID, "the array of arguments is NULL");
  return NULL;
}

hilo_status *check_counts(const hilo_executable *executable, size_t argument_count,
                          size_t result_count) {
  bool arguments_differ = argument_count != executable->argument_count;
  if (!arguments_differ && result_count == executable->result_count) return NULL;
  return status_new(HILO_INVALID, "@%s has %zu %s, not %zu",
                    hilo_signature_name(executable->signature),
                    arguments_differ ? executable->argument_count : executable->result_count,
                    arguments_differ ? "argument(s)" : "result(s)",
                    arguments_differ ? argument_count : result_count);
}

hilo_status *check_argument_shape(const hilo_executable *executable, size_t index,
                                  hilo_shape given) {
  hilo_shape wanted = executable->ports[index].shape;
  bool same = given.dtype == wanted.dtype && given.rank == wanted.rank;
  for (int d = 0; same && d < wanted.rank; d++) {
    same = given.dims[d] == wanted.dims[d] || wanted.dims[d] == HILO_DYNAMIC;
  }
  if (same) return NULL;
  return status_new(HILO_INVALID, "argument %zu of @%s must be a %s, not a %s", index,
                    hilo_signature_name(executable->signature), name_shape(wanted).text,
                    name_shape(given).text);
}

static hilo_status *check_arguments(const hilo_executable *executable, const hilo_device *device,
                                    hilo_buffer *const *arguments) {
  const hilo_device *home = executable->device;
  if (device->client != home->client || device->vtable != home->vtable ||
      device->family != home->family) {
    return status_wrong_device("the executable", home, device);
  }
  for (size_t i = 0; i < executable->argument_count; i++) {
    const hilo_buffer *argument = arguments[i];
    if (!argument) return status_new(HILO_INVALID, "argument %zu is NULL", i);
    if (argument->device != device) {
      return status_prefix(status_wrong_device("the buffer", argument->device, device),
                           "argument %zu", i);
    }
    RETURN_IF_ERROR(check_argument_shape(executable, i, argument->shape));
  }
  return NULL;
}

static hilo_status *run_leased(const lease *l, void *state) {
  hilo_event *event = state;
  hilo_status *status = l->device->vtable->run(&(device_run){
      .device = l->device,
      .executable = event->job.executable,
      .arguments = l->memory,
      .consumable = l->consumable,
      .results = l->memory + l->input_count,
      .workspace = l->memory[l->input_count + l->output_count],
      .cancelled = &event->cancelled,
      .one_thread = event->job.one_thread,
      .member = event->job.release_state,
      .call_context = event->job.call_context,
      .event = event,
  });
  return fence_outcome(event, status);
}

static hilo_status *perform_run(hilo_event *event) {
  const job *j = &event->job;
  lease l = {event->stream->device,
             event->buffers,
             j->input_count,
             j->output_count,
             j->executable->workspace_size,
             event->memory,
             event->consumable,
             j->executable->has_custom_calls,
             &event->is_on_device,
             j->executable->aliases,
             j->executable->alias_count};
  hilo_status *status = memory_lease(&l, run_leased, event);
  if (j->release_state) member_note_outcome(j->release_state, status);
  return status;
}

static void release_all(hilo_buffer **buffers, size_t count) {
  for (size_t i = 0; i < count; i++) {
    hilo_buffer_release(buffers[i]);
    buffers[i] = NULL;
  }
}

// The key is taken at the launch, so that it does not depend on the order in which streams run. It
// waits on the host, claimed, until the run begins.
static hilo_status *key_buffer_new(hilo_device *device, hilo_buffer **out_buffer) {
  uint64_t key = next_key(device->client);
  *out_buffer = buffer_new(device, KEY_SHAPE, sizeof key);
  if (!*out_buffer) return status_out_of_memory();
  RETURN_IF_ERROR(memory_write_later(*out_buffer, &key));
  return memory_claim(out_buffer, 1);
}

// A launch that is ready to be queued. It holds a reference to each.
typedef struct prepared {
  hilo_event *event;
  hilo_executable *executable;  // a static one
  hilo_buffer *key;             // or NULL
} prepared;

static void release_prepared(prepared *launch) {
  hilo_event_release(launch->event);
  hilo_executable_release(launch->executable);
  hilo_buffer_release(launch->key);
  launch->event = NULL;
}

static hilo_status *reserve(prepared *launch, hilo_stream *stream, hilo_buffer *const *arguments,
                            hilo_buffer **out_results) {
  const hilo_executable *executable = launch->executable;
  size_t argument_count = executable->argument_count, result_count = executable->result_count;
  RETURN_IF_ERROR(stream_prepare(stream, input_count(executable) + result_count, &launch->event));
  if (executable->takes_key) RETURN_IF_ERROR(key_buffer_new(stream->device, &launch->key));
  hilo_status *status = NULL;
  for (size_t i = 0; i < result_count && !status; i++) {
    const port *result = &executable->ports[argument_count + i];
    out_results[i] = buffer_new(stream->device, result->shape, result->size);
    if (!out_results[i]) status = status_out_of_memory();
  }
  if (!status) status = memory_claim(arguments, argument_count);
  if (status) release_all(out_results, result_count);
  return status;
}

// Does all of a launch that can fail. `replicas` counts its devices, or is 0 for a plain launch.
static hilo_status *prepare(hilo_executable *executable, hilo_stream *stream, size_t replicas,
                            hilo_buffer *const *arguments, hilo_buffer **out_results,
                            prepared *out_launch) {
  RETURN_IF_ERROR(check_arguments(executable, stream->device, arguments));
  RETURN_IF_ERROR(executable_for_buffers(executable, arguments, &out_launch->executable));
  hilo_status *status =
      check_replica_count(out_launch->executable, replicas ? replicas : 1, replicas > 0);
  if (!status) status = reserve(out_launch, stream, arguments, out_results);
  if (status) release_prepared(out_launch);
  return status;
}

static void submit(prepared launch, hilo_buffer *const *arguments, hilo_buffer *const *results,
                   bool urgent, const hilo_launch_options *options, replica_member *member) {
  hilo_event *event = launch.event;
  hilo_executable *executable = launch.executable;
  event->job = (job){"run",
                     perform_run,
                     .executable = executable,
                     .one_thread = options->one_thread,
                     .call_context = options->call_context,
                     .release = member ? member_leave : NULL,
                     .release_state = member};
  memory_donate(arguments, executable->argument_count, options->donate);
  event_set_inputs(event, arguments, executable->argument_count);
  if (launch.key) event->buffers[event->job.input_count++] = launch.key;
  for (size_t i = 0; i < executable->result_count; i++) event_add_output(event, results[i]);
  options->blocking ? stream_submit_and_wait(event) : stream_submit(event, urgent);
}

hilo_status *hilo_executable_launch(hilo_executable *executable, const hilo_launch_options *options,
                                    hilo_buffer *const *arguments, size_t argument_count,
                                    hilo_buffer **out_results, size_t result_count,
                                    hilo_event **out_done) {
  if (out_done) *out_done = NULL;
  RETURN_IF_ERROR(clear_results(arguments, argument_count, out_results, result_count));
  REQUIRE_ARGUMENT(executable);
  RETURN_IF_ERROR(check_counts(executable, argument_count, result_count));
  hilo_launch_options chosen = {0};
  RETURN_IF_ERROR(read_options(options, &chosen, sizeof chosen));
  if (!chosen.stream) chosen.stream = executable->device->stream;
  prepared launch = {0};
  RETURN_IF_ERROR(prepare(executable, chosen.stream, 0, arguments, out_results, &launch));
  if (out_done) *out_done = hilo_event_retain(launch.event);
  submit(launch, arguments, out_results, false, &chosen, NULL);
  return NULL;
}

static hilo_status *check_replica_devices(hilo_device *const *devices, size_t count) {
  if (!count) return status_new(HILO_INVALID, "replicas need at least one device");
  REQUIRE_ARGUMENT(devices);
  for (size_t i = 0; i < count; i++) {
    REQUIRE_ARGUMENT(devices[i]);
    for (size_t j = 0; j < i; j++) {
      if (devices[i] != devices[j]) continue;
      return status_new(HILO_INVALID, "replicas %zu and %zu are both on %s", j, i,
                        devices[i]->name);
    }
  }
  return NULL;
}

hilo_status *hilo_executable_launch_replicas(hilo_executable *executable,
                                             hilo_device *const *devices, size_t device_count,
                                             hilo_buffer *const *arguments, size_t argument_count,
                                             hilo_buffer **out_results, size_t result_count) {
  return hilo_executable_launch_replicas_with(executable, NULL, devices, device_count, arguments,
                                              argument_count, out_results, result_count, NULL);
}

hilo_status *hilo_executable_launch_replicas_with(hilo_executable *executable,
                                                  const hilo_launch_options *options,
                                                  hilo_device *const *devices, size_t device_count,
                                                  hilo_buffer *const *arguments,
                                                  size_t argument_count, hilo_buffer **out_results,
                                                  size_t result_count, hilo_event **out_done) {
  for (size_t r = 0; out_done && r < device_count; r++) out_done[r] = NULL;
  RETURN_IF_ERROR(clear_results(arguments, device_count * argument_count, out_results,
                                device_count * result_count));
  REQUIRE_ARGUMENT(executable);
  RETURN_IF_ERROR(check_counts(executable, argument_count, result_count));
  RETURN_IF_ERROR(check_replica_devices(devices, device_count));
  hilo_launch_options chosen = {0};
  RETURN_IF_ERROR(read_options(options, &chosen, sizeof chosen));
  if (chosen.stream)
    return status_new(HILO_INVALID,
                      "replicas run on their devices' own streams, and take no other");
  if (chosen.blocking) return status_new(HILO_INVALID, "a launch of replicas cannot be blocking");
  prepared *launches = client_allocate(executable->device->client, device_count * sizeof *launches);
  if (!launches) return status_out_of_memory();
  hilo_status *status = NULL;
  for (size_t r = 0; r < device_count && !status; r++) {
    status = prepare(executable, devices[r]->stream, device_count, arguments + r * argument_count,
                     out_results + r * result_count, &launches[r]);
    status = status_prefix(status, "replica %zu", r);
  }
  replica_group *group = NULL;
  if (!status && launches[0].executable->replica_count > 1) {
    status = replica_group_new(launches[0].executable, device_count, &group);
  }
  // Two groups that were queued in different orders on two devices would wait for each other.
  pthread_mutex_t *order = &executable->device->client->registry_lock;
  if (group) pthread_mutex_lock(order);
  for (size_t r = 0; r < device_count && launches[r].event; r++) {
    hilo_buffer *const *own_arguments = arguments + r * argument_count;
    hilo_buffer **own_results = out_results + r * result_count;
    if (status) {
      memory_unclaim(own_arguments, argument_count);
      release_all(own_results, result_count);
      release_prepared(&launches[r]);
    } else {
      if (out_done) out_done[r] = hilo_event_retain(launches[r].event);
      submit(launches[r], own_arguments, own_results, true, &chosen,
             group ? replica_group_at(group, r) : NULL);
    }
  }
  if (group) pthread_mutex_unlock(order);
  free(launches);
  return status;
}
