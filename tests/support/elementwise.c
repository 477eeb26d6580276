#include "support/elementwise.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/integers.h"
#include "compile/math/arithmetic.h"
#include "evaluate/elements.h"
#include "evaluate/evaluate.h"
#include "ir/append/emit.h"
#include "support/native.h"
#include "support/test.h"

hilo_tensor *elementwise_vector(arena *a, hilo_dtype dtype, int64_t count) {
  int64_t length = round_up(count, ODD_LANES);
  return arena_tensor(a, (hilo_shape){dtype, 1, &length});
}

static const ir_op *op_of(arena *a, const elementwise_case *c) {
  const ir_type *types[3];
  dims shape = tensor_dims(c->operands[0]);
  int count = 0;
  for (; count < 3 && c->operands[count]; count++) {
    types[count] = type_tensor(a, c->operands[count]->shape.dtype, shape);
  }
  ir_builder b = ir_begin_function(module_new(a, NULL), "main", true, types, count);
  const ir_type *result = type_tensor(a, c->result, shape);
  return emit_op(&b, c->code, b.block->arguments, count, c->attrs, result)->op;
}

static void emit_loop(native_program *p, const elementwise_case *c, const ir_op *op, int lanes,
                      lir_node *out) {
  lir *l = &p->l;
  lir_node *end = lir_int(l, LIR_I64, c->operands[0]->count), *operands[3];
  lir_node *at = lir_begin_for(l, lir_int(l, LIR_I64, 0), end, lanes, NULL, 0);
  for (int i = 0; i < op->operand_count; i++) {
    hilo_dtype dtype = c->operands[i]->shape.dtype;
    lir_node *stored = lir_load(l, memory_type(dtype), lanes, native_argument(p, i), at, NULL);
    operands[i] = c->is_constant[i] ? element_constant(l, dtype, tensor_get(c->operands[i], 0))
                                    : from_memory_type(l, dtype, stored);
  }
  lir_node *result = to_memory_type(l, c->result, element_apply(l, op, operands));
  lir_store(l, lir_spread(l, result, lanes), out, at, NULL);
  lir_end_for(l, NULL);
}

hilo_tensor *elementwise_compiled(arena *a, const elementwise_case *c) {
  const ir_op *op = op_of(a, c);
  native_program *p = native_begin(a);
  emit_loop(p, c, op, 1, native_result(p, 0));
  emit_loop(p, c, op, ODD_LANES, native_result(p, 1));

  void *arguments[3];
  for (int i = 0; i < op->operand_count; i++) arguments[i] = c->operands[i]->data;
  hilo_tensor *scalars = elementwise_vector(a, c->result, c->operands[0]->count);
  hilo_tensor *vectors = elementwise_vector(a, c->result, c->operands[0]->count);
  void *results[] = {scalars->data, vectors->data};
  assert_int_equal(native_finish(p)(arguments, results, NULL, native_serial_context(a, 0)), 0);
  elementwise_expect_same(c, vectors, scalars);
  return vectors;
}

hilo_tensor *elementwise_evaluated(arena *a, const elementwise_case *c) {
  hilo_tensor *result;
  evaluate_op(a, op_of(a, c), c->operands, &result);
  return result;
}

static uint64_t bits_at(const hilo_tensor *t, int64_t at) {
  uint64_t bits = 0;
  size_t size = hilo_dtype_size(t->shape.dtype);
  memcpy(&bits, (const char *)t->data + (size_t)at * size, size);
  return bits;
}

static bool is_nan_at(const hilo_tensor *t, int64_t at) {
  return dtype_is(t->shape.dtype, KIND_FLOAT) && isnan(tensor_get(t, at).re);
}

void elementwise_expect_same(const elementwise_case *c, const hilo_tensor *found,
                             const hilo_tensor *expected) {
  for (int64_t at = 0; at < found->count; at++) {
    if (bits_at(found, at) == bits_at(expected, at)) continue;
    if (is_nan_at(found, at) && is_nan_at(expected, at)) continue;
    for (int i = 0; i < 3 && c->operands[i]; i++) {
      print_error("operand: %s 0x%" PRIx64 "\n", hilo_dtype_name(c->operands[i]->shape.dtype),
                  bits_at(c->operands[i], at));
    }
    fail_msg("%s gave %s 0x%" PRIx64 ", not 0x%" PRIx64, opcode_name(c->code),
             hilo_dtype_name(c->result), bits_at(found, at), bits_at(expected, at));
  }
}

uint64_t elementwise_random(uint64_t *state) {
  uint64_t halves[2];
  for (int i = 0; i < 2; i++) {
    *state = *state * 6364136223846793005U + 1;
    halves[i] = *state >> 32;
  }
  return halves[0] << 32 | halves[1];
}

void on_each_processor(arena *a, void (*run)(arena *a)) {
  run(a);
#ifdef __x86_64__
  if (getenv("HILO_CPU")) return;  // whoever set it asked for that processor alone
  setenv("HILO_CPU", "x86-64", 1);
  run(a);
  unsetenv("HILO_CPU");
#endif
}
