// Constant folding, by the reference evaluator: `add 2.0, 2.0` becomes `4.0`. Only small tensors
// are folded, so that compiling stays quick and the program does not grow.
#include <string.h>

#include "evaluate/evaluate.h"
#include "transform/simplify/simplifier.h"

enum { MOST_FOLDED_ELEMENTS = 64 };

// A constant whose elements are all the same holds just one.
static ir_value *shorten_constant(ir_builder *b, const ir_op *constant) {
  const hilo_tensor *data = value_constant(constant->results[0]);
  if (!data || data->count <= 1) return NULL;
  size_t size = hilo_dtype_size(data->shape.dtype);
  if (memcmp(data->data, (const char *)data->data + size, hilo_tensor_size(data) - size) != 0) {
    return NULL;
  }
  hilo_tensor *element = arena_tensor(b->arena, (hilo_shape){.dtype = data->shape.dtype});
  memcpy(element->data, data->data, size);
  return emit_constant(b, result_type(constant), element);
}

static bool fold_empty(ir_builder *b, const ir_op *op, ir_value **out_results) {
  for (int i = 0; i < op->result_count; i++) {
    if (op->results[i]->type->count) return false;
  }
  for (int i = 0; i < op->result_count; i++) out_results[i] = emit_full(b, op->results[i]->type, 0);
  return true;
}

static bool is_foldable(const ir_op *op) {
  // Padding can make a window of any size from a few elements.
  if (op->code == OP_REDUCE_WINDOW || op->code == OP_SELECT_AND_SCATTER) return false;
  for (int i = 0; i < op->operand_count; i++) {
    const hilo_tensor *data = value_constant(op->operands[i]);
    if (!data) return false;
    int64_t count = op->operands[i]->type->count;
    bool is_sliced = op->code == OP_SLICE && data->count == count;
    if (count > MOST_FOLDED_ELEMENTS && !is_sliced) return false;
  }
  for (int i = 0; i < op->result_count; i++) {
    if (op->results[i]->type->count > MOST_FOLDED_ELEMENTS) return false;
  }
  return true;
}

static hilo_tensor *spell_out(arena *scratch, const ir_value *constant) {
  hilo_tensor *data = (hilo_tensor *)value_constant(constant);
  if (data->count > 1 || (!data->shape.rank && !constant->type->rank)) return data;
  hilo_tensor *full = arena_tensor(scratch, type_shape(constant->type));
  size_t size = hilo_dtype_size(full->shape.dtype);
  for (int64_t i = 0; i < full->count; i++) memcpy((char *)full->data + i * size, data->data, size);
  return full;
}

// Any view of a splat is a splat, whatever its size.
static ir_value *fold_view(ir_builder *b, const ir_op *op) {
  if (!opcode_is(op->code, VIEW)) return NULL;
  const hilo_tensor *data = value_constant(op->operands[0]);
  return data && data->count == 1 ? emit_constant(b, result_type(op), (hilo_tensor *)data) : NULL;
}

bool fold_constants(simplifier *s, const ir_op *op, ir_value **out_results) {
  ir_builder *b = &s->builder;
  out_results[0] = op->code == OP_CONSTANT ? shorten_constant(b, op) : fold_view(b, op);
  if (out_results[0] || op->code == OP_CONSTANT) return out_results[0];
  if (fold_empty(b, op, out_results)) return true;
  return fold_small_op(b, s->scratch, op, out_results);
}

bool fold_small_op(ir_builder *b, arena *scratch, const ir_op *op, ir_value **out_results) {
  if (!is_foldable(op)) return false;

  hilo_tensor **operands = NEW_ARRAY(scratch, hilo_tensor *, op->operand_count);
  hilo_tensor **results = NEW_ARRAY(scratch, hilo_tensor *, op->result_count);
  for (int i = 0; i < op->operand_count; i++) operands[i] = spell_out(scratch, op->operands[i]);
  evaluate_op(scratch, op, operands, results);
  for (int i = 0; i < op->result_count; i++) {
    out_results[i] = emit_constant(b, op->results[i]->type, results[i]);
  }
  return true;
}
