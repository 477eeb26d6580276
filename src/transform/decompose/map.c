#include "transform/decompose/map.h"

#include "ir/append/emit.h"
#include "rewrite/rewrite.h"
#include "rewrite/while.h"

static bool is_scalar(const ir_value *value) {
  return value->type->kind == TYPE_TENSOR && value->type->rank == 0;
}

bool keeps_to_elements(const ir_op *op) {
  return opcode_is(op->code, ELEMENTWISE) || op->code == OP_CONSTANT ||
         op->code == OP_BITCAST_CONVERT || op->code == OP_RESHAPE ||
         op->code == OP_BROADCAST_IN_DIM;
}

bool is_elementwise_on_scalars(const ir_block *body) {
  FOR_EACH_OP (op, body) {
    if (!keeps_to_elements(op) || !is_scalar(op->results[0])) return false;
    if (op->operand_count && !is_scalar(op->operands[0])) return false;
  }
  return true;
}

// The counterpart of a value of the body is the tensor of all its values. A scalar from outside the
// body is the same for every element.
static ir_value *vectorized(const copier *c, ir_value *value, dims shape) {
  ir_value *x = counterpart(c, value);
  return x->type->rank ? x : emit_broadcast(c->builder, x, shape, NO_DIMS);
}

static ir_value *vectorize_op(const copier *c, const ir_op *op, dims shape) {
  ir_builder *b = c->builder;
  const ir_type *type = op->results[0]->type;
  if (opcode_is(op->code, VIEW)) return vectorized(c, op->operands[0], shape);
  if (op->code == OP_CONSTANT) return vectorized(c, append_like(b, op, NULL, type->dtype), shape);
  ir_value **operands = NEW_ARRAY(b->arena, ir_value *, op->operand_count);
  for (int i = 0; i < op->operand_count; i++) operands[i] = vectorized(c, op->operands[i], shape);
  return emit_op(b, op->code, operands, op->operand_count, op->attrs,
                 type_with_shape(b->arena, type, shape));
}

static void apply_to_tensors(ir_builder *b, const ir_block *body, ir_value *const *arguments,
                             ir_value **out_results) {
  const ir_location *outer = b->location;
  dims shape = value_dims(arguments[0]);
  copier c = {.builder = b, .scratch = b->arena};
  bind_arguments(&c, body, arguments);
  FOR_EACH_OP (op, body) {
    b->location = op->location;
    set_counterpart(&c, op->results[0], vectorize_op(&c, op, shape));
  }
  b->location = outer;
  for (int i = 0; i < body->result_count; i++)
    out_results[i] = vectorized(&c, body->results[i], shape);
}

static void apply_in_loop(ir_builder *b, const ir_block *body, ir_value *const *arguments,
                          ir_value **out_results) {
  dims shape = value_dims(arguments[0]);
  int64_t count = dims_product(shape);
  ir_value **rows = NEW_ARRAY(b->arena, ir_value *, body->result_count);
  for (int i = 0; i < body->result_count; i++) {
    rows[i] = emit_zeros(b, type_of_rows(b->arena, body->results[i]->type, count));
  }
  if (count) {
    while_loop loop = begin_counted_loop(b, count, rows, body->result_count);
    ir_value **elements = NEW_ARRAY(b->arena, ir_value *, body->argument_count);
    for (int i = 0; i < body->argument_count; i++) {
      elements[i] = emit_read_row(b, emit_reshape(b, arguments[i], DIMS(count)), loop.index);
    }
    ir_value **results = inline_block(b, body, elements);
    for (int i = 0; i < body->result_count; i++)
      rows[i] = emit_write_row(b, loop.carries[i], loop.index, results[i]);
    rows = end_while(b, &loop, rows);
  }
  for (int i = 0; i < body->result_count; i++) out_results[i] = emit_reshape(b, rows[i], shape);
}

void apply_to_elements(ir_builder *b, const ir_block *body, ir_value *const *arguments,
                       ir_value **out_results) {
  (is_elementwise_on_scalars(body) ? apply_to_tensors : apply_in_loop)(b, body, arguments,
                                                                       out_results);
}

void inline_map(ir_builder *b, const ir_op *op, ir_value **out_results) {
  apply_to_elements(b, op->regions[0], op->operands, out_results);
}
