// Scatters with many updates of each element, on the simulated grid.
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "support/gpu_batches.h"
#include "support/programs.h"
#include "support/test.h"

static const int64_t kAllInOneBlock = (int64_t)1 << 40;

// The shapes of the operand, the indices and the updates, and the dimension numbers.
typedef struct scatter_form {
  const char *operand, *indices, *updates, *numbers;
} scatter_form;

#define ALONG_AXIS_0 "inserted_window_dims = [0], scatter_dims_to_operand_dims = [0], "
static const scatter_form
    kFewTargets = {"7", "2100x1", "2100", ALONG_AXIS_0 "index_vector_dim = 1"},
    kSomeTargets = {"151", "700x1", "700", ALONG_AXIS_0 "index_vector_dim = 1"},
    kManyTargets = {"1001", "300x1", "300", ALONG_AXIS_0 "index_vector_dim = 1"},
    kRows = {"5x3", "1400x1", "1400x3",
             "update_window_dims = [1], " ALONG_AXIS_0 "index_vector_dim = 1"},
    kColumns = {"3x9", "200x1", "3x200",
                "update_window_dims = [0], inserted_window_dims = [1], "
                "scatter_dims_to_operand_dims = [1], index_vector_dim = 1"},
    kOverlapping = {"11x2", "90x1", "90x4x2",
                    "update_window_dims = [1, 2], scatter_dims_to_operand_dims = [0], "
                    "index_vector_dim = 1"},
    kBatched = {"6x4", "4x80x1", "4x80",
                "input_batching_dims = [1], scatter_indices_batching_dims = [0], " ALONG_AXIS_0
                "index_vector_dim = 2"};

static hilo_module *program_of(arena *a, const scatter_form *f, const char *type, const char *op) {
  static const char kSource[] =
      "!x = tensor<$0x$4>\n"
      "func.func @main(%x: !x, %at: tensor<$1xi32>, %u: tensor<$2x$4>) -> !x {\n"
      "  %r = \"stablehlo.scatter\"(%x, %at, %u) ({\n"
      "  ^bb0(%old: tensor<$4>, %new: tensor<$4>):\n"
      "    $5 : tensor<$4>\n"
      "  }) {scatter_dimension_numbers = #stablehlo.scatter<$3>}\n"
      "      : (!x, tensor<$1xi32>, tensor<$2x$4>) -> !x\n"
      "  return %r : !x\n"
      "}\n";
  // The order of the updates shows in `new - old`.
  const char *body =
      op ? arena_printf(a, "%%y = stablehlo.%s %%new, %%old : tensor<%s>\nstablehlo.return %%y", op,
                        type)
         : "stablehlo.return %new";
  return PARSE_WITH(a, kSource, f->operand, f->indices, f->updates, f->numbers, type, body);
}

static void set_number(hilo_tensor *t, int64_t i, double re, double im) {
  hilo_dtype dtype = t->shape.dtype;
  scalar z = {.re = re, .im = im};
  scalar_store(dtype, t->data, i,
               dtype_is(dtype, KIND_INTEGER)
                   ? scalar_convert(HILO_I64, dtype, (scalar){.i = (int64_t)re})
                   : scalar_convert(HILO_C128, dtype, z));
}

// The values are whole numbers, so that sums of wide floats are exact in any order. The indices
// come in runs, and some are out of range.
static hilo_tensor **whole_arguments(arena *a, const hilo_module *module, int count) {
  hilo_tensor **arguments = sample_arguments(a, module);
  unsigned short seed[3] = {3, 1, 4};
  int64_t targets = 0;
  for (int d = 0; d < arguments[0]->shape.rank; d++)
    targets = arguments[0]->shape.dims[d] > targets ? arguments[0]->shape.dims[d] : targets;
  for (int k = 0; k < count; k++) {
    hilo_tensor *t = arguments[k];
    for (int64_t i = 0, index = 0; i < t->count; i++) {
      if (nrand48(seed) % 3) index = nrand48(seed) % (targets + 3) - 2;
      if (k == count / 2) {
        set_number(t, i, (double)index, 0);
      } else if (t->shape.dtype != HILO_BOOL) {
        set_number(t, i, (double)(nrand48(seed) % 401 - 200), (double)(nrand48(seed) % 9));
      }
    }
  }
  return arguments;
}

