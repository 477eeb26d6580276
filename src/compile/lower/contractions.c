// Lowering dots and convolutions. One that is large on all three sides stays a dot_general, for the
// tiled matmul of loops/matmul.c. Any other becomes a product and a sum, which fuse with their
// neighbours:
//
//   %y = dot_general %a, %x      =>   %xs = broadcast_in_dim %x : f32[50] -> f32[100,50]
//     : f32[100,50], f32[50]          %p = multiply %a, %xs
//                                     %y = reduce %p, add, dimensions = [1]
//
// A convolution is first written as a dot with a view of its input's windows (implicit im2col).
// Leaving out the axis of groups:
//
//   %y = convolution %x, %k      =>   %w = hilo.windows %x : f32[1,98,8,3]
//     : f32[1,100,8], f32[3,8,16]     %y = dot_general %w, %k, contracting_dims = [3, 2] x [0, 1]
//
// In this file, a *kernel* is a convolution's filter.
#include "base/integers.h"
#include "compile/lower/lower.h"
#include "compile/plan/plan.h"

enum { LARGE_OPERAND = 1 << 16 };  // too many elements to stay in a cache between readings

// Packing pays once each packed element is used several times.
static bool is_worth_tiling(hilo_dtype dtype, int64_t rows, int64_t columns, int64_t depth) {
  enum { LEAST_SIDE = 5, LEAST_PRODUCTS = 4096 };
  return dtype_of(dtype)->bits >= 32 && rows >= LEAST_SIDE && columns >= LEAST_SIDE &&
         depth >= LEAST_SIDE && (double)rows * (double)columns * (double)depth >= LEAST_PRODUCTS;
}

// Whether the larger side is stored with a contracted axis outermost.
static bool sums_over_rows(ir_value *const *sides, const dot_axes *axes) {
  int larger = sides[1]->type->count > sides[0]->type->count, d = 0;
  const ir_type *type = sides[larger]->type;
  while (d < type->rank && type->dims[d] == 1) d++;
  return dims_find(axes->contracting[larger], d) >= 0;
}

// The dot's result, transposed by `order`. The product's axes are laid out to match, so that
// neither it nor the sum is ever transposed in memory.
static ir_value *multiply_and_sum(ir_builder *b, ir_value *const *sides, const dot_axes *axes,
                                  dims order, bool summed_first) {
  int depth = axes->contracting[0].count, batch = axes->batch[0].count;
  int first_summed = summed_first ? 0 : order.count, first_kept = first_summed ? 0 : depth;
  dims inverse = dims_inverse(order), shape = dims_repeat(1, order.count + depth), targets[2];
  for (int side = 0; side < 2; side++) {
    dims *to = &targets[side];
    *to = value_dims(sides[side]);
    int first_free = batch + (side ? axes->free[0].count : 0);
    for (int i = 0; i < batch; i++) to->at[axes->batch[side].at[i]] = first_kept + inverse.at[i];
    for (int i = 0; i < depth; i++) to->at[axes->contracting[side].at[i]] = first_summed + i;
    for (int i = 0; i < axes->free[side].count; i++) {
      to->at[axes->free[side].at[i]] = first_kept + inverse.at[first_free + i];
    }
    for (int d = 0; d < to->count; d++) shape.at[to->at[d]] = sides[side]->type->dims[d];
  }
  ir_value *left = emit_broadcast(b, sides[0], shape, targets[0]);
  ir_value *product =
      emit_binary(b, OP_MULTIPLY, left, emit_broadcast(b, sides[1], shape, targets[1]));
  return emit_reduce(b, OP_ADD, product, dims_range(first_summed, first_summed + depth));
}

// Split-K: a dot with a long sum and a small result would be a single task. So a contracted axis is
// cut into about 8 parts, which become a batch whose results are added; elements that are left over
// get a dot of their own. Returns NULL if that is not worth it.
static ir_value *sum_in_parts(ir_builder *b, ir_value *const *x, const dot_axes *axes) {
  enum { PARTS = 8, LEAST_DEPTH = 512 * PARTS, MOST_RESULTS = 1 << 15 };
  dims depths = dims_take(value_dims(x[0]), axes->contracting[0]);
  int cut = 0;
  while (cut < depths.count - 1 && depths.at[cut] < PARTS) cut++;
  if (length_along(x[0], axes->batch[0]) > 1 || dims_product(depths) < LEAST_DEPTH ||
      depths.at[cut] < PARTS ||
      length_along(x[0], axes->free[0]) * length_along(x[1], axes->free[1]) > MOST_RESULTS)
    return NULL;
  int64_t length = depths.at[cut], parts = PARTS;
  while (parts < 4 * PARTS && length % parts) parts++;
  if (length % parts) parts = PARTS;
  int64_t even = length - length % parts;
  dot_axes batched;
  ir_value *most[2], *rest[2];
  for (int side = 0; side < 2; side++) {
    int axis = (int)axes->contracting[side].at[cut];
    most[side] = emit_split_axis(b, emit_slice_axis(b, x[side], axis, 0, even), axis, parts);
    rest[side] = emit_slice_axis(b, x[side], axis, even, length);
    batched.batch[side] = dims_join(DIMS(axis), dims_shift(axes->batch[side], axis));
    batched.contracting[side] = dims_shift(axes->contracting[side], axis);
  }
  ir_value *sum = emit_reduce(b, OP_ADD, emit_dot(b, most[0], most[1], &batched), DIMS(0));
  return even < length ? emit_binary(b, OP_ADD, sum, emit_dot(b, rest[0], rest[1], axes)) : sum;
}

