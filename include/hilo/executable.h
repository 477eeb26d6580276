// Compiling programs for a device, and running them.
#ifndef HILO_EXECUTABLE_H
#define HILO_EXECUTABLE_H

#include <stdbool.h>

#include "hilo/buffer.h"
#include "hilo/module.h"

// A compiled function. It runs on the device it was made for and on that device's siblings (cpu:1
// for cpu:0), any number of times at once. It does not depend on its module's lifetime.
typedef struct hilo_executable hilo_executable;

typedef struct hilo_compile_options {
  size_t size;
  bool profile;              // time each step of each run: see hilo_executable_step()
  bool skip_cache;           // neither read nor write the compilation cache
  int replicas, partitions;  // the grid that collectives run on; 0 is what the module says
  const char *entry;         // NULL is @main, or else the only public function
} hilo_compile_options;

// Leaves nothing to compile later, unless the program has dynamic shapes: then a launch or a run
// compiles it for each new set of sizes, and the latest 32 are kept. The caller releases it.
HILO_API hilo_status *hilo_executable_compile(hilo_device *device, const hilo_module *module,
                                              const hilo_compile_options *options,
                                              hilo_executable **out_executable);

// Like hilo_executable_compile(), but takes zero-terminated StableHLO text.
HILO_API hilo_status *hilo_executable_compile_text(hilo_device *device, const char *source,
                                                   const hilo_compile_options *options,
                                                   hilo_executable **out_executable);

// The static executable that would run such arguments, given as to hilo_module_specialize() but
// with every size. Only a static one can be called or serialized. The caller releases it.
HILO_API hilo_status *hilo_executable_specialize(hilo_executable *executable,
                                                 const hilo_shape *shapes,
                                                 const void *const *values, size_t argument_count,
                                                 hilo_executable **out_executable);

typedef enum hilo_code_form {
  HILO_FORM_LLVM = 0,
  HILO_FORM_ASSEMBLY = 1,
  HILO_FORM_PTX = 2,  // the kernels of a CUDA device; any device will do, so this needs no GPU
} hilo_code_form;

// Writes the code that the device would run. The caller frees `*out_text` with free().
HILO_API hilo_status *hilo_device_print_code(hilo_device *device, const hilo_module *module,
                                             const hilo_compile_options *options,
                                             hilo_code_form form, char **out_text);

// Writes the program as the pass named `last_pass` leaves it, when compiling for the device of this
// name (NULL for "cpu"): StableHLO, the plan, the loop IR or code. An unknown pass is an error that
// lists the device's. "cuda" needs no GPU. The text is for reading, and may change between
// releases. The caller frees `*out_text` with free().
HILO_API hilo_status *hilo_client_print_after(hilo_client *client, const char *device_name,
                                              const hilo_module *module,
                                              const hilo_compile_options *options,
                                              const char *last_pass, char **out_text);

// The caller frees `*out_data` with free(). Custom calls are stored by name.
HILO_API hilo_status *hilo_executable_serialize(const hilo_executable *executable, void **out_data,
                                                size_t *out_size);

// Refuses damaged data, and code that this device cannot run. The data holds machine code, so trust
// it as you would a shared library. The caller releases the executable.
HILO_API hilo_status *hilo_executable_deserialize(hilo_device *device, const void *data,
                                                  size_t size, hilo_executable **out_executable);

HILO_API hilo_executable *hilo_executable_retain(hilo_executable *executable);
HILO_API void hilo_executable_release(hilo_executable *executable);

// Lent for as long as the executable lives.
HILO_API const hilo_signature *hilo_executable_signature(const hilo_executable *executable);

// The bytes that one run needs beyond its arguments and results; 0 if the device plans none.
HILO_API size_t hilo_executable_workspace_size(const hilo_executable *executable);

// How many bytes of its results a launch with these `donate` flags (or NULL) builds in the donated
// arguments' memory, if nothing else can see that memory. 0 for a dynamic executable, and on
// devices other than `cpu` and `cuda`.
HILO_API hilo_status *hilo_executable_alias_size(const hilo_executable *executable,
                                                 const bool *donate, size_t *out_size);

