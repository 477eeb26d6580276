#include "compile/target/target.h"

#include <stdlib.h>
#include <string.h>

#include "support/test.h"

static bool runs_here(const char *name) {
  target t;
  REQUIRE_OK(target_named(name, &t));
  return target_runs_here(&t);
}

TEST(the_host_is_what_the_c_runtime_finds) {
  unsetenv("HILO_CPU");
  target host;
  REQUIRE_OK(target_for_host(&host));
  assert_true(target_runs_here(&host));
  assert_true(host.level1_bytes >= 16 << 10 && host.level2_bytes > host.level1_bytes);
#ifdef __x86_64__
  bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
  bool avx512 = __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512bw");
  assert_int_equal(host.vector_bytes, avx512 ? 64 : avx2 ? 32 : 16);
  assert_int_equal(host.has_fma, avx2);
  assert_int_equal(runs_here("haswell"), avx2);
  assert_int_equal(runs_here("x86-64-v4"), avx512);
#endif
  assert_true(runs_here("x86-64") != runs_here("aarch64"));
}

TEST(the_environment_names_a_processor) {
  target one, other;
  memset(&one, 0x55, sizeof one);
  memset(&other, 0xAA, sizeof other);
  setenv("HILO_CPU", "x86-64", 1);
  REQUIRE_OK(target_for_host(&one));
  REQUIRE_OK(target_named("x86-64", &other));
  assert_memory_equal(&one, &other, sizeof one);
  assert_int_equal(one.vector_bytes, 16);
  assert_false(one.has_fma);

  setenv("HILO_CPU", "z80", 1);
  REQUIRE_ERROR(target_for_host(&one), "HILO_CPU: unknown processor 'z80'");
  REQUIRE_ERROR(target_for_host(&one), "x86-64-v3, x86-64-v4");
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(the_host_is_what_the_c_runtime_finds),
      cmocka_unit_test(the_environment_names_a_processor),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
