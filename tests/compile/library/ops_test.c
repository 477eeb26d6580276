// The kernels against the reference evaluator, at sizes on both sides of each of their thresholds.
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/pool.h"
#include "base/text.h"
#include "compile/compile.h"
#include "support/agreement.h"
#include "support/native.h"
#include "support/programs.h"
#include "support/test.h"

enum { THREADS = 3, GUARD_BYTES = 256, JUNK = 0xFF };  // junk is NaN to every float

// ---- Running. Memory starts as junk, and is followed by more that must stay so.

static char *junk_memory(arena *a, size_t size) {
  char *memory = NEW_ARRAY(a, char, size + GUARD_BYTES + NATIVE_ALIGNMENT);
  return memset(memory + -(uintptr_t)memory % NATIVE_ALIGNMENT, JUNK, size + GUARD_BYTES);
}

static void require_guard(const void *memory, size_t size) {
  for (size_t i = 0; i < GUARD_BYTES; i++)
    assert_int_equal(((const unsigned char *)memory)[size + i], JUNK);
}

typedef struct threaded_context {
  native_context base;
  pool *pool;
  size_t scratch_bytes;
} threaded_context;

static void run_on_pool(native_context *context, parallel_function *function, void *frame,
                        int64_t count) {
  threaded_context *c = (threaded_context *)context;
  pool_run(c->pool, function, frame, count, context->scratch, c->scratch_bytes);
}

static hilo_tensor **run_code(arena *a, const ir_block *body, const compiled_code *code,
                              hilo_tensor *const *arguments, int threads) {
  size_t scratch_bytes = (size_t)code->scratch_bytes;
  arena *of_pool = arena_child(a);
  threaded_context c = {*native_serial_context(a, 0), arena_pool(of_pool, threads), scratch_bytes};
  if (threads > 1) c.base.parallel_for = run_on_pool;
  c.base.scratch = junk_memory(a, scratch_bytes * (size_t)threads);
  void **constants = NEW_ARRAY(a, void *, code->constants.count);
  for (int i = 0; i < code->constants.count; i++) constants[i] = code->constants.at[i]->data;
  c.base.constants = constants;
  void **inputs = NEW_ARRAY(a, void *, body->argument_count);
  for (int i = 0; i < body->argument_count; i++) inputs[i] = arguments[i]->data;
  void **outputs = NEW_ARRAY(a, void *, body->result_count);
  hilo_tensor **results = NEW_ARRAY(a, hilo_tensor *, body->result_count);
  for (int i = 0; i < body->result_count; i++) {
    results[i] = arena_tensor(a, type_shape(body->results[i]->type));
    outputs[i] = junk_memory(a, hilo_tensor_size(results[i]));
  }
  char *workspace = junk_memory(a, (size_t)code->workspace_bytes);
  int32_t outcome = native_load(a, code->data, code->size)(inputs, outputs, workspace, &c.base);
  arena_clear(of_pool);
  assert_int_equal(outcome, NATIVE_DONE);
  require_guard(workspace, (size_t)code->workspace_bytes);
  require_guard(c.base.scratch, scratch_bytes * (size_t)threads);
  for (int i = 0; i < body->result_count; i++) {
    require_guard(outputs[i], hilo_tensor_size(results[i]));
    memcpy(results[i]->data, outputs[i], hilo_tensor_size(results[i]));
  }
  return results;
}

// `variant` picks the width of vectors; LLVM splits those that are too wide for this processor.
static compiled_code compile_variant(arena *a, const hilo_module *module, int variant) {
  target t;
  fail_if(target_for_host(&t));
  t.vector_bytes = 16 << variant % 3;
  return compile_native(&(pipeline){.arena = a, .module = module}, &t, CODE_OBJECT, 1);
}

