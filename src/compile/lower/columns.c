// Column splitting: an array of structures becomes a structure of arrays, within one loop.
//
// A loop over many small problems at once, as vmap makes it, carries tensors such as f32[4096,2],
// with a row for each problem. A vector of neighbouring elements then mixes the columns, so every
// step would shuffle. With a carry for each column, the body is elementwise and fuses into one
// pass.
//
//   before, in a while that carries %x: f32[4096,2]   after, with %x0, %x1: f32[4096]
//     %y = dot_general %x, %m   // %m: f32[2,2]         %y0 = %x0 * %m[0,0] + %x1 * %m[1,0]
//     %next = tanh %y                                   %y1 = %x0 * %m[0,1] + %x1 * %m[1,1]
//                                                       %next0 = tanh %y0
//                                                       %next1 = tanh %y1
//
// An op that mixes rows, or that is not known here, gets its operands put together again.
#include "compile/lower/batch_axis.h"
#include "compile/lower/lower.h"
#include "compile/plan/plan.h"
#include "ir/axes.h"
#include "rewrite/replace.h"
#include "rewrite/rewrite.h"
#include "rewrite/while.h"
#include "transform/simplify/simplify.h"

enum { LEAST_ROWS = 32, MOST_CARRIED = 16, MOST_COLUMNS = 64, MOST_OPS = 1200 };

typedef struct splitter {
  arena *scratch;
  const ir_op *loop;
  axis_classes *classes;  // of the loop; a value's batch axis runs over its rows
  int64_t rows;
  ir_block *outer;  // holds the loop
  table columns;    // from a value's id and its axis of rows to its columns, in row-major order
  bool emitting;    // ops on columns, which are left as they are
} splitter;

static int64_t column_count(const ir_value *x, int64_t axis) {
  return x->type->count / x->type->dims[axis];
}

static bool is_narrow(const ir_value *x, int64_t axis, int64_t most_columns) {
  return axis >= 0 && x->type->count && column_count(x, axis) <= most_columns &&
         !dtype_is(x->type->dtype, KIND_COMPLEX);
}

// Whether column_of_op() can compute the op, with its rows along this axis of its result.
static bool can_split(const ir_op *op, int axis) {
  if (op->result_count != 1 || !is_narrow(op->results[0], axis, MOST_COLUMNS)) return false;
  switch (op->code) {
    case OP_BROADCAST_IN_DIM:
    case OP_CONCATENATE:
    case OP_DOT_GENERAL:
    case OP_RESHAPE:
    case OP_SLICE:
    case OP_TRANSPOSE: break;
    default:
      if (op->code == OP_REDUCE ? combiner_of(op->regions[0]) == OP_UNKNOWN
                                : !opcode_is(op->code, ELEMENTWISE))
        return false;
  }
  for (int k = 0; k < op->operand_count; k++) {
    int64_t source = source_axes(op, k).at[axis];
    if (source >= 0 && !is_narrow(op->operands[k], source, MOST_COLUMNS)) return false;
  }
  return is_parallel_axis(op, axis);
}

// Sets `position` along these axes to that of element number `n`, counting along only them.
static dims unravel(int64_t n, dims shape, dims axes, dims position) {
  for (int i = axes.count - 1; i >= 0; n /= shape.at[axes.at[i--]])
    position.at[axes.at[i]] = n % shape.at[axes.at[i]];
  return position;
}

static ir_value ***columns_slot(splitter *s, const ir_value *x, int axis) {
  return (ir_value ***)table_slot(s->scratch, &s->columns, (int[]){x->id, axis}, 2 * sizeof(int));
}

// The columns are made once, where all of x's readers can see them. What comes from outside the
// loop is transposed ahead of it.
static ir_value **columns_of(splitter *s, ir_builder *b, ir_value *x, int axis) {
  if (*columns_slot(s, x, axis)) return *columns_slot(s, x, axis);
  int64_t count = column_count(x, axis);
  ir_value **columns = NEW_ARRAY(s->scratch, ir_value *, count);
  ir_block *current = b->block;
  b->block = x->block->depth <= s->outer->depth ? s->outer : x->block;
  ir_value *all = count > 1 ? emit_move_axis(b, x, axis, x->type->rank - 1) : x;
  all = emit_reshape(b, all, DIMS(count * s->rows));
  for (int64_t i = 0; i < count; i++)
    columns[i] = emit_slice_axis(b, all, 0, i * s->rows, (i + 1) * s->rows);
  b->block = current;
  return *columns_slot(s, x, axis) = columns;
}

// One column of an op's result.
typedef struct result_column {
  const ir_op *op;
  int axis;       // of the rows
  dims position;  // along the other axes
} result_column;

