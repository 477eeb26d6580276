#include "compile/lower/lower.h"

#include "compile/plan/plan.h"
#include "evaluate/evaluate.h"
#include "rewrite/rewrite.h"
#include "transform/decompose/decompose.h"
#include "transform/simplify/simplify.h"

typedef struct lowering {
  bool for_gpu;
  const int *uses;   // of the values being copied
  table prefixes;    // the results of each hilo.sort_prefix, by its sort and its length
  table by_columns;  // the transposes of narrow matrices, by their ids
} lowering;

// An op like `op`, on other inputs and with other attributes.
static ir_value **reduce_like(ir_builder *b, const ir_op *op, ir_opcode code, ir_value **inputs,
                              ir_attrs attrs) {
  ir_draft draft = ir_draft_of(b->arena, op);
  ir_value **operands = COPY_ARRAY(b->arena, ir_value *, op->operands, op->operand_count);
  for (int i = 0; i < op->result_count; i++) operands[i] = inputs[i];
  draft.code = code;
  draft.operands = operands;
  draft.attrs = attrs;
  return ir_append(b, &draft);
}

ir_value *emit_windows(ir_builder *b, ir_value *x, ir_value *fill, dims axes, const window *w) {
  dims low = dims_repeat(0, x->type->rank), high = low, interior = low;
  for (int i = 0; i < axes.count; i++) {
    low.at[axes.at[i]] = w->low.at[i];
    high.at[axes.at[i]] = w->high.at[i];
    interior.at[axes.at[i]] = w->base_dilations.at[i] - 1;
  }
  x = emit_pad(b, x, fill, low, high, interior);
  dims shape = value_dims(x);
  for (int i = 0; i < axes.count; i++) {
    int64_t reach = (w->sizes.at[i] - 1) * w->window_dilations.at[i] + 1;
    shape.at[axes.at[i]] = (shape.at[axes.at[i]] - reach) / w->strides.at[i] + 1;
  }
  return emit_op(
      b, OP_WINDOWS, &x, 1,
      ATTRS(attr_dims(b->arena, "axes", axes), attr_dims(b->arena, "window_strides", w->strides),
            attr_dims(b->arena, "window_dilations", w->window_dilations)),
      type_with_shape(b->arena, x->type, dims_join(shape, w->sizes)));
}

// A hilo.cumulate converts as it reads, so no wider copy of `x` need be stored.
static ir_value *before_widening(ir_value *x) {
  const ir_op *convert = defined_by(x, OP_CONVERT);
  return convert && type_bytes(convert->operands[0]->type) < type_bytes(x->type)
             ? convert->operands[0]
             : x;
}

static ir_value **lower_reduce_window(ir_builder *b, const ir_op *op) {
  int count = op->result_count, rank = op->results[0]->type->rank;
  running_axis run = running_of(op);
  ir_value **views = NEW_ARRAY(b->arena, ir_value *, count);
  if (run.axis >= 0 && has_idempotent_inits(op)) {
    for (int i = 0; i < count; i++) views[i] = before_widening(op->operands[i]);
    return reduce_like(b, op, OP_CUMULATE, views,
                       ATTRS(attr_int("dimension", run.axis), attr_bool("reverse", run.reverse)));
  }
  window w = window_of(op);
  for (int i = 0; i < count; i++) {
    views[i] = emit_windows(b, op->operands[i], op->operands[count + i], dims_range(0, rank), &w);
  }
  return reduce_like(b, op, OP_REDUCE, views,
                     ATTRS(attr_dims(b->arena, "dimensions", dims_range(rank, 2 * rank))));
}

