// Writing out the SHORTHAND ops, each of which abbreviates a few others:
//
//   chlo.broadcast_add %m, %s    ->   add %m, broadcast_in_dim(%s)
//   torch_index_select %x, %i    ->   gather %x, %i
//   chlo.scan                    ->   a counted while, which reads and writes one row on each trip
#include <string.h>

#include "rewrite/formula.h"
#include "rewrite/rewrite.h"
#include "rewrite/while.h"
#include "transform/decompose/decompose.h"

static void expand_broadcast(ir_builder *b, const ir_op *op, ir_value **out_results) {
  dims shape = value_dims(op->results[0]);
  ir_value *x = op->operands[0];
  out_results[0] =
      emit_broadcast(b, x, shape, dims_range(shape.count - x->type->rank, shape.count));
}

// CHLO has enumerations of its own, which are kept as written: `#chlo<comparison_direction LT>`.
static ir_attr as_enumerator(arena *a, const ir_attr *attr) {
  const char *space = attr->kind == ATTR_OPAQUE ? strrchr(attr->string, ' ') : NULL;
  return space ? attr_enum(attr->name, arena_string(a, space + 1, strcspn(space + 1, ">"))) : *attr;
}

static void expand_broadcasting(ir_builder *b, const ir_op *op, ir_value **out_results) {
  static const char *const kKept[] = {"compare_type", "comparison_direction"};
  const ir_type *type = op->results[0]->type;
  ir_value *operands[3];
  for (int i = 0; i < op->operand_count; i++) {
    operands[i] =
        emit_broadcast(b, op->operands[i], type_dims(type), broadcast_axes_of(op, i, type->rank));
  }
  ir_attr attrs[COUNT_OF(kKept)];
  int count = 0;
  for (int i = 0; i < COUNT_OF(kKept); i++) {
    const ir_attr *attr = attrs_find(op->attrs, kKept[i]);
    if (attr) attrs[count++] = as_enumerator(b->arena, attr);
  }
  out_results[0] = emit_op(b, unbroadcast_opcode(op->code), operands, op->operand_count,
                           (ir_attrs){attrs, count}, type);
}

static void expand_constant(ir_builder *b, const ir_op *op, ir_value **out_results) {
  out_results[0] = emit_op(b, OP_CONSTANT, NULL, 0, op->attrs, op->results[0]->type);
}

static void expand_constant_like(ir_builder *b, const ir_op *op, ir_value **out_results) {
  const ir_attr *value = attrs_find(op->attrs, "value");
  const ir_type *type = op->results[0]->type;
  bool whole = value->kind == ATTR_INT || value->kind == ATTR_BOOL;
  if (!whole && value->kind != ATTR_FLOAT) {
    fail_at(op->location, HILO_UNSUPPORTED, "the value of %s must be a real number", op->name);
  }
  out_results[0] =
      emit_splat(b, type,
                 whole ? scalar_convert(HILO_I64, type->dtype, (scalar){.i = value->integer})
                       : scalar_convert(HILO_F64, type->dtype, (scalar){.re = value->real}));
}

static void expand_index_select(ir_builder *b, const ir_op *op, ir_value **out_results) {
  const ir_type *x = op->operands[0]->type, *type = op->results[0]->type;
  int index_rank = op->operands[1]->type->rank;
  int axis = (int)attrs_int(op->attrs, "dim", 0),
      batch = (int)attrs_int(op->attrs, "batch_dims", 0);
  if (axis < 0) axis += x->rank;
  if (batch < 0) batch += index_rank;
  dims sizes = type_dims(x), batching = dims_range(0, batch);
  for (int d = 0; d <= axis; d++) {
    if (d < batch || d == axis) sizes.at[d] = sizes.at[d] > 0;
  }
  dims offsets =
      dims_join(dims_range(batch, axis), dims_range(axis + index_rank - batch, type->rank));
  indexing axes = {.window_axes = offsets,
                   .collapsed_axes = DIMS(axis),
                   .operand_batching = batching,
                   .indices_batching = batching,
                   .index_map = DIMS(axis),
                   .index_vector_axis = index_rank};
  out_results[0] = emit_gather_along(b, op->operands[0], op->operands[1], &axes, sizes);
}

