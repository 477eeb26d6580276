// Running executables.
//
// A client that waits through callbacks, as JAX does, pays for waking two threads in each run: the
// stream's and then its own. So a program whose last run was brief runs within the call that
// launches it, unless it would have to wait for something. A GPU's queue lets the client prepare
// the next call meanwhile, so there that is done only if the run takes less than a wake-up, or if
// the client waited for the last one at once.
//
// A program with Python callbacks always ends within that call, as on XLA's CPU back end. Its
// prints then come in order with Python's own, and its callbacks see the caller's thread. It takes
// a stream of its own, so that a callback can run other programs on the device.
#include <stdlib.h>

#include "base/integers.h"
#include "base/thread.h"
#include "plugin/ffi.h"

enum {
  BRIEF = 5000000,   // nanoseconds
  WAKE_UP = 100000,  // the same
  MOST_RUNS = 32,    // queued on a device, since each holds the arguments that were uploaded for it
};

// A run that goes on after its launch has returned.
typedef struct run {
  ring link;
  PJRT_Device *device;
  run_context *context;  // and a reference to its executable
  hilo_event *done;
  int64_t queued_at;
} run;

static void end_run(void *own_run, const hilo_status *status) {
  (void)status;
  run *r = own_run;
  PJRT_Client *client = r->device->client;
  int64_t now = clock_now();
  pthread_mutex_lock(&client->lock);
  r->context->executable->duration = now - max_i64(r->queued_at, r->device->idle_since);
  r->device->idle_since = now;
  r->device->run_count--;
  ring_remove(&r->link);
  pthread_cond_broadcast(&client->run_ended);
  pthread_mutex_unlock(&client->lock);
  executable_release(r->context->executable);
  run_context_release(r->context);
  hilo_event_release(r->done);
  client_release(client);
  free(r);
}

// A failure is left for the results and the event to report.
static void await_end(hilo_event *done) { hilo_status_free(hilo_event_await(done, HILO_FOREVER)); }

static void finish_later(run_context *context, PJRT_Device *device, hilo_event *done) {
  run *r = malloc(sizeof *r);
  if (!r) {
    await_end(done);
    return;
  }
  *r = (run){{0}, device, context, hilo_event_retain(done), clock_now()};
  executable_retain(context->executable);
  context->references++;
  device->client->references++;
  pthread_mutex_lock(&device->client->lock);
  ring_append(&device->runs, &r->link);
  device->run_count++;
  pthread_mutex_unlock(&device->client->lock);
  hilo_status *status = hilo_event_notify(done, end_run, r);
  if (!status) return;
  hilo_status_free(status);
  await_end(done);
  end_run(r, NULL);
}

// Waits until the device can take another run. Returns whether this thread may run that itself.
static bool await_room(PJRT_Device *device) {
  if (is_in_callback()) return false;
  PJRT_Client *client = device->client;
  pthread_mutex_lock(&client->lock);
  while (device->run_count >= MOST_RUNS) pthread_cond_wait(&client->run_ended, &client->lock);
  bool is_idle = !device->run_count;
  pthread_mutex_unlock(&client->lock);
  return is_idle;
}

void device_stop(PJRT_Device *device) {
  hilo_event *last = NULL;
  pthread_mutex_lock(&device->client->lock);
  for (ring *link = device->runs.next; link != &device->runs; link = link->next) {
    last = RING_ITEM(link, run, link)->done;
    hilo_event_cancel(last);
  }
  hilo_event_retain(last);
  pthread_mutex_unlock(&device->client->lock);
  if (last) await_end(last);
  hilo_event_release(last);
}

static void note_launch(PJRT_Device *device, PJRT_Executable *e) {
  if (!device->client->is_on_gpu) return;
  pthread_mutex_lock(&device->client->lock);
  e->is_awaited = false;
  device->latest = e;
  device->launched_at = clock_now();
  pthread_mutex_unlock(&device->client->lock);
}

void device_note_wait(PJRT_Device *device) {
  if (!device->client->is_on_gpu) return;
  pthread_mutex_lock(&device->client->lock);
  if (device->latest && clock_now() - device->launched_at < WAKE_UP)
    device->latest->is_awaited = true;
  pthread_mutex_unlock(&device->client->lock);
}

