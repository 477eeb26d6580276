// The backward slice of a value, through loops and branches. It leaves out a loop's condition.
#include "check/indices/sites.h"

typedef struct search {
  arena *arena;
  bool *is_source;  // by id
  LIST(const ir_value *) pending;
} search;

static void visit(search *s, const ir_value *x) {
  if (!s->is_source[x->id]) PUSH(s->arena, s->pending, x);
  s->is_source[x->id] = true;
}

const bool *find_sources(arena *a, const ir_function *function, const ir_value *value) {
  const ir_op **loops = NEW_ARRAY(a, const ir_op *, function->value_count);  // by a carry's id
  for (op_walk w = {.block = function->body}; walk_next(&w);) {
    for (int i = 0; w.op->code == OP_WHILE && i < w.op->operand_count; i++) {
      for (int r = 0; r < 2; r++) loops[w.op->regions[r]->arguments[i]->id] = w.op;
    }
  }
  search s = {a, .is_source = NEW_ARRAY(a, bool, function->value_count)};
  visit(&s, value);
  while (s.pending.count) {
    const ir_value *x = s.pending.at[--s.pending.count];
    const ir_op *op = x->op ? x->op : loops[x->id];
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
