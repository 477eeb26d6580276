// Printed text reads back as the same program.
#include <glob.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "ir/append/emit.h"
#include "support/programs.h"
#include "support/test.h"

#define SAMPLE SOURCE_ROOT "/tests/formats/text/everything.mlir"

// Values are numbered in the order that they are read, so equal programs give them equal ids.
static void expect_same_values(ir_value *const *a, int count, ir_value *const *b, int other_count) {
  assert_int_equal(count, other_count);
  for (int i = 0; i < count; i++) {
    assert_int_equal(a[i]->id, b[i]->id);
    assert_true(type_equal(a[i]->type, b[i]->type));
  }
}

static void expect_same_block(const ir_block *a, const ir_block *b) {
  expect_same_values(a->arguments, a->argument_count, b->arguments, b->argument_count);
  expect_same_values(a->results, a->result_count, b->results, b->result_count);
  const ir_op *y = b->first;
  FOR_EACH_OP (x, a) {
    if (!y || strcmp(x->name, y->name) != 0 || !attrs_equal(x->attrs, y->attrs)) {
      fail_at(x->location, HILO_FAILED, "this op does not read back");
    }
    expect_same_values(x->operands, x->operand_count, y->operands, y->operand_count);
    expect_same_values(x->results, x->result_count, y->results, y->result_count);
    assert_int_equal(x->region_count, y->region_count);
    for (int r = 0; r < x->region_count; r++) expect_same_block(x->regions[r], y->regions[r]);
    y = y->next;
  }
  assert_null(y);
}

static const hilo_module *expect_fixed_point(arena *a, const hilo_module *module) {
  const char *printed = print_program(a, module);
  const hilo_module *again = parse_program(a, printed);
  assert_string_equal(print_program(a, again), printed);
  return again;
}

static void expect_round_trip(arena *a, const char *source) {
  const hilo_module *module = parse_program(a, source), *again = expect_fixed_point(a, module);
  assert_true(attrs_equal(module->attrs, again->attrs));
  assert_int_equal(module->functions.count, again->functions.count);
  for (int i = 0; i < module->functions.count; i++) {
    const ir_function *x = module->functions.at[i], *y = again->functions.at[i];
    assert_string_equal(x->name, y->name);
    assert_true(x->is_public == y->is_public && attrs_equal(x->attrs, y->attrs));
    expect_same_block(x->body, y->body);
  }
}

static void expect_lines(const char *printed, const char *const *lines, int count) {
  for (int i = 0; i < count; i++) {
    if (!strstr(printed, lines[i])) fail_msg("no `%s` in:\n%s", lines[i], printed);
  }
}

ARENA_TEST(every_form_reads_back) {
  expect_round_trip(scratch, read_program_text(scratch, SAMPLE));
}

ARENA_TEST(what_is_not_known_is_kept) {
  static const char *const kLines[] = {
      "test.map = #test.wrap<affine_map<(d0) -> (d0 + 1)>>",
      "sdy.mesh @mesh = <[\"x\"=1]> {test.flag}\n",
      "func.func private @elsewhere(tensor<f32>) -> tensor<f32>\n",
      "%arg0: tensor<2x2xf32> {test.donor = true} loc(\"params['w']\")",
      "{jax.result_info = \"result[0]\"}",
      "tensor<?xf32, #stablehlo.bounds<4>>",
      "\"test.yield\"() : () -> ()\n    }, {\n    })",
      "-> !test.handle<\"a>b\">",
      "dense<[1, 2]> : tensor<2xi3>",
      "dense_resource<__elided__> : tensor<9xf32>",
      "{builtin: {narrow: \"0x010000003C40\"}}",
      "external_resources: {notes: {checked: true}}",
      "= loc(\"model.py\":1:2 to 3:4)",
      "= loc(fused<\"why\">[",
  };
  const hilo_module *module = parse_program(scratch, read_program_text(scratch, SAMPLE));
  expect_lines(print_program(scratch, module), kLines, COUNT_OF(kLines));
}

