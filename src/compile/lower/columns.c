// A loop over many small problems at once, as vmap makes it, carries tensors such as 4096 x 3. With
// a row's elements together, every step would shuffle them. So each column becomes a carry of its
// own, and the body becomes plain elementwise work on whole columns, which fuses into one pass.
#include "base/integers.h"
#include "compile/lower/lower.h"
#include "compile/plan/plan.h"
#include "ir/emit.h"
#include "rewrite/rewrite.h"
#include "rewrite/while.h"
#include "transform/simplify/simplify.h"

enum { LEAST_ROWS = 32, MOST_CARRIED = 16, MOST_COLUMNS = 64, MOST_OPS = 1200 };

typedef struct splitter {
  arena *scratch;
  int64_t rows;
  ir_block *outer;  // holds the loop
  table columns;    // from a value's id to all its columns, in row-major order
  bool emitting;    // ops on columns, which are left as they are
} splitter;

// A tensor is narrow if just one of its axes runs over the rows, and the others are short.
static int row_axis(int64_t rows, const ir_value *x) { return dims_find(value_dims(x), rows); }
static int64_t width_of(int64_t rows, const ir_value *x) { return x->type->count / rows; }

static dims column_axes(int64_t rows, const ir_value *x) {
  return dims_others(DIMS(row_axis(rows, x)), x->type->rank);
}

static bool is_narrow(int64_t rows, const ir_value *x, int64_t most_columns) {
  return row_axis(rows, x) >= 0 && x->type->count && width_of(rows, x) <= most_columns &&
         width_of(rows, x) < rows && !dtype_is(x->type->dtype, KIND_COMPLEX);
}

static int64_t row_stride(int64_t rows, const ir_value *x) {
  return dims_strides(value_dims(x)).at[row_axis(rows, x)];
}

// The position of element number `n` of a shape, counting along only these axes.
static dims unravel(int64_t n, dims shape, dims axes, dims position) {
  for (int i = axes.count - 1; i >= 0; n /= shape.at[axes.at[i--]])
    position.at[axes.at[i]] = n % shape.at[axes.at[i]];
  return position;
}

// Whether each row of the op's result follows from the same row of its operands, in a way that
// column_of_op() knows. A tiny operand may also be shared by all rows.
static bool is_columnar(int64_t rows, const ir_op *op) {
  if (op->result_count != 1 || !is_narrow(rows, op->results[0], MOST_COLUMNS)) return false;
  bool narrow = true;
  for (int k = 0; k < op->operand_count; k++)
    narrow &= is_narrow(rows, op->operands[k], MOST_COLUMNS);
  switch (op->code) {
    case OP_CONSTANT: return value_constant(op->results[0])->count == 1;
    case OP_BROADCAST_IN_DIM: return narrow || op->operands[0]->type->count < LEAST_ROWS;
    case OP_RESHAPE:
      return narrow && row_stride(rows, op->operands[0]) == row_stride(rows, op->results[0]);
    case OP_SLICE:
    case OP_TRANSPOSE:
    case OP_CONCATENATE: return narrow;
    case OP_REDUCE:
      return is_narrow(rows, op->operands[0], MOST_COLUMNS) &&
             combiner_of(op->regions[0]) != OP_UNKNOWN;
    default: return narrow && opcode_is(op->code, ELEMENTWISE);
  }
}

static ir_value ***columns_slot(splitter *s, const ir_value *x) {
  return (ir_value ***)table_slot(s->scratch, &s->columns, &x->id, sizeof x->id);
}

// Made once, where all of x's readers can see them. What comes from outside the loop is transposed
// ahead of it.
static ir_value **columns_of(splitter *s, ir_builder *b, ir_value *x) {
  if (*columns_slot(s, x)) return *columns_slot(s, x);
  int64_t width = width_of(s->rows, x);
  ir_value **columns = NEW_ARRAY(s->scratch, ir_value *, width);
  ir_block *current = b->block;
  b->block = x->block->depth <= s->outer->depth ? s->outer : x->block;
  ir_value *all = width > 1 ? emit_move_axis(b, x, row_axis(s->rows, x), x->type->rank - 1) : x;
  all = emit_reshape(b, all, DIMS(width * s->rows));
  for (int64_t i = 0; i < width; i++)
    columns[i] = emit_slice_axis(b, all, 0, i * s->rows, (i + 1) * s->rows);
  b->block = current;
  return *columns_slot(s, x) = columns;
}

