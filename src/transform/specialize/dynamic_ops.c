// The static forms of the ops that take sizes as operands.
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "ir/composites.h"
#include "ir/shape_ops.h"
#include "transform/specialize/refiner.h"

static ir_value **single(frame *f, ir_value *value) {
  return COPY_ARRAY(f->refiner->scratch, ir_value *, &value, 1);
}

static void require_counts(const ir_op *op, int operands, int results) {
  require_of_op(op, op->operand_count == operands && op->result_count == results,
                "other numbers of operands and results");
  for (int i = 0; i < results; i++) {
    require_of_op(op, op->results[i]->type->kind == TYPE_TENSOR, "ranked tensors as results");
  }
}

static const ir_type *shaped_result(frame *f, const ir_op *op, int index, const ir_value *shape) {
  return type_with_shape(f->b->arena, op->results[index]->type, known_shape(f, op, shape));
}

static ir_value **append_as(frame *f, const ir_op *op, ir_opcode code, ir_value *const *operands,
                            int count, ir_attrs attrs) {
  return append_refined(
      f, op,
      (ir_draft){.code = code, .operands = operands, .operand_count = count, .attrs = attrs});
}

// StableHLO's own

static ir_value **static_broadcast(frame *f, const ir_op *op, ir_value **operands) {
  require_counts(op, 2, 1);
  const char *name = "broadcast_dimensions";
  ir_attrs attrs = ATTRS(attr_dims(f->b->arena, name, attrs_dims(op->attrs, name)));
  const ir_type *type = shaped_result(f, op, 0, operands[1]);
  return single(f, emit_op(f->b, OP_BROADCAST_IN_DIM, operands, 1, attrs, type));
}

// The last operand of an iota or a reshape is the shape of its result.
static ir_value **static_shape(frame *f, const ir_op *op, ir_value **operands) {
  int kept = op->code == OP_DYNAMIC_RESHAPE;
  require_counts(op, kept + 1, 1);
  const ir_type *type = shaped_result(f, op, 0, operands[kept]);
  return single(f, emit_op(f->b, kept ? OP_RESHAPE : OP_IOTA, operands, kept, op->attrs, type));
}

static ir_value **static_pad(frame *f, const ir_op *op, ir_value **operands) {
  require_counts(op, 5, 1);
  return append_as(f, op, OP_PAD, operands, 2,
                   ATTRS(known_attr(f, op, "edge_padding_low", operands[2]),
                         known_attr(f, op, "edge_padding_high", operands[3]),
                         known_attr(f, op, "interior_padding", operands[4])));
}

static ir_value **static_gather(frame *f, const ir_op *op, ir_value **operands) {
  require_counts(op, 3, 1);
  ir_attr sizes = known_attr(f, op, "slice_sizes", operands[2]);
  return append_as(f, op, OP_GATHER, operands, 2, attrs_with(f->b->arena, op->attrs, sizes));
}

static ir_value **static_convolution(frame *f, const ir_op *op, ir_value **operands) {
  require_counts(op, 3, 1);
  ir_attr padding = known_attr(f, op, "padding", operands[2]);
  return append_as(f, op, OP_CONVOLUTION, operands, 2, attrs_with(f->b->arena, op->attrs, padding));
}

// A slice may start anywhere if its extent is known: as the `extent` of `limit = start + extent`,
// or from its type.
static bool find_extent(frame *f, const ir_op *op, ir_value **operands, dims *out_extent) {
  const ir_op *sum = defined_by(operands[2], OP_ADD);
  for (int side = 0; sum && side < 2; side++) {
    if (sum->operands[side] != operands[1]) continue;
    *out_extent = known_shape(f, op, sum->operands[!side]);
    return true;
  }
  *out_extent = value_dims(op->results[0]);
  return type_is_concrete(op->results[0]->type);
}

static ir_value **static_slice(frame *f, const ir_op *op, ir_value **operands) {
  require_counts(op, 4, 1);
  ir_value *x = operands[0], *start = operands[1];
  ir_attr strides = known_attr(f, op, "strides", operands[3]);
  int rank = x->type->rank;
  dims extent = NO_DIMS;
  bool is_fixed = value_constant(start) && value_constant(operands[2]);
  if (is_fixed || !dims_equal(known_dims(f, op, operands[3]), dims_repeat(1, rank)) ||
      !find_extent(f, op, operands, &extent)) {
    return append_as(f, op, OP_SLICE, operands, 1,
                     ATTRS(known_attr(f, op, "start_indices", start),
                           known_attr(f, op, "limit_indices", operands[2]), strides));
  }
  require_of_op(op, dims_equal(value_dims(start), DIMS(rank)), "a start for each dimension");
  ir_value *starts[HILO_MAX_RANK];
  for (int d = 0; d < rank; d++) starts[d] = emit_slice_at(f->b, start, 0, d);
  return single(f, emit_dynamic_slice(f->b, x, starts, extent));
}

