// Synchronous runs on the host's own arrays.
#include <stdalign.h>
#include <stdlib.h>

#include "compile/target/abi.h"
#include "runtime/buffer.h"
#include "runtime/replica_group.h"

// A call within both of these limits takes no lock and allocates nothing.
enum { FEW_ARRAYS = 32, SMALL_WORKSPACE = 16 << 10 };

static const atomic_int kNeverCancelled;

static hilo_status *status_of_array(const hilo_executable *e, size_t index, hilo_status *problem) {
  bool is_argument = index < e->argument_count;
  return status_prefix(problem, "%s %zu of @%s", is_argument ? "argument" : "result",
                       is_argument ? index : index - e->argument_count, e->name);
}

static hilo_status *check_array(const hilo_executable *e, size_t index, const void *data,
                                size_t size) {
  const port *p = &e->ports[index];
  bool is_aligned = index < e->argument_count || !((uintptr_t)data & p->alignment_mask);
  if (size == p->size && (data || !size) && is_aligned) return NULL;
  hilo_status *problem = check_host_array(p->shape, p->size, data, size);
  if (!problem) problem = status_new(HILO_INVALID, "the array is not aligned for its elements");
  return status_of_array(e, index, problem);
}

// Checks the arrays, and lists their addresses: the arguments, a place for the key if the
// executable takes one, and the results.
static hilo_status *gather(const hilo_executable *e, const hilo_input *arguments,
                           const hilo_output *results, void **out_arrays) {
  size_t count = e->argument_count;
  for (size_t i = 0; i < count; i++) {
    RETURN_IF_ERROR(check_array(e, i, arguments[i].data, arguments[i].size));
    out_arrays[i] = (void *)arguments[i].data;
  }
  for (size_t i = 0; i < e->result_count; i++) {
    RETURN_IF_ERROR(check_array(e, count + i, results[i].data, results[i].size));
    for (size_t j = 0; j < count + i; j++) {
      const void *other = j < count ? arguments[j].data : results[j - count].data;
      if (!overlaps(results[i].data, results[i].size, other, e->ports[j].size)) continue;
      return status_of_array(e, count + i, status_new(HILO_INVALID, "it overlaps another array"));
    }
    out_arrays[input_count(e) + i] = results[i].data;
  }
  return NULL;
}

static hilo_status *run_leased(const lease *l, void *run) { return l->device->vtable->run(run); }

// On a stream of its own, so as not to wait behind unrelated work.
static hilo_status *run_through_buffers(hilo_executable *e, void **arrays) {
  size_t count = e->argument_count + e->result_count;
  hilo_buffer **buffers = client_allocate(e->device->client, (count + 1) * sizeof *buffers);
  if (!buffers) return status_out_of_memory();
  hilo_launch_options options = {.size = sizeof options};
  hilo_event *done = NULL;
  hilo_status *status = hilo_stream_create(e->device, &options.stream);
  for (size_t i = 0; i < e->argument_count && !status; i++) {
    status =
        hilo_buffer_upload(e->device, e->ports[i].shape, arrays[i], e->ports[i].size, &buffers[i]);
  }
  if (!status) {
    status = hilo_executable_launch(e, &options, buffers, e->argument_count,
                                    buffers + e->argument_count, e->result_count, &done);
  }
  if (!status) status = hilo_event_await(done, HILO_FOREVER);
  for (size_t i = 0; i < count; i++) {
    if (!status && i >= e->argument_count) {
      status = hilo_buffer_download(buffers[i], arrays[i + e->takes_key], e->ports[i].size);
    }
    hilo_buffer_release(buffers[i]);
  }
  hilo_event_release(done);
  hilo_stream_release(options.stream);
  free(buffers);
  return status;
}

