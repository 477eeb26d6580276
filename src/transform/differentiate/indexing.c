// The derivatives of gather and scatter, each of which transposes into the other.
#include "rewrite/replace.h"
#include "transform/differentiate/differentiator.h"

// What a gather or a scatter pairs up, whatever it does with the pairs.
typedef struct pairing {
  indexing axes;
  ir_value *indices;
  dims whole, slices;  // the shapes of the operand, and of the result or the updates
  dims sizes;          // of one slice of the operand
} pairing;

static pairing pairing_of(const ir_op *op) {
  const ir_value *slices =
      op->code == OP_GATHER ? op->results[0] : op->operands[op->operand_count - 1];
  pairing p = {.axes = indexing_of(op),
               .indices = op->operands[op->result_count],
               .whole = value_dims(op->operands[0]),
               .slices = value_dims(slices),
               .sizes = dims_repeat(1, op->operands[0]->type->rank)};
  dims spanned =
      dims_others(dims_join(p.axes.collapsed_axes, p.axes.operand_batching), p.whole.count);
  for (int i = 0; i < spanned.count; i++) {
    p.sizes.at[spanned.at[i]] = p.slices.at[p.axes.window_axes.at[i]];
  }
  return p;
}

static ir_attrs attrs_of(ir_builder *b, const pairing *p, ir_opcode code) {
  const indexing_names *names = indexing_names_of(code);
  ir_attr all[] = {attr_dims(b->arena, names->window_axes, p->axes.window_axes),
                   attr_dims(b->arena, names->collapsed_axes, p->axes.collapsed_axes),
                   attr_dims(b->arena, names->operand_batching, p->axes.operand_batching),
                   attr_dims(b->arena, names->indices_batching, p->axes.indices_batching),
                   attr_dims(b->arena, names->index_map, p->axes.index_map),
                   attr_int("index_vector_dim", p->axes.index_vector_axis),
                   attr_dims(b->arena, "slice_sizes", p->sizes)};
  return (ir_attrs){COPY_ARRAY(b->arena, ir_attr, all, COUNT_OF(all)),
                    COUNT_OF(all) - (code == OP_SCATTER)};
}

// A tensor like the indices, in which each component of a vector is the number for its axis.
static ir_value *for_each_component(ir_builder *b, const pairing *p, dims numbers) {
  ir_value *parts[HILO_MAX_RANK];
  dims shape = value_dims(p->indices);
  int axis = p->axes.index_vector_axis, count = p->axes.index_map.count;
  if (!count) return p->indices;
  for (int i = 0; i < count; i++) {
    parts[i] = emit_full(b, type_with_shape(b->arena, p->indices->type, DIMS(1)),
                         (double)numbers.at[p->axes.index_map.at[i]]);
  }
  if (count == 1) return emit_broadcast(b, emit_reshape(b, parts[0], NO_DIMS), shape, NO_DIMS);
  return emit_broadcast(b, emit_concatenate(b, parts, count, 0), shape, DIMS(axis));
}

// The indices as a gather takes them: moved to where the slices fit.
static ir_value *clamped_indices(ir_builder *b, const pairing *p) {
  dims room = p->whole;
  for (int i = 0; i < room.count; i++) room.at[i] -= p->sizes.at[i];
  term raised = LARGER(term_of(b, p->indices), 0);
  return emit_binary(b, OP_MINIMUM, raised.value, for_each_component(b, p, room));
}

static ir_value *emit_gather(ir_builder *b, const pairing *p, ir_value *x) {
  return emit_op(b, OP_GATHER, (ir_value *[]){x, p->indices}, 2, attrs_of(b, p, OP_GATHER), NULL);
}

