// Hilo takes a reduction's initial value once, and XLA any number of times. So unless that makes no
// difference, the plugin reduces without it, and it joins the result afterwards:
//
//   reduce(%x init: %five) applies add   ->   add(%five, reduce(%x init: 0) applies add)

#include "devices/pjrt/pjrt.h"
#include "evaluate/evaluate.h"
#include "ir/append/emit.h"
#include "rewrite/rewrite.h"
#include "transform/decompose/decompose.h"
#include "transform/decompose/map.h"

// Whether the result is known to be the same however often XLA takes the initial values. With a
// region of its own, such as argmax has, it is if f(init, init) is init; but XLA leaves them out
// where a result has just one element to reduce.
static bool is_indifferent(const ir_op *op) {
  ir_opcode combiner = combiner_of(op->regions[0]);
  if (combiner != OP_UNKNOWN) return starts_from_identity(op, combiner);
  bool has_one_element = op->code == OP_REDUCE
                             ? op->operands[0]->type->count == op->results[0]->type->count
                             : dims_product(window_of(op).sizes) == 1;
  return !has_one_element && has_idempotent_inits(op);
}

// A region like `combine`, for elements that each have a flag as well. It skips those whose flag is
// false, which thus serve as an identity.
static ir_block *skipping_region(ir_builder *b, const ir_block *combine) {
  int count = combine->result_count;
  const ir_type **types = NEW_ARRAY(b->arena, const ir_type *, 2 * count + 2);
  for (int i = 0; i <= count; i++) {
    types[i] = types[count + 1 + i] =
        i < count ? combine->arguments[i]->type : type_tensor(b->arena, HILO_BOOL, NO_DIMS);
  }
  ir_value **left = ir_begin_block(b, types, 2 * count + 2)->arguments, **right = left + count + 1;
  ir_value **arguments = NEW_ARRAY(b->arena, ir_value *, 2 * count);
  for (int i = 0; i < 2 * count; i++) arguments[i] = i < count ? left[i] : right[i - count];
  ir_value **both = inline_block(b, combine, arguments);
  ir_value **results = NEW_ARRAY(b->arena, ir_value *, count + 1);
  for (int i = 0; i < count; i++) {
    results[i] =
        emit_select(b, left[count], emit_select(b, right[count], both[i], left[i]), right[i]);
  }
  results[count] = emit_binary(b, OP_OR, left[count], right[count]);
  return ir_end_block(b, results, count + 1);
}

// Reduces as `op` does, but only the elements of `inputs`.
static ir_value **reduce_alone(ir_builder *b, const ir_op *op, ir_value *const *inputs,
                               ir_attrs attrs) {
  int count = op->result_count;
  ir_opcode combiner = combiner_of(op->regions[0]);
  bool is_plain = combiner != OP_UNKNOWN && !is_tiny_float(inputs[0]->type->dtype);
  int width = count + !is_plain;
  ir_value **operands = NEW_ARRAY(b->arena, ir_value *, 2 * width);
  for (int i = 0; i < width; i++) {
    operands[i] = i < count
                      ? inputs[i]
                      : emit_full(b, type_tensor(b->arena, HILO_BOOL, value_dims(*inputs)), 1);
    hilo_dtype dtype = operands[i]->type->dtype;
    const ir_type *type = type_tensor(b->arena, dtype, NO_DIMS);
    operands[width + i] =
        is_plain ? emit_splat(b, type, identity_of(combiner, dtype)) : emit_full(b, type, 0);
  }
  ir_block *region = (is_plain ? copy_region : skipping_region)(b, op->regions[0]);
  ir_builder plain = without_rewrite(b);
  return emit_with_region(&plain, op->code, operands, 2 * width, region, attrs);
}

static void take_initial_values_once(ir_builder *b, const ir_op *op, ir_value **out_results) {
  int count = op->result_count;
  ir_value **inputs = NEW_ARRAY(b->arena, ir_value *, count);
  ir_value **pairs = NEW_ARRAY(b->arena, ir_value *, 2 * count);
  for (int i = 0; i < count; i++) {
    const ir_type *type = op->results[i]->type;
    ir_value *initial = emit_convert(b, op->operands[count + i], type->dtype);
    inputs[i] = emit_convert(b, op->operands[i], type->dtype);
    // The padding and the holes of a reduce_window hold its initial value too.
    if (op->code == OP_REDUCE_WINDOW)
      inputs[i] = emit_window_padding(b, inputs[i], initial, window_of(op));
    pairs[i] = emit_broadcast(b, initial, type_dims(type), NO_DIMS);
  }
  ir_attrs attrs =
      attrs_without(b->arena, attrs_without(b->arena, op->attrs, "padding"), "base_dilations");
  ir_value **totals = reduce_alone(b, op, inputs, attrs);
  for (int i = 0; i < count; i++) pairs[count + i] = totals[i];
  apply_to_elements(b, op->regions[0], pairs, out_results);
}

replacement *choose_for_reductions(const ir_op *op) {
  if (op->code != OP_REDUCE && op->code != OP_REDUCE_WINDOW) return NULL;
  bool is_empty = op->code == OP_REDUCE && !op->operands[0]->type->count;
  if (is_empty || !op->results[0]->type->count || is_indifferent(op)) return NULL;
  return take_initial_values_once;
}
