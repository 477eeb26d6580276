#include "ir/custom_call.h"

#include "base/text.h"

const char *const kTokenNotes[] = {"hilo.operand_tokens", "hilo.result_tokens"};
const char *const kTranspositionNotes[] = {"hilo.operand_axes", "hilo.result_axes"};

const char *call_target(const ir_op *op) { return attrs_string(op->attrs, "call_target_name", ""); }

void require_of_call(const ir_op *call, bool holds, const char *what) {
  if (holds) return;
  fail_at(call->location, HILO_INVALID, "custom call @%s needs %s", call_target(call), what);
}

ir_attr call_layouts(arena *a, const char *name, const ir_type *const *types, int count,
                     int batch_rank) {
  ir_attr *layouts = NEW_ARRAY(a, ir_attr, count);
  for (int i = 0; i < count; i++) {
    int rank = types[i]->rank;
    bool is_matrix = batch_rank != NO_MATRICES && rank == batch_rank + 2;
    text axes = {.arena = a};
    for (int d = rank - 1; d >= 0; d--) {
      int axis = is_matrix && d >= batch_rank ? 2 * batch_rank + 1 - d : d;
      text_printf(&axes, "%s%d%s", axes.length ? ", " : "[", axis, d ? "" : "]");
    }
    layouts[i] = (ir_attr){
        .kind = ATTR_OPAQUE,
        .string = arena_printf(a, "dense<%s> : tensor<%dxindex>", text_string(&axes), rank)};
  }
  return (ir_attr){name, ATTR_LIST, count, .items = layouts};
}
