// Array files and literals, more thoroughly than tests of the command have time for.
#include "formats/arrays/arrays.h"

#include <fcntl.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "formats/values/display.h"
#include "formats/values/literal.h"
#include "ir/dims.h"
#include "ir/dtype.h"
#include "ir/tensor.h"
#include "support/test.h"

typedef struct sample {
  const char *path;
  const hilo_tensor *original;
} sample;

static void read_back(arena *a, void *state) {
  const sample *s = state;
  array_file *file = array_file_open(a, s->path, NULL);
  for (int i = 0; i < file->keys.count; i++) {
    hilo_tensor *tensor = array_file_read(a, file, i);
    assert_true(shape_equal(tensor->shape, s->original->shape));
    assert_memory_equal(tensor->data, s->original->data, hilo_tensor_size(tensor));
  }
}

ARENA_TEST(a_damaged_archive_is_refused_or_read_right) {
  char path[] = "/tmp/hilo-arrays-XXXXXX";
  close(mkstemp(path));
  hilo_tensor *tensor = literal_parse(scratch, "", "[[1, 2, 3], [4, 5, 6]]", HILO_I16);
  output_file *out = output_prepare(scratch, path);
  npz_write(scratch, out, (const char *[]){"x", "y"}, (hilo_tensor *[]){tensor, tensor}, 2);
  output_commit(out);
  int file = open(path, O_RDWR);
  unlink(path);
  sample s = {arena_printf(scratch, "/proc/self/fd/%d", file), tensor};
  REQUIRE_OK(attempt(read_back, &s));

  int refusals = 0;
  for (off_t at = 0; at < (off_t)out->size; at++) {
    uint8_t byte = 0;
    assert_int_equal(pread(file, &byte, 1, at), 1);
    const uint8_t changes[] = {0, 8, 0xFF, byte ^ 1, byte ^ 0x80, byte};
    for (int i = 0; i < COUNT_OF(changes); i++) {
      assert_int_equal(pwrite(file, &changes[i], 1, at), 1);
      hilo_status *status = attempt(read_back, &s);
      refusals += status != NULL;
      hilo_status_free(status);
    }
  }
  assert_true(refusals > (int)out->size);
  off_t without_comment = (off_t)(out->size - strlen(RESULTS_COMMENT));
  assert_int_equal(ftruncate(file, without_comment), 0);
  REQUIRE_OK(attempt(read_back, &s));
  for (off_t size = without_comment - 1; size >= 0; size--) {
    assert_int_equal(ftruncate(file, size), 0);
    REQUIRE_ERROR(attempt(read_back, &s), s.path);
  }
  close(file);
}

ARENA_TEST(every_narrow_float_reads_back_from_its_display) {
  const hilo_dtype types[] = {HILO_F16, HILO_BF16};
  arena *a = arena_child(scratch);
  for (int t = 0; t < COUNT_OF(types); t++) {
    hilo_tensor *x = arena_tensor(scratch, (hilo_shape){.dtype = types[t]});
    for (int bits = 0; bits <= UINT16_MAX; bits++) {
      *(uint16_t *)x->data = (uint16_t)bits;
      if (isnan(scalar_load(types[t], x->data, 0).re)) continue;
      hilo_tensor *y = literal_parse(a, "", display_element(a, x, 0), types[t]);
      assert_int_equal(*(uint16_t *)y->data, bits);
      arena_clear(a);
    }
  }
}

// The nearest double to each of these is halfway between two numbers of the type.
ARENA_TEST(a_literal_is_rounded_once) {
  assert_true(literal_round("1.00048828125000000001", HILO_F16) == 1 + 0x1p-10);
  assert_true(literal_round("1.01171874999999999999", HILO_BF16) == 1 + 0x1p-7);
}

ARENA_TEST(a_display_is_short_whatever_the_shape) {
  const dims shapes[] = {dims_repeat(2, 20), DIMS(1000, 1000), DIMS((int64_t)1 << 40, 0)};
  for (int i = 0; i < COUNT_OF(shapes); i++) {
    hilo_shape shape = {HILO_U8, shapes[i].count, shapes[i].at};
    text out = {.arena = scratch};
    display_tensor(&out, "x", arena_tensor(scratch, shape));
    assert_in_range(out.length, 10, 30000);
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(a_damaged_archive_is_refused_or_read_right),
      cmocka_unit_test(every_narrow_float_reads_back_from_its_display),
      cmocka_unit_test(a_literal_is_rounded_once),
      cmocka_unit_test(a_display_is_short_whatever_the_shape),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