// Runs on one thread and on several, which must agree to the bit.
static hilo_tensor **run_compiled(arena *a, const hilo_module *module,
                                  hilo_tensor *const *arguments, int variant) {
  const ir_function *entry = module_entry(module, NULL);
  compiled_code code = compile_variant(a, module, variant);
  hilo_tensor **alone = run_code(a, entry->body, &code, arguments, 1);
  hilo_tensor **together = run_code(a, entry->body, &code, arguments, THREADS);
  for (int i = 0; i < entry->body->result_count; i++)
    assert_int_equal(memcmp(alone[i]->data, together[i]->data, hilo_tensor_size(alone[i])), 0);
  return alone;
}

static double number_at(const hilo_tensor *t, int64_t i) {
  return scalar_convert(t->shape.dtype, HILO_F64, scalar_load(t->shape.dtype, t->data, i)).re;
}

static void set_number(hilo_tensor *t, int64_t i, double x) {
  scalar_store(t->shape.dtype, t->data, i,
               scalar_convert(HILO_F64, t->shape.dtype, (scalar){.re = x}));
}

// With an `error` of 0 the results must be the reference's to the bit.
static void check(arena *a, const hilo_module *module, hilo_tensor *const *arguments, int variant,
                  double error) {
  hilo_tensor **want = evaluate_main(a, module, arguments);
  hilo_tensor **got = run_compiled(a, module, arguments, variant);
  for (int r = 0; r < module_entry(module, NULL)->body->result_count; r++) {
    size_t size = hilo_dtype_size(want[r]->shape.dtype);
    for (int64_t i = 0; i < want[r]->count; i++) {
      if (!memcmp((char *)want[r]->data + i * size, (char *)got[r]->data + i * size, size))
        continue;
      double x = number_at(want[r], i), y = number_at(got[r], i);
      if (error > 0 && ((isnan(x) && isnan(y)) || (x != 0 && fabs(x - y) <= error))) continue;
      fail_msg("%s\nresult %d has %.17g at %ld, not %.17g", print_program(a, module), r, y, (long)i,
               x);
    }
  }
}

// Replaces each `$N` by word number N, and parses the text.
static hilo_module *program_from(arena *a, const char *pattern, const char *const *words) {
  text source = {.arena = a};
  for (const char *c = pattern; *c; c++) {
    const char *word = *c == '$' ? words[*++c - '0'] : NULL;
    text_append(&source, word ? word : c, word ? strlen(word) : 1);
  }
  return parse_program(a, text_string(&source));
}

#define PROGRAM(a, pattern, ...) program_from(a, pattern, (const char *[]){__VA_ARGS__})

// ---- Sorts.

// The shape, element type, axis and comparator, which sees %a and %b, %i and %j, and %pivot.
static const char kSort[] =
    "func.func @main(%x: tensor<$0x$1>, %y: tensor<$0xi16>, %pivot: tensor<$1>)"
    "    -> (tensor<$0x$1>, tensor<$0xi16>) {\n"
    "  %r:2 = \"stablehlo.sort\"(%x, %y) <{dimension = $2 : i64, is_stable = true}> ({\n"
    "  ^bb0(%a: tensor<$1>, %b: tensor<$1>, %i: tensor<i16>, %j: tensor<i16>):\n"
    "    $3\n"
    "    stablehlo.return %before : tensor<i1>\n"
    "  }) : (tensor<$0x$1>, tensor<$0xi16>) -> (tensor<$0x$1>, tensor<$0xi16>)\n"
    "  return %r#0, %r#1 : tensor<$0x$1>, tensor<$0xi16>\n"
    "}";

#define COMPARE(result, how, type) \
  "%" result " = stablehlo.compare " how " : (tensor<" type ">, tensor<" type ">) -> tensor<i1>\n"
#define ORDER(how) COMPARE("before", how, "$1")

static const char kTotalOrder[] = ORDER("LT, %a, %b, TOTALORDER");
static const char kByDistance[] =
    "%c = stablehlo.subtract %a, %pivot : tensor<$1>\n %d = stablehlo.abs %c : tensor<$1>\n"
    "%e = stablehlo.subtract %b, %pivot : tensor<$1>\n %f = stablehlo.abs %e : tensor<$1>\n" ORDER(
        "GT, %d, %f");
