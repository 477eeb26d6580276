// Dot products and convolutions. Both lay their operands out in rows, and multiply row by row.
#include <string.h>

#include "evaluate/numbers.h"
#include "evaluate/ops.h"
#include "evaluate/windows.h"

// The type in which the sums for a result are kept.
static hilo_dtype accumulator_of(hilo_dtype dtype) {
  if (dtype_is(dtype, KIND_BITS)) return HILO_U64;
  return working_dtype(dtype);
}

static hilo_tensor *new_vector(const op_step *s, hilo_dtype dtype, int64_t count) {
  return arena_tensor(s->scratch, (hilo_shape){dtype, 1, &count});
}

// An operand with its axes in this order, converted to the result's type, then widened for summing.
static const hilo_tensor *arrange(const op_step *s, int operand, dims axes) {
  hilo_dtype dtype = s->results[0]->shape.dtype;
  hilo_tensor *converted = new_vector(s, dtype, s->operands[operand]->count);
  tensor_transpose(converted, s->operands[operand], axes);
  if (accumulator_of(dtype) == dtype) return converted;
  hilo_tensor *widened = new_vector(s, accumulator_of(dtype), converted->count);
  tensor_transpose(widened, converted, DIMS(0));
  return widened;
}

// The sum of x[i + k] y[j + k], for k below `count`. A long sum of floats is split in halves, for
// accuracy.
static scalar inner_product(const hilo_tensor *x, int64_t i, const hilo_tensor *y, int64_t j,
                            int64_t count) {
  hilo_dtype dtype = x->shape.dtype;
  if (count > SHORT_REDUCTION && dtype != HILO_U64) {
    int64_t half = count / 2;
    scalar both = number_apply(OP_ADD, dtype, inner_product(x, i, y, j, half),
                               inner_product(x, i + half, y, j + half, count - half));
    return scalar_convert(dtype, dtype, both);
  }
  scalar sum = {.re = 0, .im = 0};
  if (dtype == HILO_U64) {
    const uint64_t *a = x->data, *b = y->data;
    for (int64_t k = 0; k < count; k++) sum.u += a[i + k] * b[j + k];
  } else if (dtype == HILO_F32) {
    const float *a = x->data, *b = y->data;
    float narrow = 0;
    for (int64_t k = 0; k < count; k++) narrow += a[i + k] * b[j + k];
    sum.re = narrow;
  } else if (dtype == HILO_F64) {
    const double *a = x->data, *b = y->data;
    for (int64_t k = 0; k < count; k++) sum.re += a[i + k] * b[j + k];
  } else {
    for (int64_t k = 0; k < count; k++) {
      scalar product = number_apply(OP_MULTIPLY, dtype, tensor_get(x, i + k), tensor_get(y, j + k));
      sum = scalar_convert(dtype, dtype,
                           number_apply(OP_ADD, dtype, sum, scalar_convert(dtype, dtype, product)));
    }
  }
  return sum;
}

void evaluate_dot(const op_step *s) {
  dot_axes axes = dot_axes_of(s->op);
  const hilo_tensor *sides[2];
  int64_t rows[2];
  for (int k = 0; k < 2; k++) {
    sides[k] =
        arrange(s, k, dims_join(dims_join(axes.batch[k], axes.free[k]), axes.contracting[k]));
    rows[k] = dims_product(dims_take(tensor_dims(s->operands[k]), axes.free[k]));
  }
  int64_t depth = dims_product(dims_take(tensor_dims(s->operands[0]), axes.contracting[0]));
  for (int64_t at = 0; at < s->results[0]->count; at++) {
    int64_t left = at / rows[1], batch = left / rows[0], right = batch * rows[1] + at % rows[1];
    tensor_set(s->results[0], at,
               inner_product(sides[0], left * depth, sides[1], right * depth, depth));
  }
}

static dims axes_around(int first, dims middle, int last) {
  return dims_join(dims_join(DIMS(first), middle), DIMS(last));
}

// A convolution's input as [batch, spatial..., feature], and the window that slides over it.
typedef struct images {
  const hilo_tensor *data;
  dims spatial;
  int64_t features, group_features;
  window window;
} images;

// Copies one group's features under one window. Padding is zeros, which do get multiplied.
static void read_patch(hilo_tensor *patch, const images *in, int64_t image, int64_t first_feature,
                       const dims *index) {
  int64_t size = dtype_of(patch->shape.dtype)->size, pixels = dims_product(in->spatial);
  memset(patch->data, 0, hilo_tensor_size(patch));
  FOR_EACH_INDEX(j, in->window.sizes) {
    int64_t pixel = window_element(&in->window, in->spatial.at, index, &j.index);
    if (pixel < 0) continue;
    int64_t from = (image * pixels + pixel) * in->features + first_feature;
    memcpy((char *)patch->data + j.flat * in->group_features * size,
           (char *)in->data->data + from * size, (size_t)(in->group_features * size));
  }
}

void evaluate_convolution(const op_step *s) {
  if (!s->operands[1]->count) return;  // every sum is empty
  hilo_tensor *result = s->results[0];
  convolution_axes a = convolution_axes_of(s->op);
  images in = {
      .data = arrange(s, 0, axes_around(a.input_batch, a.input_spatial, a.input_feature)),
      .spatial = dims_take(tensor_dims(s->operands[0]), a.input_spatial),
      .features = s->operands[0]->shape.dims[a.input_feature],
      .group_features = s->operands[1]->shape.dims[a.kernel_input],
      .window = window_of(s->op),
  };
  const hilo_tensor *kernel =
      arrange(s, 1, axes_around(a.kernel_output, a.kernel_spatial, a.kernel_input));
  int64_t batch = result->shape.dims[a.output_batch],
          outputs = result->shape.dims[a.output_feature];
  int64_t groups = a.feature_groups * a.batch_groups, group_outputs = outputs / groups;
  hilo_tensor *patch = new_vector(s, kernel->shape.dtype, kernel->count / outputs);
  strided whole = strided_whole(result), pixels = strided_along(result, a.output_spatial);

  FOR_EACH_INDEX(i, dims_take(tensor_dims(result), a.output_spatial)) {
    for (int64_t n = 0; n < batch; n++) {
      int64_t start = strided_at(&pixels, &i.index) + n * whole.strides.at[a.output_batch];
      for (int64_t g = 0; g < groups; g++) {
        read_patch(patch, &in, g % a.batch_groups * batch + n,
                   g % a.feature_groups * in.group_features, &i.index);
        for (int64_t o = g * group_outputs; o < (g + 1) * group_outputs; o++) {
          tensor_set(result, start + o * whole.strides.at[a.output_feature],
                     inner_product(patch, 0, kernel, o * patch->count, patch->count));
        }
      }
    }
  }
}
