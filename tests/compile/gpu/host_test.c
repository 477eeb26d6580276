// What stays on the host, what becomes one kernel, and batched calls.

#include <string.h>

#include "support/batches.h"
#include "support/gpu_runs.h"
#include "support/programs.h"
#include "support/test.h"

// Goes on while the counter, or the sum that it keeps, is below a limit.
static const char kLoop[] =
    "!v = tensor<$0xi32>\n"
    "!i = tensor<i32>\n"
    "func.func @main(%x: !v) -> (!v, !i) {\n"
    "  %zero = stablehlo.constant dense<0> : !i\n"
    "  %one = stablehlo.constant dense<1> : !i\n"
    "  %limit = stablehlo.constant dense<$2> : !i\n"
    "  %r:3 = stablehlo.while(%count = %zero, %v = %x, %sum = %zero) : !i, !v, !i cond {\n"
    "    %more = stablehlo.compare $3, %$1, %limit : (!i, !i) -> tensor<i1>\n"
    "    stablehlo.return %more : tensor<i1>\n"
    "  } do {\n"
    "    %next = stablehlo.add %count, %one : !i\n"
    "    %gain = stablehlo.broadcast_in_dim %next, dims = [] : (!i) -> !v\n"
    "    %turned = stablehlo.reverse %v, dims = [0] : !v\n"
    "    %w = stablehlo.add %turned, %gain : !v\n"
    "    %head = stablehlo.slice %w [0:1] : (!v) -> tensor<1xi32>\n"
    "    %first = stablehlo.reshape %head : (tensor<1xi32>) -> !i\n"
    "    %total = stablehlo.maximum %sum, %first : !i\n"
    "    stablehlo.return %next, %w, %total : !i, !v, !i\n"
    "  }\n"
    "  return %r#1, %r#2 : !v, !i\n"
    "}\n";

static gpu_run check(arena *a, const hilo_module *module) {
  return check_on_grid(a, module, sample_arguments(a, module), 0, EXACTLY);
}

ARENA_TEST(a_counted_loop_around_large_kernels_reads_nothing_back) {
  gpu_run run = check(scratch, PARSE_WITH(scratch, kLoop, "5000", "count", "21", "LT"));
  assert_int_equal(run.reads, 0);
  assert_in_range(run.launches, 21, 2 * 21 + 2);
}

ARENA_TEST(any_other_reads_its_condition) {
  gpu_run run = check(scratch, PARSE_WITH(scratch, kLoop, "5000", "sum", "54", "LT"));
  assert_int_equal(run.reads, 11);
}

ARENA_TEST(a_loop_over_small_tensors_is_one_launch) {
  static const char *const kSizes[] = {"3", "20", "1000"};
  for (int i = 0; i < COUNT_OF(kSizes); i++) {
    gpu_run run = check(scratch, PARSE_WITH(scratch, kLoop, kSizes[i], "sum", "54", "LT"));
    assert_true(run.launches == 1 && run.reads == 0 && run.copies == 0);
  }
}

ARENA_TEST(an_endless_loop_in_a_kernel_can_be_stopped) {
  static const char *const kSizes[] = {"3", "100"};
  for (int i = 0; i < COUNT_OF(kSizes); i++) {
    const hilo_module *module = PARSE_WITH(scratch, kLoop, kSizes[i], "sum", "0", "GE");
    gpu_run run = {.blocks = 1, .stopped = true};
    run_on_grid(scratch, compile_for_grid(scratch, module, 0), sample_arguments(scratch, module),
                &run);
    assert_int_equal(run.launches, 1);
  }
  const hilo_module *element = PARSE_WITH(scratch, kLoop, "100", "sum", "0", "GE");
  const hilo_module *batched = batch_program(scratch, element, 7, (int[]){0}, (int[]){0, 0});
  for (int threads = 8; threads <= 32; threads *= 4) {
    const gpu_program *program = compile_pipeline_for_grid(
        &(pipeline){.arena = scratch, .module = batched}, (gpu_options){.batch_threads = threads});
    gpu_run run = {.blocks = 2, .stopped = true};
    run_on_grid(scratch, program, sample_arguments(scratch, batched), &run);
    assert_int_equal(run.launches, 1);
  }
}