void forget_launches(const PJRT_Executable *executable) {
  PJRT_Client *client = executable->client;
  pthread_mutex_lock(&client->lock);
  for (int i = 0; i < client->devices.count; i++) {
    if (client->devices.at[i]->latest == executable) client->devices.at[i]->latest = NULL;
  }
  pthread_mutex_unlock(&client->lock);
}

// One call of Execute. Each array holds one replica after another, and all are in one allocation.
typedef struct launch {
  const PJRT_LoadedExecutable_Execute_Args *args;
  PJRT_Executable *executable;
  PJRT_Device *const *devices;
  run_context *context;
  hilo_device **own_devices;
  hilo_buffer **arguments, **results;
  hilo_event **done;
  uintptr_t *uses;  // room for one replica's arguments
  bool *donate;     // the same for each replica
} launch;

static hilo_status *check_launch(const launch *l) {
  const PJRT_Executable *e = l->executable;
  size_t wanted = l->args->execute_device ? 1 : (size_t)e->placement.devices.count;
  if (e->is_deleted) return status_new(HILO_INVALID, "the executable was deleted");
  if (!wanted)
    return status_new(HILO_INVALID, "a run of a portable executable must name its device");
  if (l->args->num_devices != wanted) {
    return status_new(HILO_INVALID, "the run needs arguments for %zu device(s), not for %zu",
                      wanted, l->args->num_devices);
  }
  if (l->args->num_args != e->argument_count) {
    return status_new(HILO_INVALID, "the program has %zu argument(s), not %zu", e->argument_count,
                      l->args->num_args);
  }
  return NULL;
}

// Returns the allocation, or NULL.
static void *allocate_arrays(launch *l) {
  size_t replicas = l->args->num_devices, arguments = l->executable->argument_count;
  size_t pointers = replicas * (2 + arguments + l->executable->result_count) + arguments;
  void **all = calloc(1, pointers * sizeof *all + arguments * sizeof *l->donate);
  if (!all) return NULL;
  l->own_devices = (hilo_device **)all;
  l->done = (hilo_event **)(all + replicas);
  l->arguments = (hilo_buffer **)(all + 2 * replicas);
  l->results = l->arguments + replicas * arguments;
  l->uses = (uintptr_t *)(all + pointers - arguments);
  l->donate = (bool *)(all + pointers);
  return all;
}

static void choose_donors(const launch *l) {
  size_t count = l->executable->argument_count;
  memcpy(l->donate, l->executable->donors, count * sizeof *l->donate);
  const PJRT_ExecuteOptions *options = l->args->options;
  if (!options || !HAS_MEMBER(options, num_non_donatable_input_indices)) return;
  for (size_t k = 0; k < options->num_non_donatable_input_indices; k++) {
    size_t kept = (size_t)options->non_donatable_input_indices[k];
    if (kept < count) l->donate[kept] = false;
  }
}

static int compare_uses(const void *a, const void *b) {
  uintptr_t x = *(const uintptr_t *)a, y = *(const uintptr_t *)b;
  return (x > y) - (x < y);
}

// A use is a buffer's address, plus 1 if it is donated. Sorted, a buffer's donations come last.
static hilo_status *check_donations(const launch *l, PJRT_Buffer *const *arguments) {
  size_t count = l->executable->argument_count;
  if (!memchr(l->donate, true, count)) return NULL;
  for (size_t i = 0; i < count; i++) l->uses[i] = (uintptr_t)arguments[i] + l->donate[i];
  qsort(l->uses, count, sizeof *l->uses, compare_uses);
  for (size_t k = 1; k < count; k++) {
    if ((l->uses[k - 1] | 1) != l->uses[k]) continue;
    size_t first = 0;
    while ((uintptr_t)arguments[first] + 1 != l->uses[k]) first++;
    return status_new(HILO_INVALID, "argument %zu: %s", first,
                      l->uses[k - 1] & 1
                          ? "the run would donate the same buffer twice; pass a copy for one"
                          : "the run would donate a buffer that is also another of its arguments");
  }
  return NULL;
}

static void unmap_and_release(void *buffer) {
  hilo_buffer_unmap(buffer);
  hilo_buffer_release(buffer);
}

static bool holds_bits(hilo_dtype dtype) { return dtype_is(dtype, KIND_BITS); }