static const char kTwoKeys[] =
    COMPARE("less", "LT, %a, %b", "$1") COMPARE("same", "EQ, %a, %b", "$1")
        COMPARE("next", "GT, %i, %j", "i16") "%tie = stablehlo.and %same, %next : tensor<i1>\n"
                                             "%before = stablehlo.or %less, %tie : tensor<i1>\n";

typedef enum filling { FEW_VALUES, ANY_BITS, CLUSTERS } filling;

typedef struct sort_case {
  const char *shape, *dtype, *axis, *comparator;
  filling filling;
} sort_case;

static hilo_module *sort_program(arena *a, sort_case c, hilo_tensor ***out_arguments) {
  const char *before = strstr(kSort, "$3");
  const char *pattern =
      arena_printf(a, "%.*s%s%s", (int)(before - kSort), kSort, c.comparator, before + 2);
  hilo_module *module = PROGRAM(a, pattern, c.shape, c.dtype, c.axis);
  hilo_tensor **arguments = *out_arguments = sample_arguments(a, module), *x = arguments[0];
  unsigned short seed[3] = {4, 5, 6};
  for (int64_t i = 0; i < x->count; i++) {
    set_number(arguments[1], i, (double)(i % 30011));
    if (c.filling == FEW_VALUES) set_number(x, i, trunc(8 * erand48(seed) - 4));  // with both zeros
    if (c.filling == CLUSTERS)  // within clusters, for the deepest recursion
      ((int64_t *)x->data)[i] = jrand48(seed) * (1LL << 32) >> nrand48(seed) % 64;
  }
  for (size_t i = 0; c.filling == ANY_BITS && i < hilo_tensor_size(x); i++)
    ((unsigned char *)x->data)[i] = (unsigned char)(nrand48(seed) >> 8);
  return module;
}

// The columns, the part of them that is kept, how many that is, and the comparator's direction.
static const char kSortPrefix[] =
    "func.func @main(%x: tensor<40x$0xi32>) -> (tensor<40x$2xi32>, tensor<40x$2xi32>) {\n"
    "  %at = stablehlo.iota dim = 1 : tensor<40x$0xi32>\n"
    "  %r:2 = \"stablehlo.sort\"(%x, %at) <{dimension = 1 : i64, is_stable = true}> ({\n"
    "  ^bb0(%a: tensor<i32>, %b: tensor<i32>, %i: tensor<i32>, %j: tensor<i32>):\n"
    COMPARE("before", "$3, %a, %b", "i32")
    "    stablehlo.return %before : tensor<i1>\n"
    "  }) : (tensor<40x$0xi32>, tensor<40x$0xi32>) -> (tensor<40x$0xi32>, tensor<40x$0xi32>)\n"
    "  %y = stablehlo.slice %r#0 [0:40, $1] : (tensor<40x$0xi32>) -> tensor<40x$2xi32>\n"
    "  %z = stablehlo.slice %r#1 [0:40, $1] : (tensor<40x$0xi32>) -> tensor<40x$2xi32>\n"
    "  return %y, %z : tensor<40x$2xi32>, tensor<40x$2xi32>\n"
    "}";

ARENA_TEST(the_first_few_of_a_sort_keep_ties_in_order) {
  static const char *const kCases[][4] = {
      {"16", "0:1", "1", "LT"}, {"100", "0:5", "5", "GT"}, {"1100", "3:64:2", "31", "LT"}};
  for (int i = 0; i < COUNT_OF(kCases); i++) {
    hilo_module *module = program_from(scratch, kSortPrefix, kCases[i]);
    hilo_tensor **arguments = sample_arguments(scratch, module);
    unsigned short seed[3] = {1, 2, 3};
    for (int64_t at = 0; at < arguments[0]->count; at++)
      set_number(arguments[0], at, 50 * erand48(seed));
    check(scratch, module, arguments, i, 0);
  }
}

