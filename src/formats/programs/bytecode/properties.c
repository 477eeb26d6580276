// The attributes of ops: their names, which bytecode leaves out, and their forms in VHLO.
#include <inttypes.h>
#include <string.h>

#include "formats/programs/bytecode/decoder.h"

// An op's properties are in the order of their names. They have grown over the years, so a name may
// have several rows, which differ in length.
//
// `name?` may be absent. So may `name=value`, but VHLO, which has every attribute, holds that value
// in its place. `name#` gives the sizes of two groups of operands or results.
typedef struct op_row {
  enum { BOTH, PLAIN, VHLO } dialect;
  const char *ops, *properties;  // each with spaces between; an op without a dot is StableHLO's
} op_row;

// clang-format off
#define CONVOLUTION_AXES "batch_group_count feature_group_count input_batch_dimension input_feature_dimension input_spatial_dimensions kernel_input_feature_dimension kernel_output_feature_dimension kernel_spatial_dimensions lhs_dilation=1 output_batch_dimension output_feature_dimension output_spatial_dimensions"
#define WINDOW "precision_config=DEFAULT rhs_dilation=1 window_reversal=false window_strides=1"
#define ACCUMULATION "accumulation_type=none allow_imprecise_accumulation=none"
#define DOT_OPERANDS "lhs_batching_dimensions lhs_component_count=none lhs_contracting_dimensions lhs_precision_type=none num_primitive_operations=none precision_config=DEFAULT rhs_batching_dimensions rhs_component_count=none rhs_contracting_dimensions rhs_precision_type=none"
#define CUSTOM_CALL "api_version=1 backend_config= call_target_name called_computations= has_side_effect=false operand_layouts= output_operand_aliases= result_layouts="

