// Reductions, running totals and sorting.
#include "builder/dynamic.h"
#include "builder/request.h"
#include "hilo/grad.h"

static hilo_value reduce_by(hilo_builder *b, ir_opcode combiner, hilo_value x, hilo_dims axes) {
  ir_value *array = builder_unwrap(b, x);
  return builder_wrap(b, emit_reduce(&b->ir, combiner, array, axes_from(axes, array->type->rank)));
}

static hilo_value accumulate(hilo_builder *b, const op_request *r) {
  require_kind(b, r->operands[0], KIND_NUMBER, "numbers");
  return narrowed(b, reduce_by(b, r->code, widened(b, r->operands[0]), r->axes), r);
}

hilo_value hilo_sum(hilo_builder *b, hilo_value x, hilo_dims axes) {
  return BUILD_ANY_SIZE(b, accumulate, OPERANDS(x), .axes = axes, .code = OP_ADD);
}

hilo_value hilo_product(hilo_builder *b, hilo_value x, hilo_dims axes) {
  return BUILD_ANY_SIZE(b, accumulate, OPERANDS(x), .axes = axes, .code = OP_MULTIPLY);
}

static hilo_value mean(hilo_builder *b, const op_request *r) {
  require_kind(b, r->operands[0], KIND_INEXACT, "floats");
  dims shape = type_dims(builder_type(b, r->operands[0])), axes = axes_from(r->axes, shape.count);
  dims sizes = dims_take(shape, axes);
  bool is_known = dims_find(sizes, HILO_DYNAMIC) < 0;
  hilo_value count = hilo_integer(b, is_known ? dims_product(sizes) : 1);
  for (int i = 0; i < axes.count && !is_known; i++) {
    count = hilo_multiply(b, count, hilo_size(b, r->operands[0], (int)axes.at[i]));
  }
  hilo_value total = hilo_sum(b, widened(b, r->operands[0]), r->axes);
  return narrowed(b, hilo_divide(b, total, count), r);
}

hilo_value hilo_mean(hilo_builder *b, hilo_value x, hilo_dims axes) {
  return BUILD_ANY_SIZE(b, mean, OPERANDS(x), .axes = axes);
}

static hilo_value pick(hilo_builder *b, const op_request *r) {
  if (r->code == OP_AND || r->code == OP_OR) require_kind(b, r->operands[0], KIND_BOOL, "booleans");
  return reduce_by(b, r->code, r->operands[0], r->axes);
}

hilo_value hilo_max(hilo_builder *b, hilo_value x, hilo_dims axes) {
  return BUILD_ANY_SIZE(b, pick, OPERANDS(x), .axes = axes, .code = OP_MAXIMUM);
}

hilo_value hilo_min(hilo_builder *b, hilo_value x, hilo_dims axes) {
  return BUILD_ANY_SIZE(b, pick, OPERANDS(x), .axes = axes, .code = OP_MINIMUM);
}

hilo_value hilo_any(hilo_builder *b, hilo_value x, hilo_dims axes) {
  return BUILD_ANY_SIZE(b, pick, OPERANDS(x), .axes = axes, .code = OP_OR);
}

hilo_value hilo_all(hilo_builder *b, hilo_value x, hilo_dims axes) {
  return BUILD_ANY_SIZE(b, pick, OPERANDS(x), .axes = axes, .code = OP_AND);
}

static hilo_value logsumexp(hilo_builder *b, const op_request *r) {
  hilo_value x = widened(b, r->operands[0]);
  require_kind(b, x, KIND_FLOAT, "floats");
  hilo_value largest = hilo_stop_gradient(b, hilo_max(b, x, r->axes));
  hilo_value shift = hilo_where(b, hilo_is_finite(b, largest), largest, hilo_scalar(b, 0));
  hilo_value terms = hilo_exp(b, hilo_subtract(b, x, hilo_expand_dims(b, shift, r->axes)));
  return narrowed(b, hilo_add(b, hilo_log(b, hilo_sum(b, terms, r->axes)), shift), r);
}

