// Long reductions with a region of their own, such as logaddexp, as trees of short ones. The
// rounding error then grows with the logarithm of the length, and the short ones run side by side.
//
//     reduce(%x : tensor<1000xf32>)
//
// becomes, after padding with the init to 1,008,
//
//     reduce(reduce(reshape(%x) : tensor<63x16xf32>, dimensions = [1]))
//
// and the outer reduction is cut in the same way. Elements keep their order.
#include "base/integers.h"
#include "evaluate/evaluate.h"
#include "ir/append/emit.h"
#include "rewrite/rewrite.h"
#include "transform/decompose/decompose.h"
#include "transform/decompose/map.h"

enum { RUN = 16 };

// The inputs are seen as (outer, along, inner), and once cut as (outer, run, element, inner).
enum { ALONG = 1, WITHIN_RUN = 2 };

// Another op with the region and the inits of `op`.
static ir_value **append_on(ir_builder *b, const ir_op *op, ir_value *const *inputs,
                            ir_attrs attrs) {
  ir_value **operands = COPY_ARRAY(b->arena, ir_value *, op->operands, op->operand_count);
  for (int i = 0; i < op->result_count; i++) operands[i] = inputs[i];
  ir_block *region = copy_region(b, op->regions[0]);
  return emit_with_region(b, op->code, operands, op->operand_count, region, attrs);
}

// Pads `x`, which goes with result `i`, with its init along the second of three axes.
static ir_value *pad_along(ir_builder *b, const ir_op *op, int i, ir_value *x, int64_t low,
                           int64_t high) {
  return emit_pad_axis(b, x, op->operands[op->result_count + i], ALONG, low, high);
}

// The sizes of the axes before `first`, of `count` axes from there on, and of the rest.
static dims three_parts(dims shape, int first, int count) {
  return DIMS(dims_product(dims_from(shape.at, first)),
              dims_product(dims_from(shape.at + first, count)),
              dims_product(dims_from(shape.at + first + count, shape.count - first - count)));
}

static int64_t padding_of(dims parts) { return round_up(parts.at[ALONG], RUN) - parts.at[ALONG]; }

static ir_value *cut_into_runs(ir_builder *b, const ir_op *op, int i, ir_value *x, dims parts,
                               bool pads_front) {
  int64_t padding = padding_of(parts), low = pads_front ? padding : 0;
  x = pad_along(b, op, i, emit_reshape(b, x, parts), low, padding - low);
  return emit_split_axis(b, x, ALONG, divide_up(parts.at[ALONG], RUN));
}

static ir_value **reduce_along(ir_builder *b, const ir_op *op, ir_value *const *inputs, int axis) {
  return append_on(b, op, inputs, ATTRS(attr_dims(b->arena, "dimensions", DIMS(axis))));
}

static void regroup_reduce(ir_builder *b, const ir_op *op, ir_value **out_results) {
  int rank = op->operands[0]->type->rank;
  dims kept = dims_others(attrs_dims(op->attrs, "dimensions"), rank);
  dims reduced = dims_others(kept, rank);
  int first = (int)reduced.at[0];
  dims leading = dims_join(dims_range(0, first), reduced);
  dims order = dims_join(leading, dims_others(leading, rank));
  for (int i = 0; i < op->result_count; i++) {
    ir_value *x = emit_transpose(b, op->operands[i], order);
    out_results[i] =
        cut_into_runs(b, op, i, x, three_parts(value_dims(x), first, reduced.count), false);
  }
  ir_value **totals = reduce_along(b, op, reduce_along(b, op, out_results, WITHIN_RUN), ALONG);
  for (int i = 0; i < op->result_count; i++)
    out_results[i] = emit_reshape(b, totals[i], value_dims(op->results[i]));
}

static ir_value **scan_along(ir_builder *b, const ir_op *op, ir_value *const *inputs, int axis,
                             bool reverse) {
  return append_on(b, op, inputs, running_window(b->arena, value_dims(inputs[0]), axis, reverse));
}

// Each result combines the total of the runs before its own with the running total within its own.
static void regroup_running(ir_builder *b, const ir_op *op, ir_value **out_results) {
  int count = op->result_count, axis = running_of(op).axis;
  bool reverse = running_of(op).reverse;
  dims shape = value_dims(op->results[0]), parts = three_parts(shape, axis, 1);
  ir_value **x = NEW_ARRAY(b->arena, ir_value *, 2 * count);
  for (int i = 0; i < count; i++) x[i] = cut_into_runs(b, op, i, op->operands[i], parts, reverse);
  dims cut = value_dims(x[0]), others = dims_others(DIMS(WITHIN_RUN), cut.count);
  ir_value **within = scan_along(b, op, x, WITHIN_RUN, reverse);

  int64_t last = reverse ? 0 : RUN - 1, shift = reverse ? -1 : 1;
  for (int i = 0; i < count; i++) x[i] = emit_slice_at(b, within[i], WITHIN_RUN, last);
  ir_value **across = scan_along(b, op, x, ALONG, reverse);
  for (int i = 0; i < count; i++) {
    x[i] = emit_broadcast(b, pad_along(b, op, i, across[i], shift, -shift), cut, others);
    x[count + i] = within[i];
  }
  apply_to_elements(b, op->regions[0], x, out_results);

  int64_t length = parts.at[ALONG], start = reverse ? padding_of(parts) : 0;
  parts.at[ALONG] += padding_of(parts);
  for (int i = 0; i < count; i++) {
    ir_value *rows = emit_reshape(b, out_results[i], parts);
    out_results[i] = emit_reshape(b, emit_slice_axis(b, rows, ALONG, start, start + length), shape);
  }
}

replacement *choose_regrouping(const ir_op *op) {
  bool runs = is_cumulative(op);
  if ((!runs && op->code != OP_REDUCE) || !op->operands[0]->type->count) return NULL;
  const ir_type *input = op->operands[0]->type;
  int64_t length =
      runs ? input->dims[running_of(op).axis] : input->count / op->results[0]->type->count;
  if (length <= SHORT_REDUCTION || !is_elementwise_on_scalars(op->regions[0])) return NULL;
  return !may_regroup(op) ? NULL : runs ? regroup_running : regroup_reduce;
}
