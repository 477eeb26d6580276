// Steps from gradients to new weights.
#include "base/options.h"
#include "layers/weights.h"

typedef struct optimizer {
  hilo_weights *weights, *gradients;
  double momentum;
  const hilo_adam_options *adam;
} optimizer;

static hilo_value scaled(hilo_builder *b, hilo_value x, double factor) {
  return hilo_multiply(b, x, hilo_scalar(b, factor));
}

// The optimizer's state `role` for the weight `name` becomes decay * itself + x.
static hilo_value track(hilo_builder *b, hilo_weights *w, const char *name, const char *role,
                        double decay, hilo_value x) {
  name = arena_printf(b->scratch, "%s.%s", name, role);
  hilo_value old =
      hilo_weights_declare_state(b, w, name, hilo_value_dtype(b, x), hilo_value_dims(b, x), 0);
  hilo_value next = hilo_add(b, scaled(b, old, decay), x);
  hilo_weights_set(b, w, name, next);
  return next;
}

// Subtracts rate * direction from a weight, in the type of `direction`, which may be the wider.
static void descend(hilo_builder *b, hilo_weights *w, const char *name, hilo_value rate,
                    hilo_value direction) {
  if (builder_type(b, rate)->rank) fail(HILO_INVALID, "the rate must be a scalar");
  hilo_value old = hilo_weights_get(b, w, name);
  hilo_dtype dtype = hilo_value_dtype(b, direction);
  hilo_value step = hilo_multiply(b, hilo_convert(b, rate, dtype), direction);
  hilo_value next = hilo_subtract(b, hilo_convert(b, old, dtype), step);
  hilo_weights_set(b, w, name, hilo_convert(b, next, hilo_value_dtype(b, old)));
}

static hilo_value sgd(hilo_builder *b, const op_request *r) {
  const optimizer *o = r->details;
  const char *name = NULL;
  for (size_t i = 0; (name = hilo_weights_name(b, o->gradients, i)); i++) {
    hilo_value direction = widened(b, hilo_weights_get(b, o->gradients, name));
    if (o->momentum != 0)
      direction = track(b, o->weights, name, "velocity", o->momentum, direction);
    descend(b, o->weights, name, r->operands[0], direction);
  }
  return r->operands[0];
}

void hilo_sgd(hilo_builder *b, hilo_weights *w, hilo_weights *gradients, hilo_value rate,
              double momentum) {
  BUILD(b, sgd, OPERANDS(rate), .details = &(optimizer){w, gradients, .momentum = momentum});
}

// A moving average of `x` over the steps, corrected for having started at zero.
static hilo_value moving_average(hilo_builder *b, hilo_weights *w, const char *name,
                                 const char *role, double decay, hilo_value x, hilo_value steps) {
  hilo_value average = track(b, w, name, role, decay, scaled(b, x, 1 - decay));
  hilo_value start = hilo_power(b, hilo_scalar(b, decay), hilo_convert(b, steps, HILO_F64));
  hilo_value factor = hilo_divide(b, hilo_scalar(b, 1), hilo_subtract(b, hilo_scalar(b, 1), start));
  return hilo_multiply(b, average, hilo_convert(b, factor, hilo_value_dtype(b, average)));
}

// Kingma and Ba, "Adam: a method for stochastic optimization" (2015); Loshchilov and Hutter,
// "Decoupled weight decay regularization" (2019).
static hilo_value adam(hilo_builder *b, const op_request *r) {
  const optimizer *o = r->details;
  hilo_adam_options options = {0};
  fail_if(read_options(o->adam, &options, sizeof options));
  double beta1 = options.beta1 == 0 ? 0.9 : options.beta1;
  double beta2 = options.beta2 == 0 ? 0.999 : options.beta2;
  double epsilon = options.epsilon == 0 ? 1e-8 : options.epsilon;
  if (!(beta1 >= 0 && beta1 < 1 && beta2 >= 0 && beta2 < 1 && epsilon > 0)) {
    fail(HILO_INVALID, "the betas must be from 0 to below 1, and epsilon above 0");
  }
  hilo_weights *w = o->weights;
  hilo_value steps = hilo_weights_declare_state(b, w, "adam_steps", HILO_I64, HILO_NO_DIMS, 0);
  steps = hilo_add(b, steps, hilo_integer(b, 1));
  hilo_weights_set(b, w, "adam_steps", steps);
  const char *name = NULL;
  for (size_t i = 0; (name = hilo_weights_name(b, o->gradients, i)); i++) {
    hilo_value gradient = widened(b, hilo_weights_get(b, o->gradients, name));
    hilo_value mean = moving_average(b, w, name, "adam_mean", beta1, gradient, steps);
    hilo_value square =
        moving_average(b, w, name, "adam_square", beta2, hilo_square(b, gradient), steps);
    hilo_value scale = hilo_add(b, hilo_sqrt(b, square), hilo_scalar(b, epsilon));
    hilo_value direction = hilo_divide(b, mean, scale);
    if (options.weight_decay != 0) {
      hilo_value current = widened(b, hilo_weights_get(b, w, name));
      direction = hilo_add(b, direction, scaled(b, current, options.weight_decay));
    }
    descend(b, w, name, r->operands[0], direction);
  }
  return steps;
}

void hilo_adam(hilo_builder *b, hilo_weights *w, hilo_weights *gradients, hilo_value rate,
               const hilo_adam_options *options) {
  BUILD(b, adam, OPERANDS(rate), .details = &(optimizer){w, gradients, .adam = options});
}
