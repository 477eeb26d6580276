// Inlining, dead code, trip counts, and the order of the passes.
#include <stdlib.h>

#include "ir/geometry.h"
#include "rewrite/induction.h"
#include "support/outline.h"
#include "support/programs.h"
#include "support/test.h"
#include "transform/simplify/simplify.h"

// @main calls @f1 twice, which calls @f2 twice, and so on; the last one takes a sine.
static hilo_module *call_tree(arena *a, int depth) {
  text source = {.arena = a};
  for (int i = 0; i <= depth; i++) {
    text_printf(&source, "func.func @%s(%%x: tensor<f32>) -> tensor<f32> {\n",
                i ? arena_printf(a, "f%d", i) : "main");
    if (i == depth) {
      text_put(&source, "%z = stablehlo.sine %x : tensor<f32>\n");
    } else {
      text_printf(&source,
                  "%%y = call @f%d(%%x) : (tensor<f32>) -> tensor<f32>\n"
                  "%%z = call @f%d(%%y) : (tensor<f32>) -> tensor<f32>\n",
                  i + 1, i + 1);
    }
    text_put(&source, "return %z : tensor<f32> }\n");
  }
  return parse_program(a, source.data);
}

ARENA_TEST(calls_are_replaced_by_their_bodies) {
  const hilo_module *before = call_tree(scratch, 2);
  const hilo_module *after = inline_calls(scratch, before, module_entry(before, NULL));
  assert_int_equal(after->functions.count, 1);
  assert_string_equal(outline(scratch, module_entry(after, NULL)->body), "sine sine sine sine");
  assert_same_bits(scratch, before, after);
}

ARENA_TEST(a_program_too_large_to_inline_is_refused) {
  hilo_module *out = NULL;
  REQUIRE_ERROR(hilo_module_transform(call_tree(scratch, 80), NULL, NULL, &out),
                "more than 2000000 ops");
  assert_null(out);
}

ARENA_TEST(the_pipeline_stops_after_the_named_pass) {
  const hilo_module *module = call_tree(scratch, 2);
  hilo_module *out = NULL;
  REQUIRE_OK(hilo_module_transform(module, "f1", "resolve", &out));
  assert_string_equal(outline(scratch, module_entry(out, "f1")->body), "call call");
  hilo_module_release(out);
  REQUIRE_OK(hilo_module_transform(module, "f1", "inline", &out));
  assert_string_equal(outline(scratch, module_entry(out, "f1")->body), "sine sine");
  hilo_module_release(out);
  REQUIRE_ERROR(hilo_module_transform(module, NULL, "fuse", &out), "resolve, inline, collectives");
}

ARENA_TEST(dead_carries_and_results_go_but_effects_stay) {
  const hilo_module *before = parse_program(
      scratch,
      "func.func @main(%x: tensor<f32>, %i: tensor<i32>) -> tensor<f32> {\n"
      "  %zero = stablehlo.constant dense<0.0> : tensor<f32>\n"
      "  %w:4 = stablehlo.while(%n = %zero, %a = %x, %b = %x, %c = %x)\n"
      "      : tensor<f32>, tensor<f32>, tensor<f32>, tensor<f32> cond {\n"
      "    %end = stablehlo.constant dense<20.0> : tensor<f32>\n"
      "    %go = stablehlo.compare LT, %n, %end : (tensor<f32>, tensor<f32>) -> tensor<i1>\n"
      "    stablehlo.return %go : tensor<i1>\n"
      "  } do {\n"
      "    %m = stablehlo.exponential %n : tensor<f32>\n"
      "    %s = stablehlo.sine %b : tensor<f32>\n"
      "    %t = stablehlo.cosine %c : tensor<f32>\n"
      "    stablehlo.return %m, %s, %a, %t : tensor<f32>, tensor<f32>, tensor<f32>, tensor<f32>\n"
      "  }\n"
      "  %k:2 = \"stablehlo.case\"(%i) ({\n"
      "    stablehlo.return %w#1, %w#3 : tensor<f32>, tensor<f32>\n"
      "  }, {\n"
      "    %u = stablehlo.abs %x : tensor<f32>\n"
      "    stablehlo.return %u, %x : tensor<f32>, tensor<f32>\n"
      "  }) : (tensor<i32>) -> (tensor<f32>, tensor<f32>)\n"
      "  return %k#1 : tensor<f32>\n"
      "}\n"
      "func.func private @checks(%zero: tensor<f32>, %i: tensor<i32>) {\n"
      "  %v = \"stablehlo.case\"(%i) ({\n"
      "    %u = stablehlo.tanh %zero : tensor<f32>\n"
      "    check.expect_eq %u, %zero : tensor<f32>\n"
      "    stablehlo.return %u : tensor<f32>\n"
      "  }) : (tensor<i32>) -> tensor<f32>\n"
      "  return\n"
      "}");
  const hilo_module *after = remove_dead_code(scratch, before);
  assert_string_equal(outline(scratch, module_entry(after, NULL)->body),
                      "while:2{compare}{exponential cosine} case:1{}{}");
  assert_string_equal(outline(scratch, module_entry(after, "checks")->body),
                      "case:0{tanh expect_eq}");
  assert_same_bits(scratch, before, after);
}

