// A plugin's executables: making them, from a module or from bytes, and running them.
#include <string.h>
#include <zlib.h>

#include "devices/pjrt/pjrt.h"

// A CompileOptionsProto. XLA aborts if the two counts are missing.
#define COMPILE_OPTIONS                                     \
  "\x1A\x04" /* executable_build_options, in four bytes: */ \
  "\x20\x01" /*   num_replicas */                           \
  "\x28\x01" /*   num_partitions */                         \
  "\x20\x01" /* compile_portable_executable: a run names its device */

static const char kOptions[] = COMPILE_OPTIONS;

// Turns off xla_cpu_enable_fast_min_max, under which maximum and minimum lose NaNs.
static const char kHostOptions[] =
    COMPILE_OPTIONS "\x3A\x21\x0A\x1Bxla_cpu_enable_fast_min_max\x12\x02\x10\x00";

typedef struct pjrt_program {
  const plugin *plugin;
  PJRT_LoadedExecutable *loaded;
  PJRT_Executable *code;
} pjrt_program;

bool makes_custom_calls(const hilo_device *device) {
  return family_of(device)->is_on_host && family_of(device)->plugin->ffi;
}

void require_custom_calls(const hilo_device *device, const call_site *site,
                          const ir_location *location) {
  const pjrt_family *family = family_of(device);
  if (makes_custom_calls(device)) return;
  fail_at(location, HILO_UNSUPPORTED, "%s cannot make the custom call @%s: %s", device->name,
          site->call.name,
          family->is_on_host ? "its plugin has no FFI extension that Hilo can use"
                             : "its arrays are not in the host's memory");
}

static void destroy_program(void *program) {
  pjrt_program *p = program;
  if (p->code) PLUGIN_DESTROY(p->plugin, Executable, .executable = p->code);
  if (p->loaded) PLUGIN_DESTROY(p->plugin, LoadedExecutable, .executable = p->loaded);
}

static pjrt_program *begin_program(hilo_executable *executable) {
  pjrt_program *p = executable->program = NEW(&executable->arena, pjrt_program);
  p->plugin = family_of(executable->device)->plugin;
  arena_defer(&executable->arena, destroy_program, p);
  return p;
}

static void finish_program(hilo_executable *executable, PJRT_LoadedExecutable *loaded) {
  pjrt_program *p = executable->program;
  p->loaded = loaded;
  PLUGIN_ARGS(get, LoadedExecutable_GetExecutable, .loaded_executable = loaded);
  fail_if(PLUGIN_CALL(p->plugin, LoadedExecutable_GetExecutable, get));
  p->code = get->executable;

  // A run writes as many results as the plugin has, whatever room it is given.
  PLUGIN_ARGS(outputs, Executable_NumOutputs, .executable = p->code);
  fail_if(PLUGIN_CALL(p->plugin, Executable_NumOutputs, outputs));
  if (outputs->num_outputs != executable->result_count) {
    fail(HILO_FAILED, "the plugin's executable has %zu result(s), not %zu", outputs->num_outputs,
         executable->result_count);
  }
  // The plugin allocates the workspace, and the memory table counts it, if the plugin gives a size.
  PLUGIN_ARGS(memory, Executable_GetCompiledMemoryStats, .executable = p->code);
  hilo_status_free(PLUGIN_CALL(p->plugin, Executable_GetCompiledMemoryStats, memory));
  if (memory->temp_size_in_bytes > 0)
    executable->workspace_size = (size_t)memory->temp_size_in_bytes;
}

void pjrt_compile(hilo_executable *executable, pipeline *passes) {
  const char *name = passes->entry;
  pjrt_program *p = begin_program(executable);
  const char *source =
      export_program(&executable->arena, &executable->sites, executable->device, passes, NULL);
  PJRT_Program *program =
      PLUGIN_STRUCT(Program, .code = (char *)source, .code_size = strlen(source), .format = "mlir",
                    .format_size = strlen("mlir"));
  const pjrt_family *family = family_of(executable->device);
  PLUGIN_ARGS(
      compile, Client_Compile, .client = family->client, .program = program,
      .compile_options = family->is_on_host ? kHostOptions : kOptions,
      .compile_options_size = (family->is_on_host ? sizeof kHostOptions : sizeof kOptions) - 1);
  fail_if(status_prefix(PLUGIN_CALL(p->plugin, Client_Compile, compile), "%s cannot compile @%s",
                        executable->device->name, name));
  finish_program(executable, compile->executable);
}