// Returns the launches on the whole grid.
static int check_with(arena *a, const hilo_module *module, hilo_tensor *const *arguments) {
  check_on_grid(a, module, arguments, kAllInOneBlock, EXACTLY);
  check_in_batches(a, module, arguments, EXACTLY);
  return check_on_grid(a, module, arguments, 1, EXACTLY).launches;
}

static int check(arena *a, const scatter_form *f, const char *type, const char *op) {
  const hilo_module *module = program_of(a, f, type, op);
  return check_with(a, module, whole_arguments(a, module, 3));
}

ARENA_TEST(each_combiner_has_its_atomic) {
  static const char *const kCases[][2] = {
      {"i64", "add"},     {"f32", "add"}, {"i32", "maximum"},  {"ui32", "maximum"},
      {"i64", "minimum"}, {"i32", "and"}, {"ui64", "minimum"}, {"f64", "maximum"},
      {"i64", "or"},      {"i32", "xor"}};
  for (int i = 0; i < COUNT_OF(kCases); i++) {
    assert_int_equal(check(scratch, &kSomeTargets, kCases[i][0], kCases[i][1]), 1);
    assert_int_equal(check(scratch, i % 2 ? &kFewTargets : &kRows, kCases[i][0], kCases[i][1]), 1);
  }
}

// One launch makes the wide copy, and one narrows it.
ARENA_TEST(narrow_results_are_scattered_into_a_wide_copy) {
  static const char *const kCases[][2] = {
      {"i8", "add"},       {"ui16", "maximum"}, {"i16", "minimum"},      {"i4", "add"},
      {"i1", "add"},       {"i1", "multiply"},  {"i1", "xor"},           {"i1", "minimum"},
      {"bf16", "maximum"}, {"f16", "minimum"},  {"f8E4M3FN", "maximum"}, {"ui8", "and"}};
  const scatter_form *forms[] = {&kManyTargets, &kSomeTargets, &kManyTargets, &kFewTargets,
                                 &kSomeTargets};
  for (int i = 0; i < COUNT_OF(kCases); i++)
    assert_int_equal(check(scratch, forms[i % COUNT_OF(forms)], kCases[i][0], kCases[i][1]), 3);
}

// Each element starts as one of these values, and gets each pair of them as updates.
ARENA_TEST(extremes_of_floats_mind_nans_and_zeros) {
  static const double kValues[] = {0.0, -0.0, NAN, -NAN, -INFINITY, INFINITY, 1.5, -1.5};
  enum { N = COUNT_OF(kValues), TARGETS = N * N * N };
  static const scatter_form kForm = {"512", "1024x1", "1024", ALONG_AXIS_0 "index_vector_dim = 1"};
  static const char *const kTypes[] = {"f32", "f64", "bf16"};
  for (int i = 0; i < 2 * COUNT_OF(kTypes); i++) {
    const hilo_module *module =
        program_of(scratch, &kForm, kTypes[i / 2], i % 2 ? "maximum" : "minimum");
    hilo_tensor **arguments = sample_arguments(scratch, module);
    for (int t = 0; t < TARGETS; t++) {
      set_number(arguments[0], t, kValues[t % N], 0);
      for (int k = 0; k < 2; k++) {
        set_number(arguments[1], k * TARGETS + t, t, 0);
        set_number(arguments[2], k * TARGETS + t, kValues[k ? t / N % N : t / N / N], 0);
      }
    }
    check_with(scratch, module, arguments);
  }
}