static const op_row kRows[] = {
  {PLAIN, "builtin.module",         "sym_name? sym_visibility?"},
  {PLAIN, "builtin.module",         "sym_name? sym_visibility? dlti?"},
  {BOTH,  "func.func",              "arg_attrs= function_type res_attrs= sym_name sym_visibility="},
  {PLAIN, "func.func",              "arg_attrs? function_type no_inline? res_attrs? sym_name sym_visibility?"},
  {PLAIN, "func.func",              "arg_attrs? function_type no_inline? res_attrs? sym_name sym_visibility? dlti?"},
  {BOTH,  "func.call",              "callee"},
  {PLAIN, "func.call",              "callee no_inline?"},
  {PLAIN, "func.call",              "arg_attrs? callee res_attrs?"},
  {PLAIN, "func.call",              "arg_attrs? callee no_inline? res_attrs?"},
  {BOTH,  "constant chlo.constant chlo.constant_like sdy.constant arith.constant", "value"},

  {BOTH,  "cbrt cosine exp2 exponential exponential_minus_one log log2 log_plus_one logistic rsqrt sine sqrt tan tanh", "result_accuracy=DEFAULT"},
  {BOTH,  "compare",                "compare_type=NOTYPE comparison_direction"},
  {BOTH,  "reduce_precision",       "exponent_bits mantissa_bits"},
  {BOTH,  "iota dynamic_iota",      "iota_dimension"},
  {BOTH,  "broadcast",              "broadcast_sizes"},
  {BOTH,  "broadcast_in_dim",       "broadcast_dimensions"},
  {BOTH,  "dynamic_broadcast_in_dim", "broadcast_dimensions known_expanding_dimensions= known_nonexpanding_dimensions="},
  {BOTH,  "concatenate get_dimension_size set_dimension_size", "dimension"},
  {BOTH,  "map reduce reverse",     "dimensions"},
  {BOTH,  "transpose",              "permutation"},
  {BOTH,  "pad",                    "edge_padding_high edge_padding_low interior_padding"},
  {BOTH,  "slice",                  "limit_indices start_indices strides"},
  {BOTH,  "dynamic_slice",          "slice_sizes"},
  {BOTH,  "sort",                   "dimension=-1 is_stable=false"},
  {BOTH,  "reduce_window",          "base_dilations=1 padding=0 window_dilations=1 window_dimensions window_strides=1"},
  {BOTH,  "select_and_scatter",     "padding=0 window_dimensions? window_strides=1"},
  {BOTH,  "batch_norm_grad batch_norm_inference batch_norm_training", "epsilon feature_index"},
  {BOTH,  "cholesky",               "lower=false"},
  {BOTH,  "triangular_solve",       "left_side lower transpose_a unit_diagonal"},
  {BOTH,  "fft",                    "fft_length fft_type"},
  {BOTH,  "dot",                    "precision_config=DEFAULT"},
  {BOTH,  "einsum unary_einsum",    "einsum_config"},
  {BOTH,  "torch_index_select",     "batch_dims dim"},
  {BOTH,  "rng",                    "rng_distribution"},
  {BOTH,  "rng_bit_generator",      "rng_algorithm"},
  {BOTH,  "get_tuple_element",      "index"},
  {BOTH,  "composite",              "composite_attributes= decomposition name version=0"},
  {BOTH,  "custom_call",            CUSTOM_CALL},
  {BOTH,  "custom_call",            CUSTOM_CALL " result_tilings="},

  {PLAIN, "dot_general",            "dot_dimension_numbers precision_config?"},
  {PLAIN, "dot_general",            "algorithm? dot_dimension_numbers precision_config?"},
  {PLAIN, "dot_general",            "algorithm? block_scaling_config? dot_dimension_numbers precision_config? sparsity_config?"},
  {VHLO,  "dot_general",            "lhs_batching_dimensions lhs_contracting_dimensions precision_config=DEFAULT rhs_batching_dimensions rhs_contracting_dimensions"},
  {VHLO,  "dot_general",            ACCUMULATION " " DOT_OPERANDS},
  {VHLO,  "dot_general",            ACCUMULATION " block_scaling_config=none " DOT_OPERANDS " sparsity_config=none"},
  {PLAIN, "convolution",            "batch_group_count dimension_numbers feature_group_count lhs_dilation? padding? " WINDOW},
  {PLAIN, "dynamic_conv",           "batch_group_count dimension_numbers feature_group_count lhs_dilation? " WINDOW},
  {VHLO,  "convolution dynamic_conv", CONVOLUTION_AXES " padding=0 " WINDOW},
  {VHLO,  "dynamic_conv",           CONVOLUTION_AXES " " WINDOW},
  {PLAIN, "gather",                 "dimension_numbers indices_are_sorted? slice_sizes"},
  {VHLO,  "gather",                 "collapsed_slice_dims index_vector_dim indices_are_sorted=false offset_dims slice_sizes start_index_map"},
  {VHLO,  "gather",                 "collapsed_slice_dims index_vector_dim indices_are_sorted=false offset_dims operand_batching_dims slice_sizes start_index_map start_indices_batching_dims"},
  {PLAIN, "dynamic_gather",         "dimension_numbers indices_are_sorted?"},
  {VHLO,  "dynamic_gather",         "collapsed_slice_dims index_vector_dim indices_are_sorted=false offset_dims start_index_map"},
  {VHLO,  "dynamic_gather",         "collapsed_slice_dims index_vector_dim indices_are_sorted=false offset_dims operand_batching_dims start_index_map start_indices_batching_dims"},
  {PLAIN, "scatter",                "indices_are_sorted? scatter_dimension_numbers unique_indices?"},
  {VHLO,  "scatter",                "index_vector_dim indices_are_sorted=false inserted_window_dims scatter_dims_to_operand_dims unique_indices=false update_window_dims"},
  {VHLO,  "scatter",                "index_vector_dim indices_are_sorted=false input_batching_dims inserted_window_dims scatter_dims_to_operand_dims scatter_indices_batching_dims unique_indices=false update_window_dims"},

  {BOTH,  "all_gather",             "all_gather_dim channel_handle=0 replica_groups use_global_device_ids=false"},
  {BOTH,  "all_reduce",             "channel_handle=0 replica_groups use_global_device_ids=false"},
  {BOTH,  "all_to_all",             "channel_handle=0 concat_dimension replica_groups split_count split_dimension"},
  {BOTH,  "reduce_scatter",         "channel_handle=0 replica_groups scatter_dimension use_global_device_ids=false"},
  {BOTH,  "collective_broadcast",   "channel_handle=0 replica_groups"},
  {BOTH,  "collective_broadcast",   "channel_handle=0 has_dynamic_root=false replica_groups"},
  {BOTH,  "collective_reduce",      "channel_handle=0 has_dynamic_root=false replica_groups use_global_device_ids=false"},
  {BOTH,  "collective_permute",     "channel_handle=0 source_target_pairs"},
  {BOTH,  "cross-replica-sum",      "replica_groups"},
  {BOTH,  "infeed",                 "infeed_config= layout="},
  {BOTH,  "outfeed",                "outfeed_config="},
  {PLAIN, "send recv",              "channel_handle is_host_transfer?"},
  {PLAIN, "send recv",              "channel_handle is_host_transfer? source_target_pairs?"},
  {VHLO,  "send recv",              "channel_handle channel_type is_host_transfer=false"},
  {VHLO,  "send recv",              "channel_handle channel_type is_host_transfer=false source_target_pairs="},

  {PLAIN, "chlo.top_k",             "k"},
  {PLAIN, "chlo.top_k",             "is_stable? k"},
  {PLAIN, "chlo.scan",              "dimension is_associative? is_reverse? scan_dim_size? operandSegmentSizes# resultSegmentSizes#"},
  {PLAIN, "chlo.ragged_dot",        "precision_config? ragged_dot_dimension_numbers"},
  {PLAIN, "chlo.broadcast_compare", "broadcast_dimensions? compare_type? comparison_direction"},
  {PLAIN, "chlo.broadcast_*",       "broadcast_dimensions?"},
  {PLAIN, "arith.addi arith.muli arith.shli arith.subi arith.trunci", "overflowFlags?"},
  {PLAIN, "arith.divsi arith.divui arith.shrsi arith.shrui", "isExact?"},
  {PLAIN, "arith.extui arith.index_castui arith.uitofp", "nonNeg?"},
  {PLAIN, "arith.cmpi",             "predicate"},
  {PLAIN, "arith.cmpf",             "fastmath? predicate"},
  {PLAIN, "arith.addf arith.divf arith.extf arith.max* arith.min* arith.mulf arith.negf arith.remf arith.subf math.*", "fastmath?"},
  {PLAIN, "arith.addf arith.divf arith.mulf arith.subf arith.truncf", "fastmath? roundingmode?"},
  {PLAIN, "shape.broadcast",        "error?"},
  {PLAIN, "shape.const_shape",      "shape"},
  {PLAIN, "sdy.mesh",               "mesh sym_name"},
  {PLAIN, "sdy.sharding_constraint sdy.reshard", "sharding"},
  {PLAIN, "sdy.sharding_group",     "group_id"},
  {PLAIN, "sdy.propagation_barrier", "allowed_direction"},
  {PLAIN, "sdy.manual_computation", "in_shardings manual_axes out_shardings"},
  {PLAIN, "sdy.named_computation",  "in_shardings? name out_shardings?"},
};