// Threads divide a reduction by its leading axes. If those are reduced, but are too short to divide
// or must be taken in order, the input is transposed so that the kept axes lead. The transpose is
// only a view.
static bool lower_reduce(ir_builder *b, const ir_op *op, ir_value **out_results) {
  enum { ENOUGH_ROWS = 64 };
  const ir_type *input = op->operands[0]->type;
  int count = op->result_count;
  if (input->count == 0) {
    for (int i = 0; i < count; i++)
      out_results[i] =
          emit_broadcast(b, op->operands[count + i], value_dims(op->results[i]), NO_DIMS);
    return true;
  }
  const int *uses = ((const lowering *)b->state)->uses;
  bool wants_value = b->original->code != OP_REDUCE || uses[b->original->results[0]->id];
  if (!wants_value && lower_extreme_position(b, op, out_results)) return true;
  dims reduced = attrs_dims(op->attrs, "dimensions"), kept = dims_others(reduced, input->rank);
  int64_t leading = 1;
  for (int d = 0; d < input->rank && (input->dims[d] == 1 || dims_find(reduced, d) >= 0); d++) {
    leading *= input->dims[d];
  }
  bool splits = leading >= ENOUGH_ROWS && combiner_of(op->regions[0]) != OP_UNKNOWN;
  if (leading == 1 || splits || op->results[0]->type->count < ENOUGH_ROWS ||
      is_short_reduction(TINY, op))
    return false;
  dims order = dims_join(kept, dims_others(kept, input->rank));
  ir_value **views = NEW_ARRAY(b->arena, ir_value *, count);
  for (int i = 0; i < count; i++) views[i] = emit_transpose(b, op->operands[i], order);
  ir_attr axes = attr_dims(b->arena, "dimensions", dims_range(kept.count, input->rank));
  return replace_with(op, reduce_like(b, op, OP_REDUCE, views, ATTRS(axes)), out_results);
}

static ir_value *reinterpret(ir_builder *b, ir_value *x, const ir_type *type) {
  return emit_op(b, OP_REINTERPRET, &x, 1, (ir_attrs){0}, type);
}

static ir_value *lower_part(ir_builder *b, const ir_op *op) {
  dims shape = dims_join(value_dims(op->results[0]), DIMS(2));
  ir_value *parts =
      reinterpret(b, op->operands[0], type_with_shape(b->arena, op->results[0]->type, shape));
  return emit_slice_at(b, parts, shape.count - 1, op->code == OP_IMAG);
}

static ir_value *lower_complex(ir_builder *b, const ir_op *op) {
  dims shape = dims_join(value_dims(op->results[0]), DIMS(1));
  ir_value *parts[] = {emit_reshape(b, op->operands[0], shape),
                       emit_reshape(b, op->operands[1], shape)};
  return reinterpret(b, emit_concatenate(b, parts, 2, shape.count - 1), op->results[0]->type);
}

// Between a type and the unsigned one that holds its bits, which is wider only for a 6-bit float.
static ir_value *same_bits(ir_builder *b, ir_value *x, hilo_dtype to) {
  if (dtype_of(x->type->dtype)->bits == dtype_of(to)->bits) return emit_bitcast(b, x, to);
  return reinterpret(b, x, type_tensor(b->arena, to, value_dims(x)));
}

static hilo_dtype word_for(hilo_dtype dtype) {
  int bits = dtype_of(dtype)->bits;
  return bits == 1 ? HILO_BOOL : dtype_with(KIND_UNSIGNED, bits == 6 ? 8 : bits);
}

// Elements of under 8 bits take a byte each in memory, but lie end to end for bitcast_convert.
static ir_value *lower_bitcast(ir_builder *b, const ir_op *op) {
  ir_value *x = op->operands[0];
  const ir_type *from = x->type, *to = op->results[0]->type;
  if (from->rank == to->rank) return NULL;
  const ir_type *pieces = from->rank > to->rank ? from : to;
  int last = pieces->rank - 1, width = dtype_of(pieces->dtype)->bits;
  if (width >= 8) return reinterpret(b, x, to);
  hilo_dtype word = word_for((pieces == from ? to : from)->dtype);
  ir_value *shifts = emit_iota(b, word, type_dims(pieces), last);
  shifts = emit_binary(b, OP_MULTIPLY, shifts, emit_full(b, shifts->type, width));
  x = same_bits(b, x, word_for(from->dtype));
  if (pieces == from) {
    x = emit_binary(b, OP_SHIFT_LEFT, emit_convert(b, x, word), shifts);
    return same_bits(b, emit_reduce(b, OP_OR, x, DIMS(last)), to->dtype);
  }
  x = emit_broadcast(b, x, type_dims(to), dims_range(0, last));
  x = emit_binary(b, OP_SHIFT_RIGHT_LOGICAL, x, shifts);
  x = emit_binary(b, OP_AND, x, emit_full(b, x->type, (1 << width) - 1));
  return same_bits(b, emit_convert(b, x, word_for(to->dtype)), to->dtype);
}

