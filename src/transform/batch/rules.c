// Choosing a rule for each op, and the rule that serves most: the batch is one more axis, which the
// op leaves alone.

#include "ir/axes.h"
#include "transform/batch/batcher.h"
#include "transform/linalg/routines.h"

ir_value *batch_of(const batching *s, ir_value *original) {
  ir_value *copy = counterpart(&s->copier, original);
  return is_batched(s->analysis, original) ? copy : repeat_for_batch(s, copy);
}

ir_value **batches_of(const batching *s, ir_value *const *originals, int count) {
  ir_value **batches = NEW_ARRAY(s->job->scratch, ir_value *, count);
  for (int i = 0; i < count; i++) batches[i] = batch_of(s, originals[i]);
  return batches;
}

void append_batched(batching *s, const ir_op *op, ir_value *const *operands, ir_attrs attrs) {
  ir_draft draft = ir_draft_of(s->job->scratch, op);
  draft.operands = operands;
  draft.attrs = attrs;
  draft.result_types = batched_types(s, s->analysis, op->results, op->result_count).at;
  append_with_regions(&s->copier, op, draft);
}

static void append_unbatched(batching *s, const ir_op *op) { append_copy(&s->copier, op); }

// How many of the last operands are scalars that must stay so.
static int count_initial_values(const ir_op *op) {
  switch (op->code) {
    case OP_REDUCE:
    case OP_REDUCE_WINDOW:
    case OP_SELECT_AND_SCATTER:
    case OP_PAD: return op->result_count;
    default: return 0;
  }
}

static void batch_along_first_axis(batching *s, const ir_op *op) {
  ir_value **operands = counterparts(&s->copier, op->operands, op->operand_count);
  for (int i = 0; i < op->operand_count - count_initial_values(op); i++) {
    operands[i] = batch_of(s, op->operands[i]);
  }
  append_batched(s, op, operands, attrs_with_first_axis(s->b->arena, op, s->job->size));
}

// The call is written anew, since its layouts depend on its rank.
static void batch_lapack_call(batching *s, const ir_op *op) {
  ir_value **operands = batches_of(s, op->operands, op->operand_count);
  ir_value **results = emit_lapack_call(s->b, lapack_call_of(op), operands);
  for (int i = 0; i < op->result_count; i++) {  // what is not computed may have another shape
    const ir_type *type = batched_type(s, op->results[i]->type);
    if (!type_equal(type, results[i]->type)) results[i] = emit_placeholder(s->b, type);
  }
  bind_results(&s->copier, op, results);
}

// A predicate or a bound may be a scalar, and remains one if it is shared.
static void batch_elementwise(batching *s, const ir_op *op) {
  dims shape = type_dims(batched_type(s, op->results[0]->type));
  ir_value **operands = counterparts(&s->copier, op->operands, op->operand_count);
  for (int i = 0; i < op->operand_count; i++) {
    if (op->operands[i]->type->rank == shape.count - 1) {
      operands[i] = batch_of(s, op->operands[i]);
    } else if (is_batched(s->analysis, op->operands[i])) {
      operands[i] = emit_broadcast(s->b, operands[i], shape, DIMS(0));
    }
  }
  append_batched(s, op, operands, op->attrs);
}

static ir_value *pad_with_zeros(batching *s, const ir_op *pad, ir_value *x) {
  ir_value *zero = emit_scalar_like(s->b, x, 0);
  ir_attrs attrs = attrs_with_first_axis(s->b->arena, pad, s->job->size);
  return emit_op(s->b, OP_PAD, (ir_value *[]){x, zero}, 2, attrs, NULL);
}

// Each element has its own padding value.
static void batch_padding(batching *s, const ir_op *op) {
  ir_builder *b = s->b;
  ir_value *x = batch_of(s, op->operands[0]), *padded = pad_with_zeros(s, op, x);
  ir_value *ones = emit_full(b, type_tensor(b->arena, HILO_BOOL, value_dims(x)), 1);
  ir_value *is_inside = pad_with_zeros(s, op, ones);
  ir_value *fill =
      emit_broadcast(b, counterpart(&s->copier, op->operands[1]), value_dims(padded), DIMS(0));
  set_counterpart(&s->copier, op->results[0], emit_select(b, is_inside, padded, fill));
}

