#include "ir/append/emit.h"

#include <math.h>

static const ir_attrs kNoAttrs = {0};

ir_value **emit_results(ir_builder *b, ir_opcode code, ir_value *const *operands, int count,
                        ir_attrs attrs, const ir_type *const *types, int result_count) {
  ir_draft draft = {.code = code, .operands = operands, .operand_count = count, .attrs = attrs};
  draft.result_types = types;
  draft.result_count = result_count;
  return ir_append(b, &draft);
}

ir_value *emit_op(ir_builder *b, ir_opcode code, ir_value *const *operands, int count,
                  ir_attrs attrs, const ir_type *type) {
  return emit_results(b, code, operands, count, attrs, type ? &type : NULL, type != NULL)[0];
}

ir_value **emit_with_region(ir_builder *b, ir_opcode code, ir_value *const *operands, int count,
                            ir_block *region, ir_attrs attrs) {
  return ir_append(b, &(ir_draft){.code = code,
                                  .operands = operands,
                                  .operand_count = count,
                                  .regions = &region,
                                  .region_count = 1,
                                  .attrs = attrs});
}

ir_value **emit_branches(ir_builder *b, ir_opcode code, ir_value *selector,
                         ir_block *const *branches, int count) {
  return ir_append(b, &(ir_draft){.code = code,
                                  .operands = &selector,
                                  .operand_count = 1,
                                  .regions = branches,
                                  .region_count = count});
}

ir_value *emit_unary(ir_builder *b, ir_opcode code, ir_value *x) {
  return emit_op(b, code, &x, 1, kNoAttrs, NULL);
}

ir_value *emit_binary(ir_builder *b, ir_opcode code, ir_value *x, ir_value *y) {
  return emit_op(b, code, (ir_value *[]){x, y}, 2, kNoAttrs, NULL);
}

ir_value *emit_compare(ir_builder *b, comparison direction, ir_value *x, ir_value *y) {
  return emit_op(b, OP_COMPARE, (ir_value *[]){x, y}, 2,
                 ATTRS(attr_enum("comparison_direction", comparison_name(direction))), NULL);
}

ir_value *emit_select(ir_builder *b, ir_value *predicate, ir_value *on_true, ir_value *on_false) {
  return emit_op(b, OP_SELECT, (ir_value *[]){predicate, on_true, on_false}, 3, kNoAttrs, NULL);
}

ir_value *emit_convert(ir_builder *b, ir_value *x, hilo_dtype dtype) {
  if (x->type->dtype == dtype) return x;
  return emit_op(b, OP_CONVERT, &x, 1, kNoAttrs, type_tensor(b->arena, dtype, value_dims(x)));
}

ir_value *emit_bitcast(ir_builder *b, ir_value *x, hilo_dtype dtype) {
  if (x->type->dtype == dtype) return x;
  int from = dtype_of(x->type->dtype)->bits, to = dtype_of(dtype)->bits;
  dims shape = value_dims(x);
  if (from > to) dims_push(&shape, from / to);
  if (from < to) shape.count--;
  return emit_op(b, OP_BITCAST_CONVERT, &x, 1, kNoAttrs, type_tensor(b->arena, dtype, shape));
}

ir_value *emit_constant(ir_builder *b, const ir_type *type, hilo_tensor *data) {
  ir_attr value = {.name = "value", .kind = ATTR_TENSOR, .type = type};
  value.tensor = arena_adopt_tensor(b->arena, hilo_tensor_retain(data));
  return emit_op(b, OP_CONSTANT, NULL, 0, ATTRS(value), type);
}

ir_value *emit_splat(ir_builder *b, const ir_type *type, scalar element) {
  hilo_tensor *data = arena_tensor(b->arena, (hilo_shape){.dtype = type->dtype});
  scalar_store(type->dtype, data->data, 0, element);
  return emit_constant(b, type, data);
}

ir_value *emit_full(ir_builder *b, const ir_type *type, double number) {
  return emit_splat(b, type, scalar_convert(HILO_F64, type->dtype, (scalar){.re = number}));
}