// dot(transpose(x), y) as a dot of x itself, if that keeps the order of its free axes; else NULL.
static ir_value *without_transpose(ir_builder *b, const ir_op *dot, int side) {
  const ir_op *transpose = defined_by(dot->operands[side], OP_TRANSPOSE);
  if (!transpose) return NULL;
  dims order = attrs_dims(transpose->attrs, "permutation");
  dot_axes axes = dot_axes_of(dot);
  dims free = dims_take(order, axes.free[side]);
  for (int i = 1; i < free.count; i++) {
    if (free.at[i] < free.at[i - 1]) return NULL;
  }
  axes.batch[side] = dims_take(order, axes.batch[side]);
  axes.contracting[side] = dims_take(order, axes.contracting[side]);
  ir_value *x[] = {dot->operands[0], dot->operands[1]};
  x[side] = transpose->operands[0];
  return emit_typed_dot(b, x[0], x[1], &axes, dot->results[0]->type);
}

// With a free axis ahead of its batch axes, as in grouped-query attention, an operand does not lie
// in memory as a batch of matrices, and a GPU would copy it. If the other operand is much smaller,
// it is broadcast along that axis instead, which then joins the batch. Else this returns NULL.
static ir_value *with_leading_batch(ir_builder *b, const ir_op *dot) {
  enum { LEAST_SIDE = 64, LEAST_RATIO = 4 };
  ir_value *x[] = {dot->operands[0], dot->operands[1]};
  dot_axes axes = dot_axes_of(dot);
  int large = x[1]->type->count > x[0]->type->count, small = !large, rank = x[small]->type->rank;
  int64_t length = x[large]->type->dims[0];
  if (dims_find(axes.free[large], 0) < 0 || length == 1 || rank == HILO_MAX_RANK ||
      length_along(x[large], axes.batch[large]) == 1 ||
      length_along(x[large], axes.free[large]) / length < LEAST_SIDE ||
      x[large]->type->count / length / LEAST_RATIO < x[small]->type->count)
    return NULL;
  int position = axes.batch[0].count + (large ? axes.free[0].count : 0);
  x[small] = emit_broadcast(b, x[small], dims_join(DIMS(length), value_dims(x[small])),
                            dims_range(1, rank + 1));
  axes.batch[large] = dims_join(DIMS(0), axes.batch[large]);
  axes.batch[small] = dims_join(DIMS(0), dims_shift(axes.batch[small], 0));
  axes.contracting[small] = dims_shift(axes.contracting[small], 0);
  dims shape = dims_join(DIMS(length), dims_without(value_dims(dot->results[0]), position));
  const ir_type *type = type_with_shape(b->arena, dot->results[0]->type, shape);
  return emit_move_axis(b, emit_typed_dot(b, x[0], x[1], &axes, type), 0, position);
}

static ir_value *lower_tiled_for_gpu(ir_builder *b, const ir_op *dot) {
  ir_value *batched = with_leading_batch(b, dot);
  return batched ? batched : with_narrow_operands(b, dot);
}

ir_value *lower_dot(ir_builder *b, const ir_op *op) {
  ir_value *const *x = op->operands;
  for (int side = 0; side < 2; side++) {
    ir_value *direct = without_transpose(b, op, side);
    if (direct) return direct;
  }
  dot_axes axes = dot_axes_of(op);
  int64_t rows = length_along(x[0], axes.free[0]), columns = length_along(x[1], axes.free[1]);
  // A GPU's kernels split a long sum by themselves.
  if (is_worth_tiling(working_dtype(x[0]->type->dtype), rows, columns,
                      length_along(x[0], axes.contracting[0])))
    return lowers_for_gpu(b) ? lower_tiled_for_gpu(b, op) : sum_in_parts(b, x, &axes);
  // A large right operand is read once, with the few rows of the left innermost.
  int rank = op->results[0]->type->rank, batch = axes.batch[0].count,
      left = batch + axes.free[0].count;
  dims order = dims_range(0, rank);
  bool by_rows = sums_over_rows(x, &axes);
  if (x[1]->type->count >= LARGE_OPERAND && rows < columns && !by_rows)
    order =
        dims_join(dims_range(0, batch), dims_join(dims_range(left, rank), dims_range(batch, left)));
  ir_value *sides[] = {stored_by_columns(b, x[0]), stored_by_columns(b, x[1])};
  return emit_transpose(b, multiply_and_sum(b, sides, &axes, order, by_rows), dims_inverse(order));
}