// The trips that an i8 counter makes; -1 if it wraps around or never stops.
static int count_by_running(int start, int step, int limit, int direction, bool limit_first) {
  for (int i = start, trips = 0; i >= INT8_MIN && i <= INT8_MAX && trips <= 256;
       i += step, trips++) {
    int x = limit_first ? limit : i, y = limit_first ? i : limit;
    bool holds[] = {x == y, x != y, (x < y), x <= y, (x > y), x >= y};
    if (!holds[direction]) return trips;
  }
  return -1;
}

static const ir_op *counting_loop(arena *a, int start, int step, int limit, int direction,
                                  bool limit_first) {
  const hilo_module *module = parse_program(
      a,
      arena_printf(a,
                   "func.func @main() {\n"
                   "  %%start = stablehlo.constant dense<%d> : tensor<i8>\n"
                   "  %%step = stablehlo.constant dense<%d> : tensor<i8>\n"
                   "  %%limit = stablehlo.constant dense<%d> : tensor<i8>\n"
                   "  %%w = stablehlo.while(%%n = %%start) : tensor<i8> cond {\n"
                   "    %%go = stablehlo.compare %s, %s : (tensor<i8>, tensor<i8>) -> tensor<i1>\n"
                   "    stablehlo.return %%go : tensor<i1>\n"
                   "  } do {\n"
                   "    %%m = stablehlo.%s %%n, %%step : tensor<i8>\n"
                   "    stablehlo.return %%m : tensor<i8>\n"
                   "  }\n"
                   "  return\n"
                   "}",
                   start, abs(step), limit, comparison_name((comparison)direction),
                   limit_first ? "%limit, %n" : "%n, %limit", step < 0 ? "subtract" : "add"));
  return module_entry(module, NULL)->body->last;
}

ARENA_TEST(trip_counts_match_running_the_loop) {
  static const int kEnds[] = {-128, -7, 0, 5, 127}, kSteps[] = {-3, -1, 0, 1, 6};
  for (int pair = 0; pair < 25; pair++) {
    int start = kEnds[pair / 5], limit = kEnds[pair % 5];
    for (int s = 0; s < COUNT_OF(kSteps); s++) {
      for (int test = 0; test < 12; test++) {
        const ir_op *loop = counting_loop(scratch, start, kSteps[s], limit, test / 2, test % 2);
        assert_int_equal(loop_trip_count(loop),
                         count_by_running(start, kSteps[s], limit, test / 2, test % 2));
      }
    }
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(calls_are_replaced_by_their_bodies),
      cmocka_unit_test(a_program_too_large_to_inline_is_refused),
      cmocka_unit_test(the_pipeline_stops_after_the_named_pass),
      cmocka_unit_test(dead_carries_and_results_go_but_effects_stay),
      cmocka_unit_test(trip_counts_match_running_the_loop),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
