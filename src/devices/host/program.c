#include "devices/host/program.h"

#include "runtime/buffer.h"

// No machine has this much, and sums of such sizes do not overflow.
#define LARGEST_WORKSPACE ((size_t)1 << 52)

size_t checked_workspace(size_t size) {
  if (size <= LARGEST_WORKSPACE) return size;
  fail(HILO_OUT_OF_MEMORY, "the program's workspace is larger than any memory");
}

static void unload(void *code) { unload_code(code); }

static void finish(hilo_executable *executable, host_program *p, const void *object, size_t size) {
  arena *a = &executable->arena;
  executable->has_custom_calls = p->site_count > 0;
  p->constant_data = NEW_ARRAY(a, void *, p->constant_count);
  for (size_t i = 0; i < p->constant_count; i++) p->constant_data[i] = p->constants[i]->data;
  p->object = arena_copy(a, object, size, 1);
  p->object_size = size;
  fail_if(load_code(object, size, &p->code));
  arena_defer(a, unload, &p->code);
}

void adopt_host_program(hilo_executable *executable, const compiled_code *code, host_program *p) {
  arena *a = &executable->arena;
  p->constant_count = (size_t)code->constants.count;
  p->constants = NEW_ARRAY(a, hilo_tensor *, p->constant_count);
  for (size_t i = 0; i < p->constant_count; i++) {
    p->constants[i] = arena_adopt_tensor(a, hilo_tensor_retain(code->constants.at[i]));
  }
  p->site_count = (size_t)code->custom_calls.count;
  p->sites = NEW_ARRAY(a, call_site, p->site_count);
  for (size_t i = 0; i < p->site_count; i++) {
    p->sites[i] = call_site_of(a, executable->device, code->custom_calls.at[i]);
  }
  executable->alias_count = (size_t)code->aliases.count;
  executable->aliases = COPY_ARRAY(a, alias, code->aliases.at, executable->alias_count);
  executable->step_count = (size_t)code->steps.count;
  executable->steps = NEW_ARRAY(a, profile_step, executable->step_count);
  for (size_t i = 0; i < executable->step_count; i++) {
    executable->steps[i].label = arena_printf(a, "%s", code->steps.at[i]);
  }
  finish(executable, p, code->data, code->size);
}

void write_host_program(writer *out, const hilo_executable *executable, const host_program *p) {
  write_number(out, p->constant_count);
  for (size_t i = 0; i < p->constant_count; i++) {
    write_tensor(out, p->constants[i]);
  }
  write_number(out, p->site_count);
  for (size_t i = 0; i < p->site_count; i++) write_call_site(out, &p->sites[i]);
  write_number(out, executable->step_count);
  for (size_t i = 0; i < executable->step_count; i++) write_string(out, executable->steps[i].label);
  write_blob(out, p->object, p->object_size);
}

void read_host_program(hilo_executable *executable, reader *in, host_program *p) {
  arena *a = &executable->arena;
  p->constant_count = read_count(in);
  p->constants = NEW_ARRAY(a, hilo_tensor *, p->constant_count);
  for (size_t i = 0; i < p->constant_count; i++) p->constants[i] = read_tensor(a, in);
  p->site_count = read_count(in);
  p->sites = NEW_ARRAY(a, call_site, p->site_count);
  for (size_t i = 0; i < p->site_count; i++) {
    p->sites[i] = read_call_site(a, executable->device, in);
  }
  executable->step_count = read_count(in);
  executable->steps = NEW_ARRAY(a, profile_step, executable->step_count);
  for (size_t i = 0; i < executable->step_count; i++)
    executable->steps[i].label = read_string(a, in);
  size_t size = 0;
  const void *object = read_blob(in, &size);
  finish(executable, p, object, size);
}
