// One element of any value, as a function of its position (an elemental emitter). A view only
// changes the position, so it costs nothing: the element of exp(transpose(x)) at [i, j] is
// exp(load x[j, i]). The same code serves unrolled tiny tensors, vector loops and matmul packing.
//
// Under a pad or a concatenate a position may be out of range. The result is then never used.
#include "compile/loops/emitter.h"
#include "compile/math/arithmetic.h"
#include "ir/axes.h"
#include "transform/products.h"

static affine *new_position(emitter *e, const ir_value *value) {
  return NEW_ARRAY(e->lir->arena, affine, value->type->rank);
}

lir_node *scalar_element(emitter *e, const ir_value *value) {
  return element(e, value, new_position(e, value));
}

lir_node **elements_at(emitter *e, ir_value *const *values, int count, const affine *at) {
  lir_node **elements = NEW_ARRAY(e->lir->arena, lir_node *, count);
  for (int i = 0; i < count; i++) elements[i] = element(e, values[i], at);
  return elements;
}

static affine clamped(lir *l, hilo_dtype dtype, lir_node *x, int64_t low, int64_t high) {
  bool narrow = x->lanes > 1 && low >= INT32_MIN && high <= INT32_MAX && lir_bits(x->type) <= 32;
  bool is_signed = dtype_is(dtype, KIND_SIGNED);
  x = lir_cast(l, is_signed ? LIR_CAST : LIR_UNSIGNED_CAST, narrow ? LIR_I32 : LIR_I64, x);
  x = is_signed ? lir_with(l, LIR_MIN, lir_with(l, LIR_MAX, x, low), high)
                : lir_with(l, LIR_UMIN, x, high);
  return affine_node(l, x, is_signed ? low : 0, high);
}

affine clamped_start(emitter *e, const ir_value *start, int64_t last) {
  return clamped(e->lir, start->type->dtype, scalar_element(e, start), 0, last);
}

affine *indexed_position(emitter *e, const ir_op *op, const affine *at) {
  bool gather = op->code == OP_GATHER;
  const ir_value *operand = op->operands[0], *indices = op->operands[gather ? 1 : op->result_count];
  const ir_value *slices = gather ? op->results[0] : op->operands[op->operand_count - 1];
  indexing x = indexing_of(op);
  dims batch = dims_others(x.window_axes, slices->type->rank);
  affine *index_at = NEW_ARRAY(e->lir->arena, affine, batch.count + 1),
         *position = new_position(e, operand);
  for (int i = 0; i < batch.count; i++) index_at[i + (i >= x.index_vector_axis)] = at[batch.at[i]];

  dims windowed = dims_others(dims_join(x.collapsed_axes, x.operand_batching), operand->type->rank);
  dims sizes = dims_repeat(1, operand->type->rank);
  for (int i = 0; i < windowed.count; i++) {
    position[windowed.at[i]] = at[x.window_axes.at[i]];
    sizes.at[windowed.at[i]] = slices->type->dims[x.window_axes.at[i]];
  }
  for (int i = 0; i < x.operand_batching.count; i++)
    position[x.operand_batching.at[i]] = index_at[x.indices_batching.at[i]];
  for (int i = 0; i < x.index_map.count; i++) {
    int64_t d = x.index_map.at[i], size = operand->type->dims[d];
    index_at[x.index_vector_axis] = affine_constant(i);
    affine start = clamped(e->lir, indices->type->dtype, element(e, indices, index_at),
                           gather ? 0 : -sizes.at[d], gather ? size - sizes.at[d] : size);
    position[d] = affine_add(e->lir, position[d], start, 1);
  }
  return position;
}

// The position in its first operand that a view or a gather reads.
static const affine *viewed_position(emitter *e, const ir_op *op, const affine *at) {
  lir *l = e->lir;
  const ir_type *from = op->operands[0]->type, *to = op->results[0]->type;
  if (op->code == OP_RESHAPE) return position_reshape(l, at, type_dims(to), type_dims(from));
  if (op->code == OP_GATHER) return indexed_position(e, op, at);
  affine *position = new_position(e, op->operands[0]);
  dims sources = source_axes(op, 0);
  for (int d = 0; d < from->rank; d++) {
    int axis = dims_find(sources, d);  // there is none where an axis of length 1 is broadcast
    position[d] = axis < 0 ? affine_constant(0) : at[axis];
  }
  if (op->code == OP_REVERSE) {
    dims axes = attrs_dims(op->attrs, "dimensions");
    for (int i = 0; i < axes.count; i++)
      position[axes.at[i]] = affine_scale(l, at[axes.at[i]], -1, from->dims[axes.at[i]] - 1);
  } else if (op->code == OP_SLICE) {
    slicing slice = slice_of(op);
    for (int d = 0; d < from->rank; d++)
      position[d] = affine_scale(l, at[d], slice.strides.at[d], slice.starts.at[d]);
  } else if (op->code == OP_DYNAMIC_SLICE) {
    for (int d = 0; d < from->rank; d++) {
      position[d] = affine_add(
          l, at[d], clamped_start(e, op->operands[1 + d], from->dims[d] - to->dims[d]), 1);
    }
  } else {
    dims axes = attrs_dims(op->attrs, "axes"), strides = attrs_dims(op->attrs, "window_strides");
    dims dilations = attrs_dims(op->attrs, "window_dilations");
    for (int i = 0; i < axes.count; i++) {
      affine start = affine_scale(l, at[axes.at[i]], strides.at[i], 0);
      position[axes.at[i]] = affine_add(l, start, at[from->rank + i], dilations.at[i]);
    }
  }
  return position;
}