void pjrt_save(const hilo_executable *executable, writer *out) {
  const pjrt_program *p = executable->program;
  PLUGIN_ARGS(saved, Executable_Serialize, .executable = p->code);
  fail_if(status_prefix(PLUGIN_CALL(p->plugin, Executable_Serialize, saved),
                        "cannot serialize the executable"));
  if (saved->serialized_executable_deleter)
    arena_defer(out->owner, saved->serialized_executable_deleter, saved->serialized_executable);
  write_string(out, family_of(executable->device)->identity);
  write_call_sites(out, executable->sites);
  write_blob(out, saved->serialized_bytes, saved->serialized_bytes_size);
  write_number(out,
               crc32_z(0, (const void *)saved->serialized_bytes, saved->serialized_bytes_size));
}

void pjrt_load(arena *scratch, hilo_executable *executable, reader *in) {
  const hilo_device *device = executable->device;
  const pjrt_family *family = family_of(device);
  pjrt_program *p = begin_program(executable);
  const char *identity = read_string(scratch, in);
  if (strcmp(identity, family->identity) != 0) {
    fail(HILO_UNSUPPORTED, "the executable is for %s, and %s is %s; compile it again", identity,
         device->name, family->identity);
  }
  executable->sites = read_call_sites(&executable->arena, device, in);
  if (executable->sites.count) require_custom_calls(device, executable->sites.at, NULL);
  // XLA's reader, unlike Hilo's, aborts on some damage, so it gets only the bytes that it wrote.
  size_t size = 0;
  const void *code = read_blob(in, &size);
  if (read_number(in) != crc32_z(0, code, size)) fail_damaged();
  PLUGIN_ARGS(load, Executable_DeserializeAndLoad, .client = family->client,
              .serialized_executable = code, .serialized_executable_size = size);
  fail_if(status_prefix(PLUGIN_CALL(p->plugin, Executable_DeserializeAndLoad, load),
                        "cannot load the executable"));
  finish_program(executable, load->loaded_executable);
}

// The runtime retries a run that ran out of memory, which cannot work once the plugin has consumed
// a donated argument.
static hilo_status *forbid_retry_if_consumed(const device_run *run, hilo_status *status) {
  const plugin *p = family_of(run->device)->plugin;
  if (hilo_status_code(status) != HILO_OUT_OF_MEMORY) return status;
  for (size_t i = 0; i < run->executable->argument_count; i++) {
    PLUGIN_ARGS(query, Buffer_IsDeleted, .buffer = run->arguments[i]);
    hilo_status_free(PLUGIN_CALL(p, Buffer_IsDeleted, query));
    if (!query->is_deleted) continue;
    hilo_status *final = status_new(HILO_FAILED, "%s", hilo_status_message(status));
    hilo_status_free(status);
    return final;
  }
  return status;
}

static hilo_status *execute(const device_run *run, PJRT_ExecuteOptions *options) {
  const pjrt_program *p = run->executable->program;
  PJRT_Buffer *const *arguments = (PJRT_Buffer *const *)run->arguments;
  PJRT_Buffer **results = (PJRT_Buffer **)run->results;
  PJRT_Event *done = NULL;
  PLUGIN_ARGS(launch, LoadedExecutable_Execute, .executable = p->loaded, .options = options,
              .argument_lists = &arguments, .num_devices = 1,
              .num_args = input_count(run->executable), .output_lists = &results,
              .device_complete_events = &done,
              .execute_device = family_of(run->device)->devices[run->device->ordinal]);
  hilo_status *status = PLUGIN_CALL(p->plugin, LoadedExecutable_Execute, launch);
  if (!status) status = plugin_await(p->plugin, done);
  for (size_t i = 0; status && i < run->executable->result_count; i++) {
    if (results[i]) PLUGIN_DESTROY(p->plugin, Buffer, .buffer = results[i]);
    results[i] = NULL;
  }
  return status;
}

static void run_program(arena *scratch, void *state) {
  const device_run *run = state;
  const pjrt_program *p = run->executable->program;
  LIST(int64_t) kept = {0};
  for (size_t i = 0; i < input_count(run->executable); i++) {
    if (!run->consumable || !run->consumable[i]) PUSH(scratch, kept, (int64_t)i);
  }
  PJRT_ExecuteOptions *options =
      PLUGIN_STRUCT(ExecuteOptions, .non_donatable_input_indices = kept.at,
                    .num_non_donatable_input_indices = (size_t)kept.count);
  run_calls calls = {.run = run};
  hilo_status *status = run->executable->sites.count
                            ? create_call_context(p->plugin, &calls, &options->context)
                            : NULL;
  if (!status) status = execute(run, options);
  if (options->context) PLUGIN_DESTROY(p->plugin, ExecuteContext, .context = options->context);
  if (calls.failure) {
    hilo_status_free(status);  // which only echoes it
    status = calls.failure;
  }
  fail_if(forbid_retry_if_consumed(run, status));
}

hilo_status *pjrt_run(const device_run *run) { return attempt(run_program, (void *)run); }
