// Loops that JAX's vmap has made run many problems in lockstep, and on a GPU would launch kernels
// on every trip. If some length `size` is that of at most one axis of each value, and no op mixes
// the indices on those axes, then the loop is `size` copies of itself with that length set to 1.
#include "compile/gpu/batches.h"
#include "ir/emit.h"
#include "rewrite/captures.h"
#include "rewrite/rewrite.h"
#include "transform/batch/batcher.h"

enum { LEAST_SIZE = 32, ENOUGH_FOR_THREADS = 256 };

static int batch_axis(const ir_value *x, int64_t size) { return dims_find(value_dims(x), size); }

// ---- Whether the elements are apart.

static bool has_one_batch_axis(ir_value *const *values, int count, int64_t size) {
  for (int i = 0; i < count; i++) {
    const ir_type *t = values[i]->type;
    int axis = batch_axis(values[i], size);
    if (t->rank == HILO_MAX_RANK ||
        dims_find(dims_from(t->dims + axis + 1, t->rank - axis - 1), size) >= 0)
      return false;
  }
  return true;
}

static bool lists(const ir_op *op, const char *name, int axis) {
  return dims_find(attrs_dims(op->attrs, name), axis) >= 0;
}

static bool pads(const ir_op *op, int axis) {
  return attrs_dims(op->attrs, "edge_padding_low").at[axis] ||
         attrs_dims(op->attrs, "interior_padding").at[axis];
}

// Each element must have its own indices, and must not reach into another's part of the operand.
static bool indexes_apart(const ir_op *op, int64_t size) {
  bool gathers = op->code == OP_GATHER;
  indexing x = indexing_of(op);
  int operand = batch_axis(op->operands[0], size),
      indices = batch_axis(op->operands[gathers ? 1 : op->result_count], size);
  if (indices < 0 || indices == x.index_vector_axis) return false;
  return operand < 0 ? gathers : dims_find(x.operand_batching, operand) >= 0;
}

// For an op with a batched operand or result. Where it keeps an axis's length, it mostly keeps its
// indices.
static bool keeps_apart(const ir_op *op, int64_t size) {
  int to = batch_axis(op->results[0], size),
      from = op->operand_count ? batch_axis(op->operands[0], size) : -1;
  if (to < 0) return false;
  switch (op->code) {
    case OP_CONSTANT: return value_is_splat(op->results[0], &(scalar){0});
    case OP_IOTA: return attrs_int(op->attrs, "iota_dimension", 0) != to;
    case OP_BROADCAST_IN_DIM:
    case OP_TRANSPOSE:
    case OP_REDUCE:
    case OP_DOT_GENERAL: return true;
    case OP_RESHAPE:
      return from >= 0 && dims_strides(value_dims(op->operands[0])).at[from] ==
                              dims_strides(value_dims(op->results[0])).at[to];
    case OP_BITCAST_CONVERT:
    case OP_SLICE:
    case OP_DYNAMIC_SLICE: return from == to;
    case OP_DYNAMIC_UPDATE_SLICE: return batch_axis(op->operands[1], size) == to;
    case OP_PAD: return from == to && !pads(op, to);
    case OP_REVERSE: return !lists(op, "dimensions", to);
    case OP_CONCATENATE: return attrs_int(op->attrs, "dimension", 0) != to;
    case OP_SORT:
      return (attrs_int(op->attrs, "dimension", -1) + op->results[0]->type->rank) %
                 op->results[0]->type->rank !=
             to;
    case OP_CHOLESKY:
    case OP_TRIANGULAR_SOLVE: return to < op->results[0]->type->rank - 2;
    case OP_GATHER:
    case OP_SCATTER: return indexes_apart(op, size);
    default: return opcode_is(op->code, ELEMENTWISE);
  }
}

static bool any_has_axis(ir_value *const *values, int count, int64_t size) {
  for (int i = 0; i < count; i++) {
    if (batch_axis(values[i], size) >= 0) return true;
  }
  return false;
}

static bool is_separable(const ir_op *op, int64_t size) {
  if (op->code == OP_CUSTOM_CALL || opcode_is(op->code, EFFECTS) ||
      !has_one_batch_axis(op->operands, op->operand_count, size) ||
      !has_one_batch_axis(op->results, op->result_count, size))
    return false;
  for (int r = 0; r < op->region_count; r++) {
    FOR_EACH_OP (inner, op->regions[r]) {
      if (!is_separable(inner, size)) return false;
    }
  }
  bool batched = any_has_axis(op->operands, op->operand_count, size) ||
                 any_has_axis(op->results, op->result_count, size);
  return op_is_control(op) || !batched || keeps_apart(op, size);
}