static int read_dimension(const ir_op *op, const ir_value *x) {
  int64_t axis = attrs_int(op->attrs, "dimension", -1);
  require_of_op(op, axis >= 0 && axis < x->type->rank, "a dimension of its operand");
  return (int)axis;
}

static ir_value **static_size(frame *f, const ir_op *op, ir_value **operands) {
  require_counts(op, 1, 1);
  int64_t size = operands[0]->type->dims[read_dimension(op, operands[0])];
  require_of_op(op, size <= INT32_MAX, "a size that fits in i32");
  return single(f, emit_splat(f->b, op->results[0]->type, (scalar){.i = size}));
}

// A bounded dimension that grows again shows elements that are unspecified. They are zeros.
static ir_value **static_resize(frame *f, const ir_op *op, ir_value **operands) {
  require_counts(op, 2, 1);
  ir_value *x = operands[0];
  int axis = read_dimension(op, x);
  int64_t size = known_integer(f, op, operands[1]);
  bool may_grow = op->operands[0]->type->dims[axis] == HILO_DYNAMIC;
  require_of_op(op, x->type->dtype && size >= 0 && (may_grow || size <= x->type->dims[axis]),
                "a size within its operand's");
  ir_value *zero = emit_scalar_like(f->b, x, 0);
  return single(f, emit_pad_axis(f->b, x, zero, axis, 0, size - x->type->dims[axis]));
}

// JAX's custom calls

static ir_value **static_reduce_window(frame *f, const ir_op *op, ir_value **operands) {
  static const char *const kNames[] = {"window_dimensions", "window_strides", "base_dilations",
                                       "window_dilations", "padding"};
  int count = 2 * op->result_count;
  require_counts(op, count + COUNT_OF(kNames), op->result_count);
  ir_attr attrs[COUNT_OF(kNames)];
  for (int i = 0; i < COUNT_OF(kNames); i++) {
    attrs[i] = known_attr(f, op, kNames[i], operands[count + i]);
  }
  ir_block *region = region_of_function(f, called_computation(f, op));
  return append_refined(f, op,
                        (ir_draft){.code = OP_REDUCE_WINDOW,
                                   .operands = operands,
                                   .operand_count = count,
                                   .regions = &region,
                                   .region_count = 1,
                                   .attrs = {attrs, COUNT_OF(attrs)}});
}

static ir_value **static_top_k(frame *f, const ir_op *op, ir_value **operands) {
  require_counts(op, 2, 2);
  ir_attr k = attr_int("k", known_integer(f, op, operands[1]));
  return append_as(f, op, OP_TOP_K, operands, 1, ATTRS(k));
}

static ir_value **static_random_bits(frame *f, const ir_op *op, ir_value **operands) {
  require_counts(op, 2, 2);
  const ir_attr *algorithm = attrs_find(op->attrs, "rng_algorithm");
  require_of_op(op, algorithm, "an rng_algorithm");
  const ir_type *types[] = {operands[0]->type, shaped_result(f, op, 1, operands[1])};
  return emit_results(f->b, OP_RNG_BIT_GENERATOR, operands, 1, (ir_attrs){algorithm, 1}, types, 2);
}

// The operands that "indices_of_shape_operands" lists give the shapes of the results, and go.
static ir_draft without_shape_operands(frame *f, const ir_op *op, ir_value **operands) {
  arena *a = f->b->arena;
  ir_draft draft = {.code = OP_CUSTOM_CALL, .operands = operands, .attrs = op->attrs};
  draft.operand_count = op->operand_count;
  const ir_attr *list = attrs_find(op->attrs, "indices_of_shape_operands");
  if (!list) return draft;
  require_counts(op, op->operand_count, op->result_count);
  require_of_op(op,
                list->kind == ATTR_TENSOR && dtype_is(list->type->dtype, KIND_INTEGER) &&
                    list->type->count == op->result_count,
                "the index of a shape operand for each result");
  const ir_type **types = NEW_ARRAY(a, const ir_type *, op->result_count);
  bool *is_shape = NEW_ARRAY(a, bool, op->operand_count);
  for (int i = 0; i < op->result_count; i++) {
    int64_t index = scalar_load(list->type->dtype, list->tensor->data, i % list->tensor->count).i;
    require_of_op(op, index >= 0 && index < op->operand_count, "shape operands that exist");
    types[i] = shaped_result(f, op, i, operands[index]);
    is_shape[index] = true;
  }
  const ir_attr *layouts = attrs_find(op->attrs, "operand_layouts");
  if (layouts && (layouts->kind != ATTR_LIST || layouts->count != op->operand_count))
    layouts = NULL;
  ir_attr *kept_layouts = NEW_ARRAY(a, ir_attr, op->operand_count);
  int kept = 0;
  for (int i = 0; i < op->operand_count; i++) {
    if (is_shape[i]) continue;
    if (layouts) kept_layouts[kept] = layouts->items[i];
    operands[kept++] = operands[i];
  }
  draft.operand_count = kept;
  draft.result_types = types;
  draft.attrs = attrs_without(a, op->attrs, list->name);
  if (!layouts) return draft;
  draft.attrs =
      attrs_with(a, draft.attrs, (ir_attr){layouts->name, ATTR_LIST, kept, .items = kept_layouts});
  return draft;
}

