#include "transform/collectives/propagate.h"

#include "base/attempt.h"
#include "ir/geometry.h"

typedef struct propagation {
  arena *arena;
  const hilo_module *module;
  int partitions;
  sharding **of;  // by a value's id
} propagation;

// It starts out whole on every partition.
static sharding *sharding_of(propagation *p, const ir_value *x) {
  if (!p->of[x->id]) {
    sharding whole = sharding_whole(p->arena, p->partitions, x->type->rank);
    p->of[x->id] = COPY_ARRAY(p->arena, sharding, &whole, 1);
  }
  return p->of[x->id];
}

// Says that axis `to` of `result` runs along axis `from` of `source`.
static void follow(propagation *p, const ir_value *result, int64_t to, const ir_value *source,
                   int64_t from) {
  if (!p->of[source->id] || !type_is_concrete(result->type)) return;
  sharding_adopt(sharding_of(p, result), (int)to, result->type->dims[to], p->of[source->id],
                 (int)from);
}

// The same for pairs of axes.
static void follow_axes(propagation *p, const ir_value *result, dims to, const ir_value *source,
                        dims from) {
  for (int i = 0; i < from.count && i < to.count; i++)
    follow(p, result, to.at[i], source, from.at[i]);
}

static dims axes_of(const ir_value *x) { return dims_range(0, x->type->rank); }

static void follow_alike(propagation *p, const ir_value *result, const ir_value *source) {
  if (source->type->rank != result->type->rank) return;
  follow_axes(p, result, axes_of(result), source, axes_of(source));
}

static void follow_pairwise(propagation *p, ir_value *const *results, ir_value *const *sources,
                            int count) {
  for (int i = 0; i < count; i++) follow_alike(p, results[i], sources[i]);
}

// Two axes begin at the same place if the axes before each hold equally many elements.
static void follow_reshape(propagation *p, const ir_value *result, const ir_value *source) {
  int64_t before_to = 1;
  for (int to = 0; to < result->type->rank; before_to *= result->type->dims[to++]) {
    int64_t before_from = 1;
    for (int from = 0; from < source->type->rank; before_from *= source->type->dims[from++]) {
      if (before_from == before_to) follow(p, result, to, source, from);
    }
  }
}

static void follow_dot(propagation *p, const ir_op *op) {
  dot_axes axes = dot_axes_of(op);
  const ir_value *result = op->results[0];
  int first_free = axes.batch[0].count;
  for (int side = 0; side < 2; first_free += axes.free[side++].count) {
    follow_axes(p, result, axes_of(result), op->operands[side], axes.batch[side]);
    follow_axes(p, result, dims_range(first_free, result->type->rank), op->operands[side],
                axes.free[side]);
  }
}

static void follow_convolution(propagation *p, const ir_op *op) {
  convolution_axes axes = convolution_axes_of(op);
  follow(p, op->results[0], axes.output_batch, op->operands[0], axes.input_batch);
  follow_axes(p, op->results[0], axes.output_spatial, op->operands[0], axes.input_spatial);
  follow(p, op->results[0], axes.output_feature, op->operands[1], axes.kernel_output);
}

static void follow_gather(propagation *p, const ir_op *op) {
  indexing x = indexing_of(op);
  const ir_value *result = op->results[0], *source = op->operands[0], *indices = op->operands[1];
  dims batch = dims_others(x.window_axes, result->type->rank);
  dims indices_batch = dims_others(DIMS(x.index_vector_axis), indices->type->rank);
  follow_axes(p, result, batch, indices, indices_batch);
  for (int i = 0; i < x.operand_batching.count; i++) {
    follow(p, result, batch.at[dims_find(indices_batch, x.indices_batching.at[i])], source,
           x.operand_batching.at[i]);
  }
  follow_axes(p, result, x.window_axes, source,
              dims_others(dims_join(x.collapsed_axes, x.operand_batching), source->type->rank));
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
    case OP_TRANSPOSE:
      follow_axes(p, results[0], axes_of(results[0]), operands[0],
                  attrs_dims(op->attrs, "permutation"));
      break;
    case OP_BROADCAST_IN_DIM:
      follow_axes(p, results[0], attrs_dims(op->attrs, "broadcast_dimensions"), operands[0],
                  axes_of(operands[0]));
      break;
    case OP_REDUCE:
      for (int i = 0; i < op->result_count; i++) {
        follow_axes(p, results[i], axes_of(results[i]), operands[0],
                    dims_others(attrs_dims(op->attrs, "dimensions"), operands[0]->type->rank));
      }
      break;
    case OP_RESHAPE: follow_reshape(p, results[0], operands[0]); break;
    case OP_DOT_GENERAL: follow_dot(p, op); break;
    case OP_CONVOLUTION: follow_convolution(p, op); break;
    case OP_GATHER: follow_gather(p, op); break;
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
    default:
      for (int i = 0; i < op->result_count; i++) {
        for (int j = 0; j < op->operand_count; j++) follow_alike(p, results[i], operands[j]);
      }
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
