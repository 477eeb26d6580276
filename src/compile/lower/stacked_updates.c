// The pass `stacks`: updating in place. A row that is taken out of a stack, updated and put back is
// updated where it lies, so that the row is never copied. This is how a decoder's layer appends to
// its part of the KV cache. Here `update` is a dynamic_update_slice or a scatter:
//
//   %old = dynamic_slice %stack, %layer               %next = update %stack, %new, %layer, %i
//   %row = update %old, %new, %i                  =>  %row = dynamic_slice %next, %layer
//   %next = dynamic_update_slice %stack, %row, %layer
//
// JAX's scan reads its rows from one stack and writes them to a second. If it overwrites every row
// of the second, the loop can start with the first in its place, and the rewrite then applies.
#include "compile/lower/lower.h"
#include "compile/plan/plan.h"
#include "rewrite/induction.h"
#include "rewrite/replace.h"
#include "rewrite/rewrite.h"
#include "transform/simplify/simplify.h"

// ---- Finding them.

static ir_value *without_reshapes(ir_value *x) {
  while (defined_by(x, OP_RESHAPE)) x = x->op->operands[0];
  return x;
}

static bool is_row_of(const ir_value *row, const ir_value *stack) {
  return stack->type->rank && row->type->dims[0] == 1 && row->type->count > TINY &&
         row->type->count * stack->type->dims[0] == stack->type->count;
}

// Indices are widened to i64, which must hold them.
static bool can_update_in_stack(const ir_op *op) {
  bool scatters = op->code == OP_SCATTER && op->result_count == 1;
  if (!scatters && op->code != OP_DYNAMIC_UPDATE_SLICE) return false;
  const ir_type *row = op->results[0]->type;
  if (!row->rank || row->rank == HILO_MAX_RANK) return false;
  const ir_type *index = op->operands[scatters ? 1 : 2]->type;
  return index->dtype != HILO_U64 && index->rank < HILO_MAX_RANK && op->operands[1]->type->count;
}

static bool takes_row_at(const ir_op *read, const ir_value *index) {
  if (read->code != OP_SLICE && read->code != OP_DYNAMIC_SLICE) return false;
  if (!is_row_of(read->results[0], read->operands[0])) return false;
  if (read->code == OP_DYNAMIC_SLICE) return read->operands[1] == index;
  wide_int number = 0;
  return value_is_integer(index, &number) && slice_of(read).starts.at[0] == number;
}

// If `write` stores a row that is an update of the row with the same index in some stack: the op
// that took it from there. Otherwise NULL.
static ir_op *source_of_row(const ir_op *write) {
  if (!write || write->code != OP_DYNAMIC_UPDATE_SLICE ||
      !is_row_of(write->operands[1], write->operands[0]) ||
      write->operands[2]->type->dtype == HILO_U64)
    return NULL;
  const ir_block *block = write->results[0]->block;
  ir_value *last = without_reshapes(write->operands[1]), *x = last;
  while (x->block == block && x->op && can_update_in_stack(x->op))
    x = without_reshapes(x->op->operands[0]);
  bool found = x != last && x->block == block && x->op && takes_row_at(x->op, write->operands[2]) &&
               type_equal(x->op->operands[0]->type, write->operands[0]->type);
  return found ? x->op : NULL;
}

static bool puts_row_back(const ir_op *op) { return source_of_row(op); }

// ---- Scans.

static bool counts_rows(const ir_op *loop, const ir_value *index, int64_t rows) {
  int64_t start = 0, stride = 0;
  return !index->op && index->block == loop->regions[1] &&
         loop_induction(loop, index->index, &start, &stride) && start == 0 && stride == 1 &&
         loop_trip_count(loop) == rows;
}

// Makes a scan update the stack that it reads. That is safe because trip i reads row i, which no
// earlier trip has written. It edits the new loop in place, and returns false so that the loop is
// kept.
static bool start_from_source(ir_builder *b, const ir_op *loop, ir_value **out_results) {
  (void)out_results;
  const int *uses = b->state;
  for (int i = 0; loop->code == OP_WHILE && i < loop->operand_count; i++) {
    const ir_block *body = loop->regions[1];
    const ir_op *write = body->results[i]->op;
    ir_op *read = source_of_row(write);
    if (!read || write->operands[0] != body->arguments[i] ||
        read->operands[0]->block->depth >= body->depth ||
        !counts_rows(loop, write->operands[2], write->results[0]->type->dims[0]))
      continue;
    ir_block *const *regions = b->original->regions;
    if (uses[regions[0]->arguments[i]->id] || uses[regions[1]->arguments[i]->id] != 1 ||
        uses[regions[1]->results[i]->id] != 1)
      continue;
    loop->operands[i] = read->operands[0];
    read->operands[0] = body->arguments[i];
  }
  return false;
}

// ---- Updating the stack.