// Whether `index` is within an axis of `size`. An index that is the same in all lanes is then moved
// inside, which costs less than guarding each load that it leads to.
static lir_node *confine(lir *l, affine *index, int64_t size) {
  lir_node *inside = affine_is_below(l, *index, size);
  if (inside->low != inside->high && affine_width(*index) == 1) {
    *index = affine_node(l, lir_with(l, LIR_UMIN, affine_value(l, *index, LIR_I64), size - 1), 0,
                         size - 1);
  }
  return inside;
}

// A select between two values: `inner` where `position` is within its shape and `inside` holds, and
// `outer` elsewhere.
static lir_node *overlay(emitter *e, const ir_value *inner, affine *position, lir_node *inside,
                         const ir_value *outer, const affine *outer_at) {
  for (int d = 0; d < inner->type->rank; d++) {
    inside =
        lir_binary(e->lir, LIR_AND, inside, confine(e->lir, &position[d], inner->type->dims[d]));
  }
  if (inside->high == 0) return element(e, outer, outer_at);
  lir_node *value = element(e, inner, position);
  return inside->low == 1 ? value : lir_select(e->lir, inside, value, element(e, outer, outer_at));
}

static lir_node *pad_element(emitter *e, const ir_op *op, const affine *at) {
  lir *l = e->lir;
  pad_widths pad = pad_of(op);
  affine *position = new_position(e, op->operands[0]), between;
  lir_node *inside = lir_int(l, LIR_I1, 1);
  for (int d = 0; d < pad.low.count; d++) {
    position[d] = affine_divide(l, affine_scale(l, at[d], 1, -pad.low.at[d]),
                                pad.interior.at[d] + 1, &between);
    inside = lir_binary(l, LIR_AND, inside, affine_is_below(l, between, 1));
  }
  return overlay(e, op->operands[0], position, inside, op->operands[1], NULL);
}

static lir_node *updated_element(emitter *e, const ir_op *op, const affine *at) {
  const ir_value *operand = op->operands[0], *update = op->operands[1];
  affine *position = new_position(e, update);
  for (int d = 0; d < update->type->rank; d++) {
    affine start =
        clamped_start(e, op->operands[2 + d], operand->type->dims[d] - update->type->dims[d]);
    position[d] = affine_add(e->lir, at[d], start, -1);
  }
  return overlay(e, update, position, lir_int(e->lir, LIR_I1, 1), operand, at);
}

static lir_node *concatenated_element(emitter *e, const ir_op *op, const affine *at) {
  int64_t axis = attrs_int(op->attrs, "dimension", 0), start = 0;
  affine *position = COPY_ARRAY(e->lir->arena, affine, at, op->results[0]->type->rank);
  lir_node *result = NULL;
  for (int k = 0; k < op->operand_count; start += op->operands[k++]->type->dims[axis]) {
    position[axis] = affine_scale(e->lir, at[axis], 1, -start);
    lir_node *inside = confine(e->lir, &position[axis], op->operands[k]->type->dims[axis]);
    if (inside->high == 0) continue;
    lir_node *part = element(e, op->operands[k], position);
    result = result ? lir_select(e->lir, inside, part, result) : part;
  }
  return result ? result : lir_int(e->lir, register_type(op->results[0]->type->dtype), 0);
}

// sum + product, or sum - product, with one rounding.
static lir_node *add_product(emitter *e, const ir_op *product, const affine *at, bool negated,
                             lir_node *sum) {
  lir_node *factor = element(e, product->operands[0], at);
  if (negated) factor = lir_unary(e->lir, LIR_NEG, factor);
  return lir_fma(e->lir, factor, element(e, product->operands[1], at), sum);
}

static lir_node *elementwise(emitter *e, const ir_op *op, const affine *at) {
  bool subtracts = op->code == OP_SUBTRACT;
  for (int k = 1; k >= 0 && is_sum_of_floats(op); k--) {
    const ir_op *product = fusible_product(e->plan, op->operands[k]);
    if (!product || !may_fuse_product(op, k)) continue;
    lir_node *other = element(e, op->operands[1 - k], at);
    if (subtracts && k == 0) other = lir_unary(e->lir, LIR_NEG, other);
    return add_product(e, product, at, subtracts && k == 1, other);
  }
  return element_apply(e->lir, op, elements_at(e, op->operands, op->operand_count, at));
}

void accumulate(emitter *e, const ir_op *reduce, const affine *at, lir_node **sums) {
  const ir_op *product = fusible_product(e->plan, reduce->operands[0]);
  if (product && is_sum_of_floats(reduce) && may_fuse_product(reduce, 0)) {
    sums[0] = add_product(e, product, at, false, sums[0]);
    return;
  }
  lir_node **terms = elements_at(e, reduce->operands, reduce->result_count, at);
  apply_combiner(e->lir, reduce->regions[0], sums, terms, &e->captures);
}