static dims without_ones(hilo_shape shape) {
  dims kept = NO_DIMS;
  for (int d = 0; d < shape.rank; d++) {
    if (shape.dims[d] != 1) dims_push(&kept, shape.dims[d]);
  }
  return kept;
}

// XLA takes any buffer of the right size, and clients count on that: one passes a scalar with the
// dimensions [1], a matrix as a vector, or bytes for booleans. But floats are not taken for another
// type, nor a matrix for its transpose.
static hilo_status *view_as(hilo_shape wanted, hilo_buffer **argument) {
  hilo_shape given = hilo_buffer_shape(*argument);
  dims wanted_dims = without_ones(wanted), given_dims = without_ones(given);
  bool is_flat = given_dims.count < 2 || wanted_dims.count < 2;
  bool is_alike = given.dtype == wanted.dtype ||
                  (holds_bits(given.dtype) && holds_bits(wanted.dtype) &&
                   hilo_dtype_size(given.dtype) == hilo_dtype_size(wanted.dtype));
  if (!is_alike || dims_find(wanted_dims, HILO_DYNAMIC) >= 0 ||
      dims_product(given_dims) != dims_product(wanted_dims) ||
      !(is_flat || dims_equal(given_dims, wanted_dims)))
    return NULL;
  const void *data = NULL;
  hilo_buffer *whole = *argument, *view = NULL;
  RETURN_IF_ERROR(hilo_buffer_map(whole, &data));
  hilo_status *status =
      hilo_buffer_borrow(hilo_buffer_device(whole), NULL, wanted, data, hilo_buffer_size(whole),
                         unmap_and_release, whole, &view);
  if (status) hilo_buffer_unmap(whole);
  if (!status) *argument = view;
  return status;
}

static bool has_shape(const hilo_buffer *buffer, hilo_shape wanted) {
  hilo_shape given = hilo_buffer_shape(buffer);
  return given.dtype == wanted.dtype && given.rank == wanted.rank &&
         (!given.rank || !memcmp(given.dims, wanted.dims, (size_t)given.rank * sizeof *given.dims));
}

static hilo_status *take_arguments(const launch *l) {
  const hilo_signature *signature = hilo_executable_signature(l->executable->own);
  size_t count = l->executable->argument_count;
  for (size_t r = 0; r < l->args->num_devices; r++) {
    l->own_devices[r] = l->devices[r]->own;
    for (size_t i = 0; i < count; i++) {
      hilo_buffer **own = &l->arguments[r * count + i];
      hilo_shape wanted = hilo_signature_argument(signature, i)->shape;
      hilo_status *status = buffer_unwrap(l->args->argument_lists[r][i], own);
      if (!status && l->donate[i]) buffer_offer(l->args->argument_lists[r][i], *own);
      if (!status && !has_shape(*own, wanted)) status = view_as(wanted, own);
      if (status) return status_prefix(status, "argument %zu", i);
    }
    if (count) RETURN_IF_ERROR(check_donations(l, l->args->argument_lists[r]));
  }
  return NULL;
}

static bool is_brief(const launch *l) {
  const PJRT_Executable *e = l->executable;
  int64_t longest = e->client->is_on_gpu && !e->is_awaited ? WAKE_UP : BRIEF;
  bool is_ready = await_room(l->devices[0]) && e->duration < longest;
  for (size_t i = 0; is_ready && i < e->argument_count; i++) {
    is_ready = hilo_buffer_poll(l->arguments[i]) != HILO_STATE_PENDING;
  }
  return is_ready;
}

static hilo_status *start_one(const launch *l) {
  PJRT_Executable *e = l->executable;
  bool is_apart = has_python_callbacks(l->context) || is_holding_device_streams();
  hilo_launch_options options = {sizeof options, hilo_device_stream(l->own_devices[0]),
                                 .donate = l->donate, .blocking = is_apart || is_brief(l),
                                 .call_context = l->context};
  if (is_apart) RETURN_IF_ERROR(hilo_stream_create(l->own_devices[0], &options.stream));
  l->context->holds_device_streams = !is_apart;
  int64_t start = options.blocking ? clock_now() : 0;
  hilo_status *status = hilo_executable_launch(e->own, &options, l->arguments, e->argument_count,
                                               l->results, e->result_count, l->done);
  if (is_apart) hilo_stream_release(options.stream);
  if (status) return status;
  if (options.blocking) {
    e->duration = clock_now() - start;
  } else {
    finish_later(l->context, l->devices[0], *l->done);
  }
  note_launch(l->devices[0], e);
  return NULL;
}