// The column of operand `k` that lies at the same position, and at element number `n` of the axes
// that the op sums over. An operand without rows gives one element, which is repeated.
static ir_value *operand_column(splitter *s, ir_builder *b, const result_column *c, int k,
                                dims summed, int64_t n) {
  ir_value *x = c->op->operands[k];
  dims shape = value_dims(x), sources = source_axes(c->op, k), ones = dims_repeat(1, shape.count);
  dims at = unravel(n, shape, summed, dims_repeat(0, shape.count)), end = at;
  for (int d = 0; d < sources.count; d++) {
    if (sources.at[d] >= 0) at.at[sources.at[d]] = c->position.at[d];
  }
  int64_t axis = sources.at[c->axis], number = 0;
  for (int d = 0; d < shape.count; d++) {
    if (d != axis) number = number * shape.at[d] + at.at[d];
    end.at[d] = at.at[d] + 1;
  }
  if (axis >= 0) return columns_of(s, b, x, (int)axis)[number];
  ir_value *element = emit_reshape(b, emit_slice(b, x, at, end, ones), NO_DIMS);
  return emit_broadcast(b, element, DIMS(s->rows), NO_DIMS);
}

static ir_value *column_of_op(splitter *s, ir_builder *b, const ir_op *op, int axis,
                              int64_t number) {
  const ir_type *type = type_with_shape(b->arena, op->results[0]->type, DIMS(s->rows));
  dims shape = value_dims(op->results[0]);
  result_column c = {
      op, axis,
      unravel(number, shape, dims_others(DIMS(axis), shape.count), dims_repeat(0, shape.count))};
  int64_t *at = c.position.at;
  switch (op->code) {
    case OP_RESHAPE:
      return columns_of(s, b, op->operands[0], (int)source_axes(op, 0).at[axis])[number];
    case OP_BROADCAST_IN_DIM:
    case OP_TRANSPOSE: return operand_column(s, b, &c, 0, NO_DIMS, 0);
    case OP_SLICE: {
      slicing slice = slice_of(op);
      for (int d = 0; d < shape.count; d++)
        at[d] = slice.starts.at[d] + at[d] * slice.strides.at[d];
      return operand_column(s, b, &c, 0, NO_DIMS, 0);
    }
    case OP_CONCATENATE: {
      int d = (int)attrs_int(op->attrs, "dimension", 0), k = 0;
      while (at[d] >= op->operands[k]->type->dims[d]) at[d] -= op->operands[k++]->type->dims[d];
      return operand_column(s, b, &c, k, NO_DIMS, 0);
    }
    case OP_REDUCE: {
      dims summed = attrs_dims(op->attrs, "dimensions");
      ir_value *total = operand_column(s, b, &c, 1, NO_DIMS, 0);
      for (int64_t n = 0; n < length_along(op->operands[0], summed); n++)
        total = emit_binary(b, combiner_of(op->regions[0]), total,
                            operand_column(s, b, &c, 0, summed, n));
      return total;
    }
    case OP_DOT_GENERAL: {
      dot_axes axes = dot_axes_of(op);
      ir_value *total = emit_full(b, type, 0);
      for (int64_t n = 0; n < length_along(op->operands[0], axes.contracting[0]); n++) {
        ir_value *left = operand_column(s, b, &c, 0, axes.contracting[0], n);
        ir_value *right = operand_column(s, b, &c, 1, axes.contracting[1], n);
        total = emit_binary(b, OP_ADD, total, emit_binary(b, OP_MULTIPLY, left, right));
      }
      return total;
    }
    default: {
      ir_value *operands[3];
      for (int k = 0; k < op->operand_count; k++)
        operands[k] = operand_column(s, b, &c, k, NO_DIMS, 0);
      return emit_op(b, op->code, operands, op->operand_count, op->attrs, type);
    }
  }
}

// The whole tensor, which is dead unless something needs more than its columns.
static ir_value *assemble(splitter *s, ir_builder *b, ir_value **columns, const ir_value *like,
                          int axis) {
  int count = (int)column_count(like, axis);
  dims order = dims_join(DIMS(axis), dims_others(DIMS(axis), like->type->rank));
  ir_value *parts[MOST_COLUMNS];
  for (int i = 0; i < count; i++) parts[i] = emit_reshape(b, columns[i], DIMS(s->rows, 1));
  ir_value *whole = count > 1 ? emit_concatenate(b, parts, count, 1) : columns[0];
  whole = emit_move_axis(b, emit_reshape(b, whole, dims_take(value_dims(like), order)), 0, axis);
  *columns_slot(s, whole, axis) = columns;
  return whole;
}

