// What the parser makes of text, and what it says of bad text.
#include "formats/programs/text/parse.h"

#include <string.h>
#include <unistd.h>

#include "formats/programs/load.h"
#include "support/programs.h"
#include "support/test.h"

#define SAMPLE SOURCE_ROOT "/tests/formats/text/everything.mlir"

static hilo_status *try_parse(const char *source, size_t size) {
  hilo_module *module = NULL;
  hilo_status *status = hilo_module_parse("test.mlir", source, size, &module);
  assert_true(!status != !module);
  hilo_module_release(module);
  return status;
}

#define REFUSES(source, words) REQUIRE_ERROR(try_parse(source, strlen(source)), words)

static const char *in_main(arena *a, const char *ops) {
  return arena_printf(a, "func.func @main(%%x: tensor<2xf32>) {\n%s\nreturn\n}", ops);
}

static const char *constant(arena *a, const char *literal, const char *type) {
  return in_main(a, arena_printf(a, "stablehlo.constant dense<%s> : tensor<%s>", literal, type));
}

static const ir_op *find_op(const hilo_module *module, const char *function, ir_opcode code) {
  FOR_EACH_OP (op, module_entry(module, function)->body) {
    if (op->code == code) return op;
  }
  fail_msg("no %s", opcode_name(code));
}

static void expect_bytes(arena *a, const char *source, const void *bytes, size_t size) {
  const hilo_tensor *data =
      value_constant(find_op(parse_program(a, source), "main", OP_CONSTANT)->results[0]);
  assert_int_equal(hilo_tensor_size(data), size);
  assert_memory_equal(data->data, bytes, size);
}

#define EXPECT_DATA(source, type, ...) \
  expect_bytes(scratch, source, (type[]){__VA_ARGS__}, sizeof((type[]){__VA_ARGS__}))
#define EXPECT_DENSE(literal, shape, ...) \
  EXPECT_DATA(constant(scratch, literal, shape), __VA_ARGS__)
#define EXPECT_DIMS(op, name, ...) \
  assert_true(dims_equal(attrs_dims((op)->attrs, name), DIMS(__VA_ARGS__)))

ARENA_TEST(literals_give_their_elements) {
  EXPECT_DENSE("[[1, -128], [255, 0x10]]", "2x2xi8", int8_t, 1, -128, -1, 16);
  EXPECT_DENSE("18446744073709551615", "ui64", uint64_t, UINT64_MAX);
  EXPECT_DENSE("[true, 0, 1]", "3xi1", uint8_t, 1, 0, 1);
  EXPECT_DENSE("[0x7FA00001, -0.0, 1e39]", "3xf32", uint32_t, 0x7FA00001, 0x80000000, 0x7F800000);
  EXPECT_DENSE("[(1.5, -2.0), (3., 4E+0)]", "2xcomplex<f64>", double, 1.5, -2, 3, 4);
  EXPECT_DENSE("\"0x0102030405060708090a0B0c0D0e\"", "7xi16", uint16_t, 0x0201, 0x0403, 0x0605,
               0x0807, 0x0A09, 0x0C0B, 0x0E0D);
  EXPECT_DENSE("\"0x0502\"", "10xi1", uint8_t, 1, 0, 1, 0, 0, 0, 0, 0, 0, 1);
  EXPECT_DENSE("\"0x01000100\"", "4xi1", uint8_t, 1, 0, 1, 0);
  expect_bytes(scratch, constant(scratch, "[[], []]", "2x0xf32"), "", 0);
  expect_bytes(scratch, constant(scratch, "1.0", "0xf32"), "", 0);
}

ARENA_TEST(equal_elements_are_held_once) {
  EXPECT_DENSE("2.5", "1000000x1000000xf32", float, 2.5F);
  EXPECT_DENSE("\"0x0700\"", "1000000x1000000xi16", int16_t, 7);
  EXPECT_DENSE("\"0xFF\"", "1000xi1", uint8_t, 1);
  EXPECT_DENSE("[3, 3, 3]", "3xi32", int32_t, 3);
}

// Each decimal is nearer to a tie of its type than a double can tell.
ARENA_TEST(decimals_are_rounded_once) {
  EXPECT_DENSE("1.00000005960464477539062500001", "f32", float, 0x1.000002p0F);
  EXPECT_DENSE("[1.00048828125, 1.000488281250000000001, 1.001464843749999999999]", "3xf16",
               uint16_t, 0x3C00, 0x3C01, 0x3C01);
  EXPECT_DENSE("-1.003906250000000000001", "bf16", uint16_t, 0xBF81);
}