static hilo_status *start_replicas(const launch *l) {
  PJRT_Executable *e = l->executable;
  size_t count = l->args->num_devices;
  if (is_holding_device_streams()) {
    return status_new(HILO_UNSUPPORTED,
                      "a program for several devices cannot run inside a callback of another");
  }
  for (size_t r = 0; r < count; r++) await_room(l->devices[r]);
  l->context->holds_device_streams = true;
  hilo_launch_options options = {sizeof options, .donate = l->donate, .call_context = l->context};
  RETURN_IF_ERROR(hilo_executable_launch_replicas_with(e->own, &options, l->own_devices, count,
                                                       l->arguments, e->argument_count, l->results,
                                                       e->result_count, l->done));
  for (size_t r = 0; r < count; r++) finish_later(l->context, l->devices[r], l->done[r]);
  return NULL;
}

// A callback's exception is thus raised by the call that ran it, even if nobody reads a result.
static hilo_status *await_callbacks(const launch *l) {
  if (!has_python_callbacks(l->context)) return NULL;
  for (size_t r = 0; r < l->args->num_devices; r++) await_end(l->done[r]);
  for (size_t r = 0; r < l->args->num_devices; r++) {
    RETURN_IF_ERROR(hilo_event_await(l->done[r], HILO_FOREVER));
  }
  return NULL;
}

static void delete_donors(const launch *l) {
  for (size_t r = 0; r < l->args->num_devices; r++) {
    for (size_t i = 0; i < l->executable->argument_count; i++) {
      if (l->donate[i]) buffer_delete(l->args->argument_lists[r][i]);
    }
  }
}

// Fills all of the client's outputs; or else, for want of memory, none.
static hilo_status *hand_over(const launch *l) {
  size_t replicas = l->args->num_devices, count = l->executable->result_count;
  PJRT_Event **events = l->args->device_complete_events;
  bool is_whole = true;
  for (size_t r = 0; r < replicas; r++) {
    for (size_t i = 0; i < count; i++) {
      hilo_buffer *own = hilo_buffer_retain(l->results[r * count + i]);
      hilo_status_free(buffer_wrap(&l->devices[r]->memories[l->executable->result_memories[i]], own,
                                   &l->args->output_lists[r][i]));
      is_whole &= l->args->output_lists[r][i] != NULL;
    }
    if (events) is_whole &= (events[r] = event_of_work(hilo_event_retain(l->done[r]))) != NULL;
  }
  for (size_t r = 0; !is_whole && r < replicas; r++) {
    for (size_t i = 0; i < count; i++) {
      buffer_release(l->args->output_lists[r][i]);
      l->args->output_lists[r][i] = NULL;
    }
    if (events) event_release(events[r]);
  }
  return is_whole ? NULL : status_out_of_memory();
}

static hilo_status *execute(const launch *l) {
  choose_donors(l);
  RETURN_IF_ERROR(take_arguments(l));
  RETURN_IF_ERROR(l->args->num_devices == 1 ? start_one(l) : start_replicas(l));
  delete_donors(l);
  RETURN_IF_ERROR(await_callbacks(l));
  return hand_over(l);
}

SERVE(LoadedExecutable_Execute) {
  PJRT_Executable *e = executable_of(args->executable);
  launch l = {args, e,
              .devices = args->execute_device ? &args->execute_device : e->placement.devices.at};
  hilo_status *status = check_launch(&l);
  if (status) return as_error(status);
  void *arrays = allocate_arrays(&l);
  if (!arrays) return as_error(status_out_of_memory());
  const PJRT_ExecuteOptions *options = args->options;
  l.context = run_context_new(e, options && HAS_MEMBER(options, context) ? options->context : NULL);
  status = l.context ? execute(&l) : status_out_of_memory();
  run_context_release(l.context);
  size_t buffer_count = args->num_devices * (e->argument_count + e->result_count);
  for (size_t i = 0; i < buffer_count; i++) hilo_buffer_release(l.arguments[i]);
  for (size_t r = 0; r < args->num_devices; r++) hilo_event_release(l.done[r]);
  free(arrays);
  return as_error(status);
}
