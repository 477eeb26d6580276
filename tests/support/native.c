#include "support/native.h"

#include "base/attempt.h"
#include "compile/llvm/llvm.h"
#include "devices/host/loader.h"

native_program *native_begin(arena *a) {
  static const lir_type kTypes[] = {LIR_PTR, LIR_PTR, LIR_PTR, LIR_PTR};
  target *t = NEW(a, target);
  fail_if(target_for_host(t));
  native_program *p = NEW(a, native_program);
  p->l = (lir){.arena = a, .target = t};
  lir_node **parameters = lir_begin_function(&p->l, NATIVE_ENTRY_SYMBOL, kTypes, COUNT_OF(kTypes));
  p->arguments = parameters[0];
  p->results = parameters[1];
  p->workspace = parameters[2];
  p->context = parameters[3];
  return p;
}

static lir_node *address_in(lir *l, lir_node *addresses, int index) {
  return lir_load(l, LIR_PTR, 1, addresses, lir_int(l, LIR_I64, index), NULL);
}

lir_node *native_argument(native_program *p, int index) {
  return address_in(&p->l, p->arguments, index);
}

lir_node *native_result(native_program *p, int index) {
  return address_in(&p->l, p->results, index);
}

static void unload(void *code) { unload_code(code); }

native_entry *native_load(arena *a, const void *object, size_t size) {
  loaded_code *code = NEW(a, loaded_code);
  arena_defer(a, unload, code);
  fail_if(load_code(object, size, code));
  return code->entry;
}

native_entry *native_finish(native_program *p) {
  lir_end_function(&p->l);
  text source = llvm_print(&p->l);
  text object = llvm_compile(p->l.arena, p->l.target, &source, CODE_OBJECT);
  return native_load(p->l.arena, object.data, object.length);
}

static void run_backwards(native_context *context, parallel_function *function, void *frame,
                          int64_t count) {
  for (int64_t task = count; task > 0; task--) function(frame, task - 1, task, context->scratch);
}

native_context *native_serial_context(arena *a, size_t scratch_bytes) {
  char *scratch = NEW_ARRAY(a, char, scratch_bytes + NATIVE_ALIGNMENT);
  native_context *context = NEW(a, native_context);
  context->cancelled = NEW(a, atomic_int);
  context->scratch = scratch + -(uintptr_t)scratch % NATIVE_ALIGNMENT;
  context->parallel_for = run_backwards;
  return context;
}
