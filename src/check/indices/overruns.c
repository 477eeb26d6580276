// Writes that may overrun an array, because they run ahead of a loop's counter.
//
//   for t in range(n): x = x.at[t + 1].set(step(x[t]))
//
// If `x` has n elements, the last write falls off the end, and the program counts on that. So it is
// `t` that must be in range, and this write has an allowed overrun of 1. The same holds once the
// loop is unrolled.
#include "check/indices/sites.h"
#include "evaluate/elements.h"
#include "ir/geometry.h"
#include "rewrite/induction.h"

static bool counts_by_ones(const hilo_tensor *x) {
  if (!dtype_is(x->shape.dtype, KIND_INTEGER)) return x->count == 1;
  for (int64_t i = 1; i < x->count; i++) {
    if (tensor_get(x, i).u != tensor_get(x, i - 1).u + 1) return false;
  }
  return true;
}

// Whether an op may help to compute a loop's counter, or to pick it from a range such as arange(n).
// An op that repeats values may not: arange(n) % k and tile(arange(k), m) number groups, not trips.
static bool may_count(const ir_op *op) {
  switch (op->code) {
    case OP_CONSTANT: return counts_by_ones(value_constant(op->results[0]));
    case OP_IOTA: return op->results[0]->type->rank == 1;
    case OP_BROADCAST_IN_DIM: return op->operands[0]->type->count == 1;
    case OP_SELECT: return before_wrapping(op->results[0]) != op->results[0];
    case OP_ADD:
    case OP_SUBTRACT:
    case OP_NEGATE:
    case OP_MULTIPLY:
    case OP_COMPARE:
    case OP_CONVERT:
    case OP_RESHAPE:
    case OP_REVERSE:
    case OP_SLICE:
    case OP_DYNAMIC_SLICE:
    case OP_WHILE: return true;
    default: return false;
  }
}

// Whether `x` is a scalar that is computed only by such ops, and from no argument.
static bool is_counter(arena *owner, const ir_function *function, const ir_value *x) {
  if (before_views(x)->type->count != 1) return false;
  arena *scratch = arena_child(owner);
  const bool *is_source = find_sources(scratch, function, x);
  bool counts = true;
  for (op_walk w = {.block = function->body}; counts && walk_next(&w);) {
    for (int i = 0; i < w.op->result_count; i++)
      counts &= !is_source[w.op->results[i]->id] || may_count(w.op);
  }
  for (int i = 0; i < function->body->argument_count; i++) {
    counts &= !is_source[function->body->arguments[i]->id];
  }
  arena_clear(scratch);
  return counts;
}

// The constant that a component of a scatter's indices adds to a counter; or 0.
static int64_t find_overrun(arena *a, const ir_function *function, const ir_op *op, int component) {
  const ir_value *index = before_views(op->operands[op->result_count]);
  int count = indexing_of(op).index_map.count;
  if (count > 1) {
    if (!defined_by(index, OP_CONCATENATE) || index->op->operand_count != count) return 0;
    index = index->op->operands[component];
  }
  const ir_op *sum = defined_by(before_wrapping(index), OP_ADD);
  for (int k = 0; sum && k < 2; k++) {
    wide_int overrun;
    if (value_is_integer(before_views(sum->operands[k]), &overrun) && overrun > 0 &&
        overrun < INT32_MAX && is_counter(a, function, sum->operands[1 - k])) {
      return (int64_t)overrun;
    }
  }
  return 0;
}

void find_overruns(arena *a, index_sites *sites) {
  for (op_walk w = {.block = sites->function->body}; walk_next(&w);) {
    if (w.op->code != OP_SCATTER || !is_checked(w.op)) continue;
    for (int k = 0; k < indexing_of(w.op).index_map.count; k++) {
      int64_t overrun = find_overrun(a, sites->function, w.op, k);
      if (overrun) PUSH(a, sites->overruns, ((allowed_overrun){w.op, k, overrun}));
    }
  }
}

// The calls that led to an op, without the names that JAX's transformations give it; or NULL.
static const ir_origin *traceback_of(const ir_op *op) {
  const ir_origin *origin = op->location ? op->location->origin : NULL;
  while (origin && origin->kind == ORIGIN_NAME && origin->child_count) origin = origin->children[0];
  return origin && (origin->kind == ORIGIN_FILE || origin->kind == ORIGIN_CALL_SITE) ? origin
                                                                                     : NULL;
}

// In a gradient, the write appears again, but reads its indices from a tape and not from the
// counter. It is recognized by having the same traceback.
int64_t overrun_of(const index_sites *sites, const ir_op *op, int component) {
  const ir_origin *traceback = op->code == OP_SCATTER ? traceback_of(op) : NULL;
  for (int i = 0; i < sites->overruns.count; i++) {
    allowed_overrun write = sites->overruns.at[i];
    bool matches = write.op == op || (traceback && traceback == traceback_of(write.op));
    if (matches && write.component == component) return write.overrun;
  }
  return 0;
}
