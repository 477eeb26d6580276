// The derivatives of gather and scatter, each of which transposes into the other.
#include "rewrite/pairing.h"
#include "rewrite/rewrite.h"
#include "transform/decompose/decompose.h"
#include "transform/differentiate/differentiator.h"

static bool replaces(const ir_op *scatter) {
  return scatter->regions[0]->results[0] == scatter->regions[0]->arguments[1];
}

bool scatter_has_rule(const ir_op *scatter) {
  return scatter->result_count == 1 &&
         (replaces(scatter) || is_sum_or_extreme(combiner_of(scatter->regions[0])));
}

// A mask of the updates of an overwriting scatter that no later update overwrites. With few
// updates, their positions are compared pairwise. With many, their numbers are scattered and read
// back.
static term surviving_updates(ir_builder *b, const ir_op *op, const pairing *p) {
  int64_t count = dims_product(p->slices);
  if (count <= dims_product(p->whole) / count) {
    dims square = DIMS(count, count);
    ir_value *positions = emit_reshape(b, scattered_positions(b, op), DIMS(count));
    term same = EQ(term_of(b, emit_broadcast(b, positions, square, DIMS(0))),
                   term_of(b, emit_broadcast(b, positions, square, DIMS(1))));
    term later = LT(term_of(b, emit_iota(b, HILO_I32, square, 0)),
                    term_of(b, emit_iota(b, HILO_I32, square, 1)));
    ir_value *lost = emit_reduce(b, OP_OR, AND(same, later).value, DIMS(1));
    return term_unary(OP_NOT, term_of(b, emit_reshape(b, lost, p->slices)));
  }
  ir_value *numbers = emit_positions(b, p->slices);
  ir_value *blank = emit_zeros(b, type_with_shape(b->arena, numbers->type, p->whole));
  ir_value *last = scatter_paired(b, p, OP_UNKNOWN, blank, numbers);
  return EQ(term_of(b, gather_or_fill(b, p, last, -1)), term_of(b, numbers));
}

// For a scatter by maximum or minimum: the mean of the tangents of the elements that tie for each
// result.
static ir_value *extreme_tangent(ir_builder *b, const ir_op *op, const pairing *p, term whole,
                                 term updates) {
  ir_value *extreme = emit_again(b, op, op->operands);
  hilo_dtype dtype = extreme->type->dtype, counted = working_dtype(dtype_of(dtype)->part);
  term stays = EQ(term_of(b, op->operands[0]), term_of(b, extreme));
  term wins = EQ(term_of(b, op->operands[2]), term_of(b, gather_or_fill(b, p, extreme, 0)));
  ir_value *ties = scatter_paired(b, p, OP_ADD, term_convert(stays, counted).value,
                                  term_convert(wins, counted).value);
  ir_value *kept = SELECT(stays, whole, 0).value;
  ir_value *sum = scatter_paired(b, p, OP_ADD, kept, SELECT(wins, updates, 0).value);
  return emit_binary(b, OP_DIVIDE, sum, emit_convert(b, ties, dtype));
}

ir_value *scatter_tangent(differentiator *d, const ir_op *op, ir_value *const *tangents) {
  ir_builder *b = d->b;
  pairing p = pairing_of(op);
  if (!dims_product(p.slices)) return tangents[0];
  ir_value *none = emit_zeros(b, op->operands[2]->type);
  ir_value *whole = tangents[0] ? tangents[0] : emit_zeros(b, op->operands[0]->type);
  ir_value *updates = tangents[2] ? tangents[2] : none;
  if (combiner_of(op->regions[0]) == OP_ADD) {
    return tangents[2] ? scatter_paired(b, &p, OP_ADD, whole, updates) : whole;
  }
  if (!replaces(op)) return extreme_tangent(b, op, &p, term_of(b, whole), term_of(b, updates));
  bool is_one_window = p.axes.index_map.count && p.indices->type->count == p.axes.index_map.count;
  if (!tangents[2] || attrs_int(op->attrs, "unique_indices", 0) || is_one_window) {
    return scatter_paired(b, &p, OP_UNKNOWN, whole, updates);
  }
  if (tangents[0]) whole = scatter_paired(b, &p, OP_UNKNOWN, whole, none);
  term left = SELECT(surviving_updates(b, op, &p), term_of(b, updates), 0);
  return scatter_paired(b, &p, OP_ADD, whole, left.value);
}

// Scatters into the operand's cotangent so far, so the cost does not grow with the operand's size.
void transpose_gather(differentiator *d, const ir_op *op, ir_value *cotangent) {
  ir_builder *b = d->b;
  pairing p = pairing_of(op);
  p.indices = clamped_indices(b, &p);
  ir_value *sum = scatter_paired(b, &p, OP_ADD, derivative_or_zeros(d, op->operands[0]), cotangent);
  facts_of(d, op->operands[0])->derivative = sum;
}

void transpose_scatter(differentiator *d, const ir_op *op, ir_value *cotangent) {
  ir_builder *b = d->b;
  pairing p = pairing_of(op);
  const ir_value *whole = op->operands[0], *updates = op->operands[2];
  if (is_linear(d, updates)) add_derivative(d, updates, gather_or_fill(b, &p, cotangent, 0));
  if (!is_linear(d, whole)) return;
  if (replaces(op)) {
    cotangent = scatter_paired(b, &p, OP_UNKNOWN, cotangent, emit_zeros(b, updates->type));
  }
  add_derivative(d, whole, cotangent);
}
