// Tensor cores multiply f16 or bf16, and sum in f32. `normalize` has converted the operands of such
// a dot to f32, so for a GPU they are converted back, through whatever has moved them since:
//
//   %0 = convert %a : f16 -> f32
//   %1 = convert %b : f16 -> f32       =>    %2 = transpose %b : f16
//   %2 = transpose %1 : f32                  %y = dot_general %a, %2 : (f16, f16) -> f32
//   %y = dot_general %0, %2 : f32
#include "compile/lower/lower.h"
#include "rewrite/replace.h"

enum { MOST_OPS = 64 };  // that are followed back from the two operands

// How many of an op's operands, from the first on, it takes its elements from without changing
// them.
static int moved_operands(const ir_op *op) {
  if (op->code == OP_PAD || op->code == OP_CONCATENATE) return op->operand_count;
  return opcode_is(op->code, VIEW) || op->code == OP_WINDOWS;
}

static scalar narrowed_element(const hilo_tensor *wide, int64_t i, hilo_dtype dtype) {
  return scalar_convert(HILO_F32, dtype, scalar_load(HILO_F32, wide->data, i));
}

typedef struct search {
  hilo_dtype dtype;
  int ops;
  bool found_convert;
} search;

// Whether the search's type is known to hold each element of `x` exactly.
static bool is_narrow(search *s, const ir_value *x) {
  const hilo_tensor *data = value_constant(x);
  for (int64_t i = 0; data && i < data->count; i++) {
    if (narrowed_element(data, i, s->dtype).re != ((const float *)data->data)[i]) return false;
  }
  if (data) return true;
  if (!x->op || ++s->ops > MOST_OPS) return false;
  if (x->op->code == OP_CONVERT)
    return s->found_convert = x->op->operands[0]->type->dtype == s->dtype;
  for (int k = 0; k < moved_operands(x->op); k++) {
    if (!is_narrow(s, x->op->operands[k])) return false;
  }
  return moved_operands(x->op);
}

// It is built in the block of `x`, so that no work moves into a loop.
static ir_value *narrowed(ir_builder *b, const ir_value *x, hilo_dtype dtype) {
  const ir_op *op = x->op;
  if (op->code == OP_CONVERT) return op->operands[0];
  ir_block *current = b->block;
  b->block = x->block;
  ir_value *result = NULL;
  const hilo_tensor *data = value_constant(x);
  if (data) {
    hilo_tensor *copy =
        arena_tensor(b->arena, (hilo_shape){dtype, data->shape.rank, data->shape.dims});
    for (int64_t i = 0; i < data->count; i++)
      scalar_store(dtype, copy->data, i, narrowed_element(data, i, dtype));
    result = emit_constant(b, type_tensor(b->arena, dtype, value_dims(x)), copy);
  } else {
    ir_value **operands = COPY_ARRAY(b->arena, ir_value *, op->operands, op->operand_count);
    for (int k = 0; k < moved_operands(op); k++) operands[k] = narrowed(b, operands[k], dtype);
    result = append_like(b, op, operands, dtype);
  }
  b->block = current;
  return result;
}

ir_value *with_narrow_operands(ir_builder *b, const ir_op *dot) {
  static const hilo_dtype kNarrow[] = {HILO_F16, HILO_BF16};
  ir_value *const *x = dot->operands;
  for (int i = 0; i < COUNT_OF(kNarrow) && x[0]->type->dtype == HILO_F32; i++) {
    search s = {.dtype = kNarrow[i]};
    if (!is_narrow(&s, x[0]) || !is_narrow(&s, x[1]) || !s.found_convert) continue;
    return append_like(
        b, dot, (ir_value *[]){narrowed(b, x[0], s.dtype), narrowed(b, x[1], s.dtype)}, HILO_F32);
  }
  return NULL;
}

ir_value *with_narrow_result(ir_builder *b, const ir_op *convert) {
  const ir_op *dot = defined_by(convert->operands[0], OP_DOT_GENERAL);
  hilo_dtype dtype = convert->results[0]->type->dtype;
  bool fits = dot && dot->results[0]->block == b->block && is_narrow_float(dtype) &&
              dot->operands[0]->type->dtype == dtype;
  return fits ? append_like(b, dot, dot->operands, dtype) : NULL;
}