// The ops of VHLO that have a second version, and a third. Each only adds attributes or operands.
static const char *const kLaterVersions[] = {
  "all_gather all_reduce all_to_all cbrt collective_broadcast composite cosine custom_call dot_general dynamic_conv dynamic_gather exponential exponential_minus_one gather log log_plus_one logistic recv rsqrt scatter send sine sqrt tan tanh",
  "dot_general",
};
// clang-format on

// Takes the first of some words; its length is 0 at their end.
static span next_word(const char **words) {
  span word = {*words, strcspn(*words, " ")};
  *words += word.length + (word.start[word.length] != 0);
  return word;
}

static bool names_op(const char *words, const char *op) {
  for (span word; (word = next_word(&words)).length;) {
    bool is_start = word.start[word.length - 1] == '*';
    if (is_start ? !strncmp(op, word.start, word.length - 1) : span_is(word, op)) return true;
  }
  return false;
}

bool is_known_version(const char *name, long version) {
  if (version < 2 || version - 2 >= COUNT_OF(kLaterVersions)) return version == 1;
  return names_op(kLaterVersions[version - 2], name);
}

// The row of `count` properties, or for a negative count the op's newest; or NULL.
static const char *find_row(const op_name *op, int count) {
  const char *name = after_prefix(op->full, "stablehlo.");
  if (!name) name = op->full;
  for (int i = COUNT_OF(kRows); i--;) {
    const op_row *row = &kRows[i];
    if (row->dialect == (op->is_versioned ? PLAIN : VHLO) || !names_op(row->ops, name)) continue;
    int length = 0;
    for (const char *words = row->properties; next_word(&words).length;) length++;
    if (count < 0 || length == count || strchr(row->properties, '#')) return row->properties;
  }
  return NULL;
}

