#include "rewrite/edit.h"

#include "rewrite/rewrite.h"

typedef struct editor {
  ir_builder builder;  // first, so that its address is the editor's
  arena *scratch;
  table capacities;  // by the address of the pointer to an array
} editor;

ir_builder *begin_editing(arena *scratch, hilo_module *module, ir_function *function) {
  editor *e = NEW(scratch, editor);
  e->scratch = scratch;
  e->builder = (ir_builder){
      .module = module, .arena = &module->arena, .function = function, .block = function->body};
  return &e->builder;
}

ir_op *take_ops(ir_builder *b, ir_block *block) {
  ir_op *first = block->first;
  block->first = block->last = NULL;
  b->block = block;
  return first;
}

ir_op *put_back(ir_builder *b, ir_op *op) {
  ir_op *next = op->next;
  op->next = NULL;
  *(b->block->last ? &b->block->last->next : &b->block->first) = op;
  b->block->last = op;
  return next;
}

void visit_uses(const ir_block *block, use_visitor *visit, void *state) {
  FOR_EACH_OP (op, block) {
    visit(state, op->operands, op->operand_count);
    for (int r = 0; r < op->region_count; r++) visit_uses(op->regions[r], visit, state);
  }
  visit(state, block->results, block->result_count);
}

typedef struct captures {
  arena *arena;
  int depth;  // of the regions
  table seen;
  value_list found;
} captures;

static void note_captures(void *state, ir_value **values, int count) {
  captures *c = state;
  for (int i = 0; i < count; i++) {
    if (values[i]->block->depth >= c->depth) continue;
    void **slot = table_slot(c->arena, &c->seen, (const void *)&values[i], sizeof(ir_value *));
    if (!*slot) PUSH(c->arena, c->found, values[i]);
    *slot = values[i];
  }
}

value_list captured_by(arena *a, ir_block *const *regions, int count) {
  captures c = {.arena = a, .depth = count ? regions[0]->depth : 0};
  for (int r = 0; r < count; r++) visit_uses(regions[r], note_captures, &c);
  return c.found;
}

// The IR's arrays have no spare room. One that has been extended has a capacity, kept in a table.
static void extend(ir_builder *b, ir_value ***values, int *count, ir_value *value) {
  editor *e = (editor *)b;
  void **slot = table_slot(e->scratch, &e->capacities, (const void *)&values, sizeof values);
  if (!*slot) *slot = COPY_ARRAY(e->scratch, int, count, 1);
  *values = arena_grow(b->arena, (void *)*values, *count, *slot, sizeof(ir_value *));
  (*values)[(*count)++] = value;
}

static ir_value *new_value(ir_builder *b, const ir_type *type, ir_op *op, ir_block *block,
                           int index) {
  ir_value value = {type, op, block, index, b->function->value_count++, NULL};
  return COPY_ARRAY(b->arena, ir_value, &value, 1);
}

ir_value *add_argument(ir_builder *b, ir_block *block, const ir_type *type) {
  ir_value *argument = new_value(b, type, NULL, block, block->argument_count);
  extend(b, &block->arguments, &block->argument_count, argument);
  return argument;
}

static ir_value *add_result(ir_builder *b, ir_op *op, const ir_type *type) {
  ir_value *result = new_value(b, type, op, op->regions[0]->parent, op->result_count);
  extend(b, &op->results, &op->result_count, result);
  return result;
}

ir_value *add_branch_result(ir_builder *b, ir_op *branches, ir_value *const *yielded) {
  for (int r = 0; r < branches->region_count; r++) {
    ir_block *region = branches->regions[r];
    extend(b, &region->results, &region->result_count, yielded[r]);
  }
  return add_result(b, branches, yielded[0]->type);
}

int add_carry(ir_builder *b, ir_op *loop, ir_value *initial) {
  ir_block *body = loop->regions[1];
  extend(b, &loop->operands, &loop->operand_count, initial);
  add_argument(b, loop->regions[0], initial->type);
  extend(b, &body->results, &body->result_count, add_argument(b, body, initial->type));
  return add_result(b, loop, initial->type)->index;
}

