// Inferring how the values of a program are spread, from its arguments and its marks.
//
// It goes forwards, an axis at a time. If x is a f32[8,4] whose rows are cut in two, then so are
// the rows of sin(x), of x @ w and of a sum over x's columns, and so are the columns of x.T.
#include "transform/collectives/sharding.h"

#include "base/attempt.h"
#include "ir/axes.h"

typedef struct propagation {
  arena *arena;
  const hilo_module *module;
  int partitions;
  sharding **of;  // by a value's id
} propagation;

// A value's sharding so far. At first, every partition has the whole value.
static sharding *sharding_of(propagation *p, const ir_value *x) {
  if (!p->of[x->id]) {
    sharding whole = sharding_whole(p->arena, p->partitions, x->type->rank);
    p->of[x->id] = COPY_ARRAY(p->arena, sharding, &whole, 1);
  }
  return p->of[x->id];
}

// Says that each axis of `result` runs along the axis of `source` that `sources` lists for it.
static void follow(propagation *p, const ir_value *result, const ir_value *source, dims sources) {
  if (!p->of[source->id] || !type_is_concrete(result->type)) return;
  for (int d = 0; d < sources.count; d++) {
    if (sources.at[d] < 0) continue;
    sharding_adopt(sharding_of(p, result), d, result->type->dims[d], p->of[source->id],
                   (int)sources.at[d]);
  }
}

static void follow_alike(propagation *p, const ir_value *result, const ir_value *source) {
  int rank = result->type->rank;
  if (source->type->rank == rank) follow(p, result, source, dims_range(0, rank));
}

static void follow_pairwise(propagation *p, ir_value *const *results, ir_value *const *sources,
                            int count) {
  for (int i = 0; i < count; i++) follow_alike(p, results[i], sources[i]);
}

// An op without an axis map, such as a custom call, is taken to keep the axes of any operand that
// has its result's rank.
static void follow_operands(propagation *p, const ir_op *op) {
  for (int i = 0; i < op->result_count; i++) {
    for (int k = 0; k < op->operand_count; k++) {
      if (has_axis_map(op)) {
        follow(p, op->results[i], op->operands[k], source_axes(op, k));
      } else {
        follow_alike(p, op->results[i], op->operands[k]);
      }
    }
  }
}

typedef struct marked_op {
  propagation *p;
  const ir_op *op;
  const char *marks;
} marked_op;

static void read_marks(arena *scratch, void *state) {
  marked_op *m = state;
  propagation *p = m->p;
  for (int i = 0; i < m->op->result_count; i++) {
    const ir_value *result = m->op->results[i];
    int rank = result->type->rank;
    sharding marked = read_sharding(scratch, p->module, p->partitions, rank, &m->marks, NULL);
    sharding *s = sharding_of(p, result);
    for (int d = 0; d < rank; d++) sharding_adopt(s, d, result->type->dims[d], &marked, d);
  }
}

// Such a mark only guides the inference, so one that Hilo cannot read is passed over.
static void follow_marks(propagation *p, const ir_op *op, const char *name) {
  hilo_status *status = attempt(read_marks, &(marked_op){p, op, mark_of(op->attrs, name)});
  if (hilo_status_code(status) == HILO_OUT_OF_MEMORY) fail_with(status);
  hilo_status_free(status);
}

static void follow_block(propagation *p, const ir_block *block);

static void follow_op(propagation *p, const ir_op *op) {
  ir_value *const *results = op->results, *const *operands = op->operands;
  switch (op->code) {
    case OP_SHARDING_CONSTRAINT:
    case OP_RESHARD: follow_marks(p, op, "sharding"); break;
    case OP_MANUAL_COMPUTATION: follow_marks(p, op, "out_shardings"); break;
    case OP_SCATTER:
    case OP_OPTIMIZATION_BARRIER: follow_pairwise(p, results, operands, op->result_count); break;
    case OP_WHILE:
      follow_pairwise(p, op->regions[1]->arguments, operands, op->result_count);
      follow_block(p, op->regions[1]);
      follow_pairwise(p, results, operands, op->result_count);
      follow_pairwise(p, results, op->regions[1]->results, op->result_count);
      break;
    case OP_IF:
    case OP_CASE:
      for (int r = 0; r < op->region_count; r++) {
        follow_block(p, op->regions[r]);
        follow_pairwise(p, results, op->regions[r]->results, op->result_count);
      }
      break;
    default: follow_operands(p, op);
  }
}

static void follow_block(propagation *p, const ir_block *block) {
  FOR_EACH_OP (op, block) follow_op(p, op);
}

const sharding **propagate_shardings(arena *a, const hilo_module *module, int partitions,
                                     const ir_function *function, const sharding *arguments) {
  propagation p = {a, module, partitions, NEW_ARRAY(a, sharding *, function->value_count)};
  const ir_block *body = function->body;
  for (int i = 0; i < body->argument_count; i++) {
    p.of[body->arguments[i]->id] = COPY_ARRAY(a, sharding, &arguments[i], 1);
  }
  follow_block(&p, body);
  return (const sharding **)p.of;
}
