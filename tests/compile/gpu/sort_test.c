// Sorts and top-k on the simulated grid, at sizes that take each of their ways.
#include <stdlib.h>

#include "support/gpu_batches.h"
#include "support/programs.h"
#include "support/test.h"

static const int64_t kAllInOneBlock = (int64_t)1 << 40;

// Its words are the shape, the axis, the types of the keys and of the values, the comparator's
// result, and the slice that is returned, with its shape.
static const char kSort[] =
    "!k = tensor<$2>\n"
    "!v = tensor<$3>\n"
    "!b = tensor<i1>\n"
    "func.func @main(%k: tensor<$0x$2>, %v: tensor<$0x$3>) -> (tensor<$6x$2>, tensor<$6x$3>) {\n"
    "  %r:2 = \"stablehlo.sort\"(%k, %v) ({\n"
    "  ^bb0(%a: !k, %b: !k, %c: !v, %d: !v):\n"
    "    $4\n"
    "    stablehlo.return %p : !b\n"
    "  }) {dimension = $1 : i64, is_stable = true}\n"
    "      : (tensor<$0x$2>, tensor<$0x$3>) -> (tensor<$0x$2>, tensor<$0x$3>)\n"
    "  %x = stablehlo.slice %r#0 [$5] : (tensor<$0x$2>) -> tensor<$6x$2>\n"
    "  %y = stablehlo.slice %r#1 [$5] : (tensor<$0x$3>) -> tensor<$6x$3>\n"
    "  return %x, %y : tensor<$6x$2>, tensor<$6x$3>\n"
    "}\n";

static const char kUp[] = "%p = stablehlo.compare LT, %a, %b : (!k, !k) -> !b",
                  kDown[] = "%p = stablehlo.compare GT, %a, %b : (!k, !k) -> !b",
                  kTotal[] = "%p = stablehlo.compare LT, %a, %b, TOTALORDER : (!k, !k) -> !b",
                  kByBoth[] =
                      "%less = stablehlo.compare LT, %a, %b : (!k, !k) -> !b\n"
                      "%tie = stablehlo.compare EQ, %a, %b : (!k, !k) -> !b\n"
                      "%next = stablehlo.compare GT, %c, %d : (!v, !v) -> !b\n"
                      "%p = stablehlo.select %tie, %next, %less : !b, !b",
                  kWithoutKeys[] =
                      "%q = stablehlo.compare GE, %a, %b : (!k, !k) -> !b\n"
                      "%p = stablehlo.not %q : !b",
                  kInconsistent[] =
                      "%q = stablehlo.subtract %a, %b : !k\n"
                      "%p = stablehlo.compare LT, %q, %b : (!k, !k) -> !b";

typedef struct sort_case {
  int64_t outer, length, inner, kept;
  const char *key, *value, *comparator;
  int launches;
} sort_case;

static hilo_module *program_of(arena *a, const sort_case *c) {
  long outer = c->outer, length = c->length, inner = c->inner, kept = c->kept ? c->kept : length;
  const char *last = inner > 1 ? arena_printf(a, "x%ld", inner) : "";
  return PARSE_WITH(a, kSort, arena_printf(a, "%ldx%ld%s", outer, length, last), "1", c->key,
                    c->value, c->comparator,
                    arena_printf(a, "0:%ld, 0:%ld%s", outer, kept,
                                 inner > 1 ? arena_printf(a, ", 0:%ld", inner) : ""),
                    arena_printf(a, "%ldx%ld%s", outer, kept, last));
}

// Elements of any bits, and so with NaNs, of which every third repeats an earlier one.
static hilo_tensor **arguments_with_ties(arena *a, const hilo_module *module) {
  hilo_tensor **arguments = sample_arguments(a, module);
  unsigned short seed[3] = {7, 8, 9};
  for (int k = 0; k < 2; k++) {
    hilo_tensor *t = arguments[k];
    int64_t size = dtype_of(t->shape.dtype)->size;
    unsigned char *bytes = t->data;
    for (int64_t i = 0; i < t->count && t->shape.dtype != HILO_BOOL; i++) {
      int64_t earlier = i % 3 == 2 ? i - 1 - nrand48(seed) % (i < 40 ? i : 40) : -1;
      for (int64_t j = 0; j < size; j++)
        bytes[i * size + j] = earlier < 0 ? nrand48(seed) >> 8 : bytes[earlier * size + j];
    }
  }
  return arguments;
}

static void check_cases(arena *a, const sort_case *cases, int count, int64_t block_work) {
  for (int i = 0; i < count; i++) {
    const hilo_module *module = program_of(a, &cases[i]);
    gpu_run run = check_on_grid(a, module, arguments_with_ties(a, module), block_work, EXACTLY);
    assert_int_equal(run.launches, block_work == kAllInOneBlock ? 1 : cases[i].launches);
    if (block_work == kAllInOneBlock)
      check_in_batches(a, module, arguments_with_ties(a, module), EXACTLY);
  }
}

