// Neural networks for the builder: weights, layers and optimizers.
#ifndef HILO_LAYERS_H
#define HILO_LAYERS_H

#include "hilo/builder.h"
#include "hilo/bundle.h"

// Weights

// A set of named values, and of sets nested in it. It lives as long as its builder. Names are
// dotted paths from the set: "encoder.0.bias" is "bias" in the set "encoder.0".
typedef struct hilo_weights hilo_weights;

// Both give NULL after an error. One name always gives the same nested set.
HILO_API hilo_weights *hilo_weights_create(hilo_builder *b);
HILO_API hilo_weights *hilo_weights_nested(hilo_builder *b, hilo_weights *w, const char *name);

// How a weight starts. A kernel's last axis counts its outputs, and the one before its inputs.
typedef enum hilo_initializer {
  HILO_INIT_CONSTANT = 0,  // `scale` everywhere
  HILO_INIT_NORMAL = 1,    // with deviation `scale`
  HILO_INIT_UNIFORM = 2,   // between -scale and scale
  HILO_INIT_LECUN = 3,     // normal, with deviation scale * sqrt(1 / fan_in)
  HILO_INIT_HE = 4,        // normal, with deviation scale * sqrt(2 / fan_in)
  HILO_INIT_GLOROT = 5,    // uniform, with deviation scale * sqrt(2 / (fan_in + fan_out))
} hilo_initializer;

// A weight that training changes. The first call makes it an argument of @main, under its full
// path. Later ones give its current value and must agree on the type, which is how layers share
// weights, and how to choose a layer's initializer: declare the weight first.
HILO_API hilo_value hilo_weights_declare(hilo_builder *b, hilo_weights *w, const char *name,
                                         hilo_dtype dtype, hilo_dims shape,
                                         hilo_initializer initializer, double scale);

// Declares a weight that has no gradient, such as a running mean.
HILO_API hilo_value hilo_weights_declare_state(hilo_builder *b, hilo_weights *w, const char *name,
                                               hilo_dtype dtype, hilo_dims shape, double initial);

// Reads or replaces the current value of a weight, which keeps its type.
HILO_API hilo_value hilo_weights_get(hilo_builder *b, hilo_weights *w, const char *name);
HILO_API void hilo_weights_set(hilo_builder *b, hilo_weights *w, const char *name, hilo_value x);

// The names in and under `w`, in the order they were declared, with NULL past the last.
HILO_API const char *hilo_weights_name(hilo_builder *b, hilo_weights *w, size_t index);

// Calls `function`, which has no arguments, and whose first result is a scalar loss. Returns the
// gradient for each trainable weight in and under `w`, as a new set with the same names. Weights
// that `function` declares count too, and those that it sets stay set. What was computed from a
// weight before the call is held constant.
HILO_API hilo_weights *hilo_weights_grad(hilo_builder *b, hilo_weights *w, hilo_callback *function,
                                         void *state, hilo_value *out_results, size_t result_count);

// Adds to `bundle` a starting value, computed now on `device`, for each weight in and under `w`
// that it lacks. A value depends on the seed and on the weight's full path, but not on the others.
HILO_API void hilo_weights_initialize(hilo_builder *b, hilo_weights *w, hilo_device *device,
                                      uint64_t seed, hilo_bundle *bundle);

// As hilo_builder_finish(). After `results` come the weights that were set, under their full paths.
HILO_API hilo_status *hilo_weights_finish(hilo_builder *b, hilo_weights *w,
                                          const hilo_value *results, size_t count,
                                          hilo_module **out_module);

// Optimizers. Each sets the weights that `gradients` names, and declares its own state beside them.
// `rate` is a scalar, so it can follow a schedule.

// velocity = momentum * velocity + gradient; weight -= rate * velocity.
HILO_API void hilo_sgd(hilo_builder *b, hilo_weights *w, hilo_weights *gradients, hilo_value rate,
                       double momentum);

// Zero stands for the default. To do without an average, make its beta tiny, such as 1e-30.
typedef struct hilo_adam_options {
  size_t size;
  double beta1, beta2, epsilon;  // by default 0.9, 0.999 and 1e-8
  double weight_decay;           // decoupled, as in AdamW; by default 0
} hilo_adam_options;

