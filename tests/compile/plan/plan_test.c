// What the plan must not waste. That its results are right is tested on random programs.
#include "compile/plan/plan.h"

#include <string.h>

#include "compile/lower/lower.h"
#include "support/programs.h"
#include "support/test.h"
#include "transform/passes.h"

// In the source, T is a large matrix, R one of its rows, C one number for each row, F and I
// scalars.
static plan *plan_text(arena *a, const char *source) {
  text whole = {.arena = a};
  text_printf(&whole,
              "!T = tensor<1024x512xf32>\n!R = tensor<1x512xf32>\n!C = tensor<1024xf32>\n"
              "!F = tensor<f32>\n!I = tensor<i32>\n%s",
              source);
  const hilo_module *module = parse_program(a, whole.data);
  module = lower(a, run_passes(a, module, module_entry(module, NULL), NULL));
  return make_plan(a, module->functions.at[0], 0);
}

// @main, whose loop of unknown length carries %t and runs `body`, which gives %next.
static const plan *plan_loop(arena *a, const char *body) {
  return plan_text(
      a, arena_printf(a,
                      "func.func @main(%%x: !T, %%n: !I) -> !T {\n"
                      "  %%zero = stablehlo.constant dense<0> : !I\n"
                      "  %%one = stablehlo.constant dense<1> : !I\n"
                      "  %%r:2 = stablehlo.while(%%i = %%zero, %%t = %%x) : !I, !T cond {\n"
                      "    %%go = stablehlo.compare LT, %%i, %%n : (!I, !I) -> tensor<i1>\n"
                      "    stablehlo.return %%go : tensor<i1>\n"
                      "  } do {\n"
                      "    %%j = stablehlo.add %%i, %%one : !I\n%s"
                      "    stablehlo.return %%j, %%next : !I, !T\n"
                      "  }\n"
                      "  return %%r#1 : !T\n"
                      "}",
                      body));
}

static int count_copies(const block_plan *block) {
  int count = 0;
  for (int i = 0; i < block->steps.count; i++) {
    const step *s = block->steps.at[i];
    count += s->copies.count;
    for (int r = 0; s->regions && r < s->op->region_count; r++)
      count += count_copies(s->regions[r]);
  }
  return count;
}

static const step *first_step(const plan *p, step_kind kind) {
  for (int i = 0; i < p->body->steps.count; i++) {
    if (p->body->steps.at[i]->kind == kind) return p->body->steps.at[i];
  }
  fail_msg("the plan has no step of kind %d", kind);
}

static const block_plan *loop_body(const plan *p) { return first_step(p, STEP_WHILE)->regions[1]; }

enum { ROW_BYTES = 512 * 4, MATRIX_BYTES = 1024 * ROW_BYTES };

ARENA_TEST(a_loop_that_writes_one_row_pays_for_one_row) {
  const plan *p = plan_loop(
      scratch,
      "%row = stablehlo.dynamic_slice %t, %i, %zero, sizes = [1, 512] : (!T, !I, !I) -> !R\n"
      "%new = stablehlo.tanh %row : !R\n"
      "%next = stablehlo.dynamic_update_slice %t, %new, %j, %zero : (!T, !R, !I, !I) -> !T\n");
  assert_int_equal(count_copies(loop_body(p)), 0);
  assert_in_range(p->workspace_bytes, 0, 2 * ROW_BYTES);
}

ARENA_TEST(a_read_written_after_an_update_moves_before_it) {
  const plan *p = plan_loop(
      scratch,
      "%ones = stablehlo.constant dense<1.0> : !R\n"
      "%first = stablehlo.dynamic_update_slice %t, %ones, %i, %zero : (!T, !R, !I, !I) -> !T\n"
      "%old = stablehlo.dynamic_slice %t, %i, %zero, sizes = [1, 512] : (!T, !I, !I) -> !R\n"
      "%next = stablehlo.dynamic_update_slice %first, %old, %j, %zero : (!T, !R, !I, !I) -> !T\n");
  assert_int_equal(count_copies(loop_body(p)), 0);
}

ARENA_TEST(a_branch_updates_a_carry_in_place) {
  const plan *p = plan_loop(
      scratch,
      "%next = \"stablehlo.case\"(%i) ({ stablehlo.return %t : !T }, {\n"
      "  %ones = stablehlo.constant dense<1.0> : !R\n"
      "  %u = stablehlo.dynamic_update_slice %t, %ones, %i, %zero : (!T, !R, !I, !I) -> !T\n"
      "  stablehlo.return %u : !T\n"
      "}) : (!I) -> !T\n");
  assert_int_equal(count_copies(loop_body(p)), 0);
  assert_int_equal(p->workspace_bytes, 0);
}

ARENA_TEST(a_carry_is_overwritten_if_it_can_be_and_else_swapped) {
  const plan *p = plan_loop(scratch, "%next = stablehlo.tanh %t : !T\n");
  assert_int_equal(p->workspace_bytes, 0);
  p = plan_loop(scratch, "%next = stablehlo.reverse %t, dims = [0] : !T\n");
  assert_int_equal(count_copies(loop_body(p)), 0);
  assert_int_equal(loop_body(p)->swaps.count, 1);
  assert_in_range(p->workspace_bytes, MATRIX_BYTES, MATRIX_BYTES + ROW_BYTES);
}

