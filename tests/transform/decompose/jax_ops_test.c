// What JAX 0.12 added to its programs, on every device. fma has a test of its own.
#include <math.h>
#include <stdio.h>

#include "support/devices.h"

enum { LENGTH = 4 };

// The body makes %y of %x, both of the type !v. An error is in parts of the wanted value.
static void require_results(fixture *f, const char *body, const float x[LENGTH],
                            const float wanted[LENGTH], float allowed) {
  char source[2048];
  snprintf(source, sizeof source,
           "!v = tensor<4xf32>\n!h = tensor<4xbf16>\n!c = tensor<4xcomplex<f32>>\n"
           "!m = tensor<4x1xf32>\nfunc.func @main(%%x: !v) -> !v {\n%s\nreturn %%y : !v\n}",
           body);
  hilo_executable *e = compile_text(f->device, source);
  float y[LENGTH];
  REQUIRE_OK(
      hilo_executable_call(e, &(hilo_input){x, sizeof y}, 1, &(hilo_output){y, sizeof y}, 1));
  hilo_executable_release(e);
  for (int i = 0; i < LENGTH; i++) {
    if (y[i] == wanted[i] || fabsf(y[i] / wanted[i] - 1) <= allowed) continue;
    fail_msg("%s gave %.9g for %.9g, not %.9g", body, y[i], x[i], wanted[i]);
  }
}

DEVICE_TEST(powers_of_two_are_exact, 0) {
  const float exponents[] = {-125, 13, 27, 127}, powers[] = {0x1p-125F, 0x1p13F, 0x1p27F, 0x1p127F};
  require_results(f, "%y = stablehlo.exp2 %x : !v", exponents, powers, 0);
  require_results(f, "%y = \"stablehlo.log2\"(%x) : (!v) -> !v", powers, exponents, 0);
  require_results(f,
                  "%h = stablehlo.convert %x : (!v) -> !h\n"
                  "%p = stablehlo.exp2 %h : !h\n"
                  "%l = stablehlo.log2 %p : !h\n"
                  "%y = stablehlo.convert %l : (!h) -> !v",
                  exponents, exponents, 0);
}

DEVICE_TEST(exp2_and_log2_take_any_number, 0) {
  const float x[] = {-INFINITY, -1.5F, 3.3F, INFINITY},
              y[] = {0, exp2f(-1.5F), exp2f(3.3F), INFINITY};
  require_results(f, "%y = stablehlo.exp2 %x : !v", x, y, 3e-7F);
  require_results(f, "%y = stablehlo.log2 %x : !v", y, x, 3e-7F);
}

DEVICE_TEST(exp2_and_log2_take_complex_numbers, 0) {
  const float x[] = {0.5F, 1, 3, 4};
  float of_power[LENGTH], of_logarithm[LENGTH];
  for (int i = 0; i < LENGTH; i++) {
    of_power[i] = (float)(exp2((double)x[i]) * sin(x[i] * M_LN2));
    of_logarithm[i] = log2f(x[i]) + 0.5F;
  }
  require_results(f,
                  "%z = stablehlo.complex %x, %x : !c\n"
                  "%w = stablehlo.exp2 %z : !c\n"
                  "%y = stablehlo.imag %w : (!c) -> !v",
                  x, of_power, 3e-7F);
  require_results(f,
                  "%z = stablehlo.complex %x, %x : !c\n"
                  "%w = stablehlo.log2 %z : !c\n"
                  "%y = stablehlo.real %w : (!c) -> !v",
                  x, of_logarithm, 3e-7F);
}

DEVICE_TEST(the_gamma_functions_of_each_platform_are_known, 0) {
  const float x[] = {4, 5, 6, 7}, gamma = 0.5772156649F;
  require_results(f, "%y = stablehlo.custom_call @cpu_lgamma_ffi(%x) : (!v) -> !v", x,
                  (float[]){logf(6), logf(24), logf(120), logf(720)}, 1e-6F);
  require_results(
      f, "%y = stablehlo.custom_call @cu_digamma_ffi(%x) : (!v) -> !v", x,
      (float[]){11.0F / 6 - gamma, 25.0F / 12 - gamma, 137.0F / 60 - gamma, 2.45F - gamma}, 1e-6F);
}

DEVICE_TEST(the_digamma_call_has_a_limit_at_each_zero, 0) {
  require_results(f, "%y = stablehlo.custom_call @cpu_digamma_ffi(%x) : (!v) -> !v",
                  (float[]){0, -0.0F, 0, -0.0F},
                  (float[]){-INFINITY, INFINITY, -INFINITY, INFINITY}, 0);
}

DEVICE_TEST(a_sink_does_nothing, 0) {
  require_results(f,
                  "stablehlo.custom_call @dce_sink(%x) {has_side_effect = true} : (!v) -> ()\n"
                  "%y = stablehlo.negate %x : !v",
                  (float[]){1, 2, 3, 4}, (float[]){-1, -2, -3, -4}, 0);
}

// %x is the diagonal, between two of -1.
DEVICE_TEST(a_perturbed_solve_of_a_singular_matrix_gives_a_large_null_vector, 0) {
  static const char kSolve[] =
      "%side = stablehlo.constant dense<-1.0> : !v\n"
      "%b = stablehlo.constant dense<[[1.0], [0.0], [0.0], [0.0]]> : !m\n"
      "%s = stablehlo.custom_call @tridiagonal_solve_perturbed_ffi(%side, %x, %side, %b)\n"
      "    : (!v, !v, !v, !m) -> !m\n"
      "%y = stablehlo.reshape %s : (!m) -> !v";
  require_results(f, kSolve, (float[]){2, 2, 2, 2}, (float[]){0.8F, 0.6F, 0.4F, 0.2F}, 1e-6F);
  // The last pivot is 0, and becomes 2^-23 times the largest of the factor, which is 1.
  require_results(f, kSolve, (float[]){1, 2, 2, 1}, (float[]){0x1p23F, 0x1p23F, 0x1p23F, 0x1p23F},
                  1e-6F);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      ON_DEVICE(powers_of_two_are_exact),
      ON_DEVICE(exp2_and_log2_take_any_number),
      ON_DEVICE(exp2_and_log2_take_complex_numbers),
      ON_DEVICE(the_gamma_functions_of_each_platform_are_known),
      ON_DEVICE(the_digamma_call_has_a_limit_at_each_zero),
      ON_DEVICE(a_sink_does_nothing),
      ON_DEVICE(a_perturbed_solve_of_a_singular_matrix_gives_a_large_null_vector),
  };
  return run_on_devices(tests, COUNT_OF(tests));
}
