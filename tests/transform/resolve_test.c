#include "support/agreement.h"
#include "support/programs.h"
#include "support/test.h"
#include "transform/legalize/legalize.h"
#include "transform/linalg/fortran.h"

ARENA_TEST(potrf_reports_each_matrix) {
  hilo_module *program = parse_program(
      scratch,
      "!a = tensor<3x2x2xf64>\n"
      "func.func @main() -> (!a, tensor<3xi32>) {\n"
      "  %a = stablehlo.constant dense<[[[4.0, 2.0], [99.0, 10.0]], [[1.0, 1.0], [0.0, 1.0]],\n"
      "                                 [[-1.0, 0.0], [0.0, 1.0]]]> : !a\n"
      "  %r:2 = stablehlo.custom_call @lapack_dpotrf_ffi(%a) {backend_config = \"\",\n"
      "      mhlo.backend_config = {uplo = 85 : ui8}} : (!a) -> (!a, tensor<3xi32>)\n"
      "  return %r#0, %r#1 : !a, tensor<3xi32>\n"
      "}\n");
  hilo_module *resolved = resolve(scratch, program);
  const hilo_module *versions[] = {resolved, expand(scratch, resolved)};
  for (int i = 0; i < COUNT_OF(versions); i++) {
    hilo_tensor **results = evaluate_main(scratch, versions[i], NULL);
    const double factor[] = {2, 1, 0, 3};
    const int32_t failed[] = {0, 1, 1};
    assert_memory_equal(results[0]->data, factor, sizeof factor);
    assert_memory_equal(results[1]->data, failed, sizeof failed);
  }
}

static hilo_module *program_of(arena *a, const char *op) {
  return parse_program(
      a, arena_printf(a,
                      "!m = tensor<2x3x3xcomplex<f32>>\n"
                      "func.func @main(%%a: !m, %%b: !m, %%wide: tensor<2x3xf32>) -> !m {\n"
                      "  %s\n"
                      "  return %%x : !m\n"
                      "}\n",
                      op));
}

ARENA_TEST(trsm_flags_are_letters) {
  static const struct {
    const char *letters, *attributes;
  } kCases[] = {
      {"LLNN",
       "left_side = true, lower = true, unit_diagonal = false, transpose_a = #stablehlo<transpose "
       "NO_TRANSPOSE>"},
      {"RLUT",
       "left_side = false, lower = true, unit_diagonal = true, transpose_a = #stablehlo<transpose "
       "TRANSPOSE>"},
      {"RUNC",
       "left_side = false, lower = false, unit_diagonal = false, transpose_a = "
       "#stablehlo<transpose ADJOINT>"},
  };
  for (int c = 0; c < COUNT_OF(kCases); c++) {
    const char *letters = kCases[c].letters;
    const char *call = arena_printf(
        scratch,
        "%%x = stablehlo.custom_call @lapack_ctrsm_ffi(%%a, %%b) {mhlo.backend_config = {side = %d "
        ": ui8, uplo = %d : ui8, diag = %d : ui8, trans_x = %d : ui8}} : (!m, !m) -> !m",
        letters[0], letters[1], letters[2], letters[3]);
    const char *solve = arena_printf(
        scratch, "%%x = \"stablehlo.triangular_solve\"(%%a, %%b) {%s} : (!m, !m) -> !m",
        kCases[c].attributes);
    hilo_module *expected = program_of(scratch, solve);
    require_agreement(scratch, expected, resolve(scratch, program_of(scratch, call)),
                      sample_arguments(scratch, expected), EXACTLY);
  }
}

ARENA_TEST(older_names_mean_what_the_newer_do) {
  static const char kDefinitions[] =
      "%no = stablehlo.constant dense<0> : tensor<i32>\n"
      "%yes = stablehlo.constant dense<1> : tensor<i32>\n"
      "%two = stablehlo.constant dense<2> : tensor<i32>\n"
      "%one = stablehlo.constant dense<(1.0, 0.0)> : tensor<complex<f32>>\n";
#define I "tensor<i32>, "
#define SCALES "tensor<2x3xcomplex<f32>>"
#define STATUS "tensor<2xi32>"
#define CALL " = stablehlo.custom_call @"
  static const char *const kCases[][2] = {
      {"%x" CALL "blas_ctrsm(%no, %yes, %two, %no, %no, %no, %no, %one, %a, %b) : (" I I I I I I I
       "tensor<complex<f32>>, !m, !m) -> !m",
       "%x" CALL "lapack_ctrsm_ffi(%a, %b) {backend_config = {side = 82, uplo = 76, trans_x = 67, "
       "diag = 78}} : (!m, !m) -> !m"},
      {"%x, %s" CALL "lapack_cpotrf(%no, %no, %no, %a) : (" I I I "!m) -> (!m, " STATUS ")",
       "%x, %s" CALL "lapack_cpotrf_ffi(%a) {backend_config = {uplo = 85}} : (!m) -> (!m, " STATUS
       ")"},
      {"%t" CALL "lapack_cgetrf(%no, %no, %no, %a) : (" I I I
       "!m) -> tuple<!m, tensor<2x3xi32>, " STATUS ">\n"
       "%x = stablehlo.get_tuple_element %t[0] : (tuple<!m, tensor<2x3xi32>, " STATUS ">) -> !m",
       "%x, %p, %s" CALL "lapack_cgetrf_ffi(%a) : (!m) -> (!m, tensor<2x3xi32>, " STATUS ")"},
      {"%r:4" CALL "lapack_cgeqrf(%no, %no, %no, %no, %a) : (" I I I I "!m) -> (!m, " SCALES
       ", " STATUS ", !m)\n"
       "%x, %s, %w" CALL "lapack_cungqr(%no, %no, %no, %no, %no, %r#0, %r#1) : (" I I I I I
       "!m, " SCALES ") -> (!m, " STATUS ", !m)",
       "%r:2" CALL "lapack_cgeqrf_ffi(%a) : (!m) -> (!m, " SCALES ")\n"
       "%x" CALL "lapack_cungqr_ffi(%r#0, %r#1) : (!m, " SCALES ") -> !m"},
  };
  for (int c = 0; c < COUNT_OF(kCases); c++) {
    hilo_module *forms[2];
    for (int i = 0; i < 2; i++) {
      const char *body = arena_printf(scratch, "%s%s", kDefinitions, kCases[c][i]);
      forms[i] = bind_lapack(scratch, resolve(scratch, program_of(scratch, body)));
    }
    require_agreement(scratch, forms[1], forms[0], sample_arguments(scratch, forms[1]), EXACTLY);
  }
}

