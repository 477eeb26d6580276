// Programs of kinds that the random ones seldom reach, held to the reference evaluator.
#include "compile/compile.h"
#include "hilo/hilo.h"
#include "support/agreement.h"
#include "support/batches.h"
#include "support/programs.h"
#include "support/test.h"

static compiled_code compile_for(arena *a, const hilo_module *module, const char *processor) {
  target t;
  REQUIRE_OK(target_named(processor, &t));
  return compile_native(&(pipeline){.arena = a, .module = module}, &t, CODE_LLVM, 1);
}

// The limit is on the text that goes to LLVM.
static void require_right_and_short(arena *a, const char *source, size_t most_bytes) {
  const hilo_module *module = parse_program(a, source);
  assert_in_range(compile_for(a, module, "x86-64-v3").size, 1, most_bytes);
  hilo_tensor **arguments = sample_arguments(a, module);
  const hilo_tensor *want = evaluate_main(a, module, arguments)[0];
  assert_memory_equal(run_on_cpu(a, module, arguments)[0]->data, want->data,
                      hilo_tensor_size(want));
}

ARENA_TEST(rows_too_long_for_a_grid_of_lanes_still_compile) {
  for (int depth = 96; depth <= 128; depth += 4) {
    const char *source = arena_printf(
        scratch,
        "!X = tensor<%dx60xf32>\n!R = tensor<60x60xf32>\n"
        "func.func @main(%%x: !X) -> !R {\n"
        "  %%r = stablehlo.dot_general %%x, %%x, contracting_dims = [0] x [0] : (!X, !X) -> !R\n"
        "  return %%r : !R\n}",
        depth);
    assert_true(compile_for(scratch, parse_program(scratch, source), "x86-64-v4").size > 0);
  }
}

ARENA_TEST(a_tree_of_short_sums_is_not_unrolled_whole) {
  enum { LEVELS = 12 };
  text t = {.arena = scratch};
  text_printf(&t,
              "func.func @main(%%v%d: tensor<%dxi32>) -> tensor<32xi32> {\n"
              "  %%zero = stablehlo.constant dense<0> : tensor<i32>\n",
              LEVELS, 32 << LEVELS);
  for (int i = LEVELS - 1; i >= 0; i--) {
    int n = 32 << i;
    text_printf(&t,
                "  %%p%d = stablehlo.reshape %%v%d : (tensor<%dxi32>) -> tensor<%dx2xi32>\n"
                "  %%v%d = stablehlo.reduce(%%p%d init: %%zero) applies stablehlo.add across "
                "dimensions = [1] : (tensor<%dx2xi32>, tensor<i32>) -> tensor<%dxi32>\n",
                i, i + 1, 2 * n, n, i, i, n, n);
  }
  text_printf(&t, "  return %%v0 : tensor<32xi32>\n}");
  require_right_and_short(scratch, t.data, 500000);
}

ARENA_TEST(gathers_that_give_the_next_indices_do_not_multiply) {
  enum { GATHERS = 14 };
  text t = {.arena = scratch};
  text_printf(&t,
              "!X = tensor<4x5xi32>\n!V = tensor<32x2xi32>\n"
              "func.func @main(%%x: !X, %%v0: !V) -> !V {\n");
  for (int i = 0; i < GATHERS; i++) {
    text_printf(&t,
                "  %%v%d = \"stablehlo.gather\"(%%x, %%v%d) {dimension_numbers = "
                "#stablehlo.gather<offset_dims = [1], collapsed_slice_dims = [0], "
                "start_index_map = [0, 1], index_vector_dim = 1>, "
                "slice_sizes = array<i64: 1, 2>} : (!X, !V) -> !V\n",
                i + 1, i);
  }
  text_printf(&t, "  return %%v%d : !V\n}", GATHERS);
  require_right_and_short(scratch, t.data, 500000);
}

