// The ops of ir/shape_ops.h, as StableHLO. A scalar becomes a tensor, and `index` becomes i64.
#include "ir/shape_ops.h"

#include <stdlib.h>
#include <string.h>

#include "base/integers.h"
#include "transform/specialize/refiner.h"

static hilo_dtype result_dtype(const ir_op *op) {
  const ir_type *type = op->results[0]->type;
  if (type->dtype) return type->dtype;
  for (int d = HILO_BOOL; d < DTYPE_COUNT && type->spelling; d++) {
    if (!strcmp(type->spelling, hilo_dtype_name((hilo_dtype)d))) return (hilo_dtype)d;
  }
  return HILO_I64;
}

// Emits a constant of type `index`, which the parser kept as text: `2 : index`, or `dense<[2, 3]>`.
static ir_value *emit_written(ir_builder *b, const ir_op *op, const ir_attr *written) {
  const char *expected = "a number, or a dense vector";
  const ir_type *type = op->results[0]->type;
  require_of_op(op, written && written->kind == ATTR_OPAQUE && type->rank <= 1, expected);
  const char *at = written->string;
  if (!strncmp(at, "dense<", strlen("dense<"))) at += strlen("dense<");
  dims items = NO_DIMS;
  for (char *end = NULL; !strchr(">:", *(at += strspn(at, "[], "))); at = end) {
    dims_push(&items, strtoll(at, &end, 10));
    require_of_op(op, end > at, expected);
  }
  while (items.count && items.count < type->count) dims_push(&items, items.at[0]);
  ir_value *list = emit_list(b, items);
  return type->rank ? list : emit_reshape(b, list, NO_DIMS);
}

static ir_value *emit_value(ir_builder *b, const ir_op *op) {
  const ir_attr *value = attrs_find(op->attrs, "value");
  switch (value ? value->kind : ATTR_OPAQUE) {
    case ATTR_TENSOR: return emit_constant(b, value->type, value->tensor);
    case ATTR_BOOL:
    case ATTR_INT: return emit_index(b, value->integer);
    case ATTR_FLOAT: return emit_full(b, type_tensor(b->arena, HILO_F64, NO_DIMS), value->real);
    default: return emit_written(b, op, value);
  }
}

// Emits a tensor whose elements may be anything.
static ir_value *emit_empty(frame *f, const ir_op *op, ir_value **operands) {
  const char *expected = "a size for each dynamic dimension";
  dims shape = value_dims(op->results[0]);
  int used = 0;
  for (int d = 0; d < shape.count; d++) {
    if (shape.at[d] != HILO_DYNAMIC) continue;
    require_of_op(op, used < op->operand_count, expected);
    shape.at[d] = known_integer(f, op, operands[used++]);
  }
  require_of_op(op, used == op->operand_count, expected);
  shape = known_shape(f, op, emit_list(f->b, shape));
  return emit_full(f->b, type_tensor(f->b->arena, result_dtype(op), shape), 0);
}

static ir_value *emit_from_elements(ir_builder *b, const ir_op *op, ir_value **operands) {
  if (!op->operand_count) return emit_list(b, NO_DIMS);
  for (int i = 0; i < op->operand_count; i++) operands[i] = emit_reshape(b, operands[i], DIMS(1));
  require_of_op(op, !type_is_dynamic(op->results[0]->type), "a result of static shape");
  return emit_reshape(b, emit_concatenate(b, operands, op->operand_count, 0),
                      value_dims(op->results[0]));
}

static ir_value *emit_extract(ir_builder *b, const ir_op *op, ir_value **operands) {
  int rank = op->operand_count - 1;
  require_of_op(op, rank >= 0 && rank == operands[0]->type->rank, "an index for each dimension");
  return emit_reshape(b, emit_dynamic_slice(b, operands[0], operands + 1, dims_repeat(1, rank)),
                      NO_DIMS);
}

static dims broadcast_of(frame *f, const ir_op *op, ir_value **operands) {
  dims common = NO_DIMS;
  for (int i = 0; i < op->operand_count; i++) {
    dims shape = known_shape(f, op, operands[i]);
    common = dims_join(dims_repeat(1, (int)max_i64(shape.count - common.count, 0)), common);
    for (int d = 0; d < shape.count; d++) {
      int64_t *size = &common.at[common.count - shape.count + d];
      if (*size == 1) *size = shape.at[d];
      require_of_op(op, shape.at[d] == 1 || shape.at[d] == *size, "shapes that broadcast");
    }
  }
  return common;
}

static ir_value *emit_meaning(frame *f, const ir_op *op, const shape_op *meaning,
                              ir_value **operands) {
  ir_builder *b = f->b;
  switch (meaning->kind) {
    case SHAPE_OP_SELECT: return emit_select(b, operands[0], operands[1], operands[2]);
    case SHAPE_OP_BITCAST:
      require_of_op(op,
                    dtype_of(operands[0]->type->dtype)->bits == dtype_of(result_dtype(op))->bits,
                    "types of one width");
      return emit_bitcast(b, operands[0], result_dtype(op));
    case SHAPE_OP_CAST: return operands[0];
    case SHAPE_OP_CONSTANT: return emit_value(b, op);
    case SHAPE_OP_EMPTY: return emit_empty(f, op, operands);
    case SHAPE_OP_RANK: return emit_index(b, operands[0]->type->rank);
    case SHAPE_OP_FROM_ELEMENTS: return emit_from_elements(b, op, operands);
    case SHAPE_OP_EXTRACT: return emit_extract(b, op, operands);
    case SHAPE_OP_SHAPE_OF: return emit_list(b, value_dims(operands[0]));
    case SHAPE_OP_CONSTANT_SHAPE: {
      const ir_attr *shape = attrs_find(op->attrs, "shape");
      return shape && shape->kind == ATTR_INTS ? emit_list(b, attrs_dims(op->attrs, "shape"))
                                               : emit_written(b, op, shape);
    }
    case SHAPE_OP_BROADCAST: return emit_list(b, broadcast_of(f, op, operands));
    case SHAPE_OP_COUNT_ELEMENTS:
      return emit_index(b, dims_product(known_shape(f, op, operands[0])));
    case SHAPE_OP_DIMENSION: break;
    default: return emit_arithmetic(b, op, meaning, operands, result_dtype(op));
  }
  int64_t axis = known_integer(f, op, operands[1]);
  require_of_op(op, axis >= 0 && axis < operands[0]->type->rank, "a dimension of its operand");
  return emit_index(b, operands[0]->type->dims[axis]);
}

ir_value **static_shape_op(frame *f, const ir_op *op, ir_value **operands) {
  const shape_op *meaning = shape_op_named(op->name);
  bool fits = op->result_count == 1 &&
              (meaning->operand_count < 0 || meaning->operand_count == op->operand_count);
  for (int i = 0; i < op->operand_count; i++) fits &= type_is_concrete(operands[i]->type);
  require_of_op(op, fits, "other operands or results");
  ir_value *result = emit_convert(f->b, emit_meaning(f, op, meaning, operands), result_dtype(op));
  return COPY_ARRAY(f->refiner->scratch, ir_value *, &result, 1);
}