ARENA_TEST(a_sharding_mark_is_its_operand) {
  hilo_module *program =
      program_of(scratch, "%x = stablehlo.custom_call @Sharding(%b) : (!m) -> !m");
  const ir_block *body = module_entry(resolve(scratch, program), NULL)->body;
  assert_null(body->first);
  assert_ptr_equal(body->results[0], body->arguments[1]);
}

ARENA_TEST(other_calls_stay) {
  static const char *const kTargets[] = {"mine", "lapack_", "lapack_c", "lapack_xpotrf_ffi"};
  for (int i = 0; i < COUNT_OF(kTargets); i++) {
    hilo_module *program = program_of(
        scratch,
        arena_printf(scratch, "%%x = stablehlo.custom_call @%s(%%a) : (!m) -> !m", kTargets[i]));
    assert_ptr_equal(resolve(scratch, program), program);
  }
}

static void resolve_call(arena *scratch, void *call) {
  resolve(scratch, program_of(scratch, call));
}

TEST(malformed_calls_are_refused_where_they_stand) {
  static const struct {
    char *call;
    const char *words;
  } kCases[] = {
      {"%x = stablehlo.custom_call @Sharding() : () -> !m", "@Sharding needs"},
      {"%x = stablehlo.custom_call @lapack_cpotrf_ffi(%a) : (!m) -> !m", "2 result"},
      {"%x, %t = stablehlo.custom_call @lapack_zgeqrf_ffi(%a) : (!m) -> (!m, !m)", "complex<f64>"},
      {"%x = stablehlo.custom_call @lapack_ctrsm_ffi(%a, %b) : (!m, !m) -> !m", "`trans_x`"},
      {"%x, %s = stablehlo.custom_call @lapack_spotrf_ffi(%wide) {backend_config = {uplo = 76}} : "
       "(tensor<2x3xf32>) -> (!m, !m)",
       "a square matrix"},
      {"%x, %s = stablehlo.custom_call @lapack_cpotrf_ffi(%a) {backend_config = {uplo = 76}} : "
       "(!m) -> (!m, tensor<i32>)",
       "result 1 to be a scalar of i32"},
      {"%x, %s = stablehlo.custom_call @lapack_cpotrf_ffi(%a) {mhlo.backend_config = {uplo = 0}} : "
       "(!m) -> (!m, tensor<2xi32>)",
       "letters LU"},
      {"%x, %t = stablehlo.custom_call @lapack_cgeqrf_ffi(%a) : (!m) -> "
       "(!m, tensor<2x2xcomplex<f32>>)",
       "result 1 to be a vector"},
      {"%x, %t, %s = stablehlo.custom_call @lapack_cgehrd_ffi(%a) {backend_config = {low = 1, "
       "high = 4}} : (!m) -> (!m, tensor<2x2xcomplex<f32>>, tensor<2xi32>)",
       "high <= its size"},
      {"%x, %t = stablehlo.custom_call @Qr(%wide) : (tensor<2x3xf32>) -> (!m, !m)", "sizes"},
      {"%x = stablehlo.custom_call @Eigh() : () -> !m", "1 operand"},
  };
  for (int c = 0; c < COUNT_OF(kCases); c++) {
    REQUIRE_ERROR(attempt(resolve_call, kCases[c].call), kCases[c].words);
    REQUIRE_ERROR(attempt(resolve_call, kCases[c].call), ":3:");
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(potrf_reports_each_matrix),
      cmocka_unit_test(trsm_flags_are_letters),
      cmocka_unit_test(older_names_mean_what_the_newer_do),
      cmocka_unit_test(a_sharding_mark_is_its_operand),
      cmocka_unit_test(other_calls_stay),
      cmocka_unit_test(malformed_calls_are_refused_where_they_stand),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
