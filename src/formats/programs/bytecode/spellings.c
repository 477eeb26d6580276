// The attributes and types of each dialect, by the code that their encoding starts with.
//
// `fields` has a letter for each field that follows the code. A capital is a list of the same.
//
//   a attribute     p its plain value   q one that may be absent   l location   m `name = value`
//   t type          s string            b byte that is a truth     f double     v typed number
//   u unsigned      i signed            d size or `?`              x the same, followed by `x`
//
// The others serve a row or two: see read_field(). `=` starts an enumeration, and `#` is followed
// by the first field of a group, such as dimension numbers.
//
// In `form`, $1 is the first field. What stands between backticks is left out if its field is empty
// or zero; %1 only names that field. What stands between bars is the plain value.
#include <string.h>

#include "formats/programs/bytecode/decoder.h"

// clang-format off
#define ENUMERATION(name, words) {"=" words, "#stablehlo<" name " |$1|>"}
#define DIRECTIONS     "EQ NE GE GT LE LT"
#define COMPARISONS    "NOTYPE FLOAT TOTALORDER SIGNED UNSIGNED"
#define DIRECTION      ENUMERATION("comparison_direction", DIRECTIONS)
#define COMPARISON     ENUMERATION("comparison_type", COMPARISONS)
#define FFT_TYPE       ENUMERATION("fft_type", "FFT IFFT RFFT IRFFT")
#define PRECISION      ENUMERATION("precision", "DEFAULT HIGH HIGHEST")
#define RNG_ALGORITHM  ENUMERATION("rng_algorithm", "DEFAULT THREE_FRY PHILOX")
#define DISTRIBUTION   ENUMERATION("rng_distribution", "INVALID UNIFORM NORMAL")
#define TRANSPOSITION  ENUMERATION("transpose", "TRANSPOSE_INVALID NO_TRANSPOSE TRANSPOSE ADJOINT")
#define ACCURACY_MODE  {"=DEFAULT HIGHEST TOLERANCE", "#stablehlo.result_accuracy_mode<|$1|>"}
#define ACCURACY       {"ffip", "#stablehlo.result_accuracy<`atol = $1, ``rtol = $2, ``ulps = $3, `mode = #stablehlo.result_accuracy_mode<|$4|>>"}
#define ALIAS          {"IiI", "#stablehlo.output_operand_alias<output_tuple_indices = [$1], operand_index = $2, operand_tuple_indices = [$3]>"}
#define BOUNDS         {"D", "#stablehlo.bounds<$1>"}
#define SUB_AXIS       {"ii", "#stablehlo<sub_axis_info|($1)$2|>"}
#define AXIS(fields)   {fields, "#stablehlo.axis_ref<name = $1`, sub_axis_info = $2`>"}
#define MESH_AXIS(fields) {fields, "#stablehlo.mesh_axis<name = $1, size = $2>"}
#define MESH(fields)   {fields, "#stablehlo.mesh<axes=$1`, device_ids=$2`>"}
#define QUANTIZED      {"ytfiii", "!quant.uniform<$1<$5:$6>:$2, $3`:$4`>"}
#define PER_AXIS       {"ytuiiz", "!quant.uniform<$1<$4:$5>:$2:$3, {$6}>"}
#define ARRAY          {"A", "[$1]"}
#define DICTIONARY     {"M", "{$1}"}
#define NUMBER         {"tv", "|$2| : $1"}
#define FUNCTION       {"TT", "($1) -> ($2)"}
#define FUTURE         {"T", "!stablehlo.future<$1>"}

static const spelling kBuiltinAttributes[] = {
  [0]  = ARRAY,
  [1]  = DICTIONARY,
  [2]  = {"s",  "$1"},
  [3]  = {"st", "$1 : $2"},
  [4]  = {"w",  "$1"},
  [5]  = {"wW", "$1$2"},
  [6]  = {"t",  "$1"},
  [7]  = {"",   "unit"},
  [8]  = NUMBER,
  [9]  = NUMBER,
  [10] = {"ll",  "loc(callsite($1 at $2))"},
  [11] = {"auu", "loc($1:$2:$3)"},
  [12] = {"L",   "loc(fused[$1])"},
  [13] = {"La",  "loc(fused<$2>[$1])"},
  [14] = {"al",  "loc($1`($2)`)"},
  [15] = {"",    "loc(unknown)"},
  [16] = {"th",  "dense_resource<$2> : $1"},
  [17] = {"te",  "array<$1$2>"},
  [18] = {"tg",  ""},
  [22] = {"ar",  "loc($1:$2)"},
};