ARENA_TEST(every_form_of_window_takes_every_way) {
  const scatter_form *forms[] = {&kFewTargets, &kManyTargets, &kRows,
                                 &kColumns,    &kOverlapping, &kBatched};
  for (int i = 0; i < COUNT_OF(forms); i++) {
    assert_int_equal(check(scratch, forms[i], "f64", "add"), 1);
    assert_int_equal(check(scratch, forms[i], "i16", NULL), 3);
    assert_int_equal(check(scratch, forms[i], "f32", "subtract"), 2);
  }
}

ARENA_TEST(what_has_no_atomic_is_sorted_by_target) {
  static const scatter_form kLong = {"700", "9000x1", "9000", ALONG_AXIS_0 "index_vector_dim = 1"};
  assert_int_equal(check(scratch, &kManyTargets, "bf16", "add"), 2);  // rounded at each step
  assert_int_equal(check(scratch, &kRows, "i32", "multiply"), 2);
  assert_int_equal(check(scratch, &kLong, "i64", "subtract"), 9);  // by a radix sort of two digits
}

ARENA_TEST(a_few_updates_of_a_huge_result_need_no_copy_of_it) {
  static const scatter_form kHuge = {"17000000", "300x1", "300",
                                     ALONG_AXIS_0 "index_vector_dim = 1"};
  for (int adds = 0; adds < 2; adds++) {
    const hilo_module *module = program_of(scratch, &kHuge, "i8", adds ? "add" : NULL);
    assert_true(compile_for_grid(scratch, module, 1)->code.host.workspace_bytes < 1 << 20);
  }
}

// A sort by target would take several launches more.
ARENA_TEST(complex_sums_and_several_results_use_atomics) {
  static const char kSource[] =
      "!a = tensor<$0xf64>\n"
      "!b = tensor<$0xi8>\n"
      "func.func @main(%x: !a, %y: !b, %at: tensor<9000x1xi32>, %u: tensor<9000xf64>,\n"
      "    %v: tensor<9000xi8>) -> (!a, !b) {\n"
      "  %r:2 = \"stablehlo.scatter\"(%x, %y, %at, %u, %v) ({\n"
      "  ^bb0(%a: tensor<f64>, %b: tensor<i8>, %c: tensor<f64>, %d: tensor<i8>):\n"
      "    %e = stablehlo.add %a, %c : tensor<f64>\n"
      "    %f = stablehlo.$1 %d, %b : tensor<i8>\n"
      "    stablehlo.return %e, %f : tensor<f64>, tensor<i8>\n"
      "  }) {scatter_dimension_numbers = #stablehlo.scatter<" ALONG_AXIS_0
      "index_vector_dim = 1>}\n"
      "      : (!a, !b, tensor<9000x1xi32>, tensor<9000xf64>, tensor<9000xi8>) -> (!a, !b)\n"
      "  return %r#0, %r#1 : !a, !b\n"
      "}\n";
  static const char *const kCases[][2] = {{"33", "xor"}, {"900", "maximum"}, {"900", "subtract"}};
  for (int i = 0; i < COUNT_OF(kCases); i++) {
    const hilo_module *module = parse_with(scratch, kSource, kCases[i]);
    assert_int_equal(check_with(scratch, module, whole_arguments(scratch, module, 5)),
                     strcmp(kCases[i][1], "subtract") ? 3 : 9);
  }
  static const scatter_form kLong = {"700", "9000x1", "9000", ALONG_AXIS_0 "index_vector_dim = 1"};
  assert_true(check(scratch, &kLong, "complex<f32>", "add") < 9);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(each_combiner_has_its_atomic),
      cmocka_unit_test(narrow_results_are_scattered_into_a_wide_copy),
      cmocka_unit_test(extremes_of_floats_mind_nans_and_zeros),
      cmocka_unit_test(every_form_of_window_takes_every_way),
      cmocka_unit_test(what_has_no_atomic_is_sorted_by_target),
      cmocka_unit_test(a_few_updates_of_a_huge_result_need_no_copy_of_it),
      cmocka_unit_test(complex_sums_and_several_results_use_atomics),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