hilo_value hilo_logsumexp(hilo_builder *b, hilo_value x, hilo_dims axes) {
  return BUILD(b, logsumexp, OPERANDS(x), .axes = axes);
}

static hilo_value reduce(hilo_builder *b, const op_request *r) {
  const hilo_value *initial = r->arguments;
  int count = (int)r->count;
  if (!count) fail(HILO_INVALID, "it needs at least one array");
  ir_value **operands = NEW_ARRAY(b->scratch, ir_value *, 2 * count);
  const ir_type **elements = NEW_ARRAY(b->scratch, const ir_type *, 2 * count);
  for (int i = 0; i < count; i++) {
    operands[i] = builder_unwrap(b, r->operands[i]);
    operands[count + i] = builder_unwrap_as(b, initial[i], operands[i]->type->dtype);
    elements[i] = elements[count + i] = type_with_shape(b->ir.arena, operands[i]->type, NO_DIMS);
  }
  dims axes = axes_from(r->axes, operands[0]->type->rank);
  ir_block *region =
      builder_trace_isolated(b, (traced){r->callback, r->state, 2 * count, count}, elements);
  ir_attr dimensions = attr_dims(b->ir.arena, "dimensions", axes);
  ir_value **results =
      emit_with_region(&b->ir, OP_REDUCE, operands, 2 * count, region, ATTRS(dimensions));
  builder_wrap_all(b, results, count, r->results);
  return r->results[0];
}

void hilo_reduce(hilo_builder *b, hilo_callback *combine, void *state, const hilo_value *arrays,
                 const hilo_value *initial, size_t count, hilo_dims axes, hilo_value *out_results) {
  BUILD_ANY_SIZE(b, reduce, .operands = arrays, .count = count, ARGUMENTS(initial, count),
                 .callback = combine, .state = state, .axes = axes, RESULTS(out_results, count));
}

static int64_t length_of(hilo_builder *b, hilo_value x, int axis) {
  const ir_type *type = builder_type(b, x);
  return type->dims[axis_from(axis, type->rank)];
}

// The index of each element along `axis`.
static hilo_value positions(hilo_builder *b, hilo_value x, int axis) {
  if (length_of(b, x, axis) > INT32_MAX) fail(HILO_INVALID, "the indices do not fit in i32");
  ir_value *array = builder_unwrap(b, x);
  return builder_wrap(b, iota_like(&b->ir, HILO_I32, array, axis_from(axis, array->type->rank)));
}

// Two plain reductions, which every device vectorizes: find the maximum or minimum, and then the
// least index that holds it. XLA's maximum may skip a NaN, so a NaN gets a negative index, and wins
// the second reduction.
static hilo_value find_extreme(hilo_builder *b, const op_request *r) {
  hilo_value x = r->operands[0], at = positions(b, x, r->axis);
  hilo_dims axes = HILO_DIMS(r->axis);
  if (!length_of(b, x, r->axis)) fail(HILO_INVALID, "the axis is empty");
  hilo_value extreme = hilo_expand_dims(b, reduce_by(b, r->code, x, axes), axes);
  hilo_value last = hilo_integer(b, INT32_MAX), sign = hilo_integer(b, INT32_MIN);
  hilo_value rank = hilo_where(b, hilo_equal(b, x, extreme), at, last);
  rank = hilo_where(b, hilo_is_nan(b, x), hilo_or(b, at, sign), rank);
  return hilo_and(b, hilo_min(b, rank, axes), last);
}

hilo_value hilo_argmax(hilo_builder *b, hilo_value x, int axis) {
  return BUILD_ANY_SIZE(b, find_extreme, OPERANDS(x), .axis = axis, .code = OP_MAXIMUM);
}

hilo_value hilo_argmin(hilo_builder *b, hilo_value x, int axis) {
  return BUILD_ANY_SIZE(b, find_extreme, OPERANDS(x), .axis = axis, .code = OP_MINIMUM);
}

