// Holds `cpu` against `reference` on random programs. See support/random/harness.h for the options.
#include <string.h>

#include "base/handles.h"
#include "hilo/hilo.h"
#include "support/guards.h"
#include "support/random/harness.h"

enum { QUICK_SEEDS = 150 };

static hilo_device *open_device(arena *owner, const char *name, int threads) {
  hilo_client_options options = {.size = sizeof options, .threads = threads, .cache = "off"};
  hilo_client *client = NULL;
  fail_if(hilo_client_create(&options, &client));
  arena_defer(owner, release_client, client);
  hilo_device *device = NULL;
  fail_if(hilo_device_open(client, name, &device));
  arena_defer(owner, release_device, device);
  return device;
}

static hilo_executable *compile(arena *owner, const random_program *program, hilo_device *device) {
  hilo_executable *executable = NULL;
  fail_if(hilo_executable_compile(device, program->module, NULL, &executable));
  arena_defer(owner, release_executable, executable);
  return executable;
}

static hilo_tensor **run(arena *owner, const random_program *program, hilo_executable *executable) {
  int count = program->looseness.count;
  hilo_tensor **results = NEW_ARRAY(owner, hilo_tensor *, count);
  fail_if(hilo_executable_run(executable, program->arguments.at, (size_t)program->arguments.count,
                              results, (size_t)count));
  for (int i = 0; i < count; i++) arena_adopt_tensor(owner, results[i]);
  return results;
}

// Runs on the caller's own arrays, of which only the results may change.
static hilo_tensor **call(arena *owner, const random_program *program,
                          hilo_executable *executable) {
  const ir_block *body = program->main->body;
  guarded_arrays arrays = guard_arrays(owner, body, program->arguments.at, 1);
  hilo_input *inputs = NEW_ARRAY(owner, hilo_input, body->argument_count);
  hilo_output *outputs = NEW_ARRAY(owner, hilo_output, body->result_count);
  for (int i = 0; i < body->argument_count; i++)
    inputs[i] = (hilo_input){arrays.arguments[i], (size_t)type_bytes(body->arguments[i]->type)};
  for (int i = 0; i < body->result_count; i++)
    outputs[i] = (hilo_output){arrays.results[i], (size_t)type_bytes(body->results[i]->type)};
  fail_if(hilo_executable_call(executable, inputs, (size_t)body->argument_count, outputs,
                               (size_t)body->result_count));
  return guarded_results(owner, &arrays);
}

static hilo_tensor *download(arena *owner, hilo_buffer *buffer) {
  hilo_tensor *x = arena_tensor(owner, hilo_buffer_shape(buffer));
  fail_if(hilo_buffer_download(buffer, x->data, hilo_tensor_size(x)));
  return x;
}

// Donates each argument whose bit, counted round and round, is set in `donors`. The others must
// keep their elements.
static hilo_tensor **launch(arena *owner, const random_program *program, hilo_device *device,
                            hilo_executable *executable, uint64_t donors) {
  size_t argument_count = (size_t)program->arguments.count,
         count = (size_t)program->looseness.count;
  hilo_buffer **arguments = NEW_ARRAY(owner, hilo_buffer *, argument_count),
              **buffers = NEW_ARRAY(owner, hilo_buffer *, count);
  bool *donate = NEW_ARRAY(owner, bool, argument_count);
  for (size_t i = 0; i < argument_count; i++) {
    const hilo_tensor *x = program->arguments.at[i];
    fail_if(hilo_buffer_upload(device, x->shape, x->data, hilo_tensor_size(x), &arguments[i]));
    arena_defer(owner, release_buffer, arguments[i]);
    donate[i] = donors >> i % 64 & 1;
  }
  hilo_launch_options options = {sizeof options, .donate = donate};
  fail_if(hilo_executable_launch(executable, &options, arguments, argument_count, buffers, count,
                                 NULL));
  for (size_t i = 0; i < count; i++) arena_defer(owner, release_buffer, buffers[i]);
  hilo_tensor **results = NEW_ARRAY(owner, hilo_tensor *, count);
  for (size_t i = 0; i < count; i++) results[i] = download(owner, buffers[i]);
  for (size_t i = 0; i < argument_count; i++) {
    const hilo_tensor *x = program->arguments.at[i];
    if (!donate[i] &&
        memcmp(download(owner, arguments[i])->data, x->data, hilo_tensor_size(x)) != 0)
      fail(HILO_FAILED, "the run wrote to argument %zu, which was not donated", i);
  }
  return results;
}

static void check(arena *scratch, const random_program *program) {
  hilo_tensor **expected =
      run(scratch, program, compile(scratch, program, open_device(scratch, "reference", 1)));
  hilo_tensor **alone =
      call(scratch, program, compile(scratch, program, open_device(scratch, "cpu", 1)));
  require_same_results(scratch, program, "cpu", expected, alone,
                       LOOSE_ZERO | LOOSE_NAN | LOOSE_VALUE);
  // The second run finds the workspace as the first left it.
  hilo_device *device = open_device(scratch, "cpu", 3);
  hilo_executable *threaded = compile(scratch, program, device);
  require_same_results(scratch, program, "three threads", alone, call(scratch, program, threaded),
                       LOOSE_NAN);
  require_same_results(scratch, program, "a second run", alone, run(scratch, program, threaded),
                       LOOSE_NAN);
  require_same_results(scratch, program, "all donated", alone,
                       launch(scratch, program, device, threaded, UINT64_MAX), LOOSE_NAN);
  // Results then take their second choices.
  uint64_t some = hash_bytes(0, &program->main->value_count, sizeof program->main->value_count);
  require_same_results(scratch, program, "some donated", alone,
                       launch(scratch, program, device, threaded, some), LOOSE_NAN);
}

static void load_compiler(arena *scratch, void *unused) {
  (void)unused;
  fail_if(hilo_device_warm_up(open_device(scratch, "cpu", 1)));
}

int main(int argc, char **argv) {
  // Once here saves doing it for each seed. If it fails, each seed will say why.
  hilo_status_free(attempt(load_compiler, NULL));
  return run_random_programs(argc, argv, QUICK_SEEDS, check);
}
