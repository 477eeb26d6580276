#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <zlib.h>

#include "base/text.h"
#include "support/devices.h"

enum { HEADER_SIZE = 24, TABLE_LENGTH = 300 };

// x -> (a table of constants, which holds i * i, times x[0]; x through the gate)
static void write_program(arena *scratch, void *out_source) {
  text source = {.arena = scratch};
  text_put(
      &source,
      "func.func @scale(%x: tensor<4xf32> loc(\"gain\")) -> (tensor<300xf32>, tensor<4xf32>) {\n"
      "  %table = stablehlo.constant dense<[");
  for (int i = 0; i < TABLE_LENGTH; i++) text_printf(&source, "%s%d.0", i ? ", " : "", i * i);
  text_put(&source,
           "]> : tensor<300xf32>\n"
           "  %first = stablehlo.slice %x [0:1] : (tensor<4xf32>) -> tensor<1xf32>\n"
           "  %gain = stablehlo.broadcast_in_dim %first, dims = [0]\n"
           "      : (tensor<1xf32>) -> tensor<300xf32>\n"
           "  %y = stablehlo.multiply %table, %gain : tensor<300xf32>\n"
           "  %z = stablehlo.custom_call @gate(%x) : (tensor<4xf32>) -> tensor<4xf32>\n"
           "  return %y, %z : tensor<300xf32>, tensor<4xf32>\n"
           "}");
  *(char **)out_source = text_release(&source);
}

typedef struct bytes {
  uint8_t *data;
  size_t size;
} bytes;

// Releases the executable.
static bytes serialize(hilo_executable *executable) {
  bytes b = {0};
  REQUIRE_OK(hilo_executable_serialize(executable, (void **)&b.data, &b.size));
  hilo_executable_release(executable);
  return b;
}

static bytes serialize_sample(fixture *f) {
  char *source = NULL;
  REQUIRE_OK(attempt(write_program, &source));
  bytes b = serialize(compile_text(f->device, source));
  free(source);
  return b;
}

static void fix_checksum(bytes b) {
  uint64_t checksum = crc32_z(0, b.data + HEADER_SIZE, b.size - HEADER_SIZE);
  for (int i = 0; i < 8; i++) b.data[16 + i] = (uint8_t)(checksum >> 8 * i);
}

DEVICE_TEST(an_executable_comes_back_whole, SERIALIZATION | CUSTOM_CALLS) {
  bytes b = serialize_sample(f);
  hilo_executable *e = NULL;
  REQUIRE_OK(hilo_executable_deserialize(f->device, b.data, b.size, &e));
  memset(b.data, 0, b.size);
  assert_string_equal(hilo_signature_name(hilo_executable_signature(e)), "scale");
  assert_string_equal(hilo_signature_argument(hilo_executable_signature(e), 0)->name, "gain");
  float x[] = {2, 3, 4, 5}, y[TABLE_LENGTH], z[4];
  open_gate(f);
  REQUIRE_OK(hilo_executable_call(e, &(hilo_input){x, sizeof x}, 1,
                                  (hilo_output[]){{y, sizeof y}, {z, sizeof z}}, 2));
  for (int i = 0; i < TABLE_LENGTH; i++) assert_true(y[i] == (float)(2 * i * i));
  assert_memory_equal(x, z, sizeof x);
  hilo_executable_release(e);
  free(b.data);
}

DEVICE_TEST(custom_calls_are_bound_again_by_name, SERIALIZATION | CUSTOM_CALLS) {
  bytes b = serialize_sample(f);
  hilo_client *other = NULL;
  hilo_device *device = NULL;
  hilo_executable *e = NULL;
  REQUIRE_OK(hilo_client_create(NULL, &other));
  REQUIRE_OK(open_test_device(other, &device));
  REQUIRE_ERROR(hilo_executable_deserialize(device, b.data, b.size, &e), "@gate is unknown");
  hilo_device_release(device);
  hilo_client_release(other);
  free(b.data);
}

DEVICE_TEST(damage_is_refused, SERIALIZATION) {
  bytes b = serialize(compile_text(f->device, kAffine));
  hilo_executable *e = NULL;
  for (size_t i = 0; i < b.size; i++) {
    REQUIRE_ERROR(hilo_executable_deserialize(f->device, b.data, i, &e), "executable");
    b.data[i] ^= 0x10;
    const char *cause = i < 8 ? "not a serialized" : i < 16 ? "compile it again" : "damaged";
    REQUIRE_ERROR(hilo_executable_deserialize(f->device, b.data, b.size, &e), cause);
    b.data[i] ^= 0x10;
  }
  free(b.data);
}

// With the checksum fixed, only the reader's own checks stand between damage and an overread.
DEVICE_TEST(the_reader_stays_within_its_data, SERIALIZATION | CUSTOM_CALLS) {
  bytes b = serialize_sample(f);
  for (size_t i = HEADER_SIZE + 1; i < b.size; i += i < 400 ? 1 : 7) {
    bytes cut = {malloc(i), i};
    assert_non_null(cut.data);
    memcpy(cut.data, b.data, i);
    fix_checksum(cut);
    hilo_executable *e = NULL;
    REQUIRE_ERROR(hilo_executable_deserialize(f->device, cut.data, i, &e), "damaged");
    free(cut.data);
    b.data[i] ^= 0xFF;
    fix_checksum(b);
    hilo_status_free(hilo_executable_deserialize(f->device, b.data, b.size, &e));
    hilo_executable_release(e);
    b.data[i] ^= 0xFF;
  }
  free(b.data);
}