static lir_node *reduced_element(emitter *e, const ir_value *value, const affine *at) {
  const ir_op *op = value->op;
  const ir_value *input = op->operands[0];
  dims kept = dims_others(attrs_dims(op->attrs, "dimensions"), input->type->rank);
  dims reduced = dims_others(kept, input->type->rank),
       sizes = dims_take(value_dims(input), reduced);
  affine *position = new_position(e, input);
  lir_node **sums = elements_at(e, op->operands + op->result_count, op->result_count, position);
  for (int i = 0; i < kept.count; i++) position[kept.at[i]] = at[i];
  for (int64_t n = 0; n < dims_product(sizes); n++) {
    int64_t rest = n;
    for (int i = reduced.count - 1; i >= 0; rest /= sizes.at[i--])
      position[reduced.at[i]] = affine_constant(rest % sizes.at[i]);
    accumulate(e, op, position, sums);
  }
  return sums[value->index];
}

static lir_node *iota_element(emitter *e, const ir_value *value, const affine *at) {
  affine index = at[attrs_int(value->op->attrs, "iota_dimension", 0)];
  lir_type type = affine_type(index);
  lir_node *number = lir_bound(e->lir, affine_value(e->lir, index, type), index.low, index.high);
  return element_convert(e->lir, type == LIR_I32 ? HILO_I32 : HILO_I64, value->type->dtype, number);
}

lir_node *compute_element(emitter *e, const ir_value *value, const affine *at) {
  const ir_op *op = value->op;
  switch (op->code) {
    case OP_CONSTANT: return constant_element(e->lir, value_constant(value), 0);
    case OP_IOTA: return iota_element(e, value, at);
    case OP_PAD: return pad_element(e, op, at);
    case OP_CONCATENATE: return concatenated_element(e, op, at);
    case OP_DYNAMIC_UPDATE_SLICE: return updated_element(e, op, at);
    case OP_REDUCE: return reduced_element(e, value, at);
    case OP_DOT_GENERAL: return state_of(e, value)->forwarded;
    case OP_BITCAST_CONVERT: return elementwise(e, op, at);
    default:
      if (opcode_is(op->code, ELEMENTWISE)) return elementwise(e, op, at);
      return element(e, op->operands[0], viewed_position(e, op, at));
  }
}

lir_node *locate_element(emitter *e, const ir_value *value, const affine *at, affine *out_offset) {
  for (; plan_of(e->plan, value)->place == PLACE_INLINE; value = value->op->operands[0]) {
    if (!is_free_to_inline(value->op) || !value->op->operand_count) return NULL;
    at = viewed_position(e, value->op, at);
  }
  *out_offset = position_offset(e->lir, at, value_dims(value));
  return is_tiny(e->plan, value) ? NULL : state_of(e, without_aliases(e->plan, value))->pointer;
}

affine offset_of_source(emitter *e, const ir_value *value, const affine *at) {
  for (; plan_of(e->plan, value)->place == PLACE_INLINE && value->op->operand_count;
       value = value->op->operands[0]) {
    const ir_op *op = value->op;
    if (is_free_to_inline(op)) {
      at = viewed_position(e, op, at);
    } else if (op->code != OP_PAD && !opcode_is(op->code, ELEMENTWISE)) {
      break;
    }
  }
  return position_offset(e->lir, at, value_dims(value));
}

typedef LIST(int64_t) element_key;

static element_key key_of(arena *a, const ir_value *value, const affine *at) {
  element_key key = {0};
  PUSH(a, key, value->id);
  for (int d = 0; d < value->type->rank; d++) {
    PUSH(a, key, at[d].constant);
    PUSH(a, key, at[d].term_count);
    for (int i = 0; i < at[d].term_count; i++) {
      PUSH(a, key, at[d].terms[i].node->id);
      PUSH(a, key, at[d].terms[i].scale);
    }
    int lanes = at[d].ramp ? at[d].lanes : 0;
    PUSH(a, key, lanes);
    for (int i = 0; i < lanes; i++) PUSH(a, key, at[d].ramp[i]);
  }
  return key;
}

lir_node *element(emitter *e, const ir_value *value, const affine *at) {
  const value_plan *v = plan_of(e->plan, value);
  // A value that this very stage stores is computed, not loaded: it is wanted only at the current
  // position.
  if (v->place != PLACE_INLINE && v->step != e->step) {
    return read_stored(e, value, position_offset(e->lir, at, value_dims(value)));
  }
  if (v->use_count == 1 && v->place == PLACE_INLINE) return compute_element(e, value, at);
  element_key key = key_of(e->lir->arena, value, at);
  size_t size = (size_t)key.count * sizeof *key.at;
  lir_node *node = table_find(&e->elements, key.at, size);
  if (!node || !lir_is_visible(e->lir, node)) {
    node = compute_element(e, value, at);
    *table_slot(e->lir->arena, &e->elements, key.at, size) = node;
  }
  return node;
}