int add_zeroed_carry(ir_builder *b, ir_op *loop, const ir_type *type) {
  ir_block *current = b->block, *around = loop->regions[0]->parent;
  ir_op *last = around->last, *rest = take_ops(b, around);
  ir_value *zeros = emit_zeros(b, type);
  if (rest) {
    around->last->next = rest;
    around->last = last;
  }
  b->block = current;
  return add_carry(b, loop, zeros);
}

int add_counter(ir_builder *b, ir_op *loop) {
  int carry = add_zeroed_carry(b, loop, type_tensor(b->arena, HILO_I64, NO_DIMS));
  ir_block *current = b->block, *body = loop->regions[1];
  b->block = body;
  body->results[carry] = emit_binary(b, OP_ADD, body->arguments[carry], emit_index(b, 1));
  b->block = current;
  return carry;
}

ir_value **begin_condition(ir_builder *b, const open_loop *loop) {
  int count = loop->initial.count;
  return ir_begin_block(b, ir_types_of(b->arena, loop->initial.at, count), count)->arguments;
}

ir_value **begin_body(ir_builder *b, open_loop *loop, ir_value *continues) {
  loop->condition = ir_end_block(b, &continues, 1);
  return begin_condition(b, loop);
}

ir_value **begin_loop_until(ir_builder *b, open_loop *loop, comparison continues, ir_value *limit) {
  return begin_body(b, loop, emit_compare(b, continues, begin_condition(b, loop)[0], limit));
}

ir_value **end_loop(ir_builder *b, const open_loop *loop, const ir_block *body) {
  return ir_append(b, &(ir_draft){.code = OP_WHILE,
                                  .operands = loop->initial.at,
                                  .operand_count = loop->initial.count,
                                  .regions = (ir_block *[]){loop->condition, (ir_block *)body},
                                  .region_count = 2});
}

const ir_type *type_of_rows(arena *a, const ir_type *row, int64_t count) {
  return type_with_shape(a, row, dims_join(DIMS(count), type_dims(row)));
}

// Fills in the corner of a row, and returns its shape as a slice.
static dims locate_row(ir_builder *b, const ir_value *rows, ir_value *index,
                       ir_value **out_corner) {
  out_corner[0] = index;
  for (int d = 1; d < rows->type->rank; d++) out_corner[d] = emit_index(b, 0);
  dims sizes = value_dims(rows);
  sizes.at[0] = 1;
  return sizes;
}

ir_value *emit_read_row(ir_builder *b, ir_value *rows, ir_value *index) {
  ir_value *corner[HILO_MAX_RANK];
  dims sizes = locate_row(b, rows, index, corner);
  return emit_reshape(b, emit_dynamic_slice(b, rows, corner, sizes),
                      dims_from(sizes.at + 1, sizes.count - 1));
}

ir_value *emit_write_row(ir_builder *b, ir_value *rows, ir_value *index, ir_value *row) {
  ir_value *corner[HILO_MAX_RANK];
  dims sizes = locate_row(b, rows, index, corner);
  return emit_dynamic_update_slice(b, rows, emit_reshape(b, row, sizes), corner);
}

ir_value *emit_scalar_like(ir_builder *b, const ir_value *like, double number) {
  return emit_full(b, type_with_shape(b->arena, like->type, NO_DIMS), number);
}

ir_value *emit_again(ir_builder *b, const ir_op *op, ir_value *const *operands) {
  ir_draft draft = ir_draft_of(b->arena, op);
  ir_block *region = op->region_count ? copy_region(b, op->regions[0]) : NULL;
  draft.operands = operands;
  draft.regions = &region;
  return ir_append(b, &draft)[0];
}

ir_value *emit_sum_of(ir_builder *b, ir_value *x, ir_value *y) {
  return !x ? y : !y ? x : emit_binary(b, OP_ADD, x, y);
}