bool lowers_for_gpu(const ir_builder *b) { return ((const lowering *)b->state)->for_gpu; }

// A slice that takes only the first few of each sorted row does not need the rest sorted. A CPU
// keeps those by insertion, which suits fewer than a GPU's merging does.
static ir_value *lower_sorted_slice(ir_builder *b, const ir_op *op) {
  int64_t longest_prefix = lowers_for_gpu(b) ? 1024 : 64, least_share = lowers_for_gpu(b) ? 4 : 16;
  const ir_value *sorted = op->operands[0];
  const ir_op *sort = defined_by(sorted, OP_SORT);
  if (!sort || sorted->block != b->block) return NULL;
  dims shape = value_dims(sorted);
  slicing slice = slice_of(op);
  int last = shape.count - 1;
  int64_t axis = attrs_int(sort->attrs, "dimension", -1),
          key[] = {sort->results[0]->id, slice.limits.at[last]};
  if ((axis != last && axis != -1) || key[1] > longest_prefix ||
      key[1] * least_share > shape.at[last])
    return NULL;

  table *prefixes = &((lowering *)b->state)->prefixes;
  ir_value **results = (ir_value **)table_find(prefixes, key, sizeof key);
  if (!results) {
    ir_draft draft = ir_draft_of(b->arena, sort);
    const ir_type **types = NEW_ARRAY(b->arena, const ir_type *, sort->result_count);
    shape.at[last] = key[1];
    for (int i = 0; i < sort->result_count; i++)
      types[i] = type_with_shape(b->arena, sort->results[i]->type, shape);
    draft.code = OP_SORT_PREFIX;
    draft.result_types = types;
    results = ir_append(b, &draft);
    *table_slot(b->arena, prefixes, key, sizeof key) = (void *)results;
  }
  return emit_slice(b, results[sorted->index], slice.starts, slice.limits, slice.strides);
}

// Data layout: a row of f32[1000,5] fills only 5 lanes of a vector, but a column fills them all. So
// such a matrix is stored transposed, if that can be done once: it is a constant, or comes from
// outside the loop that reads it. The result is a view with the old shape.
//
// Rows of a multiple of LANES fill vectors as they are: of f32 with AVX2, or of f64 with AVX-512.
// It is one number for all targets, since this pass knows none and also serves the GPU. The layout
// sets the order of a sum, so another number would change the last bits of results.
ir_value *stored_by_columns(ir_builder *b, ir_value *x) {
  enum { LANES = 8, LEAST_ROWS = 128, MOST_COLUMNS = 40, MOST_ELEMENTS = 1 << 22 };
  const ir_type *type = x->type;
  const hilo_tensor *data = value_constant(x);
  if (type->rank != 2 || type->dims[0] < LEAST_ROWS || type->dims[1] < 2 ||
      type->dims[1] > MOST_COLUMNS || type->dims[1] % LANES == 0 || type->count > MOST_ELEMENTS ||
      (data ? data->count == 1 : x->block == b->block))
    return x;
  table *known = &((lowering *)b->state)->by_columns;
  ir_value *columns = table_find(known, &x->id, sizeof x->id);
  if (!columns) {
    ir_block *current = b->block;
    b->block = x->block;
    columns = emit_transpose(b, x, DIMS(1, 0));
    if (data) {
      hilo_tensor *transposed = NULL;
      evaluate_op(b->arena, columns->op, (hilo_tensor **)&data, &transposed);
      columns = emit_constant(b, columns->type, transposed);
    }
    b->block = current;
    *table_slot(b->arena, known, &x->id, sizeof x->id) = columns;
  }
  return emit_transpose(b, columns, DIMS(1, 0));
}

// Whether the op being copied is of this kind, and the only use of its operand.
static bool is_only_reader(const ir_builder *b, ir_opcode code) {
  const int *uses = ((const lowering *)b->state)->uses;
  return b->original->code == code && uses[b->original->operands[0]->id] == 1;
}

