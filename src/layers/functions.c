// Activations, losses and attention.
#include <math.h>

#include "builder/request.h"
#include "hilo/grad.h"
#include "hilo/layers.h"
#include "hilo/random.h"

// This is a select, since a maximum's slope at 0 would be 1/2.
static hilo_value relu(hilo_builder *b, const op_request *r) {
  hilo_value x = r->operands[0], zero = hilo_scalar(b, 0);
  return hilo_where(b, hilo_less_equal(b, x, zero), zero, x);
}

hilo_value hilo_relu(hilo_builder *b, hilo_value x) { return BUILD(b, relu, OPERANDS(x)); }

static hilo_value gelu(hilo_builder *b, const op_request *r) {
  hilo_value x = r->operands[0];
  hilo_value tail = hilo_erfc(b, hilo_multiply(b, x, hilo_scalar(b, -M_SQRT1_2)));
  return hilo_multiply(b, hilo_multiply(b, x, hilo_scalar(b, 0.5)), tail);
}

hilo_value hilo_gelu(hilo_builder *b, hilo_value x) { return BUILD(b, gelu, OPERANDS(x)); }

// Subtracts the maximum, so that exp() cannot overflow. The shift cancels in a softmax, so it needs
// no derivative.
static hilo_value below_largest(hilo_builder *b, hilo_value x, int axis) {
  require_kind(b, x, KIND_FLOAT, "floats");
  x = widened(b, x);
  hilo_value largest = hilo_stop_gradient(b, hilo_max(b, x, HILO_DIMS(axis)));
  return hilo_subtract(b, x, hilo_expand_dims(b, largest, HILO_DIMS(axis)));
}

static hilo_value total_along(hilo_builder *b, hilo_value x, int axis) {
  return hilo_expand_dims(b, hilo_sum(b, x, HILO_DIMS(axis)), HILO_DIMS(axis));
}

static hilo_value softmax(hilo_builder *b, const op_request *r) {
  hilo_value terms = hilo_exp(b, below_largest(b, r->operands[0], r->axis));
  return narrowed(b, hilo_divide(b, terms, total_along(b, terms, r->axis)), r);
}

hilo_value hilo_softmax(hilo_builder *b, hilo_value x, int axis) {
  return BUILD(b, softmax, OPERANDS(x), .axis = axis);
}

static hilo_value log_softmax(hilo_builder *b, const op_request *r) {
  hilo_value x = below_largest(b, r->operands[0], r->axis);
  return narrowed(b, hilo_subtract(b, x, hilo_log(b, total_along(b, hilo_exp(b, x), r->axis))), r);
}

hilo_value hilo_log_softmax(hilo_builder *b, hilo_value x, int axis) {
  return BUILD(b, log_softmax, OPERANDS(x), .axis = axis);
}

static hilo_value one_hot(hilo_builder *b, const op_request *r) {
  require_kind(b, r->operands[0], KIND_INTEGER, "integer labels");
  hilo_value labels = hilo_expand_dims(b, hilo_convert(b, r->operands[0], HILO_I64), HILO_DIMS(-1));
  return hilo_convert(b, hilo_equal(b, labels, hilo_iota(b, HILO_I64, HILO_DIMS(r->size), 0)),
                      r->dtype);
}

hilo_value hilo_one_hot(hilo_builder *b, hilo_value labels, int64_t classes, hilo_dtype dtype) {
  return BUILD(b, one_hot, OPERANDS(labels), .size = classes, .dtype = dtype);
}

// A class of no weight adds nothing, even where its logit is minus infinity.
static hilo_value cross_entropy(hilo_builder *b, const op_request *r) {
  hilo_value logs = hilo_log_softmax(b, r->operands[0], -1), labels = r->operands[1];
  hilo_value zero = hilo_scalar(b, 0);
  bool are_integers = dtype_is(hilo_value_dtype(b, labels), KIND_INTEGER);
  dims shape = type_dims(builder_type(b, logs));
  shape.count -= are_integers;
  if (!dims_equal(type_dims(builder_type(b, labels)), shape)) {
    fail(HILO_INVALID, "the labels must have the shape %s", shape_text(b, shape));
  }
  if (!are_integers) {
    hilo_value impossible = hilo_equal(b, logs, hilo_scalar(b, -INFINITY));
    logs = hilo_where(b, hilo_and(b, impossible, hilo_equal(b, labels, zero)), zero, logs);
    return hilo_negate(b, hilo_sum(b, hilo_multiply(b, labels, logs), HILO_DIMS(-1)));
  }
  hilo_value chosen = hilo_one_hot(b, labels, hilo_value_dim(b, logs, -1), HILO_BOOL);
  hilo_value loss = hilo_negate(b, hilo_sum(b, hilo_where(b, chosen, logs, zero), HILO_DIMS(-1)));
  return hilo_where(b, hilo_any(b, chosen, HILO_DIMS(-1)), loss, hilo_scalar(b, NAN));
}

hilo_value hilo_cross_entropy(hilo_builder *b, hilo_value logits, hilo_value labels) {
  return BUILD_ANY_SIZE(b, cross_entropy, OPERANDS(logits, labels));
}

static hilo_value dropout(hilo_builder *b, const op_request *r) {
  double rate = *(const double *)r->details;
  if (!(rate >= 0 && rate < 1))
    fail(HILO_INVALID, "the rate must be from 0 to below 1, not %g", rate);
  hilo_value x = r->operands[0], kept = hilo_scalar(b, 1 - rate);
  hilo_value keeps = hilo_random_bernoulli(b, r->operands[1], kept, hilo_value_dims(b, x));
  return hilo_where(b, keeps, hilo_divide(b, x, kept), hilo_scalar(b, 0));
}

hilo_value hilo_dropout(hilo_builder *b, hilo_value x, hilo_value key, double rate) {
  return BUILD(b, dropout, OPERANDS(x, key), .details = &rate);
}

// Vaswani et al., "Attention is all you need" (2017). Hidden scores are very low but finite, so a
// query that sees no key, as padding does, gives no NaN.
static hilo_value attention(hilo_builder *b, const op_request *r) {
  const hilo_value *mask = r->details;
  double scale = 1 / sqrt((double)hilo_value_dim(b, r->operands[0], -1));
  hilo_value scores = widened(b, hilo_einsum(b, "...qhf,...khf->...hqk", r->operands, 2));
  scores = hilo_multiply(b, scores, hilo_scalar(b, scale));
  if (mask) {
    hilo_value visible = hilo_broadcast_to(b, *mask, hilo_value_dims(b, scores));
    scores = hilo_where(b, visible, scores, hilo_scalar(b, -1e30));
  }
  hilo_value shares = narrowed(b, hilo_softmax(b, scores, -1), r);
  return hilo_einsum(b, "...hqk,...khf->...qhf", (hilo_value[]){shares, r->operands[2]}, 2);
}

hilo_value hilo_attention(hilo_builder *b, hilo_value query, hilo_value key, hilo_value value,
                          const hilo_value *mask) {
  return BUILD(b, attention, OPERANDS(query, key, value), .details = mask);
}