static const spelling kBuiltinTypes[] = {
  [0]  = {"1",   "$1"},
  [1]  = {"",    "index"},
  [2]  = FUNCTION,
  [3]  = {"",    "bf16"},
  [4]  = {"",    "f16"},
  [5]  = {"",    "f32"},
  [6]  = {"",    "f64"},
  [7]  = {"",    "f80"},
  [8]  = {"",    "f128"},
  [9]  = {"t",   "complex<$1>"},
  [10] = {"Xt",  "memref<$1$2>"},
  [12] = {"",    "none"},
  [13] = {"Xt",  "tensor<$1$2>"},
  [14] = {"aXt", "tensor<$2$3, $1>"},
  [15] = {"T",   "tuple<$1>"},
  [18] = {"t",   "tensor<*x$1>"},
  [19] = {"Xt",  "vector<$1$2>"},
  [21] = {"", "tf32"},        [22] = {"", "f8E5M2"},      [23] = {"", "f8E4M3"},
  [24] = {"", "f8E4M3FN"},    [25] = {"", "f8E5M2FNUZ"},  [26] = {"", "f8E4M3FNUZ"},
  [27] = {"", "f8E4M3B11FNUZ"}, [28] = {"", "f8E3M4"},    [29] = {"", "f4E2M1FN"},
  [30] = {"", "f6E2M3FN"},    [31] = {"", "f6E3M2FN"},    [32] = {"", "f8E8M0FNU"},
};

static const spelling kVhloAttributes[] = {
  [1]  = ARRAY,
  [2]  = {"=false true", "$1"},
  [3]  = DIRECTION,
  [4]  = COMPARISON,
  [5]  = {"u", "|$1| : i32"},  // the version of a custom call's API
  [6]  = DICTIONARY,
  [7]  = FFT_TYPE,
  [8]  = NUMBER,
  [9]  = NUMBER,
  [10] = ALIAS,
  [11] = PRECISION,
  [12] = RNG_ALGORITHM,
  [13] = DISTRIBUTION,
  [14] = {"s",  "$1"},
  [15] = {"tg", ""},
  [16] = TRANSPOSITION,
  [17] = {"t",  "$1"},
  [18] = BOUNDS,
  [19] = ACCURACY_MODE,
  [20] = ACCURACY,
  [21] = SUB_AXIS,
  [22] = AXIS("a3"),
  [23] = {"wa", "#stablehlo.replica_group_mesh_axes<mesh = $1, axes = $2>"},
  [24] = MESH_AXIS("ai"),
  [25] = MESH("aq"),
};

static const spelling kVhloTypes[] = {
  [0]  = {"", "i1"},          [2]  = {"", "bf16"},        [3]  = {"", "f16"},
  [4]  = {"", "f32"},         [5]  = {"", "f64"},         [6]  = {"", "f8E4M3FN"},
  [7]  = {"", "f8E5M2"},      [9]  = {"", "index"},       [10] = {"", "i4"},
  [11] = {"", "i8"},          [12] = {"", "i16"},         [13] = {"", "i32"},
  [14] = {"", "i64"},         [15] = {"", "ui4"},         [16] = {"", "ui8"},
  [17] = {"", "ui16"},        [18] = {"", "ui32"},        [19] = {"", "ui64"},
  [27] = {"", "f8E4M3FNUZ"},  [28] = {"", "f8E5M2FNUZ"},  [29] = {"", "f8E4M3B11FNUZ"},
  [31] = {"", "i2"},          [32] = {"", "ui2"},         [33] = {"", "none"},
  [34] = {"", "tf32"},        [35] = {"", "f8E4M3"},      [36] = {"", "f8E3M4"},
  [37] = {"", "f4E2M1FN"},    [38] = {"", "f6E2M3FN"},    [39] = {"", "f6E3M2FN"},
  [40] = {"", "f8E8M0FNU"},
  [1]  = {"t",   "complex<$1>"},
  [8]  = FUNCTION,
  [20] = {"Xt",  "tensor<$1$2>"},
  [21] = {"aXt", "tensor<$2$3, $1>"},
  [22] = {"",    "!stablehlo.token"},
  [23] = {"T",   "tuple<$1>"},
  [24] = QUANTIZED,
  [25] = {"t",   "tensor<*x$1>"},
  [26] = {"",    "!shape.witness"},
  [30] = PER_AXIS,
  [41] = {"Xt",  "memref<$1$2>"},
  [42] = FUTURE,
  [43] = {"", "f8E5M3FNU"},
};

static const spelling kStablehloAttributes[] = {
  [1]  = {"ii", "#stablehlo.channel_handle<handle = $1, type = $2>"},
  [2]  = DIRECTION,
  [3]  = COMPARISON,
  [4]  = {"#input_batch_dimension", "$1"},
  [5]  = {"#lhs_batching_dimensions", "$1"},
  [6]  = FFT_TYPE,
  [7]  = {"#offset_dims", "$1"},
  [8]  = PRECISION,
  [9]  = RNG_ALGORITHM,
  [10] = DISTRIBUTION,
  [11] = {"#update_window_dims", "$1"},
  [12] = TRANSPOSITION,
  [13] = BOUNDS,
  [14] = ALIAS,
  [15] = {"#lhs_precision_type", "$1"},
  [16] = ACCURACY_MODE,
  [17] = ACCURACY,
  [18] = {"aA", "#stablehlo.replica_group_mesh_axes<mesh = $1, axes = [$2]>"},
  [19] = SUB_AXIS,
  [20] = AXIS("s2"),
  [21] = MESH_AXIS("si"),
  [22] = MESH("a2"),
};

static const spelling kStablehloTypes[] = {{"", "!stablehlo.token"}, FUTURE};