ir_value *emit_index(ir_builder *b, int64_t number) {
  return emit_splat(b, type_tensor(b->arena, HILO_I64, NO_DIMS), (scalar){.i = number});
}

ir_value *emit_list(ir_builder *b, dims items) {
  hilo_tensor *data = arena_tensor(b->arena, (hilo_shape){HILO_I64, 1, &(int64_t){items.count}});
  for (int i = 0; i < items.count; i++) ((int64_t *)data->data)[i] = items.at[i];
  return emit_constant(b, type_tensor(b->arena, HILO_I64, DIMS(items.count)), data);
}

ir_value *emit_iota(ir_builder *b, hilo_dtype dtype, dims shape, int axis) {
  return emit_op(b, OP_IOTA, NULL, 0, ATTRS(attr_int("iota_dimension", axis)),
                 type_tensor(b->arena, dtype, shape));
}

ir_value *emit_reshape(ir_builder *b, ir_value *x, dims shape) {
  if (dims_equal(shape, value_dims(x))) return x;
  return emit_op(b, OP_RESHAPE, &x, 1, kNoAttrs, type_with_shape(b->arena, x->type, shape));
}

ir_value *emit_flatten(ir_builder *b, ir_value *x) {
  return emit_reshape(b, x, DIMS(x->type->count));
}

ir_value *emit_split_axis(ir_builder *b, ir_value *x, int axis, int64_t groups) {
  dims parts = DIMS(groups, x->type->dims[axis] / groups);
  return emit_reshape(b, x, dims_splice(value_dims(x), axis, 1, parts));
}

ir_value *emit_transpose(ir_builder *b, ir_value *x, dims permutation) {
  if (dims_equal(permutation, dims_range(0, x->type->rank))) return x;
  return emit_op(b, OP_TRANSPOSE, &x, 1, ATTRS(attr_dims(b->arena, "permutation", permutation)),
                 NULL);
}

ir_value *emit_move_axis(ir_builder *b, ir_value *x, int from, int to) {
  return emit_transpose(b, x,
                        dims_splice(dims_others(DIMS(from), x->type->rank), to, 0, DIMS(from)));
}

ir_value *emit_broadcast(ir_builder *b, ir_value *x, dims shape, dims axes) {
  if (dims_equal(shape, value_dims(x)) && dims_equal(axes, dims_range(0, shape.count))) return x;
  return emit_op(b, OP_BROADCAST_IN_DIM, &x, 1,
                 ATTRS(attr_dims(b->arena, "broadcast_dimensions", axes)),
                 type_with_shape(b->arena, x->type, shape));
}

ir_value *emit_reverse(ir_builder *b, ir_value *x, dims axes) {
  if (!axes.count) return x;
  return emit_op(b, OP_REVERSE, &x, 1, ATTRS(attr_dims(b->arena, "dimensions", axes)), NULL);
}

static bool all_are(dims d, int64_t item) { return dims_equal(d, dims_repeat(item, d.count)); }

ir_value *emit_slice(ir_builder *b, ir_value *x, dims starts, dims limits, dims strides) {
  if (all_are(starts, 0) && all_are(strides, 1) && dims_equal(limits, value_dims(x))) return x;
  return emit_op(
      b, OP_SLICE, &x, 1,
      ATTRS(attr_dims(b->arena, "start_indices", starts),
            attr_dims(b->arena, "limit_indices", limits), attr_dims(b->arena, "strides", strides)),
      NULL);
}

ir_value *emit_strided(ir_builder *b, ir_value *x, int axis, int64_t start, int64_t limit,
                       int64_t stride) {
  return emit_slice(b, x, dims_with(dims_repeat(0, x->type->rank), axis, start),
                    dims_with(value_dims(x), axis, limit),
                    dims_with(dims_repeat(1, x->type->rank), axis, stride));
}

