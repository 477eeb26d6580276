#include "compile/compile.h"

#include "compile/llvm/llvm.h"
#include "compile/loops/emitter.h"
#include "compile/lower/lower.h"
#include "transform/decompose/fma.h"
#include "transform/passes.h"
#include "transform/simplify/simplify.h"

static replacement *choose_without_fma(const ir_op *op) {
  return op->code == OP_FMA ? expand_fma : NULL;
}

compiled_code compile_native(arena *owner, const compile_request *request) {
  const char *entry = request->entry->name;
  const hilo_module *module = interleave_updated(owner, request->module, entry);
  module = run_passes(owner, module, module_find_function(module, entry), NULL);
  if (!request->target->has_fma && module_has_opcode(module, OP_FMA)) {
    module = simplify(owner, replace_ops(owner, module, choose_without_fma));
  }
  module = update_rows_in_place(owner, module);
  module = lower(owner, split_columns(owner, lift_from_loops(owner, module)));
  plan *p = make_plan(owner, module->functions.at[0]);
  find_aliases(p);
  compiled_code code = {.workspace_bytes = p->workspace_bytes};
  for (int i = 0; i < p->constants.count; i++) PUSH(owner, code.constants, p->constants.at[i]);

  lir program = {.arena = owner, .target = request->target};
  emit_program(&program, p, request->profile, &code);
  text output = llvm_print(&program);
  if (request->form == CODE_OBJECT)
    output = llvm_compile_in_parts(owner, request->target, &output, request->threads);
  if (request->form == CODE_ASSEMBLY)
    output = llvm_compile(owner, request->target, &output, CODE_ASSEMBLY);
  code.data = output.data;
  code.size = output.length;
  return code;
}