// How many devices its collectives need, on all ranks together; 0 if it has none, or is dynamic.
HILO_API size_t hilo_executable_replica_count(const hilo_executable *executable);

typedef struct hilo_launch_options {
  size_t size;
  hilo_stream *stream;  // NULL is the stream of the device that the executable was made for
  bool one_thread;  // on `cpu`, wake no helpers: for callers whose runs already fill the processors
  // A flag for each argument, or NULL. A donated buffer gives its memory up as soon as the work
  // already queued has read it, and this run may update it in place if it is the last reader. A
  // borrowed or mapped array is never written. The handle must still be released; any other use is
  // an error, even if the run fails.
  const bool *donate;
  // Return only when the run has ended. The calling thread does the run, unless another is already
  // working through the stream. A failure still arrives through the results and the event.
  bool blocking;
  void *call_context;  // what the run's custom calls get as their `context`
} hilo_launch_options;

// Queues a run and returns at once. The arguments must be on the stream's device; they are retained
// while it needs them. A failure during the run arrives through the results and the event.
// Ownership: the caller releases each result, and `*out_done` unless `out_done` is NULL.
HILO_API hilo_status *hilo_executable_launch(hilo_executable *executable,
                                             const hilo_launch_options *options,
                                             hilo_buffer *const *arguments, size_t argument_count,
                                             hilo_buffer **out_results, size_t result_count,
                                             hilo_event **out_done);

// Queues a run on each of several different devices, or on none. They run at the same time, each on
// a thread of its own. The counts are of one replica; the arrays hold one replica after another.
// Collectives need a device for each replica: all here, or as many on each rank of a client that
// has joined a job, rank 0's first. A replica that fails or is cancelled fails those that wait for
// it.
HILO_API hilo_status *hilo_executable_launch_replicas(
    hilo_executable *executable, hilo_device *const *devices, size_t device_count,
    hilo_buffer *const *arguments, size_t argument_count, hilo_buffer **out_results,
    size_t result_count);

// Like hilo_executable_launch_replicas(), with options, which hold for each replica: `donate` has a
// flag for each of one replica's arguments, and `stream` and `blocking` must not be set. A launch
// that returns an error donates nothing.
// Ownership: unless `out_done` is NULL, it gets an event for each device, which the caller
// releases.
HILO_API hilo_status *hilo_executable_launch_replicas_with(
    hilo_executable *executable, const hilo_launch_options *options, hilo_device *const *devices,
    size_t device_count, hilo_buffer *const *arguments, size_t argument_count,
    hilo_buffer **out_results, size_t result_count, hilo_event **out_done);

// Uploads, runs and downloads. The caller releases each result.
HILO_API hilo_status *hilo_executable_run(hilo_executable *executable,
                                          hilo_tensor *const *arguments, size_t argument_count,
                                          hilo_tensor **out_results, size_t result_count);

// The caller's own arrays, with their sizes in bytes.
typedef struct hilo_input {
  const void *data;
  size_t size;
} hilo_input;

typedef struct hilo_output {
  void *data;
  size_t size;
} hilo_output;

// Runs on the calling thread, outside any stream: the quickest way to run a small program. On `cpu`
// it copies nothing. Each result is aligned to its element's size, and overlaps no other
// array. After a failure the results hold anything.
HILO_API hilo_status *hilo_executable_call(hilo_executable *executable, const hilo_input *arguments,
                                           size_t argument_count, const hilo_output *results,
                                           size_t result_count);

// A part of a program that was compiled with `profile`, and its totals over all finished runs.
typedef struct hilo_step {
  size_t size;
  const char *label;  // what it does, and its source line; lives as long as the executable
  double seconds;
  uint64_t count;
} hilo_step;

// Fills as much of the struct as its `size`, which the caller sets, has room for. Returns false
// past the last step; only `cpu` and `cuda` have any.
HILO_API bool hilo_executable_step(const hilo_executable *executable, size_t index,
                                   hilo_step *out_step);

#endif