ARENA_TEST(blobs_may_come_before_or_after) {
  const char *use = in_main(scratch,
                            "stablehlo.constant {note = \"{-#\"} dense_resource<w> : "
                            "tensor<2xi16> // {-#");
  const char *blob = "{-# dialect_resources: {builtin: {w: \"0x020000000100FFFF\"}} #-}";
  EXPECT_DATA(arena_printf(scratch, "%s %s", use, blob), int16_t, 1, -1);
  EXPECT_DATA(arena_printf(scratch, "%s %s", blob, use), int16_t, 1, -1);
  const ir_op *elided = find_op(parse_program(scratch, use), "main", OP_CONSTANT);
  assert_string_equal(attrs_find(elided->attrs, "value")->string,
                      "dense_resource<w> : tensor<2xi16>");
}

ARENA_TEST(attributes_are_flat) {
  const hilo_module *module = parse_program(scratch, read_program_text(scratch, SAMPLE));
  const ir_op *convolution = find_op(module, "windows", OP_CONVOLUTION);
  EXPECT_DIMS(convolution, "padding", 1, 0);
  EXPECT_DIMS(convolution, "window_reversal", 1);
  EXPECT_DIMS(convolution, "output_spatial_dimensions", 2);
  assert_int_equal(attrs_int(convolution->attrs, "output_batch_dimension", -1), 1);
  assert_int_equal(attrs_int(convolution->attrs, "kernel_output_feature_dimension", -1), 2);
  EXPECT_DIMS(find_op(module, "windows", OP_REDUCE_WINDOW), "padding", 1, 1);
  EXPECT_DIMS(find_op(module, "windows", OP_GATHER), "start_index_map", 0);
  EXPECT_DIMS(find_op(module, "main", OP_SLICE), "strides", 1, 2);
  EXPECT_DIMS(find_op(module, "main", OP_PAD), "edge_padding_low", 0, -1);

  const ir_block *reducer = find_op(module, "windows", OP_IOTA)->next->regions[0];
  assert_int_equal(reducer->results[0]->index, 2);
  assert_int_equal(reducer->results[1]->index, 1);
}

ARENA_TEST(raw_dimension_numbers_equal_compact_ones) {
  const char *const forms[] = {"[f, b]x[o, i]->[b, f]",
                               "raw input_batch_dimension = 1, kernel_input_feature_dimension = 1, "
                               "output_feature_dimension = 1, input_spatial_dimensions = []"};
  ir_attrs attrs[2];
  for (int i = 0; i < 2; i++) {
    const char *source = arena_printf(
        scratch,
        "!t = tensor<1x1xf32> func.func @main(%%x: !t) { \"stablehlo.convolution\"(%%x, %%x) "
        "{dimension_numbers = #stablehlo.conv<%s>} : (!t, !t) -> !t return }",
        forms[i]);
    attrs[i] = find_op(parse_program(scratch, source), "main", OP_CONVOLUTION)->attrs;
  }
  assert_true(attrs_equal(attrs[0], attrs[1]));
}

ARENA_TEST(locations_resolve_through_aliases) {
  const ir_op *add =
      find_op(parse_program(scratch, read_program_text(scratch, SAMPLE)), "main", OP_ADD);
  const ir_origin *site = add->location->origin, *file = site->children[0]->children[0];
  assert_int_equal(add->location->line, 15);
  assert_int_equal(site->kind, ORIGIN_CALL_SITE);
  assert_string_equal(site->children[1]->text, "count");
  assert_string_equal(file->text, "model.py");
  assert_true(file->line == 3 && file->column == 7 && file->end_column == 21);
}

TEST(errors_show_the_place) {
  const char *source = "func.func @f() {\n  return %y : tensor<f32>\n}";
  hilo_module *module = NULL;
  REQUIRE_ERROR(module_parse_section("a.mlir", source, strlen(source), 40, &module),
                "a.mlir:41:10: %y is not defined\n"
                "    return %y : tensor<f32>\n"
                "           ^");
}