HILO_API void hilo_adam(hilo_builder *b, hilo_weights *w, hilo_weights *gradients, hilo_value rate,
                        const hilo_adam_options *options);

// Functions without weights

HILO_API hilo_value hilo_relu(hilo_builder *b, hilo_value x);
HILO_API hilo_value hilo_gelu(hilo_builder *b, hilo_value x);  // the exact form, with erf
HILO_API hilo_value hilo_softmax(hilo_builder *b, hilo_value x, int axis);
HILO_API hilo_value hilo_log_softmax(hilo_builder *b, hilo_value x, int axis);

// Adds a last axis of `classes`. A label out of range gives zeros.
HILO_API hilo_value hilo_one_hot(hilo_builder *b, hilo_value labels, int64_t classes,
                                 hilo_dtype dtype);

// The loss of each example, with the classes along the last axis of `logits`. `labels` holds either
// integers, and lacks that axis, or probabilities. An integer that is no class gives NaN.
HILO_API hilo_value hilo_cross_entropy(hilo_builder *b, hilo_value logits, hilo_value labels);

// Zeroes each element with probability `rate`, and scales the others to keep the mean.
HILO_API hilo_value hilo_dropout(hilo_builder *b, hilo_value x, hilo_value key, double rate);

// Scaled dot-product attention on arrays (..., position, head, feature). `mask` is NULL, or true
// where a query may see a key, and broadcasts to (..., head, query, key).
HILO_API hilo_value hilo_attention(hilo_builder *b, hilo_value query, hilo_value key,
                                   hilo_value value, const hilo_value *mask);

// Images are (batch, spatial axes..., feature), and kernels (spatial axes..., input, output).
// Each list has an entry for each spatial axis, or one for all, or none for the default.
typedef struct hilo_window {
  hilo_dims shape;      // ignored where a kernel is given
  hilo_dims strides;    // by default 1
  hilo_dims padding;    // on both sides; by default 0
  hilo_dims dilations;  // by default 1
} hilo_window;

// A window that is the same along every spatial axis.
HILO_API hilo_window hilo_square_window(int64_t size, int64_t stride, int64_t padding);

// A cross-correlation. If the kernel has fewer inputs than `x` has features, they form groups.
HILO_API hilo_value hilo_convolve(hilo_builder *b, hilo_value x, hilo_value kernel,
                                  hilo_window windows);

// The adjoint of that: each element spreads over a window, and the padding is cut from the result.
HILO_API hilo_value hilo_convolve_transposed(hilo_builder *b, hilo_value x, hilo_value kernel,
                                             hilo_window windows);

// Padding never wins a maximum, and counts as zeros in an average.
HILO_API hilo_value hilo_max_pool(hilo_builder *b, hilo_value x, hilo_window windows);
HILO_API hilo_value hilo_average_pool(hilo_builder *b, hilo_value x, hilo_window windows);

// The mean over all spatial axes.
HILO_API hilo_value hilo_global_pool(hilo_builder *b, hilo_value x);

// Layers. Each declares its weights in the set `name` of `w`, with the element type of `x`, and
// works on the last axis. Biases start at 0, and kernels as HILO_INIT_LECUN.

// "weight" (input, output) and "bias".
HILO_API hilo_value hilo_linear(hilo_builder *b, hilo_weights *w, const char *name, hilo_value x,
                                int64_t features);

// "weight" (count, features), normal with deviation 1 / sqrt(features).
HILO_API hilo_value hilo_embedding(hilo_builder *b, hilo_weights *w, const char *name,
                                   hilo_value indices, int64_t count, int64_t features,
                                   hilo_dtype dtype);

// "weight" and "bias".
HILO_API hilo_value hilo_conv(hilo_builder *b, hilo_weights *w, const char *name, hilo_value x,
                              int64_t features, hilo_window windows);
HILO_API hilo_value hilo_conv_transposed(hilo_builder *b, hilo_weights *w, const char *name,
                                         hilo_value x, int64_t features, hilo_window windows);

// "weight", which starts at 1, and "bias". 1e-5 is added to the variance.
HILO_API hilo_value hilo_layer_norm(hilo_builder *b, hilo_weights *w, const char *name,
                                    hilo_value x);