static span property_name(span word) { return (span){word.start, strcspn(word.start, " =?#")}; }

// sizes ::= (count << 1) size* | (count << 1 | 1) (index-bits (size << index-bits | index)+)?
static const char *read_group_sizes(cursor *c) {
  uint64_t sizes[2] = {0};
  bool is_sparse = false;
  int count = cursor_check(c, cursor_flagged(c, &is_sparse), 3);
  int bits = is_sparse && count ? cursor_index(c, 2) : 0;
  for (int i = 0; i < count; i++) {
    uint64_t item = cursor_varint(c);
    sizes[is_sparse ? item & (uint64_t)bits : (uint64_t)i] = item >> bits;
  }
  return arena_printf(c->decoder->arena, "array<i32: %" PRIu64 ", %" PRIu64 ">", sizes[0],
                      sizes[1]);
}

static void read_properties(cursor c, op_name *op, entry_list *list) {
  decoder *d = c.decoder;
  if (!op->row) {
    int count = 0;
    for (cursor ahead = c; ahead.at < ahead.end; count++) cursor_varint(&ahead);
    op->row = find_row(op, count);
    if (!op->row) decoder_refuse(d, "the properties");
  }
  const char *words = op->row;
  for (span word; (word = next_word(&words)).length;) {
    span name = property_name(word);
    const char *copy = arena_string(d->arena, name.start, name.length);
    if (name.start[name.length] == '#') {
      PUSH(d->arena, *list, (named_entry){copy, NULL, read_group_sizes(&c)});
      continue;
    }
    bool present = true, is_optional = !op->is_versioned && name.length < word.length;
    uint64_t index = is_optional ? cursor_flagged(&c, &present) : cursor_varint(&c);
    if (present) PUSH(d->arena, *list, (named_entry){copy, attribute_at(&c, index), NULL});
  }
}

static void add_dictionary(const cursor *c, const entry *dictionary, entry_list *list) {
  const char *written = dictionary->text;
  if (!written || *written != '{' || !dictionary->is_encoded || dictionary->items.count % 2) {
    cursor_fail(c, "an op's attributes are not a dictionary");
  }
  decoder_spend(c->decoder, strlen(written));
  for (int i = 0; i < dictionary->items.count; i += 2) {
    entry *const *pair = dictionary->items.at + i;
    PUSH(c->decoder->arena, *list, (named_entry){bare_name(c, pair[0]), pair[1], NULL});
  }
}

static named_entry *find(entry_list list, span name) {
  for (int i = 0; i < list.count; i++) {
    if (list.at[i].name && span_is(name, list.at[i].name)) return &list.at[i];
  }
  return NULL;
}

named_entry *entry_named(entry_list list, const char *name) {
  return find(list, (span){name, strlen(name)});
}

// Removes an attribute, and returns its plain value or its list; NULL if there is none.
static const char *take(entry_list list, const char *name) {
  named_entry *found = entry_named(list, name);
  if (!found) return NULL;
  found->name = NULL;
  return found->value->list ? found->value->list : found->value->plain;
}

