// The `cpu` devices: making programs, from the compiler or from bytes. They share the host's memory
// and the client's pool, and their family is the target that they compile for.
#include "devices/cpu/cpu.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/integers.h"
#include "compile/compile.h"
#include "compile/llvm/llvm.h"
#include "devices/host/memory.h"

static void require_host_support(const target *t) {
  if (target_runs_here(t)) return;
  fail(HILO_UNSUPPORTED, "this host cannot run code that uses the instructions of %s", t->cpu);
}

static void size_workspace(hilo_executable *executable) {
  const cpu_program *p = executable->program;
  executable->workspace_size =
      checked_workspace(p->planned_size) +
      checked_workspace(p->scratch_size) * (size_t)executable->device->client->threads;
}

// Memory then matters more than the few milliseconds that the next compilation would save.
static bool is_large(const hilo_executable *executable) {
  const host_program *p = &((const cpu_program *)executable->program)->host;
  double bytes = (double)executable->workspace_size;
  for (size_t i = 0; i < executable->argument_count; i++)
    bytes += (double)executable->ports[i].size;
  for (int i = 0; i < p->constants.count; i++)
    bytes += (double)hilo_tensor_size(p->constants.at[i]);
  return bytes > 256 << 20;
}

static void compile(hilo_executable *executable, pipeline *passes) {
  arena *a = &executable->arena;
  cpu_program *p = executable->program = NEW(a, cpu_program);
  p->target = *(const target *)executable->device->family;
  require_host_support(&p->target);
  compiled_code code =
      compile_native(passes, &p->target, CODE_OBJECT, executable->device->client->threads);
  p->planned_size = (size_t)round_up(code.workspace_bytes, NATIVE_ALIGNMENT);
  p->scratch_size = (size_t)code.scratch_bytes;
  size_workspace(executable);
  adopt_host_program(executable, &code, &p->host);
  if (is_large(executable)) llvm_release_pages();
}

static void save(const hilo_executable *executable, writer *out) {
  const cpu_program *p = executable->program;
  write_string(out, p->target.cpu);
  write_number(out, p->planned_size);
  write_number(out, p->scratch_size);
  write_host_program(out, executable, &p->host);
}

static void load(arena *scratch, hilo_executable *executable, reader *in) {
  arena *a = &executable->arena;
  cpu_program *p = executable->program = NEW(a, cpu_program);
  snprintf(p->target.cpu, sizeof p->target.cpu, "%s", read_string(scratch, in));
  require_host_support(&p->target);
  p->planned_size = read_number(in);
  p->scratch_size = read_number(in);
  size_workspace(executable);
  read_host_program(executable, in, &p->host);
}

static const char *print(hilo_device *device, pipeline *p, const char *last) {
  return print_native(p, device->family, last);
}

static hilo_status *warm_up(hilo_device *device) {
  (void)device;
  return llvm_load();
}

static const device_vtable kCpu = {
    .name = "cpu",
    .host_memory = true,
    .generates_code = true,
    .warm_up = warm_up,
    .allocate = host_allocate,
    .free = host_free,
    .run = cpu_run,
    .compile = compile,
    .save = save,
    .load = load,
    .print = print,
};

enum { MOST_CPU_DEVICES = 1024 };

static int count_cpu_devices(int option) {
  const char *value = option ? NULL : option_or_variable(NULL, "HILO_CPU_DEVICES");
  char *end = NULL;
  long count = value ? strtol(value, &end, 10) : option ? option : 1;
  if (count < 1 || count > MOST_CPU_DEVICES || (value && *end)) {
    fail(HILO_INVALID, "%s must be a number from 1 to %d",
         value ? "HILO_CPU_DEVICES" : "cpu_devices", MOST_CPU_DEVICES);
  }
  return (int)count;
}

static void add_devices(hilo_client *client, const hilo_client_options *options) {
  int count = count_cpu_devices(options->cpu_devices);
  arena *a = &client->arena;
  target *t = NEW(a, target);
  fail_if(target_for_host(t));
  const char *kind = arena_printf(a, "%s (%s), %d thread%s", t->tune, t->cpu, client->threads,
                                  client->threads == 1 ? "" : "s");
  for (int i = 0; i < count; i++) {
    device_add(client, &(hilo_device){&kCpu, arena_printf(a, "cpu:%d", i), kind, t, i,
                                      host_capacity(), .fingerprint = t, sizeof *t});
  }
}

const device_driver kCpuDriver = {{"cpu"}, .start = add_devices};