// All elements take the same trips, so vmap leaves no mark on the loop.
ARENA_TEST(a_loop_in_lockstep_is_taken_apart_again) {
  // The last two have as many elements in each problem as there are problems.
  static const char *const kSizes[] = {"20", "100", "300", "300"};
  for (int i = 0; i < COUNT_OF(kSizes); i++) {
    const hilo_module *element = PARSE_WITH(scratch, kLoop, kSizes[i], "count", "21", "LT");
    const hilo_module *batched =
        batch_program(scratch, element, 300, (int[]){i % 2}, (int[]){1 - i % 2, 0});
    assert_null(strstr(print_program(scratch, batched), "hilo.vmap"));
    assert_in_range(check(scratch, batched).launches, 1, 4);
  }
}

// A loop whose trips vary, around every op that has a kernel of its own. The last result is the
// same for all elements.
static const char kElement[] =
    "!m = tensor<17x17xf64>\n"
    "!f = tensor<f64>\n"
    "!i = tensor<i32>\n"
    "func.func @main(%trips: !i, %x: !m, %shared: !m) -> (!m, !m) {\n"
    "  %zero = stablehlo.constant dense<0> : !i\n"
    "  %one = stablehlo.constant dense<1> : !i\n"
    "  %nought = stablehlo.constant dense<0.0> : !f\n"
    "  %rows = stablehlo.iota dim = 0 : !m\n"
    "  %columns = stablehlo.iota dim = 1 : !m\n"
    "  %diagonal = stablehlo.compare EQ, %rows, %columns : (!m, !m) -> tensor<17x17xi1>\n"
    "  %large = stablehlo.constant dense<400.0> : !m\n"
    "  %r:2 = stablehlo.while(%left = %trips, %a = %x) : !i, !m cond {\n"
    "    %more = stablehlo.compare GT, %left, %zero : (!i, !i) -> tensor<i1>\n"
    "    stablehlo.return %more : tensor<i1>\n"
    "  } do {\n"
    "    %p = stablehlo.dot_general %a, %shared, contracting_dims = [1] x [0] : (!m, !m) -> !m\n"
    "    %definite = stablehlo.select %diagonal, %large, %p : tensor<17x17xi1>, !m\n"
    "    %l = stablehlo.cholesky %definite, lower = true : !m\n"
    "    %y = \"stablehlo.triangular_solve\"(%l, %a) {left_side = true, lower = true,\n"
    "        unit_diagonal = false, transpose_a = #stablehlo<transpose NO_TRANSPOSE>} : (!m, !m) "
    "-> !m\n"
    "    %sorted = \"stablehlo.sort\"(%y) ({\n"
    "    ^bb0(%c: !f, %d: !f):\n"
    "      %less = stablehlo.compare LT, %c, %d : (!f, !f) -> tensor<i1>\n"
    "      stablehlo.return %less : tensor<i1>\n"
    "    }) {dimension = 0 : i64} : (!m) -> !m\n"
    "    %sums = \"stablehlo.reduce_window\"(%sorted, %nought) ({\n"
    "    ^bb0(%c: !f, %d: !f):\n"
    "      %sum = stablehlo.add %c, %d : !f\n"
    "      stablehlo.return %sum : !f\n"
    "    }) {window_dimensions = array<i64: 1, 17>,\n"
    "        padding = dense<[[0, 0], [16, 0]]> : tensor<2x2xi64>} : (!m, !f) -> !m\n"
    "    %fewer = stablehlo.subtract %left, %one : !i\n"
    "    stablehlo.return %fewer, %sums : !i, !m\n"
    "  }\n"
    "  %twice = stablehlo.add %shared, %shared : !m\n"
    "  return %r#1, %twice : !m, !m\n"
    "}\n";