ir_value *lower_transposed_dot(ir_builder *b, const ir_op *transpose) {
  const ir_op *dot = defined_by(transpose->operands[0], OP_DOT_GENERAL);
  if (!dot) return NULL;
  dot_axes axes = dot_axes_of(dot);
  dims order = attrs_dims(transpose->attrs, "permutation");
  int batch = axes.batch[0].count, left = axes.free[0].count, right = axes.free[1].count;
  int64_t last = order.at[order.count - 1];
  if (last < batch || last >= batch + left) return NULL;
  for (int d = 0; d < order.count; d++) {
    if (order.at[d] >= batch) order.at[d] += order.at[d] < batch + left ? right : -left;
  }
  dot_axes swapped = {.batch = {axes.batch[1], axes.batch[0]},
                      .contracting = {axes.contracting[1], axes.contracting[0]}};
  const ir_type *type =
      type_with_shape(b->arena, dot->results[0]->type,
                      dims_take(value_dims(transpose->results[0]), dims_inverse(order)));
  return emit_transpose(b, emit_typed_dot(b, dot->operands[1], dot->operands[0], &swapped, type),
                        order);
}

// ---- Convolutions.

typedef struct convolution {
  ir_value *input, *kernel;  // the kernel is already reversed
  convolution_axes axes;
  window window;
  dims shape;  // of the result
} convolution;

static ir_value *convolve(ir_builder *b, const convolution *whole);

// The phases from `first` up to `end` of a dilated input, which have `taps` each. The result has an
// axis for them after the spatial one.
static ir_value *convolve_phases(ir_builder *b, convolution c, int spatial, int64_t first,
                                 int64_t end, int64_t taps) {
  int along = (int)c.axes.kernel_spatial.at[spatial];
  int64_t dilation = c.window.base_dilations.at[spatial], count = end - first;
  dims shape = value_dims(c.kernel);
  ir_value *zero = emit_scalar_like(b, c.kernel, 0);
  ir_value *kernel = emit_pad_axis(b, c.kernel, zero, along, 0, taps * dilation - shape.at[along]);
  kernel = emit_split_axis(b, kernel, along, taps);
  shape.at[along] = c.window.sizes.at[spatial] = taps;
  shape.at[c.axes.kernel_output] *= count;
  kernel = emit_slice_axis(b, kernel, along + 1, first, end);
  c.kernel = emit_reshape(b, emit_move_axis(b, kernel, along + 1, c.axes.kernel_output), shape);

  int64_t length = c.input->type->dims[c.axes.input_spatial.at[spatial]];
  int output = (int)c.axes.output_spatial.at[spatial], features = c.axes.output_feature;
  c.window.base_dilations.at[spatial] = 1;
  c.window.high.at[spatial] = c.shape.at[output] + taps - 1 - length - c.window.low.at[spatial];
  c.shape.at[features] *= count;
  return emit_move_axis(b, emit_split_axis(b, convolve(b, &c), features, count), features,
                        output + 1);
}

// Polyphase decomposition of a transposed convolution. With an input dilated by d, result number
// q * d - r + low meets only the taps r, r + d, ... of the kernel, at the inputs q, q + 1, ... So
// each phase r is a plain convolution, which never multiplies the inserted zeros.
static ir_value *convolve_dilated(ir_builder *b, convolution c, int spatial) {
  int output = (int)c.axes.output_spatial.at[spatial];
  dims shape = c.shape;
  int64_t d = c.window.base_dilations.at[spatial], size = c.window.sizes.at[spatial],
          low = c.window.low.at[spatial], before = divide_down(low, d);
  int64_t skipped = d - 1 - (low - before * d), length = shape.at[output];
  c.window.low.at[spatial] = before;
  c.shape.at[output] = divide_up(skipped + length, d);
  ir_value *phases = convolve_phases(b, c, spatial, size % d, d, size / d);
  if (size % d) {
    ir_value *longer = convolve_phases(b, c, spatial, 0, size % d, size / d + 1);
    phases = emit_concatenate(b, (ir_value *[]){longer, phases}, 2, output + 1);
  }
  shape.at[output] = c.shape.at[output] * d;
  ir_value *all = emit_reshape(b, emit_reverse(b, phases, DIMS(output + 1)), shape);
  return emit_slice_axis(b, all, output, skipped, skipped + length);
}