static void batch_barrier(batching *s, const ir_op *op) {
  append_batched(s, op, counterparts(&s->copier, op->operands, op->operand_count), op->attrs);
}

static void drop_sharding(batching *s, const ir_op *op) {
  set_counterpart(&s->copier, op->results[0], counterpart(&s->copier, op->operands[0]));
}

static void batch_dimension_size(batching *s, const ir_op *op) {
  ir_attr axis = attr_int("dimension", attrs_int(op->attrs, "dimension", 0) + 1);
  append_batched(s, op, counterparts(&s->copier, op->operands, 1), ATTRS(axis));
}

// A draw's parameters are scalars, so elements that have their own draw one after another.
static void batch_rng(batching *s, const ir_op *op) {
  if (any_batched(s->analysis, op->operands, op->operand_count)) {
    batch_in_loop(s, op);
    return;
  }
  dims shape = type_dims(batched_type(s, op->results[0]->type));
  ir_value **operands = counterparts(&s->copier, op->operands, op->operand_count);
  operands[2] = emit_list(s->b, shape);
  append_batched(s, op, operands, op->attrs);
}

static void batch_nothing(batching *s, const ir_op *op) {
  for (int i = 0; i < op->result_count; i++) {
    set_counterpart(&s->copier, op->results[i],
                    emit_placeholder(s->b, batched_type(s, op->results[i]->type)));
  }
}

// Whether a function of single elements, or what it starts from, differs across the batch.
static bool has_batched_combiner(const batching *s, const ir_op *op) {
  value_list used = captured_by(s->job->scratch, op->regions, op->region_count);
  int count = count_initial_values(op);
  return any_batched(s->analysis, used.at, used.count) ||
         any_batched(s->analysis, op->operands + op->operand_count - count, count);
}

static batch_rule *rule_for(const batching *s, const ir_op *op) {
  if (is_shared(s->analysis, op)) return append_unbatched;
  switch (op->code) {  // the ops whose results need not all be batched
    case OP_WHILE: return batch_while;
    case OP_IF:
    case OP_CASE: return batch_branches;
    case OP_CALL:
    case OP_COMPOSITE: return batch_call;
    case OP_OPTIMIZATION_BARRIER: return batch_barrier;
    case OP_GET_DIMENSION_SIZE: return batch_dimension_size;
    default: break;
  }
  if (!s->job->size) return batch_nothing;
  if (opcode_is(op->code, ELEMENTWISE)) return batch_elementwise;
  if (has_batched_combiner(s, op)) return op->code == OP_PAD ? batch_padding : batch_in_loop;
  switch (op->code) {
    case OP_AFTER_ALL:
    case OP_TUPLE:
    case OP_GET_TUPLE_ELEMENT: return batch_along_first_axis;
    case OP_TRIANGULAR_SOLVE:
      return is_batched(s->analysis, op->operands[0]) ? batch_along_first_axis
                                                      : batch_triangular_solve;
    case OP_DOT:
    case OP_DOT_GENERAL: return batch_dot;
    case OP_CONVOLUTION: return batch_convolution;
    case OP_GATHER: return batch_gather;
    case OP_SCATTER: return batch_scatter;
    case OP_DYNAMIC_SLICE: return batch_dynamic_slice;
    case OP_DYNAMIC_UPDATE_SLICE: return batch_update;
    case OP_RNG: return batch_rng;
    case OP_SHARDING_CONSTRAINT: return drop_sharding;
    case OP_CUSTOM_CALL: return lapack_call_of(op).routine ? batch_lapack_call : batch_in_loop;
    default: return has_axis_map(op) ? batch_along_first_axis : batch_in_loop;
  }
}

void batch_block_until(batching *s, const ir_block *block, ir_value *const *arguments,
                       const ir_op *end) {
  const ir_location *outer = s->b->location;
  bind_arguments(&s->copier, block, arguments);
  for (const ir_op *op = block->first; op != end; op = op->next) {
    s->b->location = op->location ? op->location : outer;
    rule_for(s, op)(s, op);
  }
  s->b->location = outer;
}

void batch_block(batching *s, const ir_block *block, ir_value *const *arguments) {
  batch_block_until(s, block, arguments, NULL);
}
