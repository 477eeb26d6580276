// Activity analysis: which values need a derivative. A value is VARIED if it depends on a chosen
// argument, USEFUL if a differentiated result depends on it, and active if it is both. By %x:
//
//   %a = exponential %w     useful, but not varied
//   %b = multiply %a, %x    active
//   %c = sine %x            varied, but not useful
//   return %b
//
// It is a worklist algorithm on a graph with an edge from each float operand to each float result.
// The flags that guards.c needs spread along the same edges.
#include "rewrite/captures.h"
#include "transform/differentiate/differentiator.h"

typedef struct flow {
  value_facts *other;
  struct flow *next;
} flow;

value_facts *facts_of(differentiator *d, const ir_value *value) {
  while (d->facts.count <= value->id) PUSH(d->scratch, d->facts, NEW(d->scratch, value_facts));
  return d->facts.at[value->id];
}

static void raise_flags(differentiator *d, value_facts *facts, unsigned flags) {
  if (!(flags & ~facts->flags)) return;
  facts->flags |= flags;
  PUSH(d->scratch, d->pending, facts);
}

static void settle(differentiator *d) {
  while (d->pending.count) {
    const value_facts *facts = d->pending.at[--d->pending.count];
    for (flow *f = facts->users; f; f = f->next)
      raise_flags(d, f->other, facts->flags & DOWNSTREAM);
    for (flow *f = facts->inputs; f; f = f->next) raise_flags(d, f->other, facts->flags & UPSTREAM);
  }
}

// NULL for a value that has no derivative.
static value_facts *node_of(differentiator *d, const ir_value *value) {
  const ir_type *type = value->type;
  bool carries = type->kind == TYPE_TUPLE || (dtype_is(type->dtype, KIND_INEXACT) && type->count);
  return carries ? facts_of(d, value) : NULL;
}

void mark_value(differentiator *d, const ir_value *value, unsigned flags) {
  value_facts *facts = node_of(d, value);
  if (facts) raise_flags(d, facts, flags);
  settle(d);
}

static void join(differentiator *d, value_facts *from, value_facts *to) {
  if (!from || !to) return;
  from->users = COPY_ARRAY(d->scratch, flow, (&(flow){to, from->users}), 1);
  to->inputs = COPY_ARRAY(d->scratch, flow, (&(flow){from, to->inputs}), 1);
  raise_flags(d, to, from->flags & DOWNSTREAM);
  raise_flags(d, from, to->flags & UPSTREAM);
  settle(d);
}

static void join_pairs(differentiator *d, ir_value *const *from, ir_value *const *to, int count) {
  for (int i = 0; i < count; i++) join(d, node_of(d, from[i]), node_of(d, to[i]));
}

static void join_all(differentiator *d, const ir_op *op) {
  value_facts *hub = NEW(d->scratch, value_facts);
  value_list inputs = inputs_of(d->scratch, op);
  for (int i = 0; i < inputs.count; i++) join(d, node_of(d, inputs.at[i]), hub);
  for (int i = 0; i < op->result_count; i++) join(d, hub, node_of(d, op->results[i]));
}

static bool is_piecewise_constant(const ir_op *op) {
  if (op->code == OP_SIGN || op->code == OP_IMAG) return !is_complex(op->operands[0]);
  return opcode_is(op->code, STEPWISE) || is_sealed(op, STOP_GRADIENT);
}

static void trace_op(differentiator *d, const ir_op *op) {
  int count = op->result_count;
  if (op->code == OP_WHILE) {
    const ir_block *body = op->regions[1];
    join_pairs(d, op->operands, body->arguments, count);
    join_pairs(d, body->results, body->arguments, count);
    join_pairs(d, body->arguments, op->results, count);
    trace_flow(d, body->first);
  } else if (op->code == OP_CASE) {
    for (int r = 0; r < op->region_count; r++) {
      join_pairs(d, op->regions[r]->results, op->results, count);
      trace_flow(d, op->regions[r]->first);
    }
  } else if (op->code == OP_SORT || op->code == OP_OPTIMIZATION_BARRIER) {
    join_pairs(d, op->operands, op->results, count);
  } else if (op->code == OP_NEXT_AFTER) {
    join_pairs(d, op->operands, op->results, 1);
  } else if (!is_piecewise_constant(op)) {
    join_all(d, see_through_guards(d->scratch, op));
  }
}

void trace_flow(differentiator *d, const ir_op *first) {
  for (const ir_op *op = first; op; op = op->next) {
    mark_hazards(d, op);
    trace_op(d, op);
  }
}

bool is_active(differentiator *d, const ir_value *value) {
  return (facts_of(d, value)->flags & (VARIED | USEFUL)) == (VARIED | USEFUL);
}

bool has_active_result(differentiator *d, const ir_op *op) {
  for (int i = 0; i < op->result_count; i++) {
    if (is_active(d, op->results[i])) return true;
  }
  return false;
}

ir_value *derivative_or_zeros(differentiator *d, const ir_value *value) {
  ir_value *derivative = facts_of(d, value)->derivative;
  return derivative ? derivative : emit_zeros(d->b, value->type);
}

void substitute_values(differentiator *d, ir_value **values, int count) {
  for (int i = 0; i < count; i++) {
    ir_value *substitute = facts_of(d, values[i])->substitute;
    if (substitute) values[i] = substitute;
  }
}