// The winners are those of jaxlib's parser.
ARENA_TEST(an_attribute_may_be_given_in_two_places) {
  static const char *const kCalls[] = {
      "stablehlo.custom_call @g() {call_target_name = \"g\"} : () -> ()",
      "stablehlo.custom_call @f() {call_target_name = \"g\"} : () -> ()",
      "\"stablehlo.custom_call\"() <{call_target_name = \"g\"}> {call_target_name = \"f\"} : () -> "
      "()",
  };
  for (int i = 0; i < COUNT_OF(kCalls); i++) {
    const hilo_module *module = parse_program(scratch, in_main(scratch, kCalls[i]));
    ir_attrs attrs = find_op(module, "main", OP_CUSTOM_CALL)->attrs;
    assert_int_equal(attrs.count, 1);
    assert_string_equal(attrs_string(attrs, "call_target_name", ""), "g");
  }
  const hilo_module *module = parse_program(
      scratch, in_main(scratch,
                       "%y = stablehlo.dot_general %x, %x, contracting_dims = [0] x [0]"
                       "  {dot_dimension_numbers = #stablehlo.dot<>} : (tensor<2xf32>, "
                       "tensor<2xf32>) -> tensor<2x2xf32>"
                       "stablehlo.transpose %y, dims = [0, 1] {permutation = array<i64: 1, 0>} : "
                       "tensor<2x2xf32>"));
  assert_int_equal(find_op(module, "main", OP_DOT_GENERAL)->attrs.count, 0);
  EXPECT_DIMS(find_op(module, "main", OP_TRANSPOSE), "permutation", 1, 0);
}

ARENA_TEST(bad_ops_are_explained) {
  static const char *const kCases[][2] = {
      {"stablehlo.frobnicate %x : tensor<2xf32>", "2:1: unknown op 'stablehlo.frobnicate'"},
      {"stablehlo.sort %x", "only the generic form"},
      {"stablehlo.negate %x : tensor<3xf32>", "2:18: this operand of stablehlo.negate has type"},
      {"stablehlo.negate %x : tensor<2xf33>", "unknown type 'f33'"},
      {"stablehlo.negate %x#1 : tensor<2xf32>", "%x has only 1 result"},
      {"stablehlo.not %x : tensor<2xf32>", "2:1: stablehlo.not"},
      {"%x = stablehlo.negate %x : tensor<2xf32>", "%x is defined twice"},
      {"%y:2 = stablehlo.negate %x : tensor<2xf32>", "1 result, but 2 named"},
      {"stablehlo.reverse %x : tensor<2xf32>", "expected 'dims = ...'"},
      {"stablehlo.reverse %x, dims = [0] {a = 1, a = 1} : tensor<2xf32>", "'a' is given twice"},
      {"\"a.b\"() ({ %y = \"a.c\"() : () -> i1 }) : () -> () return %y : i1", "in this region"},
      {"\"a.b\"() ({ ^a: ^b: }) : () -> ()", "only one block"},
      {"\"a.b\"() {c = \"open} : () -> ()", "never closed"},
      {"\"a.b\"() {c = #d} : () -> ()", "#d is not defined"},
      {"\"a.b\"() {c = 1e3 : i32} : () -> ()", "expected an integer"},
      {"\"a.b\"() : () -> () loc(#nowhere)", "2:24: #nowhere is not defined"},
      {"call @absent() : () -> ()", "no function @absent"},
      {"return %x : tensor<2xf32> }\nfunc.func @g() {", "declares 0 results, but returns 1"},
      {"}", "without a return"},
  };
  for (int i = 0; i < COUNT_OF(kCases); i++) REFUSES(in_main(scratch, kCases[i][0]), kCases[i][1]);
}

ARENA_TEST(bad_constants_are_explained) {
  static const char *const kCases[][3] = {
      {"256", "i8", "256 is out of range for i8"},
      {"-129", "i8", "out of range"},
      {"-1", "ui32", "out of range"},
      {"2", "i1", "out of range"},
      {"18446744073709551616", "ui64", "64 bits"},
      {"1.5", "i32", "expected an integer"},
      {"0x10000", "f16", "too many bits"},
      {"[1, 2, 3]", "2xi32", "too many items"},
      {"[[1, 2], [3]]", "2x2xi32", "too few items"},
      {"[1]", "100000000000000xf64", "too few elements"},
      {"", "100000000000000xf64", "too few elements"},
      {"\"0x0000\"", "100000000000000xf64", "hexadecimal digits, not 4"},
      {"\"0x00G0\"", "2xi8", "2:31: expected a hexadecimal digit"},
      {"1", "4294967296x4294967296xi8", "2:38: the shape is too large"},
      {"1", "?xi8", "cannot hold '?'"},
  };
  for (int i = 0; i < COUNT_OF(kCases); i++) {
    REFUSES(constant(scratch, kCases[i][0], kCases[i][1]), kCases[i][2]);
  }
}