ARENA_TEST(a_batch_is_one_kernel_with_a_thread_group_for_each_element) {
  enum { KINDS = 4 };  // of element, which repeat
  static const int kArgumentAxes[] = {0, 0, HILO_NOT_MAPPED}, kResultAxes[] = {0, HILO_NOT_MAPPED};
  static const struct {
    int size, asked, in_block;  // the last two count threads
  } kCases[] = {{5, 0, 256}, {5, 32, 32}, {37, 8, 32}, {70, 1, 32}};
  const hilo_module *element = parse_program(scratch, kElement);
  hilo_tensor **inputs[KINDS], **outputs[KINDS];
  for (int k = 0; k < KINDS; k++) {
    inputs[k] = sample_arguments(scratch, element);
    *(int32_t *)inputs[k][0]->data = k % 3;
    *(double *)inputs[k][1]->data = k;
    outputs[k] = evaluate_main(scratch, element, inputs[k]);
  }
  for (int i = 0; i < COUNT_OF(kCases); i++) {
    int size = kCases[i].size;
    hilo_tensor ***given = NEW_ARRAY(scratch, hilo_tensor **, size),
                ***wanted = NEW_ARRAY(scratch, hilo_tensor **, size);
    for (int e = 0; e < size; e++) {
      given[e] = inputs[e % KINDS];
      wanted[e] = outputs[e % KINDS];
    }
    const hilo_module *batched = batch_program(scratch, element, size, kArgumentAxes, kResultAxes);
    const gpu_program *program =
        compile_pipeline_for_grid(&(pipeline){.arena = scratch, .module = batched},
                                  (gpu_options){.batch_threads = kCases[i].asked});
    hilo_tensor **arguments = stack_lists(scratch, given, size, kArgumentAxes, 3);
    gpu_run run = {.blocks = 3};
    require_close_results(batched, arguments, stack_lists(scratch, wanted, size, kResultAxes, 2),
                          run_on_grid(scratch, program, arguments, &run), (tolerance){64, 1});
    assert_int_equal(program->code.kernels.at[0].threads, kCases[i].in_block);
    assert_true(run.launches <= 2 && run.reads == 0);
  }
}

ARENA_TEST(a_batch_of_small_factorizations_is_one_launch) {
  static const char kSource[] =
      "!a = tensor<3x40x7x7xf64>\n"
      "!p = tensor<3x40x7xi32>\n"
      "func.func @main(%a: !a) -> (!a, !p) {\n"
      "  %r:3 = stablehlo.custom_call @lapack_dgetrf_ffi(%a) : (!a) -> (!a, !p, tensor<3x40xi32>)\n"
      "  return %r#0, %r#1 : !a, !p\n"
      "}\n";
  const hilo_module *module = parse_program(scratch, kSource);
  hilo_tensor **arguments = sample_arguments(scratch, module);
  gpu_run run = {.blocks = 2};
  hilo_tensor **found = run_on_grid(scratch, compile_for_grid(scratch, module, 0), arguments, &run);
  require_close_results(module, arguments, run_on_cpu(scratch, module, arguments), found,
                        (tolerance){256, 16});
  assert_int_equal(run.launches, 1);
}

ARENA_TEST(lu_needs_no_library_at_any_size) {
  static const char kSource[] =
      "func.func @main(%a: tensor<70x70xf64>) -> (tensor<70x70xf64>, tensor<70xi32>) {\n"
      "  %r:3 = stablehlo.custom_call @lapack_dgetrf_ffi(%a)\n"
      "      : (tensor<70x70xf64>) -> (tensor<70x70xf64>, tensor<70xi32>, tensor<i32>)\n"
      "  return %r#0, %r#1 : tensor<70x70xf64>, tensor<70xi32>\n"
      "}\n";
  const hilo_module *module = parse_program(scratch, kSource);
  hilo_tensor **arguments = sample_arguments(scratch, module);
  hilo_tensor **found = run_on_grid(scratch, compile_for_grid(scratch, module, 0), arguments,
                                    &(gpu_run){.blocks = 2});
  require_close_results(module, arguments, run_on_cpu(scratch, module, arguments), found,
                        (tolerance){256, 16});
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(a_counted_loop_around_large_kernels_reads_nothing_back),
      cmocka_unit_test(any_other_reads_its_condition),
      cmocka_unit_test(a_loop_over_small_tensors_is_one_launch),
      cmocka_unit_test(an_endless_loop_in_a_kernel_can_be_stopped),
      cmocka_unit_test(a_loop_in_lockstep_is_taken_apart_again),
      cmocka_unit_test(a_batch_is_one_kernel_with_a_thread_group_for_each_element),
      cmocka_unit_test(a_batch_of_small_factorizations_is_one_launch),
      cmocka_unit_test(lu_needs_no_library_at_any_size),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
