#include "formats/programs/text/syntax.h"

#include <stdlib.h>
#include <string.h>

bool tensor_is_uniform(const hilo_tensor *tensor) {
  size_t size = hilo_dtype_size(tensor->shape.dtype);
  const char *data = tensor->data;
  return tensor->count && !memcmp(data, data + size, hilo_tensor_size(tensor) - size);
}

static int compare_names(const void *a, const void *b) {
  return strcmp(((const ir_attr *)a)->name, ((const ir_attr *)b)->name);
}

void sort_attributes(attr_list attrs) {
  if (attrs.count > 1) qsort(attrs.at, (size_t)attrs.count, sizeof *attrs.at, compare_names);
}

ir_attr remove_attribute(attr_list *attrs, const char *name) {
  for (int i = 0; i < attrs->count; i++) {
    ir_attr attr = attrs->at[i];
    if (strcmp(attr.name, name) != 0) continue;
    attrs->at[i] = attrs->at[--attrs->count];
    return attr;
  }
  return (ir_attr){0};
}

op_syntax syntax_of(ir_opcode code) {
  static const op_syntax kSyntax[OPCODE_COUNT] = {
#define OP(id, name, operands, regions, syntax, ...) SYNTAX_##syntax,
#include "ir/ops.def"
  };
  return kSyntax[code];
}

// An op's rows stand together, in the order that they are written.
// clang-format off
static const keyword kKeywords[] = {
  {OP_BROADCAST_IN_DIM,         "dims",               KEYWORD_INTS,      true,  "broadcast_dimensions", NULL},
  {OP_TRANSPOSE,                "dims",               KEYWORD_INTS,      true,  "permutation", NULL},
  {OP_REVERSE,                  "dims",               KEYWORD_INTS,      true,  "dimensions", NULL},
  {OP_IOTA,                     "dim",                KEYWORD_INT,       true,  "iota_dimension", NULL},
  {OP_CONCATENATE,              "dim",                KEYWORD_INT,       true,  "dimension", NULL},
  {OP_DYNAMIC_SLICE,            "sizes",              KEYWORD_INTS,      true,  "slice_sizes", NULL},
  {OP_PAD,                      "low",                KEYWORD_INTS,      true,  "edge_padding_low", NULL},
  {OP_PAD,                      "high",               KEYWORD_INTS,      true,  "edge_padding_high", NULL},
  {OP_PAD,                      "interior",           KEYWORD_INTS,      true,  "interior_padding", NULL},
  {OP_DOT,                      "precision",          KEYWORD_ENUMS,     false, "precision_config", NULL},
  {OP_DOT_GENERAL,              "batching_dims",      KEYWORD_TWO_LISTS, false, "lhs_batching_dimensions", "rhs_batching_dimensions"},
  {OP_DOT_GENERAL,              "contracting_dims",   KEYWORD_TWO_LISTS, true,  "lhs_contracting_dimensions", "rhs_contracting_dimensions"},
  {OP_DOT_GENERAL,              "precision",          KEYWORD_ENUMS,     false, "precision_config", NULL},
  {OP_DOT_GENERAL,              "algorithm",          KEYWORD_ALGORITHM, false, "algorithm", NULL},
  {OP_CONVOLUTION,              "stride",             KEYWORD_INTS,      false, "window_strides", NULL},
  {OP_CONVOLUTION,              "pad",                KEYWORD_ROWS,      false, "padding", NULL},
  {OP_CONVOLUTION,              "lhs_dilate",         KEYWORD_INTS,      false, "lhs_dilation", NULL},
  {OP_CONVOLUTION,              "rhs_dilate",         KEYWORD_INTS,      false, "rhs_dilation", NULL},
  {OP_CONVOLUTION,              "reverse",            KEYWORD_BOOLS,     false, "window_reversal", NULL},
  {OP_CHOLESKY,                 "lower",              KEYWORD_BOOL,      false, "lower", NULL},
  {OP_REDUCE_PRECISION,         "format",             KEYWORD_FORMAT,    true,  "exponent_bits", "mantissa_bits"},
  {OP_TOP_K,                    "k",                  KEYWORD_INT,       true,  "k", NULL},
  {OP_TOP_K,                    "is_stable",          KEYWORD_BOOL,      false, "is_stable", NULL},
  {OP_FFT,                      "type",               KEYWORD_ENUM,      true,  "fft_type", NULL},
  {OP_FFT,                      "length",             KEYWORD_INTS,      true,  "fft_length", NULL},
  {OP_RNG,                      "distribution",       KEYWORD_ENUM,      true,  "rng_distribution", NULL},
  {OP_RNG_BIT_GENERATOR,        "algorithm",          KEYWORD_ENUM,      true,  "rng_algorithm", NULL},
  {OP_GET_DIMENSION_SIZE,       "dim",                KEYWORD_INT,       true,  "dimension", NULL},
  {OP_SET_DIMENSION_SIZE,       "dim",                KEYWORD_INT,       true,  "dimension", NULL},
  {OP_DYNAMIC_IOTA,             "dim",                KEYWORD_INT,       true,  "iota_dimension", NULL},
  {OP_DYNAMIC_BROADCAST_IN_DIM, "dims",               KEYWORD_INTS,      true,  "broadcast_dimensions", NULL},
  {OP_BROADCAST,                "sizes",              KEYWORD_INTS,      true,  "broadcast_sizes", NULL},
  {OP_EINSUM,                   "config",             KEYWORD_STRING,    true,  "einsum_config", NULL},
  {OP_UNARY_EINSUM,             "config",             KEYWORD_STRING,    true,  "einsum_config", NULL},
  {OP_EXPECT_ALMOST_EQ,         "tolerance",          KEYWORD_FLOAT,     false, "tolerance", NULL},
  {OP_EXPECT_ALMOST_EQ_CONST,   "tolerance",          KEYWORD_FLOAT,     false, "tolerance", NULL},
  {OP_EXPECT_CLOSE,             "max_ulp_difference", KEYWORD_UNSIGNED,  true,  "max_ulp_difference", NULL},
  {OP_EXPECT_CLOSE,             "min_ulp_difference", KEYWORD_UNSIGNED,  false, "min_ulp_difference", NULL},
};
// clang-format on