ARENA_TEST(built_programs_get_what_mlir_requires) {
  hilo_module *module = module_new(scratch, NULL);
  const ir_type *type = type_tensor(scratch, HILO_F32, DIMS(2, 2));
  ir_builder b = ir_begin_function(module, "main", true, &type, 1);
  ir_value *x = b.block->arguments[0];
  ir_attrs layout = ATTRS(
      attr_int("input_batch_dimension", 0), attr_int("input_feature_dimension", 1),
      attr_int("kernel_input_feature_dimension", 0), attr_int("kernel_output_feature_dimension", 1),
      attr_int("output_batch_dimension", 0), attr_int("output_feature_dimension", 1));
  x = emit_op(&b, OP_CONVOLUTION, (ir_value *[]){x, x}, 2, layout, type);
  ir_attrs side = ATTRS(attr_enum("transpose_a", "ADJOINT"), attr_bool("left_side", true));
  x = emit_op(&b, OP_TRIANGULAR_SOLVE, (ir_value *[]){x, x}, 2, side, type);
  x = emit_reduce(&b, OP_ADD, emit_dot(&b, x, x, &(dot_axes){0}), DIMS(0));
  ir_end_block(&b, &x, 1);
  static const char *const kLines[] = {
      "[b, f]x[i, o]->[b, f], window = {} {batch_group_count = 1 : i64, feature_group_count = 1",
      "{left_side = true, lower = false, transpose_a = #stablehlo<transpose ADJOINT>, "
      "unit_diagonal = false}",
      "stablehlo.dot_general %1, %1, contracting_dims = [] x [] :",
      "applies stablehlo.add across dimensions = [0]",
  };
  expect_lines(print_program(scratch, module), kLines, COUNT_OF(kLines));
  expect_fixed_point(scratch, module);
}

static uint32_t next_random(uint64_t *state) {
  *state = *state * 6364136223846793005U + 1442695040888963407U;
  return (uint32_t)(*state >> 32);
}

// Short constants are written in decimal, and long ones in hexadecimal.
ARENA_TEST(any_bits_read_back) {
  uint64_t seed = 1;
  hilo_module *module = module_new(scratch, NULL);
  ir_builder b = ir_begin_function(module, "main", true, NULL, 0);
  for (int dtype = HILO_I8; dtype < DTYPE_COUNT; dtype++) {
    for (int size = 50; size <= 110; size++) {
      const ir_type *type = type_tensor(scratch, (hilo_dtype)dtype, DIMS(size));
      hilo_tensor *data = arena_tensor(scratch, type_shape(type));
      uint8_t *bytes = data->data;
      for (size_t i = 0; i < hilo_tensor_size(data); i++) bytes[i] = (uint8_t)next_random(&seed);
      tensor_clear_spare_bits(data);
      emit_constant(&b, type, data);
    }
  }
  const ir_block *body = ir_end_block(&b, NULL, 0);
  expect_same_block(body, expect_fixed_point(scratch, module)->functions.at[0]->body);
}

ARENA_TEST(damaged_text_is_refused_or_reads_back) {
  static const char kReplacements[] = "019x-?%#!@^\"\\<>()[]{},:=. \nfi";
  const char *sample = read_program_text(scratch, SAMPLE);
  size_t length = strlen(sample);
  uint64_t seed = 2;
  int accepted = 0, trials = 6000;
  arena *a = arena_child(scratch);
  for (int trial = 0; trial < trials; trial++, arena_clear(a)) {
    char *damaged = arena_string(a, sample, length);
    size_t at = next_random(&seed) % length, from = next_random(&seed) % length;
    size_t run = 1 + next_random(&seed) % 24;
    if (trial % 4 == 0) {
      damaged[at] = 0;
    } else if (trial % 4 == 1) {
      damaged[at] = kReplacements[from % strlen(kReplacements)];
    } else if (at + run <= length && from + run <= length) {
      trial % 4 == 2 ? memset(damaged + at, ' ', run) : memcpy(damaged + at, sample + from, run);
    }
    hilo_module *module = NULL;
    hilo_status *status = hilo_module_parse("damaged", damaged, strlen(damaged), &module);
    hilo_module_release(module);
    if (status) {
      assert_non_null(strstr(hilo_status_message(status), " ^"));
      REQUIRE_ERROR(status, "damaged:");
    } else {
      expect_fixed_point(a, parse_program(a, damaged));
      accepted++;
    }
  }
  assert_in_range(accepted, 1, trials / 2);
}

