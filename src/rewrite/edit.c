#include "rewrite/edit.h"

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