static ir_value **static_custom_call(frame *f, const ir_op *op, ir_value **operands) {
  return append_refined(f, op, without_shape_operands(f, op, operands));
}

static ir_value **static_approximate_top_k(frame *f, const ir_op *op, ir_value **operands) {
  arena *a = f->b->arena;
  ir_draft draft = without_shape_operands(f, op, operands);
  require_of_op(op, draft.operand_count == 2 * op->result_count + 1,
                "inputs, as many initial values, and k");
  ir_attr k = attr_int("top_k", known_integer(f, op, operands[--draft.operand_count]));
  const char *name = "mhlo.backend_config";
  ir_attrs config = attrs_with(a, attrs_dictionary(op->attrs, name), k);
  draft.attrs = attrs_with(a, draft.attrs,
                           (ir_attr){name, ATTR_DICTIONARY, config.count, .items = config.at});
  draft.attrs = attrs_with(a, draft.attrs, attr_string("call_target_name", "ApproxTopK"));
  return append_refined(f, op, draft);
}

// In the message, {0} stands for the operand after the predicate, and so on.
static ir_value **check_assertion(frame *f, const ir_op *op, ir_value **operands) {
  require_of_op(op, op->operand_count && !op->result_count, "a predicate, and no results");
  if (known_integer(f, op, operands[0])) return NULL;
  text message = {.arena = f->refiner->scratch};
  const char *at = attrs_string(op->attrs, "error_message", "a shape assertion does not hold");
  while (*at) {
    char *end = NULL;
    long index = *at == '{' ? strtol(at + 1, &end, 10) : -1;
    if (index >= 0 && index < op->operand_count - 1 && end > at + 1 && *end == '}') {
      text_printf(&message, "%" PRId64, known_integer(f, op, operands[1 + index]));
      at = end + 1;
    } else {
      text_append(&message, at++, 1);
    }
  }
  if (op->operand_count > 2) {
    specialization *call = f->refiner->call;
    call->assertion = op;
    call->discrepancy = (int64_t)((uint64_t)known_integer(f, op, operands[1]) -
                                  (uint64_t)known_integer(f, op, operands[2]));
  }
  fail(HILO_INVALID, "%s", text_string(&message));
}

static static_rule *rule_of_custom_call(const ir_op *op) {
  static const struct {
    const char *target;
    static_rule *rule;
  } kTargets[] = {
      {"shape_assertion", check_assertion},
      {"stablehlo.dynamic_reduce_window", static_reduce_window},
      {"stablehlo.dynamic_top_k", static_top_k},
      {"stablehlo.dynamic_approx_top_k", static_approximate_top_k},
      {"stablehlo.dynamic_rng_bit_generator", static_random_bits},
      {DEFERRED_DERIVATIVE, take_deferred_derivative},
      {BATCHED_CALL, take_deferred_vmap},
  };
  for (int i = 0; i < COUNT_OF(kTargets); i++) {
    if (!strcmp(name_of(op), kTargets[i].target)) return kTargets[i].rule;
  }
  return attrs_find(op->attrs, "indices_of_shape_operands") ? static_custom_call : NULL;
}

static_rule *static_rule_of(const ir_op *op) {
  switch (op->code) {
    case OP_DYNAMIC_BROADCAST_IN_DIM: return static_broadcast;
    case OP_DYNAMIC_IOTA:
    case OP_DYNAMIC_RESHAPE: return static_shape;
    case OP_DYNAMIC_PAD: return static_pad;
    case OP_DYNAMIC_GATHER: return static_gather;
    case OP_DYNAMIC_CONV: return static_convolution;
    case OP_REAL_DYNAMIC_SLICE: return static_slice;
    case OP_GET_DIMENSION_SIZE: return static_size;
    case OP_SET_DIMENSION_SIZE: return static_resize;
    case OP_CUSTOM_CALL: return rule_of_custom_call(op);
    case OP_UNKNOWN: return shape_op_named(op->name) ? static_shape_op : NULL;
    default: return NULL;
  }
}