static bool split_op(ir_builder *b, const ir_op *op, ir_value **out_results) {
  splitter *s = b->state;
  if (s->emitting || !op->result_count) return false;
  int axis = batch_axis_of(s->classes, b->original->results[0]);
  if (!can_split(op, axis)) return false;
  s->emitting = true;
  int64_t count = column_count(op->results[0], axis);
  ir_value **columns = NEW_ARRAY(s->scratch, ir_value *, count);
  for (int64_t i = 0; i < count; i++) columns[i] = column_of_op(s, b, op, axis, i);
  out_results[0] = assemble(s, b, columns, op->results[0], axis);
  s->emitting = false;
  return true;
}

// ---- Loops.

static bool can_split_carry(const ir_op *loop, int carry, int axis) {
  const ir_value *next = loop->regions[1]->results[carry];
  return is_narrow(next, axis, MOST_CARRIED) && column_count(next, axis) > 1 && next->op &&
         can_split(next->op, axis);
}

// Whether the body is straight-line code that stays short when each column has its own ops.
static bool is_worth_splitting(const ir_block *body, int64_t rows) {
  int64_t ops = 0;
  FOR_EACH_OP (op, body) {
    if (op_is_control(op) || !op->result_count) return false;
    int64_t work = op->results[0]->type->count;
    if (op->code == OP_DOT_GENERAL)
      work *= length_along(op->operands[0], dot_axes_of(op).contracting[0]);
    if (op->code == OP_DYNAMIC_UPDATE_SLICE) continue;
    if (work > rows * MOST_COLUMNS) return false;
    if (!is_free_to_inline(op)) ops += work / rows;
  }
  return ops <= MOST_OPS;
}

// The first carry that is tall and narrow, and its axis of rows; or -1.
static int find_tall_carry(const ir_op *loop, int *out_axis) {
  for (int i = 0; i < loop->operand_count; i++) {
    const ir_type *type = loop->operands[i]->type;
    for (int d = 0; d < type->rank; d++) {
      if (type->dims[d] < LEAST_ROWS || !can_split_carry(loop, i, d)) continue;
      *out_axis = d;
      return i;
    }
  }
  return -1;
}

// The axis of rows of a carry that is split; -1 for one that stays whole.
static int carry_axis(const splitter *s, int carry) {
  int axis = batch_axis_of(s->classes, s->loop->results[carry]);
  return can_split_carry(s->loop, carry, axis) ? axis : -1;
}

static value_list take_apart(splitter *s, ir_builder *b, ir_value *const *values) {
  value_list carries = {0};
  for (int i = 0; i < s->loop->operand_count; i++) {
    int axis = carry_axis(s, i);
    for (int64_t c = 0; c < (axis < 0 ? 1 : column_count(values[i], axis)); c++)
      PUSH(s->scratch, carries, axis < 0 ? values[i] : columns_of(s, b, values[i], axis)[c]);
  }
  return carries;
}

static ir_value **put_together(splitter *s, ir_builder *b, ir_value **carries) {
  ir_value **values = NEW_ARRAY(s->scratch, ir_value *, s->loop->operand_count);
  for (int i = 0; i < s->loop->operand_count; i++) {
    int axis = carry_axis(s, i);
    values[i] = axis < 0 ? *carries : assemble(s, b, carries, s->loop->operands[i], axis);
    carries += axis < 0 ? 1 : column_count(values[i], axis);
  }
  return values;
}

static ir_value **split_region(splitter *s, ir_builder *b, int region, ir_value **carries) {
  ir_value **arguments = put_together(s, b, carries);
  s->emitting = false;
  ir_value **results = inline_block(b, s->loop->regions[region], arguments);
  s->emitting = true;
  return results;
}

static bool split_loop(ir_builder *outer, const ir_op *op, ir_value **out_results) {
  int axis = 0, carry = op->code == OP_WHILE ? find_tall_carry(op, &axis) : -1;
  if (carry < 0) return false;
  int64_t rows = op->operands[carry]->type->dims[axis];
  if (!is_worth_splitting(op->regions[1], rows)) return false;
  arena *scratch = arena_child(outer->arena);
  splitter s = {scratch, op, classify_axes(scratch, op), rows, outer->block, .emitting = true};
  choose_batch_axis(s.classes, carry, axis);
  ir_builder inner = *outer, *b = &inner;
  inner.rewrite = split_op;
  inner.state = &s;
  value_list initial = take_apart(&s, b, op->operands);
  while_loop loop = begin_while(b, initial.at, initial.count);
  begin_body(b, &loop, split_region(&s, b, 0, loop.carries)[0]);
  value_list next = take_apart(&s, b, split_region(&s, b, 1, loop.carries));
  replace_with(op, put_together(&s, b, end_while(b, &loop, next.at)), out_results);
  arena_clear(s.scratch);
  return *(bool *)outer->state = true;
}

hilo_module *split_columns(arena *owner, const hilo_module *module) {
  bool changed = false;
  const hilo_module *split = rewrite_module(owner, module, split_loop, &changed);
  return changed ? simplify(owner, remove_dead_code(owner, split)) : (hilo_module *)module;
}