// A slice may lie partly outside. The gather is given a margin to clamp into.
static ir_value *gather_from_margin(ir_builder *b, pairing p, ir_value *x, double fill) {
  dims none = dims_repeat(0, p.whole.count), margin = none;
  for (int i = 0; i < p.axes.index_map.count; i++) {
    margin.at[p.axes.index_map.at[i]] = p.sizes.at[p.axes.index_map.at[i]];
  }
  p.indices = emit_convert(b, p.indices, HILO_I64);
  p.indices = emit_binary(b, OP_ADD, p.indices, for_each_component(b, &p, margin));
  return emit_gather(b, &p, emit_pad(b, x, emit_scalar_like(b, x, fill), margin, margin, none));
}

// The elements of `x` that a scatter would update, and `fill` for the updates that it would drop.
static ir_value *gather_or_fill(ir_builder *b, const pairing *p, ir_value *x, double fill) {
  if (dims_product(dims_take(p->sizes, p->axes.index_map)) > 1) {
    return gather_from_margin(b, *p, x, fill);
  }
  ir_value *fits = emit_compare(b, COMPARE_EQ, p->indices, clamped_indices(b, p));
  if (p->axes.index_vector_axis < fits->type->rank) {
    fits = emit_reduce(b, OP_AND, fits, DIMS(p->axes.index_vector_axis));
  }
  fits = emit_broadcast(b, fits, p->slices, dims_others(p->axes.window_axes, p->slices.count));
  return SELECT(term_of(b, fits), term_of(b, emit_gather(b, p, x)), fill).value;
}

// With OP_UNKNOWN for a combiner, the updates replace the elements.
static ir_value *emit_scatter(ir_builder *b, const pairing *p, ir_opcode combiner, ir_value *x,
                              ir_value *updates) {
  const ir_type *element = type_with_shape(b->arena, x->type, NO_DIMS);
  ir_block *region = NULL;
  if (combiner == OP_UNKNOWN) {
    region = ir_begin_block(b, (const ir_type *[]){element, element}, 2);
    ir_end_block(b, &region->arguments[1], 1);
  } else {
    region = emit_combiner(b, combiner, element->dtype);
  }
  return ir_append(b, &(ir_draft){.code = OP_SCATTER,
                                  .operands = (ir_value *[]){x, p->indices, updates},
                                  .operand_count = 3,
                                  .regions = &region,
                                  .region_count = 1,
                                  .attrs = attrs_of(b, p, OP_SCATTER)})[0];
}

ir_value *emit_positions(ir_builder *b, dims shape) {
  int64_t count = dims_product(shape);
  return emit_reshape(b, emit_iota(b, count > INT32_MAX ? HILO_I64 : HILO_I32, DIMS(count), 0),
                      shape);
}

ir_value *scattered_positions(ir_builder *b, const ir_op *scatter) {
  pairing p = pairing_of(scatter);
  return gather_or_fill(b, &p, emit_positions(b, p.whole), -1);
}

static bool replaces(const ir_op *scatter) {
  return scatter->regions[0]->results[0] == scatter->regions[0]->arguments[1];
}

bool scatter_has_rule(const ir_op *scatter) {
  ir_opcode combiner = combiner_of(scatter->regions[0]);
  return scatter->result_count == 1 && (replaces(scatter) || combiner == OP_ADD ||
                                        combiner == OP_MAXIMUM || combiner == OP_MINIMUM);
}

// Which updates of a scatter that replaces are left in its result. Few updates to a large operand
// are compared with each other; others are numbered, and scattered in the same way.
static term surviving_updates(ir_builder *b, const ir_op *op, const pairing *p) {
  int64_t count = dims_product(p->slices);
  if (count <= dims_product(p->whole) / count) {
    dims square = DIMS(count, count);
    ir_value *positions = emit_reshape(b, scattered_positions(b, op), DIMS(count));
    term same = EQ(term_of(b, emit_broadcast(b, positions, square, DIMS(0))),
                   term_of(b, emit_broadcast(b, positions, square, DIMS(1))));
    term later = LT(term_of(b, emit_iota(b, HILO_I32, square, 0)),
                    term_of(b, emit_iota(b, HILO_I32, square, 1)));
    ir_value *lost = emit_reduce(b, OP_OR, AND(same, later).value, DIMS(1));
    return term_unary(OP_NOT, term_of(b, emit_reshape(b, lost, p->slices)));
  }
  ir_value *numbers = emit_positions(b, p->slices);
  ir_value *blank = emit_zeros(b, type_with_shape(b->arena, numbers->type, p->whole));
  ir_value *last = emit_scatter(b, p, OP_UNKNOWN, blank, numbers);
  return EQ(term_of(b, gather_or_fill(b, p, last, -1)), term_of(b, numbers));
}

