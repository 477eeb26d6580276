// The elementwise ops of MLIR's arith and math dialects, as StableHLO.
//
//   arith.divui %a, %b : i8   ->   convert<i8>(divide(convert<ui64>(convert<ui8>(%a)), ...))
//
// Integers are extended to 64 bits, with or without their sign as the op says, and the result is
// truncated. That serves every width, and i1 too, which is a number here but a boolean in
// StableHLO.
#include "rewrite/formula.h"
#include "transform/specialize/refiner.h"

static hilo_dtype unsigned_twin(hilo_dtype dtype) {
  return dtype == HILO_BOOL ? dtype : dtype_with(KIND_UNSIGNED, dtype_of(dtype)->bits);
}

static ir_value *extend(ir_builder *b, ir_value *x, bool is_unsigned) {
  hilo_dtype dtype = x->type->dtype;
  if (!dtype_is(dtype, KIND_BITS)) return x;
  if (is_unsigned) return emit_convert(b, emit_convert(b, x, unsigned_twin(dtype)), HILO_U64);
  x = emit_convert(b, x, HILO_I64);
  return dtype == HILO_BOOL ? emit_unary(b, OP_NEGATE, x) : x;
}

static ir_value *truncate_to(ir_builder *b, ir_value *x, hilo_dtype dtype) {
  if (dtype == HILO_BOOL) x = emit_binary(b, OP_AND, x, emit_full(b, x->type, 1));
  return emit_convert(b, x, dtype);
}

// A size that came from a division by zero would be refused much later, or not at all.
static void check_divisor(const ir_op *op, const ir_value *divisor) {
  require_of_op(op, dtype_is(divisor->type->dtype, KIND_BITS), "integers");
  const hilo_tensor *known = value_constant(divisor);
  for (int64_t i = 0; known && i < known->count; i++) {
    if (scalar_load(known->shape.dtype, known->data, i).u) continue;
    fail_at(op->location, HILO_INVALID, "with these sizes, %s divides by zero", op->name);
  }
}

// StableHLO's quotient is rounded toward zero, which is down if it is positive and else up.
static ir_value *round_quotient(term x, term y, bool up) {
  term rest = term_binary(OP_REMAINDER, x, y);
  term has_wrong_sense = term_compare(up ? COMPARE_EQ : COMPARE_NE, LT(x, 0), LT(y, 0));
  term step = term_convert(AND(has_wrong_sense, NE(rest, 0)), x.value->type->dtype);
  return term_binary(up ? OP_ADD : OP_SUBTRACT, DIV(x, y), step).value;
}

static ir_value *is_nan(ir_builder *b, ir_value *x) { return emit_compare(b, COMPARE_NE, x, x); }

// The predicates are eq and ne, then four signed orders, then the same four unsigned.
static ir_value *compare_integers(ir_builder *b, const ir_op *op, ir_value *x, ir_value *y) {
  static const comparison kOrders[] = {COMPARE_LT, COMPARE_LE, COMPARE_GT, COMPARE_GE};
  int64_t predicate = attrs_int(op->attrs, "predicate", -1);
  require_of_op(op, predicate >= 0 && predicate < 10, "a predicate");
  if (predicate < 2) return emit_compare(b, predicate ? COMPARE_NE : COMPARE_EQ, x, y);
  bool is_unsigned = predicate >= 6;
  return emit_compare(b, kOrders[(predicate - 2) % 4], extend(b, x, is_unsigned),
                      extend(b, y, is_unsigned));
}

// Two floats are equal, greater, less or unordered, and a predicate holds for some of these.
static ir_value *compare_floats(ir_builder *b, const ir_op *op, ir_value *x, ir_value *y) {
  static const char *const kHoldsFor[] = {"",   "=",  ">",   ">=", "<",   "<=",  "<>", "<=>",
                                          "=?", ">?", ">=?", "<?", "<=?", "<>?", "?",  "<=>?"};
  int64_t predicate = attrs_int(op->attrs, "predicate", -1);
  require_of_op(op, predicate >= 0 && predicate < COUNT_OF(kHoldsFor), "a predicate");
  ir_value *holds = emit_full(b, type_tensor(b->arena, HILO_BOOL, value_dims(x)), 0);
  for (const char *c = kHoldsFor[predicate]; *c; c++) {
    comparison order = *c == '<' ? COMPARE_LT : *c == '>' ? COMPARE_GT : COMPARE_EQ;
    holds = emit_binary(b, OP_OR, holds,
                        *c == '?' ? emit_binary(b, OP_OR, is_nan(b, x), is_nan(b, y))
                                  : emit_compare(b, order, x, y));
  }
  return holds;
}

// An op of one operand ignores `y`.
static ir_value *compute(ir_builder *b, const ir_op *op, const shape_op *meaning, ir_value *x,
                         ir_value *y) {
  switch (meaning->kind) {
    case SHAPE_OP_CONVERT: return x;
    case SHAPE_OP_CEILING_DIVISION: return round_quotient(term_of(b, x), term_of(b, y), true);
    case SHAPE_OP_FLOOR_DIVISION: return round_quotient(term_of(b, x), term_of(b, y), false);
    case SHAPE_OP_SKIP_NAN:
      return emit_binary(b, meaning->code, emit_select(b, is_nan(b, x), y, x),
                         emit_select(b, is_nan(b, y), x, y));
    default:
      return emit_op(b, meaning->code, (ir_value *[]){x, y}, op->operand_count, (ir_attrs){0},
                     NULL);
  }
}

ir_value *emit_arithmetic(ir_builder *b, const ir_op *op, const shape_op *meaning,
                          ir_value *const *operands, hilo_dtype dtype) {
  if (attrs_int(op->attrs, "roundingmode", 0)) {
    fail_at(op->location, HILO_UNSUPPORTED, "%s can only round to_nearest_even", op->name);
  }
  ir_value *x = operands[0], *y = operands[op->operand_count - 1];
  require_of_op(op, type_equal(x->type, y->type), "operands of one type");
  switch (meaning->kind) {
    case SHAPE_OP_COMPARE_INTEGERS: return compare_integers(b, op, x, y);
    case SHAPE_OP_COMPARE_FLOATS: return compare_floats(b, op, x, y);
    case SHAPE_OP_DIVISION:
    case SHAPE_OP_CEILING_DIVISION:
    case SHAPE_OP_FLOOR_DIVISION: check_divisor(op, y); break;
    default: break;
  }
  x = extend(b, x, meaning->is_unsigned);
  y = op->operand_count > 1 ? extend(b, y, meaning->is_unsigned) : x;
  ir_value *result = compute(b, op, meaning, x, y);
  if (!dtype_is(dtype, KIND_BITS)) return emit_convert(b, result, dtype);
  return truncate_to(b, emit_convert(b, result, meaning->is_unsigned ? HILO_U64 : HILO_I64), dtype);
}