static void check_sorts(arena *a, const sort_case *cases, int count) {
  for (int i = 0; i < count; i++) {
    hilo_tensor **arguments = NULL;
    hilo_module *module = sort_program(a, cases[i], &arguments);
    check(a, module, arguments, i, 0);
  }
}

ARENA_TEST(keys_of_every_type_sort_stably) {
  static const sort_case kCases[] = {
      {"1", "f32", "0", kTotalOrder, ANY_BITS},
      {"40x3", "f64", "1", kTotalOrder, FEW_VALUES},
      {"3x96x5", "f64", "1", ORDER("GT, %a, %b"), FEW_VALUES},
      {"3x97x5", "f64", "-2", ORDER("LT, %a, %b"), FEW_VALUES},
      {"9x192", "f32", "1", ORDER("GT, %a, %b, TOTALORDER"), ANY_BITS},
      {"193x9", "f32", "0", ORDER("GT, %b, %a, TOTALORDER"), ANY_BITS},
      {"1500", "f16", "0", kTotalOrder, ANY_BITS},
      {"9x61", "bf16", "1", kTotalOrder, ANY_BITS},
      {"700", "i1", "0", ORDER("LT, %a, %b"), FEW_VALUES},
      {"701", "i8", "0", ORDER("LT, %b, %a"), ANY_BITS},
      {"702", "ui16", "0", ORDER("LT, %a, %b"), ANY_BITS},
      {"7x29", "ui32", "1", ORDER("GT, %a, %b"), ANY_BITS},
      {"2000", "ui64", "0", ORDER("LT, %a, %b"), ANY_BITS},
      {"5000", "i64", "0", ORDER("LT, %a, %b"), CLUSTERS},
      {"2x300", "f32", "1", kByDistance, FEW_VALUES},
      {"2x300", "f32", "1", COMPARE("before", "GT, %i, %j", "i16"), ANY_BITS},
  };
  check_sorts(scratch, kCases, COUNT_OF(kCases));
}

// A lone operand moves with its keys. Its zeros have equal keys, and must keep their signs.
ARENA_TEST(a_lone_operand_sorts_stably) {
  static const char kLone[] =
      "func.func @main(%x: tensor<$0x$1>) -> tensor<$0x$1> {\n"
      "  %r = \"stablehlo.sort\"(%x) <{dimension = 0 : i64, is_stable = true}> ({\n"
      "  ^bb0(%a: tensor<$1>, %b: tensor<$1>):\n" ORDER("GT, %a, %b")
      "    stablehlo.return %before : tensor<i1>\n"
      "  }) : (tensor<$0x$1>) -> tensor<$0x$1>\n"
      "  return %r : tensor<$0x$1>\n"
      "}";
  static const char *const kCases[][2] = {{"96", "f64"},  {"97x3", "f64"}, {"192", "f32"},
                                          {"193", "f16"}, {"500", "i1"},   {"9001", "f32"}};
  for (int i = 0; i < COUNT_OF(kCases); i++) {
    hilo_module *module = program_from(scratch, kLone, kCases[i]);
    hilo_tensor **arguments = sample_arguments(scratch, module), *x = arguments[0];
    for (int64_t at = 0; at < x->count; at += 2) set_number(x, at, trunc(number_at(x, at)));
    check(scratch, module, arguments, i, 0);
  }
}

ARENA_TEST(other_comparators_merge_stably) {
  static const sort_case kCases[] = {
      {"2", "f32", "0", kTwoKeys, FEW_VALUES},
      {"5x7x3", "f16", "1", kTwoKeys, FEW_VALUES},
      {"30x128", "i1", "1", kTwoKeys, FEW_VALUES},
      {"1025", "i64", "0", kTwoKeys, CLUSTERS},
      {"100", "i32", "0", "%c = stablehlo.not %a : tensor<i32>\n" ORDER("GT, %c, %c"), ANY_BITS},
      {"100", "f64", "0",
       "%c = stablehlo.subtract %a, %b : tensor<f64>\n %d = stablehlo.subtract %b, %a : "
       "tensor<f64>\n" ORDER("LT, %c, %d"),
       FEW_VALUES},
  };
  check_sorts(scratch, kCases, COUNT_OF(kCases));
}