static ir_value *column_at(splitter *s, ir_builder *b, ir_value *x, dims position) {
  int64_t number = 0;
  for (int d = 0; d < position.count; d++) {
    if (d != row_axis(s->rows, x)) number = number * x->type->dims[d] + position.at[d];
  }
  return columns_of(s, b, x)[number];
}

static ir_value *spread_column(splitter *s, ir_builder *b, const ir_op *op, dims at) {
  ir_value *x = op->operands[0];
  dims from = dims_take(at, attrs_dims(op->attrs, "broadcast_dimensions")), end = from;
  for (int d = 0; d < from.count; d++) {
    if (x->type->dims[d] == 1) from.at[d] = 0;
    end.at[d] = from.at[d] + 1;
  }
  if (is_narrow(s->rows, x, MOST_COLUMNS)) return column_at(s, b, x, from);
  ir_value *one = emit_reshape(b, emit_slice(b, x, from, end, dims_repeat(1, from.count)), NO_DIMS);
  return emit_broadcast(b, one, DIMS(s->rows), NO_DIMS);
}

static ir_value *reduced_column(splitter *s, ir_builder *b, const ir_op *op, int64_t number) {
  dims shape = value_dims(op->operands[0]), axes = attrs_dims(op->attrs, "dimensions");
  dims at =
      unravel(number, shape,
              dims_others(dims_join(DIMS(row_axis(s->rows, op->operands[0])), axes), shape.count),
              dims_repeat(0, shape.count));
  ir_value *sum = emit_broadcast(b, op->operands[1], DIMS(s->rows), NO_DIMS);
  for (int64_t n = 0; n < dims_product(dims_take(shape, axes)); n++) {
    sum = emit_binary(b, combiner_of(op->regions[0]), sum,
                      column_at(s, b, op->operands[0], unravel(n, shape, axes, at)));
  }
  return sum;
}

static ir_value *column_of_op(splitter *s, ir_builder *b, const ir_op *op, int64_t number) {
  ir_value *const *x = op->operands;
  const ir_type *type = type_with_shape(b->arena, op->results[0]->type, DIMS(s->rows));
  dims shape = value_dims(op->results[0]),
       at = unravel(number, shape, column_axes(s->rows, op->results[0]),
                    dims_repeat(0, shape.count));
  switch (op->code) {
    case OP_CONSTANT: return emit_constant(b, type, (hilo_tensor *)value_constant(op->results[0]));
    case OP_BROADCAST_IN_DIM: return spread_column(s, b, op, at);
    case OP_REDUCE: return reduced_column(s, b, op, number);
    case OP_RESHAPE: return columns_of(s, b, x[0])[number];
    case OP_TRANSPOSE:
      return column_at(s, b, x[0],
                       dims_take(at, dims_inverse(attrs_dims(op->attrs, "permutation"))));
    case OP_SLICE: {
      dims starts = attrs_dims(op->attrs, "start_indices"),
           steps = attrs_dims(op->attrs, "strides");
      for (int d = 0; d < at.count; d++) at.at[d] = starts.at[d] + at.at[d] * steps.at[d];
      return column_at(s, b, x[0], at);
    }
    case OP_CONCATENATE: {
      int64_t axis = attrs_int(op->attrs, "dimension", 0);
      while (at.at[axis] >= (*x)->type->dims[axis]) at.at[axis] -= (*x++)->type->dims[axis];
      return column_at(s, b, *x, at);
    }
    default: {
      ir_value *operands[3];
      for (int k = 0; k < op->operand_count; k++) operands[k] = columns_of(s, b, x[k])[number];
      return emit_op(b, op->code, operands, op->operand_count, op->attrs, type);
    }
  }
}

// The whole tensor, which is dead unless something needs more than its columns.
static ir_value *assemble(splitter *s, ir_builder *b, ir_value **columns, const ir_value *like) {
  int width = (int)width_of(s->rows, like), axis = row_axis(s->rows, like);
  dims order = dims_join(DIMS(axis), column_axes(s->rows, like));
  ir_value *parts[MOST_COLUMNS];
  for (int i = 0; i < width; i++) parts[i] = emit_reshape(b, columns[i], DIMS(s->rows, 1));
  ir_value *whole = width > 1 ? emit_concatenate(b, parts, width, 1) : columns[0];
  whole = emit_move_axis(b, emit_reshape(b, whole, dims_take(value_dims(like), order)), 0, axis);
  *columns_slot(s, whole) = columns;
  return whole;
}