// The mean of the tangents of all that tie for each extreme.
static ir_value *extreme_tangent(ir_builder *b, const ir_op *op, const pairing *p, term whole,
                                 term updates) {
  ir_value *extreme = emit_again(b, op, op->operands);
  hilo_dtype dtype = extreme->type->dtype, counted = working_dtype(dtype_of(dtype)->part);
  term stays = EQ(term_of(b, op->operands[0]), term_of(b, extreme));
  term wins = EQ(term_of(b, op->operands[2]), term_of(b, gather_or_fill(b, p, extreme, 0)));
  ir_value *ties = emit_scatter(b, p, OP_ADD, term_convert(stays, counted).value,
                                term_convert(wins, counted).value);
  ir_value *kept = SELECT(stays, whole, 0).value;
  ir_value *sum = emit_scatter(b, p, OP_ADD, kept, SELECT(wins, updates, 0).value);
  return emit_binary(b, OP_DIVIDE, sum, emit_convert(b, ties, dtype));
}

ir_value *scatter_tangent(differentiator *d, const ir_op *op, ir_value *const *tangents) {
  ir_builder *b = d->b;
  pairing p = pairing_of(op);
  if (!dims_product(p.slices)) return tangents[0];
  ir_value *none = emit_zeros(b, op->operands[2]->type);
  ir_value *whole = tangents[0] ? tangents[0] : emit_zeros(b, op->operands[0]->type);
  ir_value *updates = tangents[2] ? tangents[2] : none;
  if (combiner_of(op->regions[0]) == OP_ADD) {
    return tangents[2] ? emit_scatter(b, &p, OP_ADD, whole, updates) : whole;
  }
  if (!replaces(op)) return extreme_tangent(b, op, &p, term_of(b, whole), term_of(b, updates));
  if (!tangents[2] || attrs_int(op->attrs, "unique_indices", 0) ||
      p.indices->type->count == p.axes.index_map.count) {
    return emit_scatter(b, &p, OP_UNKNOWN, whole, updates);
  }
  if (tangents[0]) whole = emit_scatter(b, &p, OP_UNKNOWN, whole, none);
  term left = SELECT(surviving_updates(b, op, &p), term_of(b, updates), 0);
  return emit_scatter(b, &p, OP_ADD, whole, left.value);
}

// Adds into the cotangent so far, at a cost that does not depend on its size.
void transpose_gather(differentiator *d, const ir_op *op, ir_value *cotangent) {
  ir_builder *b = d->b;
  pairing p = pairing_of(op);
  p.indices = clamped_indices(b, &p);
  ir_value *sum = emit_scatter(b, &p, OP_ADD, derivative_or_zeros(d, op->operands[0]), cotangent);
  facts_of(d, op->operands[0])->derivative = sum;
}

void transpose_scatter(differentiator *d, const ir_op *op, ir_value *cotangent) {
  ir_builder *b = d->b;
  pairing p = pairing_of(op);
  const ir_value *whole = op->operands[0], *updates = op->operands[2];
  if (is_linear(d, updates)) add_derivative(d, updates, gather_or_fill(b, &p, cotangent, 0));
  if (!is_linear(d, whole)) return;
  if (replaces(op)) {
    cotangent = emit_scatter(b, &p, OP_UNKNOWN, cotangent, emit_zeros(b, updates->type));
  }
  add_derivative(d, whole, cotangent);
}