ir_value *emit_slice_axis(ir_builder *b, ir_value *x, int axis, int64_t start, int64_t limit) {
  return emit_strided(b, x, axis, start, limit, 1);
}

ir_value *emit_slice_at(ir_builder *b, ir_value *x, int axis, int64_t position) {
  ir_value *slice = emit_slice_axis(b, x, axis, position, position + 1);
  return emit_reshape(b, slice, dims_without(value_dims(x), axis));
}

ir_value *emit_pad(ir_builder *b, ir_value *x, ir_value *fill, dims low, dims high, dims interior) {
  if (all_are(low, 0) && all_are(high, 0) && all_are(interior, 0)) return x;
  return emit_op(b, OP_PAD, (ir_value *[]){x, fill}, 2,
                 ATTRS(attr_dims(b->arena, "edge_padding_low", low),
                       attr_dims(b->arena, "edge_padding_high", high),
                       attr_dims(b->arena, "interior_padding", interior)),
                 NULL);
}

ir_value *emit_pad_axis(ir_builder *b, ir_value *x, ir_value *fill, int axis, int64_t low,
                        int64_t high) {
  dims none = dims_repeat(0, x->type->rank);
  return emit_pad(b, x, fill, dims_with(none, axis, low), dims_with(none, axis, high), none);
}

ir_value *emit_window_padding(ir_builder *b, ir_value *x, ir_value *fill, window w) {
  for (int d = 0; d < w.base_dilations.count; d++) w.base_dilations.at[d]--;
  return emit_pad(b, x, fill, w.low, w.high, w.base_dilations);
}

ir_value *emit_concatenate(ir_builder *b, ir_value *const *parts, int count, int axis) {
  if (count == 1) return parts[0];
  return emit_op(b, OP_CONCATENATE, parts, count, ATTRS(attr_int("dimension", axis)), NULL);
}

ir_value *emit_dynamic_slice(ir_builder *b, ir_value *x, ir_value *const *starts, dims sizes) {
  ir_value *operands[1 + HILO_MAX_RANK] = {x};
  for (int d = 0; d < x->type->rank; d++) operands[1 + d] = starts[d];
  return emit_op(b, OP_DYNAMIC_SLICE, operands, 1 + x->type->rank,
                 ATTRS(attr_dims(b->arena, "slice_sizes", sizes)), NULL);
}

ir_value *emit_dynamic_update_slice(ir_builder *b, ir_value *x, ir_value *update,
                                    ir_value *const *starts) {
  ir_value *operands[2 + HILO_MAX_RANK] = {x, update};
  for (int d = 0; d < x->type->rank; d++) operands[2 + d] = starts[d];
  return emit_op(b, OP_DYNAMIC_UPDATE_SLICE, operands, 2 + x->type->rank, kNoAttrs, NULL);
}

static ir_value **starts_along(ir_builder *b, const ir_value *x, int axis, ir_value *start) {
  ir_value **starts = NEW_ARRAY(b->arena, ir_value *, x->type->rank);
  ir_value *zero = x->type->rank > 1 ? emit_zeros(b, start->type) : NULL;
  for (int d = 0; d < x->type->rank; d++) starts[d] = d == axis ? start : zero;
  return starts;
}

ir_value *emit_read_along(ir_builder *b, ir_value *x, int axis, ir_value *start, int64_t size) {
  return emit_dynamic_slice(b, x, starts_along(b, x, axis, start),
                            dims_with(value_dims(x), axis, size));
}

ir_value *emit_write_along(ir_builder *b, ir_value *x, int axis, ir_value *start,
                           ir_value *update) {
  return emit_dynamic_update_slice(b, x, update, starts_along(b, x, axis, start));
}

ir_value *emit_gather_along(ir_builder *b, ir_value *x, ir_value *indices, const indexing *axes,
                            dims sizes) {
  ir_attrs attrs = attrs_with(b->arena, indexing_attrs(b->arena, OP_GATHER, axes),
                              attr_dims(b->arena, "slice_sizes", sizes));
  return emit_op(b, OP_GATHER, (ir_value *[]){x, indices}, 2, attrs, NULL);
}