static void drop_default(entry_list list, span word) {
  span name = property_name(word);
  if (name.start[name.length] != '=') return;
  span usual = {name.start + name.length + 1, word.length - name.length - 1};
  named_entry *e = find(list, name);
  if (e && !e->text && (!*e->value->plain || span_is(usual, e->value->plain))) e->name = NULL;
}

static const char *function_name(decoder *d, const char *sigil, entry *string) {
  const char *quoted = entry_text(d, string);
  if (*quoted != '"') return quoted;
  text out = {.arena = d->arena};
  PUT(d, &out, sigil, "\"", d->prefix, quoted + 1);
  return out.data;
}

static const char *function_names(decoder *d, const entry *array) {
  text out = {.arena = d->arena};
  PUT(d, &out, "[");
  for (int i = 0; i < array->items.count; i++) {
    PUT(d, &out, i ? ", " : "", function_name(d, "@", array->items.at[i]));
  }
  PUT(d, &out, "]");
  return out.data;
}

// VHLO has no groups, arrays, symbols or units. Returns what StableHLO has instead, or NULL.
static const char *unversioned_text(decoder *d, entry_list list, named_entry *e) {
  const char *name = e->name;
  const attribute_group *group = group_starting_with(name);
  if (group) {
    const char *values[COUNT_OF(group->fields)] = {0};
    for (int i = 0; group->fields[i]; i++) values[i] = take(list, group->fields[i]);
    e->name = group->name;
    return spell_group(d, group, values);
  }
  if (!strcmp(name, "channel_handle")) {
    const char *type = take(list, "channel_type");
    return arena_printf(d->arena, "#stablehlo.channel_handle<handle = %.20s, type = %.20s>",
                        e->value->plain, type ? type : "0");
  }
  if (!strcmp(name, "use_global_device_ids") || !strcmp(name, "has_dynamic_root")) return "unit";
  if (!strcmp(name, "callee") || !strcmp(name, "decomposition")) {
    return function_name(d, "@", e->value);
  }
  if (!strcmp(name, "sym_name")) return function_name(d, "", e->value);
  if (!strcmp(name, "called_computations")) return function_names(d, e->value);
  if (!e->value->list || !strcmp(name, "value")) return NULL;
  return arena_printf(d->arena, "array<%s%s%s>", e->value->type->type->text,
                      *e->value->list ? ": " : "", e->value->list);
}

static void unversion(decoder *d, const char *row, entry_list list) {
  named_entry *channel = entry_named(list, "channel_id");  // from before there were properties
  if (channel) channel->name = "channel_handle";
  named_entry *inputs = entry_named(list, "operand_layouts");
  named_entry *outputs = entry_named(list, "result_layouts");
  if (inputs && outputs && (*inputs->value->plain || *outputs->value->plain)) {  // both or neither
    inputs->text = entry_text(d, inputs->value);
    outputs->text = entry_text(d, outputs->value);
  }
  const char *words = row;
  for (span word; (word = next_word(&words)).length;) drop_default(list, word);
  for (span word; (word = next_word(&row)).length;) {
    named_entry *e = find(list, property_name(word));
    if (e && !e->text) e->text = unversioned_text(d, list, e);
  }
}

entry_list read_op_attributes(cursor *c, op_name *op, bool has_dictionary, bool has_properties) {
  decoder *d = c->decoder;
  entry_list list = {0};
  if (has_dictionary) add_dictionary(c, attribute_at(c, cursor_varint(c)), &list);
  if (has_properties) {
    int index = cursor_index(c, d->properties.count);
    cursor properties = d->properties.at[index];
    if (op->is_registered) {
      read_properties(properties, op, &list);
    } else {
      add_dictionary(c, attribute_at(c, cursor_varint(&properties)), &list);
    }
  }
  if (!op->is_versioned || !list.count) return list;
  if (!op->row && d->version < WITH_PROPERTIES) op->row = find_row(op, -1);
  if (op->row) unversion(d, op->row, list);
  return list;
}
