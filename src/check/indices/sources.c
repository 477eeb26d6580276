// The backward slice of a value, through loops and branches. It leaves out a loop's condition.
#include "check/indices/sites.h"

typedef struct search {
  arena *arena;
  bool *is_source;      // by id
  const ir_op **loops;  // by the id of an argument of a loop's region
  LIST(const ir_value *) pending;
} search;

static void note_loops(search *s, const ir_block *block) {
  FOR_EACH_OP (op, block) {
    for (int r = 0; op_is_control(op) && r < op->region_count; r++) {
      const ir_block *region = op->regions[r];
      for (int i = 0; i < region->argument_count; i++) s->loops[region->arguments[i]->id] = op;
      note_loops(s, region);
    }
  }
}

static void visit(search *s, const ir_value *x) {
  if (!s->is_source[x->id]) PUSH(s->arena, s->pending, x);
  s->is_source[x->id] = true;
}

const bool *find_sources(arena *a, const ir_function *function, const ir_value *value) {
  search s = {a, NEW_ARRAY(a, bool, function->value_count),
              .loops = NEW_ARRAY(a, const ir_op *, function->value_count)};
  note_loops(&s, function->body);
  visit(&s, value);
  while (s.pending.count) {
    const ir_value *x = s.pending.at[--s.pending.count];
    const ir_op *op = x->op ? x->op : s.loops[x->id];
    if (!op) continue;
    if (op->code == OP_WHILE) {
      visit(&s, op->operands[x->index]);
      visit(&s, op->regions[1]->results[x->index]);
    } else if (op->code == OP_CASE) {
      visit(&s, op->operands[0]);
      for (int r = 0; r < op->region_count; r++) visit(&s, op->regions[r]->results[x->index]);
    } else {
      for (int i = 0; i < op->operand_count; i++) visit(&s, op->operands[i]);
    }
  }
  return s.is_source;
}