// Batch normalization, with the weights of hilo_layer_norm() and the state "mean" and "variance".
// In training it uses the batch's own statistics, and moves the state a tenth of the way towards
// them; otherwise it uses the state.
HILO_API hilo_value hilo_batch_norm(hilo_builder *b, hilo_weights *w, const char *name,
                                    hilo_value x, bool training);

// Attention from `x` to `context`, both (..., position, feature), through the linear layers
// "query", "key", "value" and "output".
HILO_API hilo_value hilo_multi_head_attention(hilo_builder *b, hilo_weights *w, const char *name,
                                              hilo_value x, hilo_value context, int64_t heads,
                                              const hilo_value *mask);

// So that errors name the line of the call: see hilo.h.
#ifdef HILO_CALL
#define hilo_weights_create(b) HILO_CALL_ON(hilo_weights_create, b)
#define hilo_weights_nested(...) HILO_CALL(hilo_weights_nested, __VA_ARGS__)
#define hilo_weights_declare(...) HILO_CALL(hilo_weights_declare, __VA_ARGS__)
#define hilo_weights_declare_state(...) HILO_CALL(hilo_weights_declare_state, __VA_ARGS__)
#define hilo_weights_get(...) HILO_CALL(hilo_weights_get, __VA_ARGS__)
#define hilo_weights_set(...) HILO_CALL(hilo_weights_set, __VA_ARGS__)
#define hilo_weights_name(...) HILO_CALL(hilo_weights_name, __VA_ARGS__)
#define hilo_weights_grad(...) HILO_CALL(hilo_weights_grad, __VA_ARGS__)
#define hilo_weights_initialize(...) HILO_CALL(hilo_weights_initialize, __VA_ARGS__)
#define hilo_weights_finish(...) HILO_CALL(hilo_weights_finish, __VA_ARGS__)
#define hilo_sgd(...) HILO_CALL(hilo_sgd, __VA_ARGS__)
#define hilo_adam(...) HILO_CALL(hilo_adam, __VA_ARGS__)
#define hilo_relu(...) HILO_CALL(hilo_relu, __VA_ARGS__)
#define hilo_gelu(...) HILO_CALL(hilo_gelu, __VA_ARGS__)
#define hilo_softmax(...) HILO_CALL(hilo_softmax, __VA_ARGS__)
#define hilo_log_softmax(...) HILO_CALL(hilo_log_softmax, __VA_ARGS__)
#define hilo_one_hot(...) HILO_CALL(hilo_one_hot, __VA_ARGS__)
#define hilo_cross_entropy(...) HILO_CALL(hilo_cross_entropy, __VA_ARGS__)
#define hilo_dropout(...) HILO_CALL(hilo_dropout, __VA_ARGS__)
#define hilo_attention(...) HILO_CALL(hilo_attention, __VA_ARGS__)
#define hilo_convolve(...) HILO_CALL(hilo_convolve, __VA_ARGS__)
#define hilo_convolve_transposed(...) HILO_CALL(hilo_convolve_transposed, __VA_ARGS__)
#define hilo_max_pool(...) HILO_CALL(hilo_max_pool, __VA_ARGS__)
#define hilo_average_pool(...) HILO_CALL(hilo_average_pool, __VA_ARGS__)
#define hilo_global_pool(...) HILO_CALL(hilo_global_pool, __VA_ARGS__)
#define hilo_linear(...) HILO_CALL(hilo_linear, __VA_ARGS__)
#define hilo_embedding(...) HILO_CALL(hilo_embedding, __VA_ARGS__)
#define hilo_conv(...) HILO_CALL(hilo_conv, __VA_ARGS__)
#define hilo_conv_transposed(...) HILO_CALL(hilo_conv_transposed, __VA_ARGS__)
#define hilo_layer_norm(...) HILO_CALL(hilo_layer_norm, __VA_ARGS__)
#define hilo_batch_norm(...) HILO_CALL(hilo_batch_norm, __VA_ARGS__)
#define hilo_multi_head_attention(...) HILO_CALL(hilo_multi_head_attention, __VA_ARGS__)
#endif

#endif