ARENA_TEST(threads_share_a_long_row) {
  static const sort_case kCases[] = {
      {"8191", "f32", "0", kTotalOrder, ANY_BITS},
      {"8193x2", "f32", "0", kByDistance, FEW_VALUES},
      {"9001", "i32", "0", kTwoKeys, FEW_VALUES},
      {"131075", "i64", "0", ORDER("GT, %a, %b"), CLUSTERS},
  };
  check_sorts(scratch, kCases, COUNT_OF(kCases));
}

ARENA_TEST(an_inconsistent_comparator_still_permutes) {
  static const sort_case kCases[] = {
      {"50", "f32", "0", ORDER("LT, %a, %b"), ANY_BITS},
      {"20001", "f16", "0", ORDER("LT, %a, %b"), ANY_BITS},
      {"20001", "i32", "0", "%c = stablehlo.xor %a, %b : tensor<i32>\n" ORDER("LT, %c, %a"),
       ANY_BITS},
  };
  for (int c = 0; c < COUNT_OF(kCases); c++) {
    hilo_tensor **arguments = NULL;
    hilo_module *module = sort_program(scratch, kCases[c], &arguments);
    const hilo_tensor *positions = run_compiled(scratch, module, arguments, c)[1];
    int *seen = NEW_ARRAY(scratch, int, positions->count);
    for (int64_t i = 0; i < positions->count; i++) {
      int64_t position = (int64_t)number_at(positions, i);
      assert_in_range(position, 0, positions->count - 1);
      assert_int_equal(seen[position]++, 0);
    }
  }
}

// ---- Running reductions.

// The shape, element type, window and padding. Rounding makes the sum depend on the order.
static const char kCumulate[] =
    "func.func @main(%x: tensor<$0x$1>, %y: tensor<$0xi8>) -> (tensor<$0x$1>, tensor<$0xi8>) {\n"
    "  %zero = stablehlo.constant dense<0> : tensor<i8>\n"
    "  %none = stablehlo.convert %zero : (tensor<i8>) -> tensor<$1>\n"
    "  %r:2 = \"stablehlo.reduce_window\"(%x, %y, %none, %zero) <{window_dimensions = "
    "      array<i64: $2>, padding = dense<[$3]> : tensor<3x2xi64>}> ({\n"
    "  ^bb0(%a: tensor<$1>, %i: tensor<i8>, %b: tensor<$1>, %j: tensor<i8>):\n"
    "    %sum = stablehlo.add %a, %b : tensor<$1>\n"
    "    %difference = stablehlo.subtract %i, %j : tensor<i8>\n"
    "    stablehlo.return %sum, %difference : tensor<$1>, tensor<i8>\n"
    "  }) : (tensor<$0x$1>, tensor<$0xi8>, tensor<$1>, tensor<i8>)"
    "    -> (tensor<$0x$1>, tensor<$0xi8>)\n"
    "  return %r#0, %r#1 : tensor<$0x$1>, tensor<$0xi8>\n"
    "}";

