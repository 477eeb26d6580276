#include "devices/host/program.h"

// No machine has this much, and sums of such sizes do not overflow.
#define LARGEST_WORKSPACE ((size_t)1 << 52)

size_t checked_workspace(size_t size) {
  if (size <= LARGEST_WORKSPACE) return size;
  fail(HILO_OUT_OF_MEMORY, "the program's workspace is larger than any memory");
}

static void unload(void *code) { unload_code(code); }

static void finish(hilo_executable *executable, host_program *p, const void *object, size_t size) {
  arena *a = &executable->arena;
  p->constant_data = NEW_ARRAY(a, void *, p->constants.count);
  for (int i = 0; i < p->constants.count; i++) p->constant_data[i] = p->constants.at[i]->data;
  p->object = arena_copy(a, object, size, 1);
  p->object_size = size;
  fail_if(load_code(object, size, &p->code));
  arena_defer(a, unload, &p->code);
}

void adopt_host_program(hilo_executable *executable, const compiled_code *code, host_program *p) {
  arena *a = &executable->arena;
  for (int i = 0; i < code->constants.count; i++)
    PUSH(a, p->constants, arena_adopt_tensor(a, hilo_tensor_retain(code->constants.at[i])));
  for (int i = 0; i < code->custom_calls.count; i++)
    PUSH(a, executable->sites, call_site_of(a, executable->device, code->custom_calls.at[i]));
  for (int i = 0; i < code->aliases.count; i++) PUSH(a, executable->aliases, code->aliases.at[i]);
  for (int i = 0; i < code->steps.count; i++)
    PUSH(a, executable->steps, (profile_step){.label = arena_printf(a, "%s", code->steps.at[i])});
  finish(executable, p, code->data, code->size);
}

void write_host_program(writer *out, const hilo_executable *executable, const host_program *p) {
  write_number(out, (uint64_t)p->constants.count);
  for (int i = 0; i < p->constants.count; i++) write_tensor(out, p->constants.at[i]);
  write_call_sites(out, executable->sites);
  write_number(out, (uint64_t)executable->steps.count);
  for (int i = 0; i < executable->steps.count; i++)
    write_string(out, executable->steps.at[i].label);
  write_blob(out, p->object, p->object_size);
}

void read_host_program(hilo_executable *executable, reader *in, host_program *p) {
  arena *a = &executable->arena;
  for (size_t left = read_count(in); left; left--) PUSH(a, p->constants, read_tensor(a, in));
  executable->sites = read_call_sites(a, executable->device, in);
  for (size_t left = read_count(in); left; left--)
    PUSH(a, executable->steps, (profile_step){.label = read_string(a, in)});
  size_t size = 0;
  const void *object = read_blob(in, &size);
  finish(executable, p, object, size);
}