typedef enum role { ROLE_NONE, ROLE_UPDATE, ROLE_WRITE } role;

// Any other reader of the stack might need its old contents, and so a copy of all of it.
static void find_roles(const ir_block *block, const int *uses, role *out_roles) {
  FOR_EACH_OP (op, block) {
    for (int r = 0; r < op->region_count; r++) find_roles(op->regions[r], uses, out_roles);
    const ir_op *read = source_of_row(op);
    if (!read || read->operands[0] != op->operands[0] || uses[op->operands[0]->id] != 2) continue;
    // If one stack is a row of another, only the inner stack is updated in place.
    bool is_nested = false;
    for (ir_value *x = without_reshapes(op->operands[1]); x->op != read;
         x = without_reshapes(x->op->operands[0]))
      is_nested |= out_roles[x->id] != ROLE_NONE;
    if (is_nested) continue;
    out_roles[op->results[0]->id] = ROLE_WRITE;
    for (ir_value *x = without_reshapes(op->operands[1]); x->op != read;
         x = without_reshapes(x->op->operands[0]))
      out_roles[x->id] = ROLE_UPDATE;
  }
}

// Clamped as a slice's start is, since a scatter would drop what is out of range.
static ir_value *row_number(ir_builder *b, const ir_op *read) {
  if (read->code == OP_SLICE) return emit_index(b, slice_of(read).starts.at[0]);
  ir_value *number = emit_convert(b, read->operands[1], HILO_I64);
  number = emit_binary(b, OP_MAXIMUM, number, emit_index(b, 0));
  return emit_binary(b, OP_MINIMUM, number, emit_index(b, read->operands[0]->type->dims[0] - 1));
}

static ir_value *update_slice_in(ir_builder *b, const ir_op *op, ir_value *stack,
                                 ir_value *number) {
  ir_value *starts[HILO_MAX_RANK] = {number}, *update = op->operands[1];
  for (int d = 0; d < update->type->rank; d++)
    starts[1 + d] = emit_convert(b, op->operands[2 + d], HILO_I64);
  update = emit_reshape(b, update, dims_join(DIMS(1), value_dims(update)));
  return emit_dynamic_update_slice(b, stack, update, starts);
}

static ir_value *scatter_in(ir_builder *b, const ir_op *op, ir_value *stack, ir_value *number) {
  indexing x = indexing_of(op);
  dims shape = value_dims(op->operands[1]);
  if (x.index_vector_axis == shape.count) dims_push(&shape, 1);
  ir_value *parts[] = {NULL, emit_reshape(b, emit_convert(b, op->operands[1], HILO_I64), shape)};
  shape.at[x.index_vector_axis] = 1;
  parts[0] = emit_broadcast(b, number, shape, NO_DIMS);
  x.collapsed_axes = dims_join(DIMS(0), dims_shift(x.collapsed_axes, 0));
  x.index_map = dims_join(DIMS(0), dims_shift(x.index_map, 0));
  x.operand_batching = dims_shift(x.operand_batching, 0);
  return emit_scatter_along(b, stack, emit_concatenate(b, parts, 2, x.index_vector_axis),
                            op->operands[2], &x, attrs_int(op->attrs, "unique_indices", false),
                            op->regions[0]);
}

// Each update is replaced by a row of the updated stack, which the next one then finds.
static bool update_stack(ir_builder *outer, const ir_op *op, ir_value **out_results) {
  const role *roles = outer->state;
  role own = op->result_count == 1 ? roles[outer->original->results[0]->id] : ROLE_NONE;
  if (own == ROLE_NONE) return false;
  const ir_op *read = without_reshapes(op->operands[own == ROLE_WRITE])->op;
  ir_value *stack = out_results[0] = read->operands[0];
  if (own == ROLE_WRITE) return true;
  ir_builder plain = without_rewrite(outer), *b = &plain;
  dims shape = value_dims(stack), row = value_dims(op->results[0]);
  ir_value *number = row_number(b, read);
  stack = emit_reshape(b, stack, dims_join(DIMS(shape.at[0]), row));
  stack = (op->code == OP_SCATTER ? scatter_in : update_slice_in)(b, op, stack, number);
  out_results[0] = emit_reshape(b, emit_read_row(b, emit_reshape(b, stack, shape), number), row);
  return true;
}

hilo_module *update_rows_in_place(arena *owner, const hilo_module *module) {
  if (!module_has_op(module, puts_row_back)) return (hilo_module *)module;
  module =
      rewrite_module(owner, module, start_from_source, count_uses(owner, module->functions.at[0]));
  const ir_function *function = module->functions.at[0];
  role *roles = NEW_ARRAY(owner, role, function->value_count);
  find_roles(function->body, count_uses(owner, function), roles);
  return simplify(owner,
                  remove_dead_code(owner, rewrite_module(owner, module, update_stack, roles)));
}