static const spelling kChloAttributes[] = {
  {"=" DIRECTIONS, "#chlo<comparison_direction $1>"},
  {"=" COMPARISONS, "#chlo<comparison_type $1>"},
};

static const spelling kQuantTypes[] = {[4] = QUANTIZED, [5] = PER_AXIS};

static const spelling kSdyAttributes[] = {
  [0]  = {"A",        "#sdy<manual_axes{$1}>"},
  [1]  = {"si",       "#sdy<mesh_axis|$1=$2|>"},
  [2]  = {"PI",       "#sdy.|mesh<[$1]`, device_ids=[$2]`>|"},
  [3]  = {"ii",       "#sdy<sub_axis_info|($1)$2|>"},
  [4]  = {"sq",       "#sdy<axis_ref|$1`:$2`|>"},
  [5]  = {"Pco",      "#sdy<dimension_sharding|{$1$2}$3|>"},
  [6]  = {"pPP",      "#sdy.sharding|<$1, [$2]`, replicated={$3}`>|"},
  [7]  = {"P",        "#sdy.sharding_per_value<[$1]>"},
  [8]  = {"J",        "#sdy<dim_mapping|$1|>"},
  [9]  = {"P",        "#sdy<tensor_mapping|[$1]|>"},
  [10] = {"KPPNNNNb", "#sdy.op_sharding_rule<($2)->($3)` {$1}`` reduction={$4}`` need_replication={$5}`` permutation={$6}`` blocked_propagation={$7}``, custom%8`>"},
  [11] = {"P",        "#sdy<axis_ref_list|{$1}|>"},
  [12] = {"P",        "#sdy<list_of_axis_ref_lists[$1]>"},
  [13] = {"Pii",      "#sdy<all_to_all_param|{$1}: $2->$3|>"},
  [14] = {"P",        "#sdy<all_to_all_param_list[$1]>"},
  [15] = {"pPPP",     "#sdy.sharding|<$1, [$2]`, replicated={$3}``, unreduced={$4}`>|"},
  [16] = {"P",        "#sdy.sharding_per_value<[$1]>"},
  [17] = {"pPPP4",    "#sdy.sharding|<$1, [$2]`, replicated={$3}``, unreduced=$5{$4}`>|"},
};
// clang-format on

const spelling *spelling_of(const char *dialect, bool is_type, uint64_t code) {
#define ROWS(table) table, COUNT_OF(table)
  static const struct {
    const char *dialect;
    bool of_types;
    const spelling *rows;
    uint64_t count;
  } kTables[] = {
      {"builtin", false, ROWS(kBuiltinAttributes)},
      {"builtin", true, ROWS(kBuiltinTypes)},
      {"vhlo", false, ROWS(kVhloAttributes)},
      {"vhlo", true, ROWS(kVhloTypes)},
      {"stablehlo", false, ROWS(kStablehloAttributes)},
      {"stablehlo", true, ROWS(kStablehloTypes)},
      {"chlo", false, ROWS(kChloAttributes)},
      {"quant", true, ROWS(kQuantTypes)},
      {"sdy", false, ROWS(kSdyAttributes)},
  };
  for (int i = 0; i < COUNT_OF(kTables); i++) {
    if (kTables[i].of_types != is_type || strcmp(kTables[i].dialect, dialect) != 0) continue;
    return code < kTables[i].count && kTables[i].rows[code].form ? &kTables[i].rows[code] : NULL;
  }
  return NULL;
}

static const attribute_group kAlgorithm = {
    OP_DOT_GENERAL,
    "algorithm",
    ALGORITHM_PREFIX,
    {"lhs_precision_type", "rhs_precision_type", "accumulation_type", "lhs_component_count",
     "rhs_component_count", "num_primitive_operations", "allow_imprecise_accumulation"}};

const attribute_group *group_starting_with(const char *field) {
  const attribute_group *const groups[] = {group_of(OP_DOT_GENERAL), group_of(OP_GATHER),
                                           group_of(OP_SCATTER), group_of(OP_CONVOLUTION),
                                           &kAlgorithm};
  for (int i = 0; i < COUNT_OF(groups); i++) {
    if (!strcmp(groups[i]->fields[0], field)) return groups[i];
  }
  return NULL;
}

char field_letter(const char *field) {
  if (strstr(field, "_type")) return 't';
  if (strstr(field, "allow_")) return 'b';
  return field_is_list(field) && !strstr(field, "num_") ? 'I' : 'i';
}

const char *spell_group(decoder *d, const attribute_group *group, const char *const *values) {
  text out = {.arena = d->arena};
  text_printf(&out, "%s<%s", group->mnemonic, group->code == OP_CONVOLUTION ? "raw " : "");
  const char *separator = "";
  for (int i = 0; group->fields[i]; i++) {
    if (!values[i]) continue;
    bool is_list = field_letter(group->fields[i]) == 'I';
    PUT(d, &out, separator, group->fields[i], is_list ? " = [" : " = ", values[i],
        is_list ? "]" : "");
    separator = ", ";
  }
  PUT(d, &out, ">");
  return out.data;
}