ir_value *emit_scatter_along(ir_builder *b, ir_value *x, ir_value *indices, ir_value *updates,
                             const indexing *axes, bool unique_indices, ir_block *region) {
  ir_attrs attrs = attrs_with(b->arena, indexing_attrs(b->arena, OP_SCATTER, axes),
                              attr_bool("unique_indices", unique_indices));
  return emit_with_region(b, OP_SCATTER, (ir_value *[]){x, indices, updates}, 3, region, attrs)[0];
}

ir_value *emit_take(ir_builder *b, ir_value *x, ir_value *positions) {
  indexing axes = indexing_along(0, 1, positions->type->rank);
  return emit_gather_along(b, x, positions, &axes, DIMS(1));
}

ir_value *emit_solve(ir_builder *b, ir_value *a, ir_value *rhs, solve_flags flags) {
  const char *transpose = flags.conjugated   ? "ADJOINT"
                          : flags.transposed ? "TRANSPOSE"
                                             : "NO_TRANSPOSE";
  ir_attrs attrs =
      ATTRS(attr_bool("left_side", flags.left), attr_bool("lower", flags.lower),
            attr_bool("unit_diagonal", flags.unit), attr_enum("transpose_a", transpose));
  return emit_op(b, OP_TRIANGULAR_SOLVE, (ir_value *[]){a, rhs}, 2, attrs, NULL);
}

ir_value *emit_fft(ir_builder *b, fft_kind kind, ir_value *x, dims lengths) {
  ir_attrs attrs =
      ATTRS(attr_enum("fft_type", kFftNames[kind]), attr_dims(b->arena, "fft_length", lengths));
  return emit_op(b, OP_FFT, &x, 1, attrs, NULL);
}

ir_block *emit_combiner(ir_builder *b, ir_opcode combiner, hilo_dtype dtype) {
  const ir_type *type = type_tensor(b->arena, dtype, NO_DIMS);
  ir_block *region = ir_begin_block(b, (const ir_type *[]){type, type}, 2);
  if (combiner == OP_UNKNOWN) return ir_end_block(b, &region->arguments[1], 1);
  ir_value *combined = emit_binary(b, combiner, region->arguments[0], region->arguments[1]);
  return ir_end_block(b, &combined, 1);
}

static scalar extreme(hilo_dtype dtype, double infinity) {
  if (dtype == HILO_BOOL) return (scalar){.u = infinity > 0};
  const dtype_info *format = dtype_of(dtype);
  if (format->coding != CODING_IEEE) {
    bool is_signed = infinity > 0 || float_sign_bit(format);
    return (scalar){.re = is_signed ? copysign(float_largest(format), infinity)
                                    : ldexp(1, -format->bias)};
  }
  return scalar_convert(HILO_C128, dtype, (scalar){.re = infinity, .im = infinity});
}

scalar identity_of(ir_opcode combiner, hilo_dtype dtype) {
  switch (combiner) {
    case OP_MULTIPLY: return scalar_convert(HILO_I64, dtype, (scalar){.i = 1});
    case OP_AND: return scalar_convert(HILO_I64, dtype, (scalar){.i = -1});
    case OP_MAXIMUM: return extreme(dtype, -INFINITY);
    case OP_MINIMUM: return extreme(dtype, INFINITY);
    default: return scalar_convert(HILO_C128, dtype, (scalar){.re = -0.0, .im = -0.0});
  }
}

static ir_value *emit_reduction(ir_builder *b, ir_opcode code, ir_opcode combiner, ir_value *x,
                                ir_attrs attrs) {
  hilo_dtype dtype = x->type->dtype;
  const ir_type *type = type_tensor(b->arena, dtype, NO_DIMS);
  ir_value *init = combiner == OP_ADD ? emit_full(b, type, 0)
                                      : emit_splat(b, type, identity_of(combiner, dtype));
  ir_block *region = emit_combiner(b, combiner, dtype);
  return emit_with_region(b, code, (ir_value *[]){x, init}, 2, region, attrs)[0];
}