static bool split_op(ir_builder *b, const ir_op *op, ir_value **out_results) {
  splitter *s = b->state;
  if (s->emitting) return false;
  if (op->code == OP_DOT_GENERAL && is_narrow(s->rows, op->results[0], MOST_COLUMNS)) {
    out_results[0] = lower_dot_to_sum(b, op);
    return true;
  }
  if (!is_columnar(s->rows, op)) return false;
  s->emitting = true;
  ir_value **columns = NEW_ARRAY(s->scratch, ir_value *, width_of(s->rows, op->results[0]));
  for (int64_t i = 0; i < width_of(s->rows, op->results[0]); i++)
    columns[i] = column_of_op(s, b, op, i);
  out_results[0] = assemble(s, b, columns, op->results[0]);
  s->emitting = false;
  return true;
}

// ---- Loops.

static bool is_split(int64_t rows, const ir_op *loop, int carry) {
  const ir_value *next = loop->regions[1]->results[carry];
  return is_narrow(rows, next, MOST_CARRIED) && width_of(rows, next) > 1 && next->op &&
         (is_columnar(rows, next->op) || next->op->code == OP_DOT_GENERAL);
}

// The number of problems that the loop works on, if splitting it pays; otherwise 0.
static int64_t rows_to_split(const ir_op *loop) {
  int64_t rows = 0, ops = 0;
  for (int i = 0; i < loop->operand_count && !rows; i++) {
    const ir_type *type = loop->operands[i]->type;
    for (int d = 0; d < type->rank; d++) {
      if (type->dims[d] >= LEAST_ROWS && is_split(type->dims[d], loop, i)) rows = type->dims[d];
    }
  }
  if (!rows) return 0;
  FOR_EACH_OP (op, loop->regions[1]) {
    if (op_is_control(op) || !op->result_count) return 0;
    int64_t work = op->results[0]->type->count;
    if (op->code == OP_DOT_GENERAL)
      work *= dims_product(dims_take(value_dims(op->operands[0]), dot_axes_of(op).contracting[0]));
    if (op->code == OP_DYNAMIC_UPDATE_SLICE) continue;
    if (work > rows * MOST_COLUMNS) return 0;
    if (!is_view(op)) ops += work / rows;
  }
  return ops <= MOST_OPS ? rows : 0;
}

static value_list take_apart(splitter *s, ir_builder *b, const ir_op *loop,
                             ir_value *const *values) {
  value_list carries = {0};
  for (int i = 0; i < loop->operand_count; i++) {
    bool split = is_split(s->rows, loop, i);
    for (int64_t c = 0; c < (split ? width_of(s->rows, values[i]) : 1); c++)
      PUSH(s->scratch, carries, split ? columns_of(s, b, values[i])[c] : values[i]);
  }
  return carries;
}

static ir_value **put_together(splitter *s, ir_builder *b, const ir_op *loop, ir_value **carries) {
  ir_value **values = NEW_ARRAY(s->scratch, ir_value *, loop->operand_count);
  for (int i = 0; i < loop->operand_count; i++) {
    bool split = is_split(s->rows, loop, i);
    values[i] = split ? assemble(s, b, carries, loop->operands[i]) : *carries;
    carries += split ? width_of(s->rows, values[i]) : 1;
  }
  return values;
}

static ir_value **split_region(splitter *s, ir_builder *b, const ir_op *loop, int region,
                               ir_value **carries) {
  ir_value **arguments = put_together(s, b, loop, carries);
  s->emitting = false;
  ir_value **results = inline_block(b, loop->regions[region], arguments);
  s->emitting = true;
  return results;
}

static bool split_loop(ir_builder *outer, const ir_op *op, ir_value **out_results) {
  int64_t rows = op->code == OP_WHILE ? rows_to_split(op) : 0;
  if (!rows) return false;
  splitter s = {arena_child(outer->arena), rows, outer->block, .emitting = true};
  ir_builder inner = *outer, *b = &inner;
  inner.rewrite = split_op;
  inner.state = &s;
  value_list initial = take_apart(&s, b, op, op->operands);
  while_loop loop = begin_while(b, initial.at, initial.count);
  begin_body(b, &loop, split_region(&s, b, op, 0, loop.carries)[0]);
  value_list next = take_apart(&s, b, op, split_region(&s, b, op, 1, loop.carries));
  ir_value **results = put_together(&s, b, op, end_while(b, &loop, next.at));
  for (int i = 0; i < op->result_count; i++) out_results[i] = results[i];
  arena_clear(s.scratch);
  return *(bool *)outer->state = true;
}

const hilo_module *split_columns(arena *owner, const hilo_module *module) {
  bool changed = false;
  const hilo_module *split = rewrite_module(owner, module, split_loop, &changed);
  return changed ? simplify(owner, remove_dead_code(owner, split)) : module;
}