ARENA_TEST(rows_that_fit_a_block_take_one_launch) {
  static const sort_case kCases[] = {
      {700, 2, 1, 0, "i32", "i8", kUp, 1},         {300, 7, 1, 0, "f32", "i32", kTotal, 1},
      {70, 32, 1, 0, "bf16", "i32", kTotal, 1},    {5, 37, 11, 0, "i8", "i64", kDown, 1},
      {3, 1000, 1, 0, "f64", "i16", kTotal, 1},    {1, 4096, 1, 0, "ui32", "i32", kDown, 1},
      {9, 130, 1, 0, "i1", "i32", kUp, 1},         {4, 300, 1, 0, "i16", "i64", kByBoth, 1},
      {1, 77, 3, 0, "i8", "i32", kWithoutKeys, 1}, {40, 1, 1, 0, "i32", "i32", kUp, 2},
  };
  check_cases(scratch, kCases, COUNT_OF(kCases) - 1, 1);
  check_cases(scratch, kCases, COUNT_OF(kCases), kAllInOneBlock);
}

ARENA_TEST(one_thread_sorts_a_few_elements) {
  static const sort_case kCases[] = {{1, 29, 1, 0, "f32", "i32", kTotal, 1},
                                     {2, 13, 1, 0, "i8", "i32", kByBoth, 1},
                                     {1, 32, 1, 3, "i64", "i32", kDown, 1}};
  check_cases(scratch, kCases, COUNT_OF(kCases), 0);
}

ARENA_TEST(longer_rows_are_merged_across_tiles) {
  static const sort_case kCases[] = {
      {2, 4500, 1, 0, "i64", "i32", kDown, 4},
      {1, 4097, 2, 0, "ui64", "i8", kUp, 4},
      {1, 17000, 1, 0, "i8", "i64", kByBoth, 11},
  };
  check_cases(scratch, kCases, COUNT_OF(kCases), 1);
  check_cases(scratch, kCases, 1, kAllInOneBlock);
}

// Three launches for each digit; and two more where the elements are gathered afterwards.
ARENA_TEST(long_rows_with_keys_get_a_radix_sort) {
  static const sort_case kCases[] = {
      {1, 40001, 1, 0, "i8", "i32", kDown, 3},  {2, 4100, 1, 0, "bf16", "i16", kTotal, 6},
      {1, 4500, 1, 0, "f16", "i32", kTotal, 9}, {1, 16500, 1, 0, "f32", "i64", kTotal, 12},
      {1, 4100, 2, 0, "ui16", "i32", kUp, 8},   {3, 6144, 1, 0, "i1", "i32", kDown, 3},
      {1, 65600, 1, 0, "i64", "i64", kUp, 24},  {1, 600000, 1, 0, "i1", "i8", kUp, 3},
  };
  check_cases(scratch, kCases, COUNT_OF(kCases), 1);
}

ARENA_TEST(top_k_keeps_only_the_least_of_each_tile) {
  static const sort_case kCases[] = {
      {90, 33, 1, 3, "i32", "i32", kDown, 1},     {3, 9000, 1, 5, "f32", "i32", kTotal, 2},
      {2, 5000, 1, 100, "i8", "i32", kUp, 2},     {1, 20000, 1, 1000, "i64", "i32", kDown, 3},
      {2, 4200, 1, 20, "i16", "i32", kByBoth, 2}, {5, 1000, 1, 1, "f64", "i32", kTotal, 1},
  };
  check_cases(scratch, kCases, COUNT_OF(kCases), 1);
  check_cases(scratch, kCases, 3, kAllInOneBlock);
}

ARENA_TEST(an_inconsistent_comparator_loses_no_element) {
  enum { LENGTH = 4500 };
  const hilo_module *module =
      program_of(scratch, &(sort_case){1, LENGTH, 1, 0, "i32", "i32", .comparator = kInconsistent});
  hilo_tensor **arguments = arguments_with_ties(scratch, module);
  for (int i = 0; i < LENGTH; i++) ((int32_t *)arguments[1]->data)[i] = i;
  hilo_tensor **sorted = run_on_grid(scratch, compile_for_grid(scratch, module, 1), arguments,
                                     &(gpu_run){.blocks = 2});
  bool *seen = NEW_ARRAY(scratch, bool, LENGTH);
  for (int i = 0; i < LENGTH; i++) {
    int32_t index = ((const int32_t *)sorted[1]->data)[i];
    assert_true(index >= 0 && index < LENGTH && !seen[index]);
    seen[index] = true;
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(rows_that_fit_a_block_take_one_launch),
      cmocka_unit_test(one_thread_sorts_a_few_elements),
      cmocka_unit_test(longer_rows_are_merged_across_tiles),
      cmocka_unit_test(long_rows_with_keys_get_a_radix_sort),
      cmocka_unit_test(top_k_keeps_only_the_least_of_each_tile),
      cmocka_unit_test(an_inconsistent_comparator_loses_no_element),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
