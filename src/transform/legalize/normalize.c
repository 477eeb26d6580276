// The pass `normalize`: canonicalization. Where StableHLO and CHLO have several ways to say a
// thing, it leaves one, so that later passes know fewer ops. legalize.h lists what is gone
// afterwards.
//
//   %y = clamp %lo, %x, %hi       ->   %0 = maximum %x, broadcast_in_dim(%lo)
//   %z = chlo.square %y                %y = minimum %0, broadcast_in_dim(%hi)
//                                      %z = multiply %y, %y
//
// Tuples go by scalar replacement: a loop that carried a tuple carries its members.
#include "rewrite/flatten.h"
#include "transform/decompose/decompose.h"
#include "transform/decompose/functions.h"
#include "transform/decompose/map.h"
#include "transform/legalize/legalize.h"
#include "transform/simplify/simplify.h"

// Tuples and control flow

static void take_member(ir_builder *b, const ir_op *op, ir_value **out_results) {
  (void)b;
  out_results[0] = op->operands[0]->op->operands[attrs_int(op->attrs, "index", 0)];
}

// Ops with effects keep their order anyway, so after_all becomes a fresh token.
static void make_token(ir_builder *b, const ir_op *op, ir_value **out_results) {
  out_results[0] = emit_placeholder(b, op->results[0]->type);
}

static replacement *choose_for_tuples(const ir_op *op) {
  switch (op->code) {
    case OP_AFTER_ALL: return make_token;
    case OP_GET_TUPLE_ELEMENT: return defined_by(op->operands[0], OP_TUPLE) ? take_member : NULL;
    case OP_WHILE:
    case OP_CASE:
    case OP_OPTIMIZATION_BARRIER:
    case OP_CUSTOM_CALL: return op_touches(op, COMPOUND_TUPLE) ? pass_tuple_members : NULL;
    default: return NULL;
  }
}

static void if_to_case(ir_builder *b, const ir_op *op, ir_value **out_results) {
  ir_value *index = emit_convert(b, op->operands[0], HILO_I32);
  ir_block *branches[] = {op->regions[1], op->regions[0]};
  ir_draft draft = ir_draft_of(b->arena, op);
  draft.code = OP_CASE;
  draft.operands = &index;
  draft.regions = branches;
  replace_by(b, &draft, out_results);
}

// Elementwise ops

// An operand that may be a scalar, in the shape of the result.
static ir_value *whole_operand(ir_builder *b, const ir_op *op, int index) {
  ir_value *x = op->operands[index];
  return emit_broadcast(b, x, value_dims(op->results[0]), dims_range(0, x->type->rank));
}

static void broadcast_predicate(ir_builder *b, const ir_op *op, ir_value **out_results) {
  out_results[0] = emit_select(b, whole_operand(b, op, 0), op->operands[1], op->operands[2]);
}

static void clamp_to_extrema(ir_builder *b, const ir_op *op, ir_value **out_results) {
  ir_value *raised = emit_binary(b, OP_MAXIMUM, op->operands[1], whole_operand(b, op, 0));
  out_results[0] = emit_binary(b, OP_MINIMUM, raised, whole_operand(b, op, 2));
}

static bool is_expanded(ir_opcode code) {
  return opcode_is(code, ELEMENTWISE) && opcode_cost(code) == EXPANDED;
}

static void rename_tan(ir_builder *b, const ir_op *op, ir_value **out_results) {
  out_results[0] = emit_unary(b, OP_TAN, op->operands[0]);
}

// Floats of 8 bits and fewer may lack a zero, a sign or an infinity, which other passes count on.
// So they are only moved, converted and compared, and all their arithmetic is done in a wider type.
static bool computes_tiny_floats(const ir_op *op) {
  if (!opcode_is(op->code, ELEMENTWISE) || !is_tiny_float(op->results[0]->type->dtype))
    return false;
  return op->code != OP_CONVERT && op->code != OP_SELECT && op->code != OP_CLAMP &&
         op->code != OP_MAXIMUM && op->code != OP_MINIMUM && op->code != OP_NEXT_AFTER;
}

static void reduce_tiny_precision(ir_builder *b, const ir_op *op, ir_value **out_results) {
  hilo_dtype dtype = op->results[0]->type->dtype;
  int64_t exponent_bits = attrs_int(op->attrs, "exponent_bits", 0);
  if (exponent_bits >= dtype_of(dtype)->exponent_bits) exponent_bits = INT32_MAX;
  ir_attr exponent = {
      .name = "exponent_bits", .kind = ATTR_INT, .integer = exponent_bits, .type_name = "i32"};
  ir_op wide = *op;
  wide.attrs = ATTRS(exponent, *attrs_find(op->attrs, "mantissa_bits"));
  compute_in_working_dtype(b, &wide, out_results);
}

// Contractions and reductions

static void dot_to_dot_general(ir_builder *b, const ir_op *op, ir_value **out_results) {
  dims last = DIMS(op->operands[0]->type->rank - 1);
  ir_attrs axes = ATTRS(attr_dims(b->arena, "lhs_contracting_dimensions", last),
                        attr_dims(b->arena, "rhs_contracting_dimensions", DIMS(0)));
  out_results[0] = emit_op(b, OP_DOT_GENERAL, op->operands, 2, axes, op->results[0]->type);
}

static bool contracts_in_one_type(const ir_op *op) {
  hilo_dtype dtype = op->results[0]->type->dtype;
  return dtype == working_dtype(dtype) && op->operands[0]->type->dtype == dtype &&
         op->operands[1]->type->dtype == dtype;
}

