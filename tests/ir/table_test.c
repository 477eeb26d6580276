// Walks the op table, so that a new elementwise row fails here until everything knows the op.
#include <math.h>

#include "evaluate/numbers.h"
#include "rewrite/replace.h"
#include "support/agreement.h"
#include "support/batches.h"
#include "support/derivatives.h"
#include "support/test.h"
#include "transform/legalize/legalize.h"

typedef struct table_row {
  ir_opcode code;
  int operand_count;
  unsigned kinds;
} table_row;

static const table_row kRows[] = {
#define ELEMENT_OP(id, name, operands, syntax, rule, kinds, ...) {OP_##id, operands, KIND_##kinds},
#include "ir/ops.def"
};

static const ir_opcode kFunctions[] = {
#define FUNCTION(id, ...) OP_##id,
#include "ir/ops.def"
};

// NULL if the op does not take this type; and for the four ops that need more than operands of one
// type, which the random programs are full of.
static hilo_module *program_of(arena *a, table_row row, hilo_dtype dtype) {
  bool needs_more = row.code == OP_COMPARE || row.code == OP_CONVERT || row.code == OP_SELECT ||
                    row.code == OP_REDUCE_PRECISION;
  bool is_undefined = row.code == OP_REMAINDER && dtype == HILO_C128;
  if (needs_more || is_undefined || !dtype_is(dtype, row.kinds)) return NULL;
  return elementwise_program(a, opcode_name(row.code), row.operand_count, dtype, 40);
}

// Other tests measure accuracy. This bound only tells one function from another.
ARENA_TEST(each_op_runs_on_cpu_as_in_the_evaluator) {
  static const hilo_dtype kTypes[] = {HILO_I32, HILO_F64, HILO_C128};
  for (int i = 0; i < COUNT_OF(kRows); i++) {
    for (int t = 0; t < COUNT_OF(kTypes); t++) {
      hilo_module *program = program_of(scratch, kRows[i], kTypes[t]);
      if (!program) continue;
      hilo_tensor **arguments = sample_arguments(scratch, program);
      require_close_results(program, arguments, evaluate_main(scratch, program, arguments),
                            run_on_cpu(scratch, program, arguments),
                            (tolerance){.ulps = 1000, .floor = 1});
    }
  }
}

ARENA_TEST(each_op_on_floats_has_its_derivative) {
  for (int i = 0; i < COUNT_OF(kRows); i++) {
    ir_opcode code = kRows[i].code;
    hilo_module *program = program_of(scratch, kRows[i], HILO_F64);
    if (!program || code == OP_ZETA || code == OP_POLYGAMMA) continue;  // none by their order
    const ir_type *result = module_entry(program, NULL)->body->results[0]->type;
    bool is_flat = opcode_is(code, STEPWISE) || code == OP_SIGN || code == OP_IMAG ||
                   result->dtype == HILO_BOOL;
    bool has_tangents = require_derivatives(scratch, program, NULL, 1) > 0;
    if (has_tangents == is_flat) fail_msg("%s has the wrong derivative", opcode_name(code));
  }
}

ARENA_TEST(an_op_has_a_cost_if_it_reaches_the_compiler) {
  for (int i = 0; i < COUNT_OF(kRows); i++) {
    hilo_dtype dtype = kRows[i].kinds & KIND_FLOAT ? HILO_F32 : HILO_I32;
    hilo_module *program = program_of(scratch, kRows[i], dtype);
    if (!program) continue;
    bool remains = module_has_opcode(normalize(scratch, program), kRows[i].code);
    if (remains != (opcode_cost(kRows[i].code) > 0)) {
      fail_msg("%s has the wrong kind of cost", opcode_name(kRows[i].code));
    }
  }
}

TEST(a_function_is_unbounded_if_it_leaves_the_finite_numbers) {
  static const double kPoints[] = {-1e4, -2, -1, 0, 1, 2, 1e4};
  for (int i = 0; i < COUNT_OF(kFunctions); i++) {
    for (int k = 0; k < COUNT_OF(kPoints) && !opcode_is(kFunctions[i], UNBOUNDED); k++) {
      if (isfinite(function_value(kFunctions[i], kPoints[k]))) continue;
      fail_msg("%s is not finite at %g", opcode_name(kFunctions[i]), kPoints[k]);
    }
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(each_op_runs_on_cpu_as_in_the_evaluator),
      cmocka_unit_test(each_op_on_floats_has_its_derivative),
      cmocka_unit_test(an_op_has_a_cost_if_it_reaches_the_compiler),
      cmocka_unit_test(a_function_is_unbounded_if_it_leaves_the_finite_numbers),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
