// Which nodes are needed, and what they cost.
#include "base/integers.h"
#include "compile/lir/nodes.h"

typedef struct worklist {
  arena *arena;
  int depth;  // nodes further out are left alone
  LIST(lir_node *) pending;
} worklist;

static void need(worklist *m, lir_node *node) {
  if (!node || node->live || (m->depth && (!node->scope || node->scope->depth < m->depth))) return;
  node->live = true;
  PUSH(m->arena, m->pending, node);
}

// Returns whether the scope has any effect.
static bool need_effects(worklist *m, lir_scope *scope) {
  bool any = false;
  for (lir_node *node = scope ? scope->first : NULL; node; node = node->next) {
    bool inside = need_effects(m, node->body);
    inside |= need_effects(m, node->otherwise);
    if (inside || node->op == LIR_STORE || node->op == LIR_SCATTER || node->op == LIR_PREFETCH ||
        node->op == LIR_ATOMIC || node->op == LIR_CALL || node->op == LIR_FAIL) {
      need(m, node);
      any = true;
    }
  }
  return any;
}

static void need_control(worklist *m, lir_scope *scope) {
  if (!scope) return;
  for (int i = 0; i < scope->parameter_count; i++) need(m, scope->parameters[i]);
  for (int i = 0; i < scope->result_count; i++) need(m, scope->results[i]);
  for (lir_node *node = scope->first; node; node = node->next) {
    if (node->op == LIR_WHILE) need(m, node);
  }
}

void lir_mark_live(lir *l, lir_scope *scope) {
  worklist m = {.arena = l->arena, .depth = scope->depth};
  need_effects(&m, scope);
  while (m.pending.count) {
    lir_node *node = m.pending.at[--m.pending.count];
    for (int i = 0; i < node->operand_count; i++) need(&m, node->operands[i]);
    need_control(&m, node->body);
    need_control(&m, node->otherwise);
  }
}

// Each register of the result costs a shuffle for each register that it draws on, unless it is one
// of them as it stands, or the same as the one before.
static double cost_of_pick(const target *t, const lir_node *node) {
  int64_t width = max_i64(
      8 * t->vector_bytes / max_i64(lir_bits(node->type), node->type == LIR_I1 ? 32 : 8), 1);
  const int64_t *from = node->constants;
  double cycles = 0;
  if (lir_is_transpose(t, node)) {
    int64_t registers = node->lanes / width;
    return 0.4 * (double)(width - registers) +
           0.7 * (double)(registers * __builtin_ctzll((uint64_t)registers));
  }
  for (int64_t first = 0; first < node->lanes; first += width) {
    int64_t end = min_i64(first + width, node->lanes), sources = 0;
    bool moved = false, repeated = first > 0, spread = true;
    for (int64_t i = first; i < end; i++) {
      int64_t same = first;
      while (from[2 * same] != from[2 * i] || from[2 * same + 1] / width != from[2 * i + 1] / width)
        same++;
      sources += same == i;
      moved |= from[2 * i + 1] % width != i - first;
      spread &= node->operands[from[2 * i]]->lanes == 1;
      repeated = repeated && from[2 * i] == from[2 * (i - width)] &&
                 from[2 * i + 1] == from[2 * (i - width) + 1];
    }
    if (!repeated)
      cycles += sources > 1 ? 0.7 * (double)(sources - !moved) : spread ? 0.1 : moved ? 0.7 : 0;
  }
  return cycles;
}

// Reciprocal throughputs of a recent core, roughly. They only rank ways to do the same work.
static double cost_of_node(const target *t, const lir_node *node) {
  int bits = lir_bits(node->type), last = node->operand_count - 1;
  if (last >= 0 && node->operands[last] && node->op != LIR_LOAD) {
    bits = (int)max_i64(bits, lir_bits(node->operands[last]->type));
  }
  double registers =
      (double)divide_up(node->lanes * max_i64(bits, 8), (int64_t)t->vector_bytes * 8);
  bool ragged = node->lanes & (node->lanes - 1);
  switch (node->op) {
    case LIR_RESULT:
    case LIR_FREEZE:
    case LIR_BOUND:
    case LIR_LOCAL:
    case LIR_BITCAST: return 0;
    case LIR_OFFSET: return 0.1;
    case LIR_LOAD: return registers * (node->operands[1] ? (bits < 32 ? 32 : 1) : 0.5) + ragged;
    case LIR_STORE: return registers * (node->operands[1] ? 12 : 1) + ragged;
    case LIR_GATHER:
    case LIR_SCATTER: return node->lanes * (node->operands[2] ? 3 : 1.5);
    case LIR_PICK: return cost_of_pick(t, node);
    case LIR_DIV:
    case LIR_SQRT:
    case LIR_REM:
    case LIR_UDIV:
    case LIR_UREM: return lir_is_float(node->type) ? 4 * registers : 2.0 * node->lanes;
    case LIR_MATH: return 30;
    case LIR_LOOP: return 2;
    default: return node->lanes == 1 && !lir_is_float(node->type) ? 0.25 : 0.4 * registers;
  }
}

static double cost_of_scope(const target *t, const lir_scope *scope) {
  const double kCarryLatency = 4;  // a trip waits for the last one's sum
  if (!scope) return 0;
  double cycles = 0;
  for (const lir_node *node = scope->first; node; node = node->next) {
    if (!node->live) continue;
    cycles +=
        cost_of_node(t, node) + cost_of_scope(t, node->body) + cost_of_scope(t, node->otherwise);
  }
  if (scope->kind == SCOPE_LOOP && scope->parameter_count > 1 && cycles < kCarryLatency)
    cycles = kCarryLatency;
  return cycles * scope->trips;
}

double cost_of_trial(lir *l, lir_scope *scope) {
  lir_mark_live(l, scope);
  return cost_of_scope(l->target, scope);
}
