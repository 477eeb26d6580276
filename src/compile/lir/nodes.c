// Hash-consing and loop-invariant code motion: which nodes are shared, and where they go.
#include "compile/lir/nodes.h"

#include <string.h>

int lir_bits(lir_type t) {
  static const int kBits[] = {[LIR_I1] = 1,   [LIR_I8] = 8,   [LIR_I16] = 16, [LIR_I32] = 32,
                              [LIR_I64] = 64, [LIR_F32] = 32, [LIR_F64] = 64, [LIR_PTR] = 64};
  return kBits[t];
}

lir_type lir_integer_type(int bits) {
  lir_type t = LIR_I1;
  while (lir_bits(t) < bits) t++;
  return t;
}

bounds bounds_of_type(lir_type type) {
  if (type == LIR_I1) return (bounds){0, 1};
  int64_t high = type == LIR_VOID ? 0 : INT64_MAX >> (64 - lir_bits(type));
  return (bounds){-high - 1, high};
}

lir_node *node_new(lir *l, const lir_node *draft) {
  lir_node *node = COPY_ARRAY(l->arena, lir_node, draft, 1);
  node->operands = COPY_ARRAY(l->arena, lir_node *, draft->operands, draft->operand_count);
  node->id = l->node_count++;
  if (!node->lanes) node->lanes = 1;
  node->low = bounds_of_type(node->type).low;
  node->high = bounds_of_type(node->type).high;
  return node;
}

static lir_node *append_to(lir_scope *scope, lir_node *node) {
  node->scope = scope;
  *(scope->last ? &scope->last->next : &scope->first) = node;
  scope->last = node;
  return node;
}

lir_node *node_append(lir *l, lir_node *node) { return append_to(l->scope, node); }

lir_node *node_emit(lir *l, lir_node draft) { return node_append(l, node_new(l, &draft)); }

static const lir_scope *outermost(const lir_scope *scope) {
  return scope->function->kind == SCOPE_PARALLEL ? scope->function->parent->function
                                                 : scope->function;
}

bool lir_is_visible(const lir *l, const lir_node *node) {
  return !node->scope || (node->scope->open && outermost(node->scope) == outermost(l->scope));
}

// A loop joins its parent's list only when it ends, so what is put there meanwhile comes before it.
static lir_scope *outermost_place(const lir *l, const lir_node *node) {
  int depth = 0;
  for (int i = 0; i < node->operand_count; i++) {
    const lir_scope *scope = node->operands[i] ? node->operands[i]->scope : NULL;
    if (scope && scope->depth > depth) depth = scope->depth;
  }
  lir_scope *place = l->scope;
  while (place->kind == SCOPE_LOOP && place->depth > depth) place = place->parent;
  return place;
}

lir_node *node_share(lir *l, const lir_node *draft, int constant_count, bounds range) {
  int64_t key[3 + 3 * LIR_MAX_LANES];
  int size = 0;
  key[size++] = draft->op | draft->type << 8 | draft->lanes << 16;
  key[size++] = draft->immediate;
  key[size++] = draft->symbol ? (int64_t)hash_bytes(0, draft->symbol, strlen(draft->symbol)) : 0;
  for (int i = 0; i < draft->operand_count; i++) {
    key[size++] = draft->operands[i] ? draft->operands[i]->id : -1;
  }
  for (int i = 0; i < constant_count; i++) key[size++] = draft->constants[i];

  void **slot = table_slot(l->arena, &l->shared, key, (size_t)size * sizeof *key);
  lir_node *node = *slot;
  // A parallel scope computes a node again rather than capture it, so that equal scopes print alike
  // and share their code.
  if (node &&
      (!node->scope || (node->scope->open && node->scope->function == l->scope->function))) {
    return node;
  }
  *slot = node = node_new(l, draft);
  node->low = range.low;
  node->high = range.high;
  if (constant_count)
    node->constants = COPY_ARRAY(l->arena, int64_t, draft->constants, constant_count);
  return node->op == LIR_CONSTANT ? node : append_to(outermost_place(l, node), node);
}