ARENA_TEST(running_reductions_keep_their_order) {
  static const struct {
    int outer, length, inner;
    const char *dtype;
  } kCases[] = {{1, 2, 1, "f32"},     {1, 1001, 1, "f64"},  {7, 3, 1, "f32"},
                {203, 301, 1, "f32"}, {61, 999, 1, "i64"},  {5, 17, 3, "bf16"},
                {3, 40, 601, "f32"},  {1, 300, 257, "f64"}, {999, 4, 13, "i32"},
                {2, 100, 21, "ui16"}, {3, 50, 1, "i1"}};
  for (int i = 0; i < 2 * COUNT_OF(kCases); i++) {
    int length = kCases[i / 2].length, reach = length - 1;
    hilo_module *module = PROGRAM(
        scratch, kCumulate,
        arena_printf(scratch, "%dx%dx%d", kCases[i / 2].outer, length, kCases[i / 2].inner),
        kCases[i / 2].dtype, arena_printf(scratch, "1, %d, 1", length),
        arena_printf(scratch, "[0, 0], [%d, %d], [0, 0]", i % 2 ? 0 : reach, i % 2 ? reach : 0));
    check(scratch, module, sample_arguments(scratch, module), i, 0);
  }
}

// ---- Triangles.

static const char kCholesky[] =
    "func.func @main(%a: tensor<$0>) -> tensor<$0> {\n"
    "  %l = stablehlo.cholesky %a, lower = $1 : tensor<$0>\n"
    "  return %l : tensor<$0>\n"
    "}";

static const char kSolve[] =
    "func.func @main(%a: tensor<$0>, %b: tensor<$1>) -> tensor<$1> {\n"
    "  %x = \"stablehlo.triangular_solve\"(%a, %b) <{left_side = $2, lower = $3, unit_diagonal = "
    "$4,"
    "      transpose_a = #stablehlo<transpose $5>}> : (tensor<$0>, tensor<$1>) -> tensor<$1>\n"
    "  return %x : tensor<$1>\n"
    "}";

static const char *truth(bool x) { return x ? "true" : "false"; }

static const char *matrix_type(arena *a, int batch, int rows, int columns, bool is_double) {
  return arena_printf(a, "%dx%dx%dxf%d", batch, rows, columns, is_double ? 64 : 32);
}

// Makes random matrices well conditioned, with NaN in the triangle that must not be read.
static void shape_triangles(hilo_tensor *t, bool lower, double diagonal) {
  int64_t n = t->shape.dims[2];
  for (int64_t at = 0; at < t->count; at++) {
    int64_t i = at / n % n, j = at % n;
    double x = number_at(t, at);
    set_number(t, at, i == j ? diagonal + x / 2 : (j < i) == lower ? x / (double)n : NAN);
  }
}

static double error_for(bool is_double) { return is_double ? 1e-14 : 5e-6; }

ARENA_TEST(cholesky_factors_at_every_size) {
  static const int kShapes[][2] = {{1, 17},  {70, 20}, {2, 48},  {1, 49},  {3, 97},  {1, 144},
                                   {1, 145}, {9, 161}, {1, 161}, {2, 193}, {1, 288}, {1, 307}};
  for (int i = 0; i < 2 * COUNT_OF(kShapes); i++) {
    int n = kShapes[i / 2][1];
    bool lower = i % 2, is_double = (i + 1) / 2 % 2;
    hilo_module *module = PROGRAM(
        scratch, kCholesky, matrix_type(scratch, kShapes[i / 2][0], n, n, is_double), truth(lower));
    hilo_tensor **arguments = sample_arguments(scratch, module);
    shape_triangles(arguments[0], lower, 4);
    check(scratch, module, arguments, i, error_for(is_double));
  }
}

ARENA_TEST(only_an_indefinite_matrix_becomes_nan) {
  for (int n = 23; n < 200; n += 150) {
    hilo_module *module =
        PROGRAM(scratch, kCholesky, matrix_type(scratch, 6, n, n, true), truth(n > 23));
    hilo_tensor **arguments = sample_arguments(scratch, module), *a = arguments[0];
    shape_triangles(a, n > 23, 4);
    const struct {
      int64_t matrix, row;
      double pivot;
    } faults[] = {{0, 0, 0}, {1, n - 1, -1}, {3, 7, NAN}, {4, n / 2, -1}, {5, 9, INFINITY}};
    for (int i = 0; i < COUNT_OF(faults); i++)
      set_number(a, (faults[i].matrix * n + faults[i].row) * n + faults[i].row, faults[i].pivot);
    for (int64_t i = 0; i < n; i++) {  // so that what the infinity divides is exactly zero
      if (i != 9) set_number(a, (5LL * n + i) * n + 9, 0);
      if (i != 9) set_number(a, (5LL * n + 9) * n + i, 0);
    }
    check(scratch, module, arguments, n, error_for(true));
  }
}