// The element type in which the region of a reduction or a scatter sees an operand. Such an op has
// two operands for each result, and a scatter has its indices between the two groups.
static hilo_dtype combined_dtype(const ir_op *op, int operand) {
  int count = op->result_count, second_group = op->operand_count - count;
  if (operand < count) return op->results[operand]->type->dtype;
  if (operand < second_group) return op->operands[operand]->type->dtype;
  return op->results[operand - second_group]->type->dtype;
}

static bool combines_in_own_types(const ir_op *op) {
  for (int i = 0; i < op->operand_count; i++) {
    if (op->operands[i]->type->dtype != combined_dtype(op, i)) return false;
  }
  return true;
}

static void promote_combination(ir_builder *b, const ir_op *op, ir_value **out_results) {
  ir_value **operands = NEW_ARRAY(b->arena, ir_value *, op->operand_count);
  for (int i = 0; i < op->operand_count; i++) {
    operands[i] = emit_convert(b, op->operands[i], combined_dtype(op, i));
  }
  replace_as(b, op, op->code, operands, op->operand_count, op->attrs, out_results);
}

// The rest

// The comparator of a sort of (element, index) pairs that puts the largest element first.
static ir_block *emit_descending_order(ir_builder *b, hilo_dtype dtype) {
  const ir_type *element = type_tensor(b->arena, dtype, NO_DIMS);
  const ir_type *index = type_tensor(b->arena, HILO_I32, NO_DIMS);
  ir_block *region = ir_begin_block(b, (const ir_type *[]){element, element, index, index}, 4);
  ir_attrs order =
      ATTRS(attr_enum("comparison_direction", "GT"), attr_enum("compare_type", "TOTALORDER"));
  if (!dtype_is(dtype, KIND_FLOAT)) order.count = 1;
  ir_value *first = emit_op(b, OP_COMPARE, region->arguments, 2, order, NULL);
  return ir_end_block(b, &first, 1);
}

static void top_k_by_sorting(ir_builder *b, const ir_op *op, ir_value **out_results) {
  ir_value *x = op->operands[0];
  int axis = x->type->rank - 1;
  ir_value *indices = emit_iota(b, HILO_I32, value_dims(x), axis);
  ir_block *order = emit_descending_order(b, x->type->dtype);
  ir_value **sorted =
      emit_with_region(b, OP_SORT, (ir_value *[]){x, indices}, 2, order,
                       ATTRS(attr_int("dimension", axis), attr_bool("is_stable", true)));
  for (int i = 0; i < 2; i++) {
    out_results[i] = emit_slice_axis(b, sorted[i], axis, 0, op->results[0]->type->dims[axis]);
  }
}

static void fold_dimension_size(ir_builder *b, const ir_op *op, ir_value **out_results) {
  int64_t size = op->operands[0]->type->dims[attrs_int(op->attrs, "dimension", 0)];
  out_results[0] = emit_splat(b, op->results[0]->type, (scalar){.i = size});
}

static void refuse_check(ir_builder *b, const ir_op *op, ir_value **out_results) {
  (void)b, (void)out_results;
  fail_at(op->location, HILO_UNSUPPORTED, "%s runs only under `hilo check`", op->name);
}

static replacement *choose(const ir_op *op) {
  replacement *for_tuples = choose_for_tuples(op);
  if (for_tuples) return for_tuples;
  if (op->code == OP_FMA) return is_narrow_float(op->results[0]->type->dtype) ? expand_fma : NULL;
  if (computes_tiny_floats(op)) {
    return op->code == OP_REDUCE_PRECISION ? reduce_tiny_precision : compute_in_working_dtype;
  }
  switch (op->code) {
    case OP_IF: return if_to_case;
    case OP_MAP: return inline_map;
    case OP_SELECT:
      return op->operands[0]->type->rank < op->operands[1]->type->rank ? broadcast_predicate : NULL;
    case OP_CLAMP: return clamp_to_extrema;
    case OP_CHLO_TAN: return rename_tan;
    case OP_DOT: return dot_to_dot_general;
    case OP_DOT_GENERAL:
    case OP_CONVOLUTION: return contracts_in_one_type(op) ? NULL : compute_in_working_dtype;
    case OP_REDUCE:
    case OP_REDUCE_WINDOW:
    case OP_SCATTER: return combines_in_own_types(op) ? NULL : promote_combination;
    case OP_TOP_K: return top_k_by_sorting;
    case OP_GET_DIMENSION_SIZE: return fold_dimension_size;
    case OP_SHARDING_CONSTRAINT: return forward_operands;
    case OP_EXPECT_EQ:
    case OP_EXPECT_EQ_CONST:
    case OP_EXPECT_ALMOST_EQ:
    case OP_EXPECT_ALMOST_EQ_CONST:
    case OP_EXPECT_CLOSE: return refuse_check;
    default: return is_expanded(op->code) ? expand_function : NULL;
  }
}

static replacement *choose_for_derivatives(const ir_op *op) {
  bool has_rule = op->code == OP_FMA || op->code == OP_NEXT_AFTER || op->code == OP_ZETA ||
                  op->code == OP_POLYGAMMA || (is_expanded(op->code) && has_slope(op->code));
  return has_rule ? NULL : choose(op);
}

static hilo_module *normalize_with(arena *owner, const hilo_module *module,
                                   replacement_choice *choice) {
  hilo_module *normal = replace_ops(owner, seed_random_ops(owner, module), choice);
  bool has_leftovers =
      module_has_opcode(normal, OP_TUPLE) || module_has_opcode(normal, OP_CREATE_TOKEN);
  return has_leftovers ? remove_dead_code(owner, normal) : normal;
}

hilo_module *normalize(arena *owner, const hilo_module *module) {
  return normalize_with(owner, module, choose);
}

hilo_module *normalize_for_derivatives(arena *owner, const hilo_module *module) {
  return normalize_with(owner, module, choose_for_derivatives);
}
