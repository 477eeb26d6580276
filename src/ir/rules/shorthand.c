// The rules of the ops that stand for a few others. Those of contractions are in algebra.c.
#include "base/integers.h"
#include "ir/rules/rule.h"

void rule_broadcast(checker *c) {
  read_attr(c, "broadcast_sizes", ATTR_INTS);
  dims sizes = attrs_dims(c->op->attrs, "broadcast_sizes");
  read_ints(c, "broadcast_sizes", sizes.count, 0);
  dims shape = dims_join(sizes, type_dims(operand(c, 0)));
  yield_tensor(c, operand(c, 0), shape.at, shape.count);
}

// Only shapes are checked here. Element types are checked when it becomes the plain op.
void rule_broadcasting(checker *c) {
  int rank = 0, last = c->op->operand_count - 1;
  for (int i = 0; i <= last; i++) rank = (int)max_i64(rank, operand(c, i)->rank);
  read_axes(c, "broadcast_dimensions", rank);
  dims shape = dims_repeat(1, rank);
  for (int i = 0; i <= last; i++) {
    dims axes = broadcast_axes_of(c->op, i, rank);
    for (int d = 0; d < axes.count; d++) {
      int64_t size = operand(c, i)->dims[d], *whole = &shape.at[axes.at[d]];
      if (size == 1) continue;
      REQUIRE(c, *whole == 1 || sizes_agree(*whole, size), "the shapes do not broadcast");
      if (*whole == 1 || size != HILO_DYNAMIC) *whole = size;
    }
  }
  ir_type elements = *operand(c, last);
  if (c->op->code == OP_BROADCAST_COMPARE) elements.dtype = HILO_BOOL;
  if (c->op->code == OP_BROADCAST_COMPLEX) {
    elements.dtype = elements.dtype == HILO_F32 ? HILO_C64 : HILO_C128;
  }
  yield_tensor(c, &elements, shape.at, shape.count);
}

void rule_constant_like(checker *c) {
  REQUIRE(c, attrs_find(c->op->attrs, "value"), "the attribute 'value' is missing");
  yield_tensor(c, c->declared.count ? c->declared.at[0] : operand(c, 0), operand(c, 0)->dims,
               operand(c, 0)->rank);
}

void rule_torch_index_select(checker *c) {
  const ir_type *x = operand(c, 0), *index = operand(c, 1);
  int axis = (int)read_int(c, "dim", -x->rank, x->rank - 1);
  int batch = (int)read_int(c, "batch_dims", -index->rank, index->rank);
  if (axis < 0) axis += x->rank;
  if (batch < 0) batch += index->rank;
  REQUIRE(c, elements_are(index, KIND_INTEGER), "the indices must be integers");
  REQUIRE(c, batch <= axis, "'dim' must come after the batch dimensions");
  for (int d = 0; d < batch; d++) {
    REQUIRE(c, sizes_agree(x->dims[d], index->dims[d]), "the operands differ in dimension %d", d);
  }
  dims shape =
      dims_splice(type_dims(x), axis, 1, dims_from(index->dims + batch, index->rank - batch));
  yield_tensor(c, x, shape.at, shape.count);
}

void rule_batch_norm(checker *c) {
  const ir_type *x = operand(c, 0);
  read_attr(c, "epsilon", ATTR_FLOAT);
  const int64_t *features = &x->dims[read_int(c, "feature_index", 0, x->rank - 1)];
  const ir_type *vector = type_with_shape(c->arena, x, DIMS(*features));
  for (int i = 1; i < c->op->operand_count; i++) {
    const ir_type *wanted = c->op->code == OP_BATCH_NORM_GRAD && i == 4 ? x : vector;
    REQUIRE(c, types_agree(operand(c, i), wanted), "operand %d must be %s", i,
            type_string(c->arena, wanted));
  }
  yield(c, x);
  for (int i = 0; i < 2 && c->op->code != OP_BATCH_NORM_INFERENCE; i++) yield(c, vector);
}

void rule_rng_bit_generator(checker *c) {
  read_enum(c, "rng_algorithm", (const char *[]){"DEFAULT", "THREE_FRY", "PHILOX", NULL});
  REQUIRE_TO_RUN(c, elements_are(operand(c, 0), KIND_INTEGER), "its state must be integers");
  REQUIRE(c, c->declared.count == 2, "it needs the types of its two results");
  REQUIRE(c, elements_are(c->declared.at[1], KIND_INTEGER | KIND_FLOAT),
          "it makes integers or floats");
  yield(c, operand(c, 0));
  yield(c, c->declared.at[1]);
}

void rule_rng(checker *c) {
  bool normal = read_enum(c, "rng_distribution", (const char *[]){"UNIFORM", "NORMAL", NULL});
  const ir_type *result = yield_declared(c), *shape = operand(c, 2);
  for (int i = 0; i < 2; i++) {
    REQUIRE(c, is_scalar(operand(c, i)) && elements_agree(operand(c, i), result),
            "its parameters must be scalars with the result's elements");
  }
  REQUIRE(c, elements_are(result, normal ? KIND_FLOAT : KIND_FLOAT | KIND_BITS),
          "the distribution is not defined for these elements");
  REQUIRE(c, shape->rank == 1 && sizes_agree(shape->dims[0], result->rank),
          "its shape must hold a size for each dimension of the result");
}

void rule_scan(checker *c) {
  const ir_block *body = c->op->regions[0];
  const int64_t *groups = read_ints(c, "operandSegmentSizes", 2, 0);
  int inputs = c->op->operand_count - (int)min_i64(groups[1], INT32_MAX);
  REQUIRE(c,
          groups[0] + groups[1] == c->op->operand_count &&
              body->argument_count == c->op->operand_count && body->result_count >= groups[1],
          "its region must take each input and carry, and return each carry");
  int axis = (int)read_int(c, "dimension", 0, HILO_MAX_RANK - 1);
  int outputs = body->result_count - (int)groups[1];
  int64_t length = optional_int(c, "scan_dim_size", HILO_DYNAMIC, MAX_ELEMENTS, HILO_DYNAMIC);
  optional_attr(c, "is_reverse", ATTR_BOOL);
  for (int i = 0; i < c->op->operand_count; i++) {
    const ir_type *x = operand(c, i);
    if (i < inputs) {
      REQUIRE(c, axis < x->rank && sizes_agree(x->dims[axis], length),
              "the inputs must have one size in dimension %d", axis);
      if (length == HILO_DYNAMIC) length = x->dims[axis];
      x = type_with_shape(c->arena, x, dims_take(type_dims(x), dims_others(DIMS(axis), x->rank)));
    }
    REQUIRE(c,
            types_agree(x, body->arguments[i]->type) &&
                (i < inputs || types_agree(x, body->results[outputs + i - inputs]->type)),
            "its region must have %s for operand %d", type_string(c->arena, x), i);
  }
  REQUIRE(c, inputs || outputs, "it needs an input or an output");
  if (length == HILO_DYNAMIC && outputs && c->declared.count && axis < c->declared.at[0]->rank) {
    length = c->declared.at[0]->dims[axis];
  }
  for (int i = 0; i < outputs; i++) {
    const ir_type *y = body->results[i]->type;
    REQUIRE(c, y->kind == TYPE_TENSOR && axis <= y->rank, "output %d lacks dimension %d", i, axis);
    dims shape = dims_splice(type_dims(y), axis, 0, DIMS(length));
    yield_tensor(c, y, shape.at, shape.count);
  }
  for (int i = inputs; i < c->op->operand_count; i++) yield(c, operand(c, i));
}
