#include "devices/host/loader.h"

#include <elf.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "compile/llvm/llvm.h"
#include "support/native.h"
#include "support/test.h"

// Replaces x by function(x * 0.25) + 10, with a kernel, data, a constant and an import.
static text make_object(arena *a, const char *function) {
  native_program *p = native_begin(a);
  lir *l = &p->l;
  lir_node *at = native_result(p, 0), *scratch, *zero = lir_int(l, LIR_I64, 0);
  lir_node *task = lir_begin_parallel(l, p->context, 2, &scratch);
  lir_node *x = lir_load(l, LIR_F64, 1, at, task, NULL);
  x = lir_math(l, function, (lir_node *[]){lir_binary(l, LIR_MUL, x, lir_float(l, LIR_F64, 0.25))},
               1);
  lir_node *ten = lir_load(l, LIR_F64, 1, lir_data(l, &(double){10}, 8), zero, NULL);
  lir_store(l, lir_binary(l, LIR_ADD, x, ten), at, task, NULL);
  lir_end_parallel(l);
  lir_end_function(l);
  text source = llvm_print(l);
  return llvm_compile(a, l->target, &source, CODE_OBJECT);
}

// The rest of the first line that begins with the address in hexadecimal, or "".
static const char *line_about(arena *a, const char *path, const void *address) {
  FILE *file = fopen(path, "r");
  if (!file) fail_msg("cannot open %s", path);
  char line[512], *rest = "";
  while (!*rest && fgets(line, sizeof line, file)) {
    if (strtoull(line, &rest, 16) != (uintptr_t)address) rest = "";
  }
  fclose(file);
  return arena_printf(a, "%s", rest);
}

ARENA_TEST(code_runs_from_any_address_and_is_not_writable) {
  text object = make_object(scratch, "exp2");
  char *unaligned = NEW_ARRAY(scratch, char, object.length + 1) + 1;
  memcpy(unaligned, object.data, object.length);
  loaded_code code;
  REQUIRE_OK(load_code(unaligned, object.length, &code));
  memset(unaligned, 0, object.length);

  double numbers[] = {12, -4};
  code.entry(NULL, (void *[]){numbers}, NULL, native_serial_context(scratch, 0));
  assert_true(numbers[0] == 18 && numbers[1] == 10.5);
  assert_non_null(strstr(line_about(scratch, "/proc/self/maps", code.memory), "r-xp"));
  const void *memory = code.memory;
  unload_code(&code);
  assert_null(strstr(line_about(scratch, "/proc/self/maps", memory), "r-xp"));
  assert_null(code.entry);
}

ARENA_TEST(only_libc_and_libm_can_be_imported) {
  text object = make_object(scratch, "print_message");  // which this process has from cmocka
  loaded_code code;
  REQUIRE_ERROR(load_code(object.data, object.length, &code), "needs 'print_message'");
  assert_null(code.memory);
}

ARENA_TEST(perf_is_told_the_names_when_asked) {
  text object = make_object(scratch, "exp2");
  const char *path = arena_printf(scratch, "/tmp/perf-%d.map", getpid());
  setenv("HILO_PERF_MAP", "1", 1);
  native_entry *entry = native_load(scratch, object.data, object.length);
  unsetenv("HILO_PERF_MAP");
  const char *line = line_about(scratch, path, (void *)entry);
  unlink(path);
  assert_non_null(strstr(line, " " NATIVE_ENTRY_SYMBOL "\n"));
}

ARENA_TEST(damaged_objects_are_refused_or_harmless_to_load) {
  text object = make_object(scratch, "exp2");
  loaded_code code;
  for (size_t size = 0; size < object.length; size++) {
    REQUIRE_ERROR(load_code(arena_copy(scratch, object.data, size, 1), size, &code), "cut short");
  }
  uint8_t *copy = arena_copy(scratch, object.data, object.length, 1);
  static const uint8_t kFlips[] = {0x01, 0x10, 0x80, 0xFF};
  int refused = 0;
  for (size_t i = 0; i < object.length * sizeof kFlips; i++) {
    copy[i / sizeof kFlips] ^= kFlips[i % sizeof kFlips];
    hilo_status *status = load_code(copy, object.length, &code);
    assert_true(status ? !code.memory : code.entry != NULL);
    refused += status != NULL;
    hilo_status_free(status);
    unload_code(&code);
    copy[i / sizeof kFlips] ^= kFlips[i % sizeof kFlips];
  }
  assert_true(refused > 100);
  ((Elf64_Ehdr *)copy)->e_machine = EM_RISCV;
  REQUIRE_ERROR(load_code(copy, object.length, &code), "another kind of processor");
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(code_runs_from_any_address_and_is_not_writable),
      cmocka_unit_test(only_libc_and_libm_can_be_imported),
      cmocka_unit_test(perf_is_told_the_names_when_asked),
      cmocka_unit_test(damaged_objects_are_refused_or_harmless_to_load),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