// ---- One element's loop.

typedef struct narrower {
  ir_builder b;
  arena *scratch;
  int64_t size;
  ir_value **copies;  // by id
} narrower;

static const ir_type **narrowed_types(const narrower *n, ir_value *const *values, int count) {
  const ir_type **types = ir_types_of(n->scratch, values, count);
  for (int i = 0; i < count; i++) {
    dims shape = value_dims(values[i]);
    int axis = dims_find(shape, n->size);
    if (axis < 0) continue;
    shape.at[axis] = 1;
    types[i] = type_with_shape(n->b.arena, types[i], shape);
  }
  return types;
}

static ir_value **copies_of(const narrower *n, ir_value *const *values, int count) {
  ir_value **copies = NEW_ARRAY(n->scratch, ir_value *, count);
  for (int i = 0; i < count; i++) copies[i] = n->copies[values[i]->id];
  return copies;
}

static void set_copies(const narrower *n, ir_value *const *values, ir_value *const *copies,
                       int count) {
  for (int i = 0; i < count; i++) n->copies[values[i]->id] = copies[i];
}

static bool copy_splat(narrower *n, ir_value *value) {
  scalar element;
  if (!value_is_splat(value, &element)) return false;
  n->copies[value->id] = emit_splat(&n->b, narrowed_types(n, &value, 1)[0], element);
  return true;
}

static void copy_op(narrower *n, const ir_op *op) {
  if (op->code == OP_CONSTANT && copy_splat(n, op->results[0])) return;
  ir_draft draft = ir_draft_of(n->scratch, op);
  ir_block **regions = NEW_ARRAY(n->scratch, ir_block *, op->region_count);
  for (int r = 0; r < op->region_count; r++) {
    const ir_block *block = op->regions[r];
    const ir_type **types = narrowed_types(n, block->arguments, block->argument_count);
    set_copies(n, block->arguments, ir_begin_block(&n->b, types, block->argument_count)->arguments,
               block->argument_count);
    FOR_EACH_OP (inner, block) copy_op(n, inner);
    regions[r] =
        ir_end_block(&n->b, copies_of(n, block->results, block->result_count), block->result_count);
  }
  draft.regions = regions;
  draft.operands = copies_of(n, op->operands, op->operand_count);
  draft.result_types = narrowed_types(n, op->results, op->result_count);
  int axis = op->code == OP_SLICE || op->code == OP_DYNAMIC_SLICE
                 ? batch_axis(op->results[0], n->size)
                 : -1;
  if (axis >= 0) {
    const char *name = op->code == OP_SLICE ? "limit_indices" : "slice_sizes";
    dims ends = attrs_dims(op->attrs, name);
    ends.at[axis] = 1;
    draft.attrs = changed_attrs(n->b.arena, op->attrs, ATTRS(attr_dims(n->b.arena, name, ends)));
  }
  n->b.location = op->location;
  set_copies(n, op->results, ir_append(&n->b, &draft), op->result_count);
}

static value_list inputs_of(arena *a, const ir_op *loop) {
  value_list inputs = captured_by(a, loop->regions, loop->region_count);
  for (int i = 0; i < loop->operand_count; i++) PUSH(a, inputs, loop->operands[i]);
  return inputs;
}

typedef struct unbatcher {
  arena *arena;
  const hilo_module *module;
  int64_t block_work;
  batches *found;
  table chosen;  // from a loop's address to its batch
} unbatcher;

// The element takes the loop's inputs, but for splats, which it makes for itself.
static const plan *plan_one_loop(const unbatcher *u, const ir_op *loop, int64_t size) {
  value_list inputs = inputs_of(u->arena, loop), taken = {0};
  for (int i = 0; i < inputs.count; i++) {
    if (!value_is_splat(inputs.at[i], &(scalar){0})) PUSH(u->arena, taken, inputs.at[i]);
  }
  hilo_module *module = module_new(u->arena, u->module);
  narrower n = {{.arena = &module->arena},
                u->arena,
                size,
                NEW_ARRAY(u->arena, ir_value *, u->module->functions.at[0]->value_count)};
  n.b = ir_begin_function(module, "element", true, narrowed_types(&n, taken.at, taken.count),
                          taken.count);
  set_copies(&n, taken.at, n.b.block->arguments, taken.count);
  for (int i = 0; i < inputs.count; i++) copy_splat(&n, inputs.at[i]);
  copy_op(&n, loop);
  ir_end_block(&n.b, copies_of(&n, loop->results, loop->result_count), loop->result_count);
  return plan_element(u->arena, module, "element");
}