// The loop carries the outputs so far, and then the scan's own carries.
static void expand_scan(ir_builder *b, const ir_op *op, ir_value **out_results) {
  int axis = (int)attrs_int(op->attrs, "dimension", 0);
  int inputs = (int)attrs_dims(op->attrs, "operandSegmentSizes").at[0];
  int outputs = op->result_count - (op->operand_count - inputs);
  int64_t length = (inputs ? op->operands[0] : op->results[0])->type->dims[axis];
  ir_value **arguments = COPY_ARRAY(b->arena, ir_value *, op->operands, op->operand_count);
  for (int i = 0; i < inputs; i++) arguments[i] = emit_move_axis(b, arguments[i], axis, 0);
  ir_value **carries = NEW_ARRAY(b->arena, ir_value *, op->result_count);
  for (int i = 0; i < op->result_count; i++) {
    const ir_type *type = op->regions[0]->results[i]->type;
    carries[i] = i < outputs ? emit_zeros(b, type_of_rows(b->arena, type, length))
                             : op->operands[inputs + i - outputs];
  }

  if (length) {
    while_loop loop = begin_counted_loop(b, length, carries, op->result_count);
    term trip = term_of(b, loop.index);
    ir_value *row =
        (attrs_int(op->attrs, "is_reverse", 0) ? SUB((double)(length - 1), trip) : trip).value;
    for (int i = 0; i < op->operand_count; i++) {
      arguments[i] =
          i < inputs ? emit_read_row(b, arguments[i], row) : loop.carries[outputs + i - inputs];
    }
    ir_value **next = inline_block(b, op->regions[0], arguments);
    for (int i = 0; i < outputs; i++) next[i] = emit_write_row(b, loop.carries[i], row, next[i]);
    carries = end_while(b, &loop, next);
  }
  for (int i = 0; i < op->result_count; i++) {
    out_results[i] = i < outputs ? emit_move_axis(b, carries[i], 0, axis) : carries[i];
  }
}

static void drop_group(ir_builder *b, const ir_op *op, ir_value **out_results) {
  (void)b, (void)out_results;
  if (op->result_count) fail_at(op->location, HILO_INVALID, "%s has no results", op->name);
}

static void inline_manual_computation(ir_builder *b, const ir_op *op, ir_value **out_results) {
  const ir_block *body = op->regions[0];
  if (!have_same_types(op->operands, body->arguments, op->operand_count) ||
      !have_same_types(op->results, body->results, op->result_count)) {
    fail_at(op->location, HILO_UNSUPPORTED, "this %s splits its data among several devices",
            op->name);
  }
  replace_with(op, inline_block(b, body, op->operands), out_results);
}

static replacement *choose(const ir_op *op) {
  if (op->code == OP_CUSTOM_CALL) return choose_for_xla_calls(op);
  if (op->code == OP_RESHARD) return forward_operands;
  if (op->code == OP_SHARDING_GROUP) return drop_group;
  if (op->code == OP_MANUAL_COMPUTATION) return inline_manual_computation;
  if (!opcode_is(op->code, SHORTHAND) || !op_is_concrete(op)) return NULL;
  switch (op->code) {
    case OP_BROADCAST: return expand_broadcast;
    case OP_EINSUM:
    case OP_UNARY_EINSUM: return expand_einsum;
    case OP_TORCH_INDEX_SELECT: return expand_index_select;
    case OP_BATCH_NORM_INFERENCE:
    case OP_BATCH_NORM_TRAINING:
    case OP_BATCH_NORM_GRAD: return expand_batch_norm;
    case OP_RNG_BIT_GENERATOR: return expand_rng_bit_generator;
    case OP_CHLO_CONSTANT: return expand_constant;
    case OP_CONSTANT_LIKE: return expand_constant_like;
    case OP_RAGGED_DOT: return expand_ragged_dot;
    case OP_SCAN: return expand_scan;
    default: return unbroadcast_opcode(op->code) == OP_UNKNOWN ? NULL : expand_broadcasting;
  }
}

hilo_module *expand_shorthand(arena *owner, const hilo_module *module) {
  return replace_ops(owner, module, choose);
}