// The list of aliases follows the count of replicas; here it is 1, and then the pair 0 and 0.
static size_t find_aliases(bytes b) {
  static const uint64_t kFields[] = {0, 1, 0, 0};
  const uint8_t *at = memmem(b.data, b.size, kFields, sizeof kFields);
  assert_non_null(at);
  return (size_t)(at - b.data) + sizeof(uint64_t);
}

DEVICE_TEST(version_2_has_no_aliases_and_still_runs, SERIALIZATION | HOST_MEMORY) {
  enum { LENGTH = 100, LIST_SIZE = 6 * sizeof(uint64_t) };  // with all else that format 2 lacks
  if (!has_aliases(f)) skip();
  bytes b = serialize(compile_text(f->device, increment_program(LENGTH)));
  size_t list = find_aliases(b), reused = 1;
  hilo_executable *e = NULL;
  b.data[list + sizeof(uint64_t)] = 1;  // an argument that there is not
  fix_checksum(b);
  REQUIRE_ERROR(hilo_executable_deserialize(f->device, b.data, b.size, &e), "damaged");
  list -= 2 * sizeof(uint64_t);  // the count of defaults, 0, then stands for that of replicas
  b.size -= LIST_SIZE;
  memmove(b.data + list, b.data + list + LIST_SIZE, b.size - list);
  b.data[8] = 2;
  fix_checksum(b);
  REQUIRE_OK(hilo_executable_deserialize(f->device, b.data, b.size, &e));
  REQUIRE_OK(hilo_executable_alias_size(e, (bool[]){true}, &reused));
  assert_int_equal(reused, 0);
  hilo_buffer *x = upload_ramp(f->device, LENGTH, 0, 1), *y = launch_on(NULL, e, x);
  assert_true(holds_ramp(y, 1, 1));
  RELEASE_ALL(hilo_buffer, x, y);
  hilo_executable_release(e);
  free(b.data);
}

DEVICE_TEST(defaults_come_back, SERIALIZATION) {
  bytes b = serialize(compile_text(
      f->device,
      "func.func @main(%x: tensor<i32>, %n: tensor<i32> {hilo.default = dense<7> : tensor<i32>, "
      "hilo.fixed}) -> tensor<i32> { return %x : tensor<i32> }"));
  hilo_executable *e = NULL;
  REQUIRE_OK(hilo_executable_deserialize(f->device, b.data, b.size, &e));
  const hilo_parameter *n = hilo_signature_argument(hilo_executable_signature(e), 1);
  assert_null(hilo_signature_argument(hilo_executable_signature(e), 0)->default_value);
  assert_true(n->is_fixed && *(int32_t *)hilo_tensor_data(n->default_value) == 7);
  hilo_executable_release(e);
  free(b.data);
}

// It computes x * x + sum(x).
DEVICE_TEST(an_executable_of_the_first_release_runs, SERIALIZATION) {
  if (strcmp(hilo_device_name(f->device), "cpu:0") != 0) skip();
#ifndef __x86_64__
  skip();
#endif
  FILE *file = fopen(NEED_SHARED("released/x86-64.executable"), "rb");
  if (!file) fail_msg("the released executable cannot be read");
  uint8_t data[4096];
  size_t size = fread(data, 1, sizeof data, file);
  fclose(file);
  hilo_executable *e = NULL;
  REQUIRE_OK(hilo_executable_deserialize(f->device, data, size, &e));
  float x[] = {1, 2, 3}, y[3];
  REQUIRE_OK(
      hilo_executable_call(e, &(hilo_input){x, sizeof x}, 1, &(hilo_output){y, sizeof y}, 1));
  assert_memory_equal(y, ((float[]){7, 10, 15}), sizeof y);
  hilo_executable_release(e);
}

DEVICE_TEST(another_kind_of_device_refuses_it, 0) {
  hilo_executable *e = compile_text(f->device, kAffine);
  bytes b = {0};
  if (!(f->abilities & SERIALIZATION)) {
    REQUIRE_ERROR(hilo_executable_serialize(e, (void **)&b.data, &b.size), "cannot serialize");
    hilo_executable_release(e);
    return;
  }
  b = serialize(e);
  hilo_device *other = NULL;
  bool is_reference = !strcmp(hilo_device_name(f->device), "reference");
  REQUIRE_OK(hilo_device_open(f->client, is_reference ? "cpu" : "reference", &other));
  REQUIRE_ERROR(hilo_executable_deserialize(other, b.data, b.size, &e), "device, not for");
  hilo_device_release(other);
  free(b.data);
}

int main(void) {
  const struct CMUnitTest device_tests[] = {
      ON_DEVICE(an_executable_comes_back_whole),
      ON_DEVICE(custom_calls_are_bound_again_by_name),
      ON_DEVICE(damage_is_refused),
      ON_DEVICE(the_reader_stays_within_its_data),
      ON_DEVICE(version_2_has_no_aliases_and_still_runs),
      ON_DEVICE(defaults_come_back),
      ON_DEVICE(an_executable_of_the_first_release_runs),
      ON_DEVICE(another_kind_of_device_refuses_it),
  };
  return run_on_devices(device_tests, COUNT_OF(device_tests));
}
