// Layers that have weights.
#include <inttypes.h>
#include <math.h>

#include "layers/weights.h"
#include "layers/windows.h"

// A layer's arguments beyond its op_request, whose `size` is its number of features or heads.
typedef struct layer {
  hilo_weights *weights;
  const char *name;
  const hilo_window *windows;
  const hilo_value *mask;
  bool is_transposed, is_training;
} layer;

static hilo_weights *own_set(hilo_builder *b, const op_request *r) {
  const layer *l = r->details;
  return hilo_weights_nested(b, l->weights, l->name);
}

// A weight with an element for each feature of `x`.
static hilo_value per_feature(hilo_builder *b, hilo_weights *w, const char *name, hilo_value x,
                              double initial) {
  return hilo_weights_declare(b, w, name, hilo_value_dtype(b, x),
                              HILO_DIMS(hilo_value_dim(b, x, -1)), HILO_INIT_CONSTANT, initial);
}

static hilo_value with_bias(hilo_builder *b, hilo_weights *w, hilo_value x) {
  return hilo_add(b, x, per_feature(b, w, "bias", x, 0));
}

static hilo_value declare_kernel(hilo_builder *b, const op_request *r, dims spatial) {
  hilo_value x = r->operands[0];
  dims shape = dims_join(spatial, DIMS(hilo_value_dim(b, x, -1), r->size));
  return hilo_weights_declare(b, own_set(b, r), "weight", hilo_value_dtype(b, x),
                              dims_to_public(shape), HILO_INIT_LECUN, 1);
}

static hilo_value linear(hilo_builder *b, const op_request *r) {
  hilo_value product = hilo_matmul(b, r->operands[0], declare_kernel(b, r, NO_DIMS));
  return with_bias(b, own_set(b, r), product);
}

hilo_value hilo_linear(hilo_builder *b, hilo_weights *w, const char *name, hilo_value x,
                       int64_t features) {
  layer l = {.weights = w, .name = name};
  return BUILD(b, linear, OPERANDS(x), .size = features, .details = &l);
}

static hilo_value embedding(hilo_builder *b, const op_request *r) {
  hilo_value rows = hilo_weights_declare(b, own_set(b, r), "weight", r->dtype, r->shape,
                                         HILO_INIT_NORMAL, 1 / sqrt((double)r->shape.at[1]));
  return hilo_take(b, rows, r->operands[0], 0);
}

hilo_value hilo_embedding(hilo_builder *b, hilo_weights *w, const char *name, hilo_value indices,
                          int64_t count, int64_t features, hilo_dtype dtype) {
  layer l = {.weights = w, .name = name};
  return BUILD(b, embedding, OPERANDS(indices), .dtype = dtype, .shape = HILO_DIMS(count, features),
               .details = &l);
}

static hilo_value conv(hilo_builder *b, const op_request *r) {
  const layer *l = r->details;
  hilo_value x = r->operands[0];
  hilo_value kernel = declare_kernel(b, r, window_list(b, x, l->windows->shape, 1));
  x = (l->is_transposed ? hilo_convolve_transposed : hilo_convolve)(b, x, kernel, *l->windows);
  return with_bias(b, own_set(b, r), x);
}

hilo_value hilo_conv(hilo_builder *b, hilo_weights *w, const char *name, hilo_value x,
                     int64_t features, hilo_window windows) {
  layer l = {w, name, .windows = &windows};
  return BUILD_ANY_SIZE(b, conv, OPERANDS(x), .size = features, .details = &l);
}

hilo_value hilo_conv_transposed(hilo_builder *b, hilo_weights *w, const char *name, hilo_value x,
                                int64_t features, hilo_window windows) {
  layer l = {w, name, &windows, .is_transposed = true};
  return BUILD_ANY_SIZE(b, conv, OPERANDS(x), .size = features, .details = &l);
}

// Both broadcast against the array that they describe, and are at least f32.
typedef struct moments {
  hilo_value mean, variance;
} moments;

static moments moments_of(hilo_builder *b, hilo_value x, hilo_dims axes) {
  x = widened(b, x);
  hilo_value mean = hilo_expand_dims(b, hilo_mean(b, x, axes), axes);
  hilo_value squares = hilo_square(b, hilo_subtract(b, x, mean));
  return (moments){mean, hilo_expand_dims(b, hilo_mean(b, squares, axes), axes)};
}

