// Making nodes, for the files of this folder only.
#ifndef HILO_COMPILE_LIR_NODES_H
#define HILO_COMPILE_LIR_NODES_H

#include "compile/lir/lir.h"

#define OPERANDS(...)                      \
  .operands = (lir_node *[]){__VA_ARGS__}, \
  .operand_count = (int)(sizeof((lir_node *[]){__VA_ARGS__}) / sizeof(lir_node *))

typedef struct bounds {
  int64_t low, high;
} bounds;

bounds bounds_of_type(lir_type type);

// A copy of `draft` that stands in no list yet. It is a scalar unless the draft gives its lanes.
lir_node *node_new(lir *l, const lir_node *draft);

// Puts `node` at the end of the current scope.
lir_node *node_append(lir *l, lir_node *node);
lir_node *node_emit(lir *l, lir_node draft);  // a new one

// An equal node that is visible, or else a new one as far out as it can go. `constant_count` is the
// length of the draft's `constants`.
lir_node *node_share(lir *l, const lir_node *draft, int constant_count, bounds range);

// A simpler node that equals this integer op or conversion, or NULL if there is none.
lir_node *fold_integers(lir *l, const lir_node *draft);

// The bounds of an op's result, from those of its operands.
bounds bounds_of_result(const lir_node *draft);

// About how many cycles the live nodes of a closed scope take.
double cost_of_trial(lir *l, lir_scope *scope);

#endif