ARENA_TEST(what_is_not_a_program_is_named) {
  REFUSES("", "test.mlir:1:1: the program is empty");
  REFUSES("// nothing\n", "the program is empty");
  REFUSES("HloModule jit_f", "this is XLA's HLO; export StableHLO");
  REFUSES("import jax", "expected a StableHLO module or 'func.func', found 'import'");
  REFUSES("ML\xEFR\x0D", "the bytecode is damaged or cut short");
  REFUSES("module {} module {}", "after the module");
  REFUSES("module {\n  func.func @f(\n\n", "2:16: expected a value such as %0, but the text ends");
  REQUIRE_ERROR(try_parse("m\0o\0d\0", 6), "binary data or UTF-16");
  hilo_module *module = NULL;
  REQUIRE_ERROR(hilo_module_load(SOURCE_ROOT "/absent.mlir", &module), "absent.mlir");
  REQUIRE_ERROR(hilo_module_load(SOURCE_ROOT, &module), "directory");
}

ARENA_TEST(a_pipe_is_read_to_its_end) {
  const char *source = arena_printf(scratch, "%*smodule @last {}", 10000, "");
  int ends[2];
  assert_int_equal(pipe(ends), 0);
  assert_int_equal(write(ends[1], source, strlen(source)), strlen(source));
  close(ends[1]);
  hilo_module *module = NULL;
  REQUIRE_OK(hilo_module_load(arena_printf(scratch, "/dev/fd/%d", ends[0]), &module));
  close(ends[0]);
  assert_string_equal(module->name, "last");
  hilo_module_release(module);
}

static const char *repeat(arena *a, const char *before, const char *piece, int count) {
  text out = {.arena = a};
  text_put(&out, before);
  while (count--) text_put(&out, piece);
  return out.data;
}

ARENA_TEST(deep_nesting_is_refused) {
  static const char *const kCases[][2] = {
      {"#a = ", "["},          {"#a = ", "{a = "},   {"#a = #b.c", "<"},
      {"!a = ", "tuple<"},     {"!a = ", "tensor<"}, {"!a = ", "("},
      {"#a = loc(", "\"n\"("}, {"#a = dense<", "["}, {"func.func @f() {", "\"a.b\"() ({"},
  };
  for (int i = 0; i < COUNT_OF(kCases); i++) {
    REFUSES(repeat(scratch, kCases[i][0], kCases[i][1], 100000), "more than 100 deep");
  }
  REFUSES(repeat(scratch, "!a = tensor<", "1x", 33), "at most 32 dimensions");
  REFUSES("module {} #a = loc(\"n\"(#a))", "more than 100 deep");
  REFUSES("#a = #b.c<#a> module attributes {d = #a} {}", "more than 100 deep");
}

// Sixty aliases, each of which mentions the one before it twice.
static const char *doubling(arena *a, const char *first, const char *open, const char *close) {
  text out = {.arena = a};
  text_printf(&out, "#a0 = %s\n", first);
  for (int i = 0; i < 60; i++)
    text_printf(&out, "#a%d = %s#a%d, #a%d%s\n", i + 1, open, i, i, close);
  return out.data;
}

ARENA_TEST(aliases_cannot_multiply_the_text) {
  REFUSES(doubling(scratch, repeat(scratch, "#b.c", "d", 1000), "#b.c<", ">"), "expand");
  const char *shared = doubling(scratch, "loc(\"n\")", "loc(fused[", "])");
  const char *source = arena_printf(scratch, "%s module {} loc(#a60)", shared);
  assert_true(strlen(print_program(scratch, parse_program(scratch, source))) < 2 * strlen(source));
}

ARENA_TEST(line_ends_and_byte_order_marks_change_nothing) {
  const char *plain = read_program_text(scratch, SAMPLE);
  text windows = {.arena = scratch};
  text_put(&windows, "\xEF\xBB\xBF");
  for (const char *c = plain; *c; c++) text_printf(&windows, *c == '\n' ? "\r%c" : "%c", *c);
  assert_string_equal(print_program(scratch, parse_program(scratch, windows.data)),
                      print_program(scratch, parse_program(scratch, plain)));
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(literals_give_their_elements),
      cmocka_unit_test(equal_elements_are_held_once),
      cmocka_unit_test(decimals_are_rounded_once),
      cmocka_unit_test(blobs_may_come_before_or_after),
      cmocka_unit_test(attributes_are_flat),
      cmocka_unit_test(raw_dimension_numbers_equal_compact_ones),
      cmocka_unit_test(locations_resolve_through_aliases),
      cmocka_unit_test(errors_show_the_place),
      cmocka_unit_test(an_attribute_may_be_given_in_two_places),
      cmocka_unit_test(bad_ops_are_explained),
      cmocka_unit_test(bad_constants_are_explained),
      cmocka_unit_test(what_is_not_a_program_is_named),
      cmocka_unit_test(a_pipe_is_read_to_its_end),
      cmocka_unit_test(deep_nesting_is_refused),
      cmocka_unit_test(aliases_cannot_multiply_the_text),
      cmocka_unit_test(line_ends_and_byte_order_marks_change_nothing),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
