#include "rewrite/captures.h"

#include "rewrite/functions.h"
#include "rewrite/rewrite.h"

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

hilo_module *outline_region(arena *owner, const ir_builder *b, const ir_block *region,
                            const char *name, value_list *out_captured) {
  value_list outside = captured_by(owner, (ir_block *const *)&region, 1), bound = {0};
  for (int i = 0; i < region->argument_count; i++) PUSH(owner, bound, region->arguments[i]);
  *out_captured = (value_list){0};
  for (int i = 0; i < outside.count; i++) {
    if (defined_by(outside.at[i], OP_CONSTANT)) continue;
    PUSH(owner, bound, outside.at[i]);
    PUSH(owner, *out_captured, outside.at[i]);
  }
  hilo_module *module = module_new(owner, NULL);
  ir_builder outlined =
      ir_begin_function(module, name, true, ir_types_of(owner, bound.at, bound.count), bound.count);
  value_list given = {outlined.block->arguments, bound.count, bound.count};
  for (int i = 0; i < outside.count; i++) {
    if (!defined_by(outside.at[i], OP_CONSTANT)) continue;
    PUSH(owner, bound, outside.at[i]);
    PUSH(owner, given, emit_again(&outlined, outside.at[i]->op, NULL));
  }
  ir_block closed = *region;
  closed.arguments = bound.at;
  closed.argument_count = bound.count;
  ir_end_block(&outlined, inline_block(&outlined, &closed, given.at), region->result_count);
  add_callees(module, b->module);
  return module;
}