static hilo_value cumulate(hilo_builder *b, const op_request *r) {
  require_kind(b, r->operands[0], KIND_NUMBER, "numbers");
  ir_value *x = builder_unwrap(b, widened(b, r->operands[0]));
  int rank = x->type->rank, axis = axis_from(r->axis, rank);
  if (!x->type->count) return r->operands[0];
  ir_attrs attrs = running_window(b->ir.arena, value_dims(x), axis, false);
  return narrowed(b, builder_wrap(b, emit_reduce_window(&b->ir, r->code, x, attrs)), r);
}

hilo_value hilo_cumsum(hilo_builder *b, hilo_value x, int axis) {
  return BUILD(b, cumulate, OPERANDS(x), .axis = axis, .code = OP_ADD);
}

hilo_value hilo_cumprod(hilo_builder *b, hilo_value x, int axis) {
  return BUILD(b, cumulate, OPERANDS(x), .axis = axis, .code = OP_MULTIPLY);
}

static void comes_before(hilo_builder *b, void *state, const hilo_value *pair, hilo_value *result) {
  (void)state;
  hilo_value before_nan = hilo_and(b, hilo_is_nan(b, pair[1]), hilo_equal(b, pair[0], pair[0]));
  *result = hilo_or(b, hilo_less(b, pair[0], pair[1]), before_nan);
}

// Sorts the arrays by the first, and returns the last.
static hilo_value sort_together(hilo_builder *b, const hilo_value *arrays, int count, int axis) {
  require_kind(b, arrays[0], KIND_BITS | KIND_FLOAT, "real numbers");
  ir_value **operands = builder_unwrap_all(b, arrays, (size_t)count);
  const ir_type *elements[4];
  for (int i = 0; i < 2 * count; i++) {
    elements[i] = type_with_shape(b->ir.arena, operands[i / 2]->type, NO_DIMS);
  }
  ir_attr dimension = attr_int("dimension", axis_from(axis, operands[0]->type->rank));
  ir_block *region = builder_trace_region(b, (traced){comes_before, NULL, 2 * count, 1}, elements);
  return builder_wrap(b,
                      emit_with_region(&b->ir, OP_SORT, operands, count, region,
                                       ATTRS(dimension, attr_bool("is_stable", true)))[count - 1]);
}

static hilo_value sort(hilo_builder *b, const op_request *r) {
  return sort_together(b, r->operands, 1, r->axis);
}

hilo_value hilo_sort(hilo_builder *b, hilo_value x, int axis) {
  return BUILD_ANY_SIZE(b, sort, OPERANDS(x), .axis = axis);
}

static hilo_value argsort(hilo_builder *b, const op_request *r) {
  hilo_value x = r->operands[0];
  return sort_together(b, (hilo_value[]){x, positions(b, x, r->axis)}, 2, r->axis);
}

hilo_value hilo_argsort(hilo_builder *b, hilo_value x, int axis) {
  return BUILD_ANY_SIZE(b, argsort, OPERANDS(x), .axis = axis);
}

static hilo_value top_k(hilo_builder *b, const op_request *r) {
  require_kind(b, r->operands[0], KIND_BITS | KIND_FLOAT, "real numbers");
  ir_value *x = builder_unwrap(b, r->operands[0]);
  ir_value **results =
      emit_results(&b->ir, OP_TOP_K, &x, 1, ATTRS(attr_int("k", r->size)), NULL, 0);
  builder_wrap_all(b, results + 1, (int)r->result_count, r->results);
  return builder_wrap(b, results[0]);
}

hilo_value hilo_top_k(hilo_builder *b, hilo_value x, int64_t k, hilo_value *out_indices) {
  return BUILD_ANY_SIZE(b, top_k, OPERANDS(x), .size = k,
                        RESULTS(out_indices, out_indices != NULL));
}