// ---- Choosing loops, the outermost first.

static int64_t parallelism_in_loops(const block_plan *body) {
  int64_t parallelism = 0;
  for (int i = 0; i < body->steps.count; i++) {
    const step *s = body->steps.at[i];
    for (int r = 0; s->regions && r < s->op->region_count; r++)
      parallelism = max_i64(parallelism, block_parallelism(s->regions[r]));
  }
  return parallelism;
}

// Lockstep is left alone where one block can do it, or each element has work for several.
static bool try_size(unbatcher *u, const ir_op *loop, int64_t size) {
  if (size < LEAST_SIZE || !is_separable(loop, size)) return false;
  batch found = {plan_one_loop(u, loop, size), .size = size};
  int64_t parallelism = parallelism_in_loops(found.plan->body);
  if (parallelism > u->block_work ||
      (size < ENOUGH_FOR_THREADS && size * parallelism <= u->block_work))
    return false;
  found.level = choose_level(size, parallelism, u->block_work);
  *table_slot(u->arena, &u->chosen, (const void *)&loop, sizeof(void *)) =
      COPY_ARRAY(u->arena, batch, &found, 1);
  return true;
}

static bool try_loop(unbatcher *u, const ir_op *loop) {
  enum { MOST_TRIED = 8 };
  dims tried = NO_DIMS;
  for (int i = 0; i < loop->result_count; i++) {
    dims shape = value_dims(loop->results[i]);
    for (int d = 0; d < shape.count && tried.count < MOST_TRIED; d++) {
      if (shape.at[d] < LEAST_SIZE || dims_find(tried, shape.at[d]) >= 0) continue;
      if (try_size(u, loop, shape.at[d])) return true;
      dims_push(&tried, shape.at[d]);
    }
  }
  return false;
}

static void choose_loops(unbatcher *u, const ir_block *block) {
  FOR_EACH_OP (op, block) {
    if (!op_is_control(op) || (op->code == OP_WHILE && try_loop(u, op))) continue;
    for (int r = 0; r < op->region_count; r++) choose_loops(u, op->regions[r]);
  }
}

static bool replace_loop(ir_builder *b, const ir_op *op, ir_value **out_results) {
  unbatcher *u = b->state;
  const batch *found = op->code == OP_WHILE
                           ? table_find(&u->chosen, (const void *)&b->original, sizeof(void *))
                           : NULL;
  if (!found) return false;
  value_list inputs = inputs_of(u->arena, op), operands = {0};
  for (int i = 0; i < inputs.count; i++) {
    int axis = batch_axis(inputs.at[i], found->size);
    if (!value_is_splat(inputs.at[i], &(scalar){0}))
      PUSH(u->arena, operands, axis < 0 ? inputs.at[i] : emit_move_axis(b, inputs.at[i], axis, 0));
  }
  ir_value **results = append_batch(b, u->arena, u->found, *found, operands.at);
  for (int i = 0; i < op->result_count; i++) {
    dims shape = value_dims(op->results[i]);
    int axis = dims_find(shape, found->size);
    if (axis < 0) {
      out_results[i] = emit_reshape(b, emit_slice_axis(b, results[i], 0, 0, 1), shape);
    } else {
      shape = dims_join(DIMS(found->size), dims_take(shape, dims_others(DIMS(axis), shape.count)));
      out_results[i] = emit_move_axis(b, emit_reshape(b, results[i], shape), 0, axis);
    }
  }
  return true;
}

const hilo_module *find_batched_loops(arena *owner, const hilo_module *module, int64_t block_work,
                                      batches *out_batches) {
  unbatcher u = {owner, module, block_work, .found = out_batches};
  choose_loops(&u, module->functions.at[0]->body);
  return u.chosen.count ? rewrite_module(owner, module, replace_loop, &u) : module;
}