static hilo_value normalized(hilo_builder *b, hilo_weights *w, hilo_value x, moments m) {
  hilo_value scale = hilo_rsqrt(b, hilo_add(b, m.variance, hilo_scalar(b, 1e-5)));
  hilo_value standard = hilo_multiply(b, hilo_subtract(b, widened(b, x), m.mean), scale);
  standard = hilo_convert(b, standard, hilo_value_dtype(b, x));
  return with_bias(b, w, hilo_multiply(b, standard, per_feature(b, w, "weight", x, 1)));
}

// Ba, Kiros and Hinton, "Layer normalization" (2016).
static hilo_value layer_norm(hilo_builder *b, const op_request *r) {
  hilo_value x = r->operands[0];
  return normalized(b, own_set(b, r), x, moments_of(b, x, HILO_DIMS(-1)));
}

hilo_value hilo_layer_norm(hilo_builder *b, hilo_weights *w, const char *name, hilo_value x) {
  return BUILD(b, layer_norm, OPERANDS(x), .details = &(layer){.weights = w, .name = name});
}

static void follow(hilo_builder *b, hilo_weights *w, const char *name, hilo_value target) {
  hilo_value old = hilo_weights_get(b, w, name);
  hilo_value gap = hilo_subtract(b, hilo_reshape(b, target, HILO_DIMS(-1)), old);
  hilo_weights_set(b, w, name, hilo_add(b, old, hilo_multiply(b, gap, hilo_scalar(b, 0.1))));
}

// Ioffe and Szegedy, "Batch normalization" (2015).
static hilo_value batch_norm(hilo_builder *b, const op_request *r) {
  const layer *l = r->details;
  hilo_weights *w = own_set(b, r);
  hilo_value x = r->operands[0];
  hilo_dtype dtype = hilo_value_dtype(b, widened(b, x));
  hilo_dims features = HILO_DIMS(hilo_value_dim(b, x, -1));
  moments m;
  m.mean = hilo_weights_declare_state(b, w, "mean", dtype, features, 0);
  m.variance = hilo_weights_declare_state(b, w, "variance", dtype, features, 1);
  if (l->is_training) {
    m = moments_of(b, x, dims_to_public(dims_range(0, builder_type(b, x)->rank - 1)));
    follow(b, w, "mean", m.mean);
    follow(b, w, "variance", m.variance);
  }
  return normalized(b, w, x, m);
}

hilo_value hilo_batch_norm(hilo_builder *b, hilo_weights *w, const char *name, hilo_value x,
                           bool training) {
  return BUILD_ANY_SIZE(b, batch_norm, OPERANDS(x),
                        .details = &(layer){w, name, .is_training = training});
}

static hilo_value multi_head_attention(hilo_builder *b, const op_request *r) {
  static const char *const kProjections[] = {"query", "key", "value"};
  const layer *l = r->details;
  hilo_weights *w = own_set(b, r);
  int64_t features = hilo_value_dim(b, r->operands[0], -1), heads = r->size;
  if (heads < 1 || features % heads) {
    fail(HILO_INVALID, "%" PRId64 " features do not divide into %" PRId64 " heads", features,
         heads);
  }
  hilo_value parts[COUNT_OF(kProjections)];
  for (int i = 0; i < COUNT_OF(kProjections); i++) {
    parts[i] = hilo_linear(b, w, kProjections[i], r->operands[i > 0], features);
    dims shape = type_dims(builder_type(b, parts[i]));
    shape.count--;
    parts[i] =
        hilo_reshape(b, parts[i], dims_to_public(dims_join(shape, DIMS(heads, features / heads))));
  }
  hilo_value mixed = hilo_attention(b, parts[0], parts[1], parts[2], l->mask);
  hilo_dims joined = dims_to_public(type_dims(builder_type(b, mixed)));
  joined.count--;
  joined.at[joined.count - 1] = features;
  return hilo_linear(b, w, "output", hilo_reshape(b, mixed, joined), features);
}

hilo_value hilo_multi_head_attention(hilo_builder *b, hilo_weights *w, const char *name,
                                     hilo_value x, hilo_value context, int64_t heads,
                                     const hilo_value *mask) {
  layer l = {w, name, .mask = mask};
  return BUILD_ANY_SIZE(b, multi_head_attention, OPERANDS(x, context), .size = heads,
                        .details = &l);
}