const keyword *next_keyword(ir_opcode code, const keyword *previous) {
  for (const keyword *k = previous ? previous + 1 : kKeywords; k < kKeywords + COUNT_OF(kKeywords);
       k++) {
    if (k->code == code) return k;
  }
  return NULL;
}

static const attribute_group kGroups[] = {
    {OP_DOT_GENERAL,
     "dot_dimension_numbers",
     "#stablehlo.dot",
     {"lhs_batching_dimensions", "rhs_batching_dimensions", "lhs_contracting_dimensions",
      "rhs_contracting_dimensions"}},
    {OP_RAGGED_DOT,
     "ragged_dot_dimension_numbers",
     "#chlo.ragged_dot",
     {"lhs_batching_dimensions", "rhs_batching_dimensions", "lhs_contracting_dimensions",
      "rhs_contracting_dimensions", "lhs_ragged_dimensions", "rhs_group_dimensions"}},
    {OP_GATHER,
     "dimension_numbers",
     "#stablehlo.gather",
     {"offset_dims", "collapsed_slice_dims", "operand_batching_dims", "start_indices_batching_dims",
      "start_index_map", "index_vector_dim"}},
    {OP_SCATTER,
     "scatter_dimension_numbers",
     "#stablehlo.scatter",
     {"update_window_dims", "inserted_window_dims", "input_batching_dims",
      "scatter_indices_batching_dims", "scatter_dims_to_operand_dims", "index_vector_dim"}},
    {OP_CONVOLUTION,
     "dimension_numbers",
     "#stablehlo.conv",
     {"input_batch_dimension", "input_feature_dimension", "input_spatial_dimensions",
      "kernel_input_feature_dimension", "kernel_output_feature_dimension",
      "kernel_spatial_dimensions", "output_batch_dimension", "output_feature_dimension",
      "output_spatial_dimensions"}},
};

const char kLayoutLetters[3][3] = {"bf", "io", "bf"};

// A dynamic op writes its attributes as its static form does.
static ir_opcode static_twin(ir_opcode code) {
  if (code == OP_DYNAMIC_GATHER) return OP_GATHER;
  return code == OP_DYNAMIC_CONV ? OP_CONVOLUTION : code;
}

const attribute_group *group_of(ir_opcode code) {
  code = static_twin(code);
  for (int i = 0; i < COUNT_OF(kGroups); i++) {
    if (kGroups[i].code == code) return &kGroups[i];
  }
  return NULL;
}

bool field_is_list(const char *field) {
  return field[strlen(field) - 1] == 's' || strstr(field, "_map");
}

bool attribute_is_list(ir_opcode code, const char *name) {
  static const struct {
    ir_opcode code;
    const char *name;
  } kWithoutKeyword[] = {
      {OP_SLICE, "start_indices"},
      {OP_SLICE, "limit_indices"},
      {OP_SLICE, "strides"},
      {OP_GATHER, "slice_sizes"},
      {OP_MAP, "dimensions"},
      {OP_REDUCE, "dimensions"},
      {OP_REDUCE_WINDOW, "window_dimensions"},
      {OP_REDUCE_WINDOW, "window_strides"},
      {OP_REDUCE_WINDOW, "base_dilations"},
      {OP_REDUCE_WINDOW, "window_dilations"},
      {OP_REDUCE_WINDOW, "padding"},
      {OP_SELECT_AND_SCATTER, "window_dimensions"},
      {OP_SELECT_AND_SCATTER, "window_strides"},
      {OP_SELECT_AND_SCATTER, "padding"},
      {OP_DYNAMIC_BROADCAST_IN_DIM, "known_expanding_dimensions"},
      {OP_DYNAMIC_BROADCAST_IN_DIM, "known_nonexpanding_dimensions"},
  };
  code = static_twin(code);
  for (int i = 0; i < COUNT_OF(kWithoutKeyword); i++) {
    if (kWithoutKeyword[i].code == code && !strcmp(kWithoutKeyword[i].name, name)) return true;
  }
  for (const keyword *k = NULL; (k = next_keyword(code, k));) {
    bool list = k->kind == KEYWORD_INTS || k->kind == KEYWORD_BOOLS || k->kind == KEYWORD_ROWS;
    if (list && !strcmp(k->attribute, name)) return true;
  }
  return false;
}

const char *enumeration_of(const char *attribute) {
  if (!strcmp(attribute, "compare_type")) return "comparison_type";
  if (!strcmp(attribute, "transpose_a")) return "transpose";
  if (!strcmp(attribute, "precision_config")) return "precision";
  return attribute;
}

void print_types(text *out, ir_types types) {
  for (int i = 0; i < types.count; i++) {
    if (i) text_put(out, ", ");
    type_print(out, types.at[i]);
  }
}

void print_function_type(text *out, ir_types inputs, ir_types results) {
  bool bare =
      results.count == 1 && (results.at[0]->kind != TYPE_OPAQUE || *results.at[0]->spelling != '(');
  text_put(out, "(");
  print_types(out, inputs);
  text_put(out, bare ? ") -> " : ") -> (");
  print_types(out, results);
  if (!bare) text_put(out, ")");
}
