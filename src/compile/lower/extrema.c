// Lowering argmax and argmin. JAX writes one as a reduction of (value, index) pairs, whose region
// must run in order. It becomes two plain reductions, which vectors and threads can share:
//
//   %v, %i = reduce (%x, %iota)    =>   %v = reduce %x, maximum
//              with JAX's region        %hit = or (compare EQ %x, %v), (compare NE %x, %x)
//                                       %i = reduce (select %hit, %iota, INT_MAX), minimum
//
// The second comparison finds the first NaN, which wins in JAX's region too.
#include "compile/lower/lower.h"

// If `value` is a comparison of these two: which. Otherwise -1.
static int comparison_between(const ir_value *value, const ir_value *x, const ir_value *y) {
  const ir_op *op = defined_by(value, OP_COMPARE);
  bool matches = op && op->operands[0] == x && op->operands[1] == y && !compares_total_order(op);
  return matches ? (int)comparison_of(op) : -1;
}

// Whether the region keeps (a, i) over (b, j) if `a > b || a != a || (a == b && i < j)`, or the
// same with `a < b`; and which extremum that finds.
static ir_opcode extremum_of(const ir_block *region) {
  ir_value *const *x = region->arguments;  // a, i, b, j
  const ir_op *value = defined_by(region->results[0], OP_SELECT),
              *index = defined_by(region->results[1], OP_SELECT);
  if (!value || !index || value->operands[1] != x[0] || value->operands[2] != x[2] ||
      index->operands[1] != x[1] || index->operands[2] != x[3])
    return OP_UNKNOWN;
  const ir_value *wins = value->operands[0];
  const ir_op *keeps = defined_by(index->operands[0], OP_OR);
  const ir_op *ties = keeps ? defined_by(keeps->operands[1], OP_AND) : NULL;
  if (!ties || keeps->operands[0] != wins ||
      comparison_between(ties->operands[0], x[0], x[2]) != COMPARE_EQ ||
      comparison_between(ties->operands[1], x[1], x[3]) != COMPARE_LT)
    return OP_UNKNOWN;
  if (dtype_is(x[0]->type->dtype, KIND_FLOAT)) {
    const ir_op *either = defined_by(wins, OP_OR);
    if (!either || comparison_between(either->operands[1], x[0], x[0]) != COMPARE_NE)
      return OP_UNKNOWN;
    wins = either->operands[0];
  }
  int order = comparison_between(wins, x[0], x[2]);
  return order == COMPARE_GT ? OP_MAXIMUM : order == COMPARE_LT ? OP_MINIMUM : OP_UNKNOWN;
}

bool lower_extreme_position(ir_builder *b, const ir_op *reduce, ir_value **out_results) {
  enum { LEAST_LENGTH = 64 };
  ir_value *x = reduce->operands[0];
  dims axes = attrs_dims(reduce->attrs, "dimensions"), shape = value_dims(x);
  if (reduce->result_count != 2 || axes.count != 1) return false;
  int axis = (int)axes.at[0];
  const ir_op *iota = defined_by(reduce->operands[1], OP_IOTA);
  hilo_dtype dtype = x->type->dtype, index_dtype = reduce->results[1]->type->dtype;
  // Along an outer axis, the lanes of a vector are reductions of their own.
  if (shape.at[axis] < LEAST_LENGTH || shape.at[axis] > INT32_MAX ||
      dims_strides(shape).at[axis] >= LEAST_LENGTH / 8 || !iota ||
      attrs_int(iota->attrs, "iota_dimension", 0) != axis || !dtype_is(index_dtype, KIND_INTEGER) ||
      dtype_of(index_dtype)->bits < 32)
    return false;
  ir_opcode extremum = extremum_of(reduce->regions[0]);
  if (extremum == OP_UNKNOWN || !is_splat_of(reduce->operands[2], identity_of(extremum, dtype)) ||
      !is_splat_of(reduce->operands[3], (scalar){.i = 0}))
    return false;

  out_results[0] = emit_reduce(b, extremum, x, axes);
  ir_value *best = emit_broadcast(b, out_results[0], shape, dims_others(axes, shape.count));
  ir_value *found = emit_binary(b, OP_OR, emit_compare(b, COMPARE_EQ, x, best),
                                emit_compare(b, COMPARE_NE, x, x));
  ir_value *indices = emit_iota(b, HILO_I32, shape, axis);
  indices = emit_select(b, found, indices, emit_full(b, indices->type, INT32_MAX));
  out_results[1] = emit_convert(b, emit_reduce(b, OP_MINIMUM, indices, axes), index_dtype);
  return true;
}