static void round_trip_sections(arena *scratch, void *path) {
  for (char *section = read_program_text(scratch, path), *end = NULL; section; section = end) {
    end = strstr(section, "\n// -----");
    if (end) *end++ = 0;
    expect_round_trip(scratch, section);
  }
}

TEST(conformance_programs_read_back) {
  glob_t found;
  char pattern[PATH_MAX];
  snprintf(pattern, sizeof pattern, "%s/{testdata,interpret,math,dynamic,replicas}/*.mlir",
           NEED_SHARED("conformance"));
  assert_int_equal(glob(pattern, GLOB_BRACE, NULL, &found), 0);
  for (size_t i = 0; i < found.gl_pathc; i++) {
    char *path = found.gl_pathv[i];
    REQUIRE_OK(status_prefix(attempt(round_trip_sections, path), "%s", path));
  }
  globfree(&found);
}

ARENA_TEST(groups_along_the_axes_of_a_mesh_are_read_as_a_matrix) {
  arena *a = scratch;
#define REFERENCE(name) "#stablehlo.axis_ref<name = \"" name "\">"
  static const char *const kCases[][3] = {
      {"@m", REFERENCE("a"), "dense<[[0, 4], [1, 5], [2, 6], [3, 7]]>"},
      {"@m", REFERENCE("b2") ", " REFERENCE("a"), "dense<[[0, 4, 1, 5, 2, 6, 3, 7]]>"},
      {"@m", "#stablehlo.axis_ref<name = \"b2\", sub_axis_info = (1)2>",
       "dense<[[0, 2], [1, 3], [4, 6], [5, 7]]>"},
      {"@moved", "", "dense<[[1], [0]]>"},
      {"#stablehlo.mesh<axes = [#stablehlo.mesh_axis<name = \"x\", size = 2>], "
       "device_ids = dense<[5, 3]> : tensor<2xi64>>",
       REFERENCE("x"), "dense<[[5, 3]]>"},
      {"@absent", REFERENCE("a"), "mesh = @absent"},
      {"@m", REFERENCE("c"), "mesh = @m"},
      {"@m", REFERENCE("a") ", " REFERENCE("a"), "mesh = @m"},
  };
  for (int i = 0; i < COUNT_OF(kCases); i++) {
    const char *source = arena_printf(
        a,
        "module {\n"
        "sdy.mesh @moved = <[\"a\"=2], device_ids=[1, 0]>\n"
        "sdy.mesh @m = <[\"a\"=2, \"b2\"=4]> {other = {name = \"c\", size = 2 : i64}}\n"
        "func.func @main(%%x: tensor<f32>) -> tensor<f32> {\n"
        "  %%y = \"stablehlo.collective_broadcast\"(%%x) {replica_groups =\n"
        "      #stablehlo.replica_group_mesh_axes<mesh = %s, axes = [%s]>}\n"
        "      : (tensor<f32>) -> tensor<f32>\n"
        "  return %%y : tensor<f32>\n"
        "}}",
        kCases[i][0], kCases[i][1]);
    assert_non_null(strstr(print_program(a, parse_program(a, source)), kCases[i][2]));
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(every_form_reads_back),
      cmocka_unit_test(what_is_not_known_is_kept),
      cmocka_unit_test(built_programs_get_what_mlir_requires),
      cmocka_unit_test(any_bits_read_back),
      cmocka_unit_test(groups_along_the_axes_of_a_mesh_are_read_as_a_matrix),
      cmocka_unit_test(damaged_text_is_refused_or_reads_back),
      cmocka_unit_test(conformance_programs_read_back),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
