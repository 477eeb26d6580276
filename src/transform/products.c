#include "transform/products.h"

#include <math.h>

#include "ir/geometry.h"

// Whether each element of the result is one of the first operand's, or its negation.
static bool passes_elements(const ir_op *op) {
  return op->code == OP_NEGATE || opcode_is(op->code, VIEW);
}

static bool chooses_elements(const ir_op *op) {
  ir_opcode code = op->code == OP_REDUCE ? combiner_of(op->regions[0]) : op->code;
  return op->code == OP_SELECT || code == OP_MAXIMUM || code == OP_MINIMUM ||
         op->code == OP_NEGATE || opcode_is(op->code, MOVES);
}

static bool is_sum(const ir_op *op) { return op->code == OP_ADD || op->code == OP_SUBTRACT; }

// Simplifying has put a constant factor on the right.
static bool has_constant_factor(const ir_op *product, scalar *out_factor) {
  return value_is_splat(product->operands[1], out_factor);
}

// Facts about `rest` in a * b + rest, which decide whether the product may be fused into the sum.
typedef struct terms {
  bool is_scaled;  // the product that might be fused has a constant factor
  bool has_carry, may_cancel;
  bool is_past_carry;  // it is looking at what a carry is given
  int budget;          // of ops to look at; past it, cancellation is assumed
} terms;

static void survey_terms(terms *t, const ir_value *value, bool is_whole);

// A carry holds what the loop starts with, or what the last trip gave it. If that is a sum, the
// carry is an accumulator, and the products in it are not counted as ones that may cancel ours.
static void survey_carry(terms *t, const ir_value *carry, bool is_whole) {
  t->has_carry = true;
  if (t->is_past_carry) return;
  t->is_past_carry = true;
  FOR_EACH_OP (loop, carry->block->parent) {
    if (loop->code != OP_WHILE ||
        (loop->regions[0] != carry->block && loop->regions[1] != carry->block))
      continue;
    survey_terms(t, loop->operands[carry->index], is_whole);
    survey_terms(t, loop->regions[1]->results[carry->index], is_whole);
    break;
  }
  t->is_past_carry = false;
}

// Looks for a product that may equal ours, and so cancel it: any product that is the whole other
// side of the sum, or one of the same form among its terms. In (x + 0.1 * v) - a * b, the first
// product has a constant factor and ours has none, so they are taken to differ.
static void survey_terms(terms *t, const ir_value *value, bool is_whole) {
  const ir_op *op = value->op;
  if (t->may_cancel || !dtype_is(value->type->dtype, KIND_FLOAT)) return;
  if (!op) {
    if (value->block->parent) survey_carry(t, value, is_whole);
  } else if (--t->budget < 0) {
    t->may_cancel = true;
  } else if (op->code == OP_MULTIPLY) {
    t->may_cancel = is_whole || has_constant_factor(op, &(scalar){0}) == t->is_scaled;
  } else if (chooses_elements(op) || (is_sum(op) && !t->is_past_carry)) {
    for (int k = 0; k < op->operand_count; k++)
      survey_terms(t, op->operands[k], is_whole && chooses_elements(op));
  }
}

// 1 - x * x is zero only where the square is exact.
static bool is_one_beside_square(const ir_value *value, const ir_op *product) {
  scalar one;
  return product->operands[0] == product->operands[1] && value_is_splat(value, &one) && one.re == 1;
}

bool is_sum_of_floats(const ir_op *op) {
  ir_opcode code = op->code == OP_REDUCE ? combiner_of(op->regions[0]) : op->code;
  return (code == OP_ADD || code == OP_SUBTRACT) &&
         dtype_is(op->results[0]->type->dtype, KIND_FLOAT);
}

const ir_op *moved_product(const ir_value *value) {
  while (value->op && passes_elements(value->op)) value = value->op->operands[0];
  return dtype_is(value->type->dtype, KIND_FLOAT) ? defined_by(value, OP_MULTIPLY) : NULL;
}

bool may_fuse_product(const ir_op *op, int k) {
  enum { MOST_OPS = 64 };
  const ir_op *product = moved_product(op->operands[k]);
  scalar factor = {0};
  terms other = {has_constant_factor(product, &factor), .budget = MOST_OPS};
  // A product by a power of two is exact; but one by 1 may vanish, and leave another in its place.
  if (fabs(factor.re) != 1 && fabs(frexp(factor.re, &(int){0})) == 0.5) return true;
  if (op->code == OP_REDUCE) return op->operands[0]->type->count > 2 * op->results[0]->type->count;
  survey_terms(&other, op->operands[1 - k], true);
  return !other.may_cancel && (op->code == OP_ADD || other.has_carry ||
                               is_one_beside_square(op->operands[1 - k], product));
}
