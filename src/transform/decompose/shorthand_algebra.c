// The shorthand that sums: einsum, ragged_dot and batch normalization.
#include <string.h>

#include "rewrite/formula.h"
#include "transform/decompose/decompose.h"

// Einsum

// Reads up to the next punctuation, and steps past that.
static dims read_letters(const char **at) {
  dims letters = NO_DIMS;
  while (**at && !strchr(",-", **at)) dims_push(&letters, *(*at)++);
  *at += **at == '-' ? 2 : **at == ',';
  return letters;
}

// Takes the diagonal of each repeated letter, and sums over the letters that are not wanted.
static labelled keep_letters(ir_builder *b, labelled x, dims wanted) {
  dims shape = value_dims(x.value), summed = NO_DIMS;
  term kept = term_of(b, x.value);
  for (int d = 0; d < shape.count; d++) {
    int first = dims_find(x.labels, x.labels.at[d]);
    if (first < d) {
      term here = term_of(b, emit_iota(b, HILO_I64, shape, d));
      kept = SELECT(EQ(here, term_of(b, emit_iota(b, HILO_I64, shape, first))), kept, 0);
    }
    if (first < d || dims_find(wanted, x.labels.at[d]) < 0) dims_push(&summed, d);
  }
  if (!summed.count) return x;
  return (labelled){emit_reduce(b, OP_ADD, kept.value, summed),
                    dims_take(x.labels, dims_others(summed, shape.count))};
}

static labelled contract(ir_builder *b, const labelled *sides, dims wanted) {
  labelled x = keep_letters(b, sides[0], dims_join(wanted, sides[1].labels));
  labelled y = keep_letters(b, sides[1], dims_join(wanted, sides[0].labels));
  return emit_labelled_dot(b, x, y, wanted);
}

void expand_einsum(ir_builder *b, const ir_op *op, ir_value **out_results) {
  const char *at = attrs_string(op->attrs, "einsum_config", "");
  hilo_dtype dtype = op->results[0]->type->dtype;
  labelled *sides = NEW_ARRAY(b->arena, labelled, op->operand_count);
  for (int i = 0; i < op->operand_count; i++) {
    sides[i] =
        (labelled){emit_convert(b, op->operands[i], working_dtype(dtype)), read_letters(&at)};
  }
  dims wanted = read_letters(&at);
  labelled z =
      op->operand_count == 2 ? contract(b, sides, wanted) : keep_letters(b, sides[0], wanted);
  dims order = dims_positions(z.labels, wanted);
  out_results[0] = emit_convert(b, emit_transpose(b, z.value, order), dtype);
}

// Ragged dot

// A copy of `x` for each group, along a new last axis, with zeros outside the group.
static ir_value *separate_groups(ir_builder *b, ir_value *x, ir_value *sizes, int axis,
                                 dims outer) {
  int rank = x->type->rank, last = sizes->type->rank - 1;
  sizes = emit_convert(b, sizes, HILO_I64);
  dims square = dims_join(value_dims(sizes), DIMS(sizes->type->dims[last]));
  term earlier = LT(term_of(b, emit_iota(b, HILO_I64, square, last + 1)),
                    term_of(b, emit_iota(b, HILO_I64, square, last)));
  term all =
      term_of(b, emit_broadcast(b, sizes, square, dims_join(dims_range(0, last), DIMS(last + 1))));
  ir_value *starts = emit_reduce(b, OP_ADD, SELECT(earlier, all, 0).value, DIMS(last + 1));

  dims shape = dims_join(value_dims(x), DIMS(sizes->type->dims[last]));
  dims axes = dims_join(last ? outer : NO_DIMS, DIMS(rank));
  term offset = SUB(term_of(b, emit_iota(b, HILO_I64, shape, axis)),
                    term_of(b, emit_broadcast(b, starts, shape, axes)));
  term inside = AND(GE(offset, 0), LT(offset, term_of(b, emit_broadcast(b, sizes, shape, axes))));
  return SELECT(inside, term_of(b, emit_broadcast(b, x, shape, dims_range(0, rank))), 0).value;
}

// The groups' axis is contracted with the right operand's, or else comes first in the result.
// Ragged batches are no different from others.
void expand_ragged_dot(ir_builder *b, const ir_op *op, ir_value **out_results) {
  hilo_dtype dtype = op->results[0]->type->dtype;
  ir_value *x = emit_convert(b, op->operands[0], dtype),
           *y = emit_convert(b, op->operands[1], dtype);
  dot_axes axes = dot_axes_of(op);
  int axis = (int)attrs_dims(op->attrs, "lhs_ragged_dimensions").at[0], rank = x->type->rank;
  dims group = attrs_dims(op->attrs, "rhs_group_dimensions");
  if (dims_find(axes.batch[0], axis) < 0) {
    x = separate_groups(b, x, op->operands[2], axis, ragged_outer_axes(&axes, axis));
  }
  bool comes_first = dims_find(axes.contracting[0], axis) >= 0;
  if (group.count) {
    axes.contracting[0] = dims_join(DIMS(rank), axes.contracting[0]);
    axes.contracting[1] = dims_join(group, axes.contracting[1]);
  }
  ir_value *z = emit_dot(b, x, y, &axes);
  out_results[0] =
      comes_first ? emit_move_axis(b, z, axes.batch[0].count + axes.free[0].count, 0) : z;
}

// Batch normalization

static term per_element(term features, term like, int axis) {
  ir_builder *b = like.builder;
  return term_of(b, emit_broadcast(b, features.value, value_dims(like.value), DIMS(axis)));
}

static term per_feature(term x, int axis) {
  return term_of(x.builder, emit_reduce(x.builder, OP_ADD, x.value,
                                        dims_others(DIMS(axis), x.value->type->rank)));
}

void expand_batch_norm(ir_builder *b, const ir_op *op, ir_value **out_results) {
  const ir_type *type = op->operands[0]->type;
  int axis = (int)attrs_int(op->attrs, "feature_index", 0);
  double count = (double)length_along(op->operands[0], dims_others(DIMS(axis), type->rank));
  term *given = NEW_ARRAY(b->arena, term, op->operand_count), results[3];
  for (int i = 0; i < op->operand_count; i++) {
    given[i] = term_convert(term_of(b, op->operands[i]), working_dtype(type->dtype));
  }
  bool trains = op->code == OP_BATCH_NORM_TRAINING, backwards = op->code == OP_BATCH_NORM_GRAD;
  term x = given[0], mean = trains ? DIV(per_feature(x, axis), count) : given[3 - backwards];
  term centered = SUB(x, per_element(mean, x, axis));
  term variance =
      trains ? DIV(per_feature(MUL(centered, centered), axis), count) : given[4 - backwards];
  term deviation = SQRT(ADD(variance, attrs_find(op->attrs, "epsilon")->real));
  term gain = per_element(DIV(given[1], deviation), x, axis);
  if (backwards) {
    results[1] = DIV(per_feature(MUL(given[4], centered), axis), deviation);
    results[2] = per_feature(given[4], axis);
    term through_mean = per_element(DIV(results[2], count), x, axis);
    term through_variance =
        MUL(centered, per_element(DIV(results[1], MUL(deviation, count)), x, axis));
    results[0] = MUL(gain, SUB(SUB(given[4], through_mean), through_variance));
  } else {
    results[0] = ADD(MUL(centered, gain), per_element(given[2], x, axis));
    results[1] = mean;
    results[2] = variance;
  }
  for (int i = 0; i < (trains || backwards ? 3 : 1); i++)
    out_results[i] = term_convert(results[i], type->dtype).value;
}
