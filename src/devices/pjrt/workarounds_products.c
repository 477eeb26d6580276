// XLA fuses any product into the sum or difference that reads it. A select that tests the product
// for NaN comes between them, and changes nothing else.
#include <math.h>

#include "devices/pjrt/pjrt.h"
#include "rewrite/rewrite.h"
#include "transform/decompose/functions.h"
#include "transform/products.h"

// Whether operand `k` is a product that must be rounded. In a subtraction it always is.
// may_fuse_product() excuses one that meets a loop's carry, but before `simplify` a carry may just
// be a value from before the loop.
static bool needs_rounding(const ir_op *op, int k) {
  return moved_product(op->operands[k]) && (op->code == OP_SUBTRACT || !may_fuse_product(op, k));
}

static void round_products(ir_builder *b, const ir_op *op, ir_value **out_results) {
  ir_value *operands[] = {op->operands[0], op->operands[1]};
  for (int k = 0; k < 2; k++) {
    term x = term_of(b, operands[k]);
    if (needs_rounding(op, k)) operands[k] = SELECT(EQ(x, x), x, NAN).value;
  }
  out_results[0] = emit_again(b, op, operands);
}

static void multiply_parts(ir_builder *b, const ir_op *op, ir_value **out_results) {
  out_results[0] = complex_function(b, op);
}

// XLA adds up a batch of inner products in one total each, but a reduce as a tree.
static bool is_long_inner_product(const ir_op *dot) {
  hilo_dtype dtype = dot->results[0]->type->dtype;
  dot_axes axes = dot_axes_of(dot);
  return dtype_is(dtype, KIND_INEXACT) && !is_narrow_float(dtype) && !axes.free[0].count &&
         !axes.free[1].count &&
         dot->operands[0]->type->count > SHORT_REDUCTION * dot->results[0]->type->count;
}

static void multiply_and_reduce(ir_builder *b, const ir_op *dot, ir_value **out_results) {
  dot_axes axes = dot_axes_of(dot);
  ir_value *x[2];
  for (int side = 0; side < 2; side++) {
    x[side] = emit_convert(b, dot->operands[side], dot->results[0]->type->dtype);
    x[side] = emit_transpose(b, x[side], dims_join(axes.batch[side], axes.contracting[side]));
  }
  out_results[0] = emit_reduce(b, OP_ADD, emit_binary(b, OP_MULTIPLY, x[0], x[1]),
                               dims_range(axes.batch[0].count, x[0]->type->rank));
}

// The region of a plain or running product stays one op, so that XLA knows it as such.
static bool is_combiner(const ir_op *multiply) {
  const ir_block *region = multiply->results[0]->block;
  return region->parent && combiner_of(region) == OP_MULTIPLY;
}

replacement *choose_for_products(const ir_op *op) {
  if (op->code == OP_DOT_GENERAL) return is_long_inner_product(op) ? multiply_and_reduce : NULL;
  if (op->code == OP_MULTIPLY)
    return is_complex(op->results[0]) && !is_combiner(op) ? multiply_parts : NULL;
  if (!is_sum_of_floats(op) || is_narrow_float(op->results[0]->type->dtype)) return NULL;
  return needs_rounding(op, 0) || needs_rounding(op, 1) ? round_products : NULL;
}