// A hilo.cumulate also converts as it writes, so it can absorb a convert of its result. So can a
// dot of narrow floats.
static ir_value *lower_converted(ir_builder *b, const ir_op *convert) {
  if (defined_by(convert->operands[0], OP_DOT_GENERAL) && is_only_reader(b, OP_CONVERT))
    return with_narrow_result(b, convert);
  const ir_op *cumulate = defined_by(convert->operands[0], OP_CUMULATE);
  if (!cumulate || cumulate->result_count > 1 || cumulate->results[0]->block != b->block ||
      !is_only_reader(b, OP_CONVERT))
    return NULL;
  ir_draft draft = ir_draft_of(b->arena, cumulate);
  draft.result_types = &convert->results[0]->type;
  return ir_append(b, &draft)[0];
}

// The lowered replacement for an op with one result, or NULL to keep the op.
static ir_value *lower_value(ir_builder *b, const ir_op *op) {
  ir_value *const *x = op->operands;
  switch (op->code) {
    case OP_DOT_GENERAL: return lower_dot(b, op);
    case OP_SLICE: return lower_sorted_slice(b, op);
    case OP_CONVOLUTION: return lower_convolution(b, op);
    case OP_TRANSPOSE: return is_only_reader(b, OP_TRANSPOSE) ? lower_transposed_dot(b, op) : NULL;
    case OP_CONVERT: return lower_converted(b, op);
    case OP_REAL:
    case OP_IMAG: return lower_part(b, op);
    case OP_COMPLEX: return lower_complex(b, op);
    case OP_BITCAST_CONVERT: return lower_bitcast(b, op);
    case OP_CONCATENATE: return without_empty_parts(b, op);
    case OP_PAD:
      return x[0]->type->count ? NULL
                               : emit_broadcast(b, x[1], value_dims(op->results[0]), NO_DIMS);
    case OP_DYNAMIC_UPDATE_SLICE: return x[1]->type->count ? NULL : x[0];
    case OP_GATHER: return x[0]->type->count ? NULL : emit_full(b, op->results[0]->type, 0);
    default: return NULL;
  }
}

// Whether the generated loop would fold all elements into one total in order, so that rounding
// errors pile up unless the op is regrouped as a tree. The loops for known combiners, such as add,
// already sum in runs. A running product in f64 has no wider type to use, but drifts only over
// thousands of factors.
static bool keeps_one_total(const ir_op *op) {
  enum { LONG_PRODUCT = 1024 };
  if (op->code != OP_REDUCE && op->code != OP_REDUCE_WINDOW) return false;
  ir_opcode combiner = combiner_of(op->regions[0]);
  ir_value *x = op->operands[0];
  return combiner == OP_UNKNOWN ||
         (combiner == OP_MULTIPLY && op->code == OP_REDUCE_WINDOW && x->type->dtype == HILO_F64 &&
          before_widening(x) == x && dims_product(window_of(op).sizes) > LONG_PRODUCT);
}

static bool lower_op(ir_builder *b, const ir_op *op, ir_value **out_results) {
  if (op->code == OP_CONSTANT || op->code == OP_WHILE || op->code == OP_CASE || op_calls_out(op))
    return false;
  if (op->code == OP_OPTIMIZATION_BARRIER) return replace_with(op, op->operands, out_results);
  if (op->results[0]->type->count == 0) {
    for (int i = 0; i < op->result_count; i++)
      out_results[i] = emit_full(b, op->results[i]->type, 0);
    return true;
  }
  replacement *regroup = keeps_one_total(op) ? choose_regrouping(op) : NULL;
  if (regroup) {
    regroup(b, op, out_results);
    return true;
  }
  switch (op->code) {
    case OP_REDUCE: return lower_reduce(b, op, out_results);
    case OP_REDUCE_WINDOW: return replace_with(op, lower_reduce_window(b, op), out_results);
    case OP_SCATTER:
      if (op->operands[op->operand_count - 1]->type->count == 0)
        return replace_with(op, op->operands, out_results);
      return !lowers_for_gpu(b) && (out_results[0] = lower_scatter(b, op)) != NULL;
    default: return (out_results[0] = lower_value(b, op)) != NULL;
  }
}

static hilo_module *lower_module(arena *owner, const hilo_module *module, bool for_gpu) {
  lowering state = {for_gpu, .uses = count_uses(owner, module->functions.at[0])};
  return remove_dead_code(owner, rewrite_module(owner, module, lower_op, &state));
}

hilo_module *lower(arena *owner, const hilo_module *module) {
  return lower_module(owner, module, false);
}

hilo_module *lower_for_gpu(arena *owner, const hilo_module *module) {
  return lower_module(owner, module, true);
}
