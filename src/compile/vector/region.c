#include "compile/vector/region.h"

#include "base/integers.h"
#include "compile/math/arithmetic.h"

typedef struct walker {
  lir *lir;
  const capture_reader *outside;
  table nodes;  // by value id
  int lanes;
  lir_node *active;  // the lanes that really reach this point; a loop might never end in others
} walker;

static lir_node **run_block(walker *w, const ir_block *block, lir_node *const *arguments);

static lir_node **nodes_of(walker *w, ir_value *const *values, int count) {
  lir_node **nodes = NEW_ARRAY(w->lir->arena, lir_node *, count);
  for (int i = 0; i < count; i++) {
    nodes[i] = table_find(&w->nodes, &values[i]->id, sizeof values[i]->id);
    if (!nodes[i]) nodes[i] = w->outside->read(w->outside->state, values[i]);
  }
  return nodes;
}

static void bind(walker *w, ir_value *const *values, lir_node *const *nodes, int count) {
  for (int i = 0; i < count; i++) {
    *table_slot(w->lir->arena, &w->nodes, &values[i]->id, sizeof values[i]->id) = nodes[i];
  }
}

static lir_node **run_block_where(walker *w, lir_node *condition, const ir_block *block,
                                  lir_node *const *arguments) {
  lir_node *outer = w->active;
  w->active = lir_binary(w->lir, LIR_AND, outer, condition);
  lir_node **results = run_block(w, block, arguments);
  w->active = outer;
  return results;
}

// If-conversion: every branch runs, and each lane selects its own results. An index out of range
// means the last.
static lir_node **run_case(walker *w, const ir_op *op, lir_node *index) {
  int last = op->region_count - 1;
  lir_node *beyond = lir_not(w->lir, lir_with(w->lir, LIR_ULT, index, last));
  lir_node **results = run_block_where(w, beyond, op->regions[last], NULL);
  for (int r = 0; r < last; r++) {
    lir_node *taken = lir_with(w->lir, LIR_EQ, index, r);
    lir_node **others = run_block_where(w, taken, op->regions[r], NULL);
    for (int i = 0; i < op->result_count; i++)
      results[i] = lir_select(w->lir, taken, others[i], results[i]);
  }
  return results;
}

// The loop goes on while any lane does; the others stand still.
static lir_node **run_while(walker *w, const ir_op *op, lir_node **carries) {
  lir *l = w->lir;
  for (int i = 0; i < op->result_count; i++) carries[i] = lir_spread(l, carries[i], w->lanes);
  lir_begin_loop(l, carries, op->result_count);
  lir_node *going = lir_binary(l, LIR_AND, w->active, run_block(w, op->regions[0], carries)[0]);
  lir_while(l, lir_any(l, going), carries);
  lir_node **next = run_block_where(w, going, op->regions[1], carries);
  for (int i = 0; i < op->result_count; i++) carries[i] = lir_select(l, going, next[i], carries[i]);
  lir_end_loop(l, carries);
  return carries;
}

static bool is_on_single_elements(const ir_op *op) {
  for (int i = 0; i < op->operand_count; i++) {
    if (op->operands[i]->type->count != 1) return false;
  }
  for (int i = 0; i < op->result_count; i++) {
    if (op->results[i]->type->count != 1) return false;
  }
  return true;
}

static lir_node **run_op(walker *w, const ir_op *op) {
  bool supported = is_on_single_elements(op);
  lir_node **x = supported ? nodes_of(w, op->operands, op->operand_count) : NULL, *result = NULL;
  scalar element;
  switch (supported ? op->code : OP_UNKNOWN) {
    case OP_CASE: return run_case(w, op, x[0]);
    case OP_WHILE: return run_while(w, op, x);
    case OP_RESHAPE:
    case OP_BROADCAST_IN_DIM: return x;
    case OP_CONSTANT:
      if (value_is_splat(op->results[0], &element))
        result = element_constant(w->lir, op->results[0]->type->dtype, element);
      break;
    default:
      if (supported && (opcode_is(op->code, ELEMENTWISE) || op->code == OP_BITCAST_CONVERT))
        result = element_apply(w->lir, op, x);
      break;
  }
  if (!result) {
    fail_at(op->location, HILO_UNSUPPORTED,
            "cannot compile this %s: the region of a reduction, scatter or sort may only hold "
            "arithmetic and control flow on scalars",
            op->name);
  }
  return COPY_ARRAY(w->lir->arena, lir_node *, &result, 1);
}

static lir_node **run_block(walker *w, const ir_block *block, lir_node *const *arguments) {
  if (arguments) bind(w, block->arguments, arguments, block->argument_count);
  FOR_EACH_OP (op, block) bind(w, op->results, run_op(w, op), op->result_count);
  return nodes_of(w, block->results, block->result_count);
}

static lir_node **apply_region(lir *l, const ir_block *region, lir_node *const *arguments,
                               const capture_reader *outside) {
  walker w = {.lir = l, .outside = outside, .lanes = 1, .active = lir_int(l, LIR_I1, 1)};
  for (int i = 0; i < region->argument_count; i++)
    w.lanes = (int)max_i64(w.lanes, arguments[i]->lanes);
  return run_block(&w, region, arguments);
}

void apply_combiner(lir *l, const ir_block *region, lir_node **x, lir_node *const *y,
                    const capture_reader *outside) {
  int count = region->result_count;
  lir_node **arguments = NEW_ARRAY(l->arena, lir_node *, 2 * count);
  for (int i = 0; i < 2 * count; i++) arguments[i] = i < count ? x[i] : y[i - count];
  lir_node **results = apply_region(l, region, arguments, outside);
  for (int i = 0; i < count; i++) x[i] = results[i];
}

lir_node *apply_comparator(lir *l, const ir_block *region, lir_node *const *x, lir_node *const *y,
                           const capture_reader *outside) {
  lir_node **arguments = NEW_ARRAY(l->arena, lir_node *, region->argument_count);
  for (int i = 0; i < region->argument_count; i++) arguments[i] = (i % 2 ? y : x)[i / 2];
  return apply_region(l, region, arguments, outside)[0];
}