ir_value *emit_reduce(ir_builder *b, ir_opcode combiner, ir_value *x, dims axes) {
  return emit_reduction(b, OP_REDUCE, combiner, x, ATTRS(attr_dims(b->arena, "dimensions", axes)));
}

ir_value *emit_reduce_window(ir_builder *b, ir_opcode combiner, ir_value *x, ir_attrs attrs) {
  return emit_reduction(b, OP_REDUCE_WINDOW, combiner, x, attrs);
}

ir_attrs running_window(arena *a, dims shape, int axis, bool reverse) {
  dims sizes = dims_repeat(1, shape.count),
       padding[] = {dims_repeat(0, shape.count), dims_repeat(0, shape.count)};
  sizes.at[axis] = shape.at[axis];
  padding[reverse].at[axis] = shape.at[axis] - 1;
  ir_attr attrs[] = {padding_attr(a, padding[0], padding[1]),
                     attr_dims(a, "window_dimensions", sizes)};
  return (ir_attrs){COPY_ARRAY(a, ir_attr, attrs, COUNT_OF(attrs)), COUNT_OF(attrs)};
}

ir_value *emit_dot(ir_builder *b, ir_value *x, ir_value *y, const dot_axes *axes) {
  return emit_typed_dot(b, x, y, axes, NULL);
}

ir_value *emit_typed_dot(ir_builder *b, ir_value *x, ir_value *y, const dot_axes *axes,
                         const ir_type *type) {
  return emit_op(b, OP_DOT_GENERAL, (ir_value *[]){x, y}, 2,
                 ATTRS(attr_dims(b->arena, "lhs_batching_dimensions", axes->batch[0]),
                       attr_dims(b->arena, "rhs_batching_dimensions", axes->batch[1]),
                       attr_dims(b->arena, "lhs_contracting_dimensions", axes->contracting[0]),
                       attr_dims(b->arena, "rhs_contracting_dimensions", axes->contracting[1])),
                 type);
}

labelled emit_labelled_dot(ir_builder *b, labelled x, labelled y, dims kept) {
  dot_axes axes = {0};
  for (int d = 0; d < x.labels.count; d++) {
    int shared = dims_find(y.labels, x.labels.at[d]);
    if (shared < 0) continue;
    dims *role = dims_find(kept, x.labels.at[d]) < 0 ? axes.contracting : axes.batch;
    dims_push(&role[0], d);
    dims_push(&role[1], shared);
  }
  dims right = dims_others(dims_join(axes.batch[1], axes.contracting[1]), y.labels.count);
  dims left = dims_others(dims_join(axes.batch[0], axes.contracting[0]), x.labels.count);
  dims labels = dims_take(x.labels, dims_join(axes.batch[0], left));
  return (labelled){emit_dot(b, x.value, y.value, &axes),
                    dims_join(labels, dims_take(y.labels, right))};
}

const ir_type *type_of_rows(arena *a, const ir_type *row, int64_t count) {
  return type_with_shape(a, row, dims_join(DIMS(count), type_dims(row)));
}

ir_value *emit_read_row(ir_builder *b, ir_value *rows, ir_value *index) {
  return emit_reshape(b, emit_read_along(b, rows, 0, index, 1), dims_without(value_dims(rows), 0));
}

ir_value *emit_write_row(ir_builder *b, ir_value *rows, ir_value *index, ir_value *row) {
  row = emit_reshape(b, row, dims_with(value_dims(rows), 0, 1));
  return emit_write_along(b, rows, 0, index, row);
}

ir_value *emit_scalar_like(ir_builder *b, const ir_value *like, double number) {
  return emit_full(b, type_with_shape(b->arena, like->type, NO_DIMS), number);
}

ir_value *emit_sum_of(ir_builder *b, ir_value *x, ir_value *y) {
  return !x ? y : !y ? x : emit_binary(b, OP_ADD, x, y);
}