static hilo_status *run_on_arrays(hilo_executable *e, void **arrays) {
  if (e->replica_count > 1) return check_replica_count(e, 1, false);
  if (!e->device->vtable->host_memory) return run_through_buffers(e, arrays);
  int64_t start = trace_start(&e->device->client->trace);
  uint64_t key = e->takes_key ? next_key(e->device->client) : 0;
  if (e->takes_key) arrays[e->argument_count] = &key;
  device_run run = {e->device, e, arrays, .results = arrays + input_count(e),
                    .cancelled = &kNeverCancelled};
  hilo_status *status = NULL;
  if (e->workspace_size <= SMALL_WORKSPACE) {
    alignas(NATIVE_ALIGNMENT) char workspace[SMALL_WORKSPACE];
    run.workspace = workspace;
    status = e->device->vtable->run(&run);
  } else {
    lease l = {e->device, .workspace_size = e->workspace_size, .memory = &run.workspace};
    status = memory_lease(&l, run_leased, &run);
  }
  if (start) trace_span(&e->device->client->trace, THIS_THREAD, "call", e->name, start);
  return status;
}

hilo_status *hilo_executable_call(hilo_executable *executable, const hilo_input *arguments,
                                  size_t argument_count, const hilo_output *results,
                                  size_t result_count) {
  REQUIRE_ARGUMENT(executable);
  if (executable->dynamic) return require_static(executable, "call");
  if (argument_count) REQUIRE_ARGUMENT(arguments);
  if (result_count) REQUIRE_ARGUMENT(results);
  RETURN_IF_ERROR(check_counts(executable, argument_count, result_count));
  void *few[FEW_ARRAYS + 1], **arrays = few;
  size_t count = argument_count + result_count;
  if (count > FEW_ARRAYS)
    arrays = client_allocate(executable->device->client, (count + 1) * sizeof *few);
  if (!arrays) return status_out_of_memory();
  hilo_status *status = gather(executable, arguments, results, arrays);
  if (!status) status = run_on_arrays(executable, arrays);
  if (arrays != few) free(arrays);
  return status;
}

static hilo_status *run_on_tensors(hilo_executable *executable, hilo_tensor *const *arguments,
                                   hilo_tensor **out_results) {
  size_t argument_count = executable->argument_count, result_count = executable->result_count;
  size_t count = argument_count + result_count;
  void **arrays = client_allocate(executable->device->client, (count + 1) * sizeof *arrays);
  if (!arrays) return status_out_of_memory();
  hilo_status *status = NULL;
  for (size_t i = 0; i < argument_count; i++) arrays[i] = arguments[i]->data;
  for (size_t i = 0; i < result_count && !status; i++) {
    const hilo_parameter *result = hilo_signature_result(executable->signature, i);
    status = status_prefix(hilo_tensor_create(result->shape, NULL, &out_results[i]),
                           "result %zu, a %s", i, result->type);
    if (!status) arrays[input_count(executable) + i] = out_results[i]->data;
  }
  if (!status) status = run_on_arrays(executable, arrays);
  for (size_t i = 0; i < result_count && status; i++) {
    hilo_tensor_release(out_results[i]);
    out_results[i] = NULL;
  }
  free(arrays);
  return status;
}

hilo_status *hilo_executable_run(hilo_executable *executable, hilo_tensor *const *arguments,
                                 size_t argument_count, hilo_tensor **out_results,
                                 size_t result_count) {
  RETURN_IF_ERROR(clear_results(arguments, argument_count, out_results, result_count));
  REQUIRE_ARGUMENT(executable);
  RETURN_IF_ERROR(check_counts(executable, argument_count, result_count));
  for (size_t i = 0; i < argument_count; i++) {
    REQUIRE_ARGUMENT(arguments[i]);
    RETURN_IF_ERROR(check_argument_shape(executable, i, arguments[i]->shape));
  }
  RETURN_IF_ERROR(executable_for(executable, (call_arguments){.tensors = arguments}, &executable));
  hilo_status *status = run_on_tensors(executable, arguments, out_results);
  hilo_executable_release(executable);
  return status;
}