ARENA_TEST(rows_are_normalized_in_one_kernel_with_no_workspace) {
  const plan *p = plan_text(scratch,
                            "func.func @main(%x: !T) -> !T {\n"
                            "  %zero = stablehlo.constant dense<0.0> : !F\n"
                            "  %e = stablehlo.exponential %x : !T\n"
                            "  %s = stablehlo.reduce(%e init: %zero) applies stablehlo.add across "
                            "dimensions = [1] : (!T, !F) -> !C\n"
                            "  %b = stablehlo.broadcast_in_dim %s, dims = [0] : (!C) -> !T\n"
                            "  %y = stablehlo.divide %e, %b : !T\n"
                            "  return %y : !T\n"
                            "}");
  const fusion_group *group = first_step(p, STEP_STAGE)->group;
  assert_int_equal(group->stages.count, p->body->steps.count - 1);
  assert_int_equal(p->workspace_bytes, 0);
  assert_in_range(group->scratch_bytes, ROW_BYTES, 32 * ROW_BYTES);
}

ARENA_TEST(a_transposed_product_and_its_activation_are_one_step) {
  const plan *p = plan_text(
      scratch,
      "!S = tensor<512x512xf32>\n"
      "func.func @main(%x: !T, %y: !T) -> !S {\n"
      "  %p = stablehlo.dot_general %x, %y, contracting_dims = [0] x [0] : (!T, !T) -> !S\n"
      "  %t = stablehlo.transpose %p, dims = [1, 0] : (!S) -> !S\n"
      "  %a = stablehlo.tanh %t : !S\n"
      "  return %a : !S\n"
      "}");
  assert_int_equal(p->body->steps.count, 2);
  assert_int_equal(p->workspace_bytes, 0);
  assert_non_null(strstr(describe_step(scratch, first_step(p, STEP_MATMUL)), "dot_general"));
}

ARENA_TEST(a_long_chain_reuses_its_memory) {
  text source = {.arena = scratch};
  text_put(&source, "func.func @main(%v0: !T) -> !T {\n");
  for (int i = 0; i < 40; i++) {
    text_printf(
        &source,
        "%%e%d = stablehlo.tanh %%v%d : !T\n%%r%d = stablehlo.reverse %%e%d, dims = [0] : !T\n"
        "%%v%d = stablehlo.add %%e%d, %%r%d : !T\n",
        i, i, i, i, i + 1, i, i);
  }
  text_put(&source, "return %v40 : !T\n}");
  assert_in_range(plan_text(scratch, source.data)->workspace_bytes, MATRIX_BYTES,
                  2 * MATRIX_BYTES + ROW_BYTES);
}

// Divides each row of %x by a sum, which is over the same row of `summed`.
static const plan *plan_scaled_rows(arena *a, const char *summed) {
  plan *p = plan_text(
      a, arena_printf(a,
                      "func.func @main(%%x: !T) -> !T {\n"
                      "  %%zero = stablehlo.constant dense<0.0> : !F\n"
                      "  %%r = %s : !T\n"
                      "  %%s = stablehlo.reduce(%%r init: %%zero) applies stablehlo.add across "
                      "dimensions = [1] : (!T, !F) -> !C\n"
                      "  %%b = stablehlo.broadcast_in_dim %%s, dims = [0] : (!C) -> !T\n"
                      "  %%y = stablehlo.divide %%x, %%b : !T\n"
                      "  return %%y : !T\n"
                      "}",
                      summed));
  assert_int_equal(first_step(p, STEP_STAGE)->group->stages.count, 2);
  find_aliases(p);
  return p;
}

ARENA_TEST(a_kernel_may_overwrite_an_argument_if_each_task_reads_only_its_own_rows) {
  assert_int_equal(plan_scaled_rows(scratch, "stablehlo.reverse %x, dims = [1]")->aliases.count, 1);
  assert_int_equal(plan_scaled_rows(scratch, "stablehlo.reverse %x, dims = [0]")->aliases.count, 0);
}

ARENA_TEST(a_result_takes_the_spare_argument_that_is_marked_as_a_donor) {
  plan *p = plan_text(scratch,
                      "!S = tensor<512x512xf32>\n"
                      "func.func @main(%x: !S, %y: !S {jax.buffer_donor = true}) -> !S {\n"
                      "  %p = stablehlo.dot %x, %y : (!S, !S) -> !S\n"
                      "  %q = stablehlo.dot %p, %p : (!S, !S) -> !S\n"
                      "  return %q : !S\n"
                      "}");
  find_aliases(p);
  assert_int_equal(p->aliases.count, 1);
  assert_int_equal(p->aliases.at[0].argument, 1);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(a_loop_that_writes_one_row_pays_for_one_row),
      cmocka_unit_test(a_read_written_after_an_update_moves_before_it),
      cmocka_unit_test(a_branch_updates_a_carry_in_place),
      cmocka_unit_test(a_carry_is_overwritten_if_it_can_be_and_else_swapped),
      cmocka_unit_test(rows_are_normalized_in_one_kernel_with_no_workspace),
      cmocka_unit_test(a_transposed_product_and_its_activation_are_one_step),
      cmocka_unit_test(a_long_chain_reuses_its_memory),
      cmocka_unit_test(a_kernel_may_overwrite_an_argument_if_each_task_reads_only_its_own_rows),
      cmocka_unit_test(a_result_takes_the_spare_argument_that_is_marked_as_a_donor),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
