// The types of an op's results, from those of its operands.
#include <string.h>

#include "ir/rules/verify.h"
#include "transform/specialize/refiner.h"

static dims bitcast_shape(const ir_type *x, const ir_type *declared) {
  dims shape = type_dims(x);
  if (declared->rank > x->rank) dims_push(&shape, declared->dims[x->rank]);
  shape.count = declared->rank;
  return shape;
}

// One `?` takes what is left. Several take the operand's, in order, as in adding or dropping axes.
static dims reshaped_shape(const ir_op *op, const ir_type *x) {
  dims shape = value_dims(op->results[0]), open = dynamic_axes(shape);
  dims sizes = dims_take(type_dims(x), dynamic_axes(value_dims(op->operands[0])));
  int64_t known = dims_product(dims_take(shape, dims_others(open, shape.count)));
  if (open.count == 1 && known) sizes = DIMS(x->count / known);
  for (int i = 0; i < open.count && sizes.count == open.count; i++) {
    shape.at[open.at[i]] = sizes.at[i];
  }
  return shape;
}

static dims broadcast_shape(const ir_op *op, const ir_type *x) {
  dims shape = value_dims(op->results[0]), axes = attrs_dims(op->attrs, "broadcast_dimensions");
  for (int d = 0; d < axes.count; d++) {
    if (shape.at[axes.at[d]] == HILO_DYNAMIC) shape.at[axes.at[d]] = x->dims[d];
  }
  return shape;
}

static bool is_mark(const ir_op *call) {
  static const char *const kMarks[] = {"Sharding", "LayoutConstraint", "annotate_device_placement"};
  for (int i = 0; i < COUNT_OF(kMarks); i++) {
    if (!strcmp(name_of(call), kMarks[i])) return call->operand_count == 1;
  }
  return false;
}

// The rules of these ops check a result's type but cannot infer it.
static bool find_shape(frame *f, const ir_op *op, const ir_draft *draft, dims *out_shape) {
  if (op->result_count != 1 || op->results[0]->type->kind != TYPE_TENSOR) return false;
  if (!draft->operand_count || draft->operands[0]->type->kind != TYPE_TENSOR) return false;
  const ir_type *x = draft->operands[0]->type;
  switch (draft->code) {
    case OP_CONVERT:
    case OP_UNIFORM_QUANTIZE:
    case OP_UNIFORM_DEQUANTIZE: *out_shape = type_dims(x); return true;
    case OP_BITCAST_CONVERT: *out_shape = bitcast_shape(x, op->results[0]->type); return true;
    case OP_RESHAPE: *out_shape = reshaped_shape(op, x); return true;
    case OP_BROADCAST_IN_DIM: *out_shape = broadcast_shape(op, x); return true;
    case OP_RNG: *out_shape = known_shape(f, op, draft->operands[2]); return true;
    case OP_CUSTOM_CALL: *out_shape = type_dims(x); return is_mark(op);
    default: return false;
  }
}

static ir_types apply_rule(arena *a, const ir_op *op, const ir_draft *draft) {
  ir_op trial = {.code = draft->code,
                 .name = op->name,
                 .operands = (ir_value **)draft->operands,
                 .operand_count = draft->operand_count,
                 .regions = (ir_block **)draft->regions,
                 .region_count = draft->region_count,
                 .attrs = draft->attrs,
                 .location = op->location};
  return check_op(a, &trial, (ir_types){0});
}

const ir_type **infer_results(frame *f, const ir_op *op, const ir_draft *draft) {
  arena *a = f->b->arena;
  const ir_type **types = ir_types_of(f->refiner->scratch, op->results, op->result_count);
  if (!any_is_dynamic(op->results, op->result_count)) return types;
  dims shape = NO_DIMS;
  if (find_shape(f, op, draft, &shape)) {
    types[0] = type_with_shape(a, types[0], shape);
  } else {
    ir_types inferred = apply_rule(a, op, draft);
    for (int i = 0; i < op->result_count && inferred.count == op->result_count; i++) {
      // A contraction's element type is its own choice.
      bool is_tensor = types[i]->kind == TYPE_TENSOR && inferred.at[i]->kind == TYPE_TENSOR;
      types[i] =
          is_tensor ? type_with_shape(a, types[i], type_dims(inferred.at[i])) : inferred.at[i];
    }
  }
  for (int i = 0; i < op->result_count; i++) {
    if (!type_is_dynamic(types[i])) continue;
    fail_at(op->location, HILO_UNSUPPORTED, "nothing tells the size of result %d of %s, a %s", i,
            name_of(op), type_string(a, types[i]));
  }
  return types;
}
