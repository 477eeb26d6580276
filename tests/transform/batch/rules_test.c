// Each op, with each choice of mapped arguments, against the op run element by element.
#include <stdlib.h>
#include <string.h>

#include "rewrite/replace.h"
#include "support/agreement.h"
#include "support/batches.h"
#include "support/programs.h"
#include "support/test.h"
#include "transform/batch/batch.h"

enum { SIZE = 3, MOST_ARGUMENTS = 4 };

// Whole numbers from -2 to 5, so that sums are exact and some indices are out of range. Square
// matrices are positive definite.
static hilo_tensor *some_tensor(arena *a, const ir_type *type, unsigned short *seed) {
  hilo_tensor *t = arena_tensor(a, type_shape(type));
  int64_t side = type->rank == 2 && type->dims[0] == type->dims[1] ? type->dims[0] : 0;
  for (int64_t i = 0; i < t->count; i++) {
    int64_t n = nrand48(seed) % 8 - 2 + (side && i % (side + 1) == 0 ? 20 : 0);
    if (type->dtype == HILO_BOOL) n &= 1;
    scalar_store(type->dtype, t->data, i, scalar_convert(HILO_I64, type->dtype, (scalar){.i = n}));
  }
  return t;
}

static void require_equal(arena *a, const hilo_module *batched, hilo_tensor *const *arguments,
                          hilo_tensor *const *expected) {
  hilo_tensor **actual = evaluate_main(a, batched, arguments);
  for (int i = 0; i < module_entry(batched, NULL)->body->result_count; i++) {
    hilo_shape want = expected[i]->shape, got = actual[i]->shape;
    if (!dims_equal(dims_from(want.dims, want.rank), dims_from(got.dims, got.rank)) ||
        memcmp(expected[i]->data, actual[i]->data, hilo_tensor_size(actual[i])) != 0) {
      fail_msg("result %d is wrong in\n%s", i, print_program(a, batched));
    }
  }
}

// Returns the program with every argument mapped.
static const hilo_module *check_all_mappings(arena *a, const hilo_module *module) {
  const ir_block *body = module_entry(module, NULL)->body;
  int count = body->argument_count, axes[MOST_ARGUMENTS];
  assert_in_range(count, 0, MOST_ARGUMENTS);
  unsigned short seed[3] = {4, 5, 6};
  const hilo_module *batched = NULL;
  for (int mapped = 0; mapped < 1 << count; mapped++) {
    hilo_tensor **inputs[SIZE], **outputs[SIZE];
    for (int e = 0; e < SIZE; e++) {
      inputs[e] = NEW_ARRAY(a, hilo_tensor *, count);
      for (int i = 0; i < count; i++) {
        axes[i] = mapped >> i & 1 ? -(i % 2) : HILO_NOT_MAPPED;
        inputs[e][i] = e && axes[i] == HILO_NOT_MAPPED
                           ? inputs[0][i]
                           : some_tensor(a, body->arguments[i]->type, seed);
      }
      outputs[e] = evaluate_main(a, module, inputs[e]);
    }
    hilo_tensor **arguments = stack_lists(a, inputs, SIZE, axes, count);
    hilo_tensor **expected = stack_lists(a, outputs, SIZE, NULL, body->result_count);
    batched = batch_program(a, module, SIZE, axes, NULL);
    require_equal(a, batched, arguments, expected);
    require_equal(a, expand_batched_calls(a, batched, module_entry(batched, NULL)), arguments,
                  expected);
    const hilo_module *empty = batch_program(a, module, 0, axes, NULL);
    assert_int_equal(evaluate_main(a, empty, sample_arguments(a, empty))[0]->count, 0);
  }
  return batched;
}

static hilo_module *read_cases(arena *a, const char *name) {
  const char *path = arena_printf(a, "%s/tests/transform/batch/%s", SOURCE_ROOT, name);
  return parse_program(a, read_program_text(a, path));
}

// A module whose entry is the public function number `index`; NULL if that one is private.
static hilo_module *one_case(arena *a, const hilo_module *cases, int index) {
  if (!cases->functions.at[index]->is_public) return NULL;
  hilo_module *module = module_new(a, cases);
  for (int i = 0; i < cases->functions.count; i++) {
    if (i == index || !cases->functions.at[i]->is_public) {
      module_add_function(module, cases->functions.at[i]);
    }
  }
  return module;
}

static bool batches_without_a_loop(arena *a, const hilo_module *module) {
  return !module_has_opcode(check_all_mappings(a, module), OP_WHILE);
}

ARENA_TEST(straight_line_ops_need_no_loop) {
  const hilo_module *cases = read_cases(scratch, "ops.mlir");
  for (int i = 0; i < cases->functions.count; i++) {
    const hilo_module *module = one_case(scratch, cases, i);
    if (module && !batches_without_a_loop(scratch, module)) {
      fail_msg("@%s runs in a loop", cases->functions.at[i]->name);
    }
  }
}

ARENA_TEST(control_flow_follows_each_element) {
  const hilo_module *cases = read_cases(scratch, "control.mlir");
  for (int i = 0; i < cases->functions.count; i++) {
    const hilo_module *module = one_case(scratch, cases, i);
    if (module) check_all_mappings(scratch, module);
  }
}

enum { ANY = -1 };

static const struct {
  int operand_count;
  unsigned kinds;
} kSignatures[OPCODE_COUNT] = {
#define OP(id, name, operands, regions, syntax, rule, kinds, traits) {operands, KIND_##kinds},
#include "ir/ops.def"
};

// An op that the files lack must be an elementwise one without attributes, and is tried here.
ARENA_TEST(every_runnable_op_is_covered) {
  const hilo_module *ops = read_cases(scratch, "ops.mlir");
  const hilo_module *control = read_cases(scratch, "control.mlir");
  for (ir_opcode code = 0; code < OPCODE_COUNT; code++) {
    if (opcode_is(code, NOT_RUN | SHORTHAND | INTERNAL | EFFECTS) || code == OP_CUSTOM_CALL)
      continue;
    if (module_has_opcode(ops, code) || module_has_opcode(control, code)) continue;
    if (!opcode_is(code, ELEMENTWISE)) fail_msg("no case has %s", opcode_name(code));
    hilo_dtype dtype = kSignatures[code].kinds & KIND_FLOAT ? HILO_F32 : HILO_I32;
    assert_true(batches_without_a_loop(
        scratch, elementwise_program(scratch, opcode_name(code), kSignatures[code].operand_count,
                                     dtype, 4)));
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(straight_line_ops_need_no_loop),
      cmocka_unit_test(control_flow_follows_each_element),
      cmocka_unit_test(every_runnable_op_is_covered),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