// Puts two lists in the order of `keys`, which all differ.
static void sort_pairs(dims keys, dims *lists) {
  dims ranks = dims_repeat(0, keys.count);
  for (int i = 0; i < keys.count; i++) {
    for (int j = 0; j < keys.count; j++) ranks.at[i] += keys.at[j] < keys.at[i];
  }
  for (int side = 0; side < 2; side++) lists[side] = dims_take(lists[side], dims_inverse(ranks));
}

static ir_value *convolve(ir_builder *b, const convolution *whole) {
  ir_value *input = whole->input, *kernel = whole->kernel;
  convolution_axes c = whole->axes;
  const window *w = &whole->window;
  hilo_dtype dtype = kernel->type->dtype;
  int rank = whole->shape.count, spatial = rank - 2;
  int64_t groups = c.feature_groups * c.batch_groups, features = whole->shape.at[c.output_feature];
  bool tiled = is_worth_tiling(dtype, dims_product(whole->shape) / features, features / groups,
                               kernel->type->count / features);
  for (int i = 0; tiled && groups == 1 && input->type->count && i < spatial; i++) {
    if (w->base_dilations.at[i] > 1 && w->base_dilations.at[i] <= w->sizes.at[i] &&
        w->strides.at[i] == 1 && w->window_dilations.at[i] == 1)
      return convolve_dilated(b, *whole, i);
  }
  bool in_place = tiled && lowers_for_gpu(b);  // a GPU's tiles read along either side
  if (tiled && !in_place) {                    // features last, so that packing copies runs of them
    input = emit_transpose(
        b, input,
        dims_join(dims_join(DIMS(c.input_batch), c.input_spatial), DIMS(c.input_feature)));
    c.input_batch = 0;
    c.input_spatial = dims_range(1, rank - 1);
    c.input_feature = rank - 1;
  }
  int grouped = c.batch_groups > 1 ? c.input_batch : c.input_feature;
  ir_value *zero = emit_scalar_like(b, kernel, 0), *sides[2];
  sides[0] = emit_split_axis(b, emit_windows(b, input, zero, c.input_spatial, w), grouped, groups);
  sides[1] = emit_split_axis(b, kernel, c.kernel_output, groups);
  // These pair the input's axes with the kernel's, and with the output's.
  dims summed[] = {dims_join(dims_range(rank, rank + spatial), DIMS(c.input_feature)),
                   dims_join(c.kernel_spatial, DIMS(c.kernel_input))};
  dims kept[] = {dims_join(DIMS(c.input_batch), c.input_spatial),
                 dims_join(DIMS(c.output_batch), c.output_spatial)};
  if (in_place) {
    sort_pairs(dims_join(c.input_spatial, DIMS(c.input_feature)), summed);
    sort_pairs(kept[0], kept);
  }
  dot_axes axes = {
      .batch = {DIMS(grouped), DIMS(c.kernel_output)},
      .contracting = {dims_shift(summed[0], grouped), dims_shift(summed[1], c.kernel_output)},
      .free = {dims_shift(kept[0], grouped), DIMS(c.kernel_output + 1)},
  };
  // The dot gives (group, the kept axes..., feature in its group).
  dims outputs = dims_shift(dims_join(kept[1], DIMS(c.output_feature)), c.output_feature);
  dims order = dims_inverse(dims_join(DIMS(c.output_feature), outputs));
  ir_value *result = tiled ? emit_transpose(b, emit_dot(b, sides[0], sides[1], &axes), order)
                           : multiply_and_sum(b, sides, &axes, order, sums_over_rows(sides, &axes));
  return emit_reshape(b, result, whole->shape);
}

ir_value *lower_convolution(ir_builder *b, const ir_op *op) {
  if (op->operands[1]->type->count == 0) return emit_full(b, op->results[0]->type, 0);
  convolution c = {.input = op->operands[0],
                   .axes = convolution_axes_of(op),
                   .window = window_of(op),
                   .shape = value_dims(op->results[0])};
  dims reversed = NO_DIMS;
  for (int i = 0; i < c.axes.kernel_spatial.count; i++) {
    if (c.window.reversed.at[i]) dims_push(&reversed, c.axes.kernel_spatial.at[i]);
  }
  c.kernel = emit_reverse(b, op->operands[1], reversed);
  return convolve(b, &c);
}
