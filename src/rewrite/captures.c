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
    if (values[i]->block->depth >= c->depth || table_get(&c->seen, values[i])) continue;
    table_put(c->arena, &c->seen, values[i], values[i]);
    PUSH(c->arena, c->found, values[i]);
  }
}

value_list captured_by(arena *a, ir_block *const *regions, int count) {
  captures c = {.arena = a, .depth = count ? regions[0]->depth : 0};
  for (int r = 0; r < count; r++) visit_uses(regions[r], note_captures, &c);
  return c.found;
}

value_list inputs_of(arena *a, const ir_op *op) {
  value_list inputs = captured_by(a, op->regions, op->region_count);
  push_values(a, &inputs, op->operands, op->operand_count);
  return inputs;
}

ir_function *outline_into(hilo_module *module, arena *scratch, const ir_block *region,
                          const char *name, value_list passed) {
  value_list inputs = {0}, outside = captured_by(scratch, (ir_block *const *)&region, 1);
  push_values(scratch, &inputs, region->arguments, region->argument_count);
  push_values(scratch, &inputs, passed.at, passed.count);
  ir_builder b = ir_begin_function(module, name, false,
                                   ir_types_of(scratch, inputs.at, inputs.count), inputs.count);
  copier c = {.builder = &b, .scratch = scratch};
  for (int i = 0; i < inputs.count; i++) set_counterpart(&c, inputs.at[i], b.block->arguments[i]);
  for (int i = 0; i < outside.count; i++) {
    if (counterpart(&c, outside.at[i]) == outside.at[i]) append_copy(&c, outside.at[i]->op);
  }
  ir_end_block(&b, append_copies(&c, region, b.block->arguments), region->result_count);
  return b.function;
}

hilo_module *outline_region(arena *owner, const ir_builder *b, const ir_block *region,
                            const char *name, value_list *out_captured) {
  value_list outside = captured_by(owner, (ir_block *const *)&region, 1);
  *out_captured = (value_list){0};
  for (int i = 0; i < outside.count; i++) {
    if (!defined_by(outside.at[i], OP_CONSTANT)) PUSH(owner, *out_captured, outside.at[i]);
  }
  hilo_module *module = module_new(owner, NULL);
  outline_into(module, owner, region, name, *out_captured)->is_public = true;
  add_callees(module, b->module);
  return module;
}