// There are 2^64 ways back from the outer branch's result, and none leads out of it.
ARENA_TEST(a_long_run_of_branches_within_a_branch_is_planned) {
  enum { BRANCHES = 64 };
  text t = {.arena = scratch};
  text_printf(&t,
              "!V = tensor<100xf32>\n!U = tensor<3xf32>\n!I = tensor<i32>\n"
              "func.func @main(%%x: !V, %%y: !U, %%i: !I) -> !V {\n"
              "  %%r = \"stablehlo.case\"(%%i) ({ stablehlo.return %%x : !V }, {\n"
              "    %%v0 = stablehlo.negate %%x : !V\n");
  for (int i = 0; i < BRANCHES; i++) {
    text_printf(&t,
                "    %%v%d = \"stablehlo.case\"(%%i) ({ stablehlo.return %%v%d : !V }, {\n"
                "      %%u = stablehlo.dynamic_update_slice %%v%d, %%y, %%i : (!V, !U, !I) -> !V\n"
                "      stablehlo.return %%u : !V }) : (!I) -> !V\n",
                i + 1, i, i);
  }
  text_printf(&t, "    stablehlo.return %%v%d : !V }) : (!I) -> !V\n  return %%r : !V\n}",
              BRANCHES);
  require_right_and_short(scratch, t.data, 500000);
}

// The loop would never end for a zero, which takes the other branch.
ARENA_TEST(a_loop_in_a_region_runs_only_where_its_branch_is_taken) {
  require_right_and_short(
      scratch,
      "!I = tensor<i32>\n!X = tensor<40x30xi32>\n!R = tensor<30xi32>\n"
      "func.func @main(%x: !X, %init: !I) -> !R {\n"
      "  %r = \"stablehlo.reduce\"(%x, %init) ({ ^bb0(%sum: !I, %step: !I):\n"
      "    %next = \"stablehlo.case\"(%step) ({ stablehlo.return %sum : !I }, {\n"
      "      %w:2 = stablehlo.while(%n = %sum, %i = %step) : !I, !I cond {\n"
      "        %end = stablehlo.constant dense<50> : !I\n"
      "        %go = stablehlo.compare LT, %i, %end : (!I, !I) -> tensor<i1>\n"
      "        stablehlo.return %go : tensor<i1>\n"
      "      } do {\n"
      "        %m = stablehlo.add %n, %i : !I\n"
      "        %j = stablehlo.add %i, %step : !I\n"
      "        stablehlo.return %m, %j : !I, !I\n"
      "      }\n"
      "      stablehlo.return %w#0 : !I }) : (!I) -> !I\n"
      "    stablehlo.return %next : !I\n"
      "  }) {dimensions = array<i64: 0>} : (!X, !I) -> !R\n"
      "  return %r : !R\n}",
      500000);
}

static void add_hashed_counter(hilo_builder *b, void *key, const hilo_value *in, hilo_value *out) {
  hilo_value mixed = *(const hilo_value *)key;
  for (int i = 0; i < 3; i++) mixed = hilo_random_fold_in(b, mixed, in[1]);
  out[0] = hilo_xor(b, in[0], hilo_random_bits(b, mixed, HILO_U32, HILO_NO_DIMS));
}

// LLVM's analysis of loops does not end on this, unless the hash's sums are hidden from it.
ARENA_TEST(a_hash_of_the_loop_counter_compiles) {
  hilo_builder *b = hilo_builder_create();
  hilo_value key = hilo_argument(b, "key", HILO_U32, HILO_DIMS(2));
  hilo_value total = hilo_full(b, HILO_U32, HILO_NO_DIMS, 0);
  hilo_for(b, hilo_integer(b, 0), hilo_integer(b, 50), add_hashed_counter, &key, &total, 1, &total);
  hilo_module *module = NULL;
  REQUIRE_OK(hilo_builder_finish(b, &total, 1, &module));
  const char *source = print_program(scratch, module);
  hilo_module_release(module);
  require_right_and_short(scratch, source, 500000);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(a_hash_of_the_loop_counter_compiles),
      cmocka_unit_test(rows_too_long_for_a_grid_of_lanes_still_compile),
      cmocka_unit_test(a_tree_of_short_sums_is_not_unrolled_whole),
      cmocka_unit_test(gathers_that_give_the_next_indices_do_not_multiply),
      cmocka_unit_test(a_long_run_of_branches_within_a_branch_is_planned),
      cmocka_unit_test(a_loop_in_a_region_runs_only_where_its_branch_is_taken),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