ARENA_TEST(subnormal_entries_survive) {
  enum { N = 170 };
  hilo_module *module = PROGRAM(scratch, kCholesky, matrix_type(scratch, 1, N, N, true), "true");
  hilo_tensor **arguments = sample_arguments(scratch, module);
  for (int i = 0; i < N * N; i++) set_number(arguments[0], i, i % (N + 1) ? ldexp(i, -1070) : 4);
  check(scratch, module, arguments, 1, 0);
}

ARENA_TEST(a_shared_kernel_can_be_cancelled) {
  hilo_module *module =
      PROGRAM(scratch, kCholesky, matrix_type(scratch, 1, 200, 200, true), "true");
  hilo_tensor *a = sample_arguments(scratch, module)[0], *result = arena_tensor(scratch, a->shape);
  compiled_code code = compile_variant(scratch, module, 1);
  native_context *context = native_serial_context(scratch, (size_t)code.scratch_bytes);
  atomic_int cancelled = 1;
  context->cancelled = &cancelled;
  native_entry *entry = native_load(scratch, code.data, code.size);
  assert_int_equal(
      entry(&a->data, &result->data, junk_memory(scratch, (size_t)code.workspace_bytes), context),
      NATIVE_CANCELLED);
}

ARENA_TEST(solves_of_every_kind) {
  static const int kShapes[][3] = {{1, 17, 1},   {3, 33, 3},  {1, 255, 2},  {2, 301, 1},
                                   {1, 18, 4},   {5, 37, 19}, {1, 145, 33}, {1, 20, 531},
                                   {2, 144, 16}, {1, 199, 70}};
  enum { VARIANTS = 16, COLUMN_SHAPES = 4 };
  // Each variant is tried once with few columns and twice with many.
  for (int i = 0; i < 3 * VARIANTS; i++) {
    int turn = i + i / 4;
    const int *shape = i < VARIANTS
                           ? kShapes[turn % COLUMN_SHAPES]
                           : kShapes[COLUMN_SHAPES + turn % (COUNT_OF(kShapes) - COLUMN_SHAPES)];
    bool left = i & 1, lower = i & 2, transposed = i & 4, unit = i & 8, is_double = i % 5 < 3;
    hilo_module *module =
        PROGRAM(scratch, kSolve, matrix_type(scratch, shape[0], shape[1], shape[1], is_double),
                matrix_type(scratch, shape[0], shape[left ? 1 : 2], shape[left ? 2 : 1], is_double),
                truth(left), truth(lower), truth(unit), transposed ? "TRANSPOSE" : "NO_TRANSPOSE");
    hilo_tensor **arguments = sample_arguments(scratch, module);
    shape_triangles(arguments[0], lower, unit ? NAN : 2);
    check(scratch, module, arguments, i, error_for(is_double));
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(the_first_few_of_a_sort_keep_ties_in_order),
      cmocka_unit_test(keys_of_every_type_sort_stably),
      cmocka_unit_test(a_lone_operand_sorts_stably),
      cmocka_unit_test(other_comparators_merge_stably),
      cmocka_unit_test(threads_share_a_long_row),
      cmocka_unit_test(an_inconsistent_comparator_still_permutes),
      cmocka_unit_test(running_reductions_keep_their_order),
      cmocka_unit_test(cholesky_factors_at_every_size),
      cmocka_unit_test(only_an_indefinite_matrix_becomes_nan),
      cmocka_unit_test(subnormal_entries_survive),
      cmocka_unit_test(a_shared_kernel_can_be_cancelled),
      cmocka_unit_test(solves_of_every_kind),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
