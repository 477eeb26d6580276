// Transition kernels for MCMC: Hilo's own, and the interface for yours. A kernel does not compute a
// step; it builds the ops of one with a hilo_builder, so it runs on every device.
#ifndef HILO_KERNEL_H
#define HILO_KERNEL_H

#include "hilo/builder.h"

// The density to sample. Under a sampler it is the model in the coordinates that warm-up has
// standardized, so a kernel may assume that it is near a standard normal.
typedef struct hilo_target hilo_target;

// A vector of f32 or f64, with the target's log density and gradient there. The gradient is zeros
// for a kernel that does not need it.
typedef struct hilo_point {
  hilo_value position, log_density, gradient;
} hilo_point;

// Builds the target's log density and gradient at `position`. Each call adds a copy of the model to
// the program, so make repeated evaluations in a loop of the builder's.
HILO_API hilo_point hilo_target_evaluate(hilo_builder *b, const hilo_target *target,
                                         hilo_value position);

// One step of a chain. It may gain members at its end.
typedef struct hilo_transition {
  // Given to the kernel. The key is new at each step; the step size has the position's type.
  const hilo_target *target;
  hilo_value key, step_size;

  // Given to the kernel, which replaces them.
  hilo_point point;
  hilo_value memory;  // what `init` made; unset without one

  // Scalars of any real type or booleans, which the kernel sets or leaves unset.
  hilo_value acceptance;   // accept_stat__, from 0 to 1; warm-up tunes the step size by it
  hilo_value depth;        // treedepth__
  hilo_value evaluations;  // n_leapfrog__: how often the target was evaluated; unset counts as 1
  hilo_value divergent;    // divergent__
  hilo_value energy;       // energy__
  // Whether it diverged by leaving the density's support. A smaller step would not prevent that, so
  // warm-up does not count such a divergence.
  hilo_value blocked;

  // Given to the kernel under a sampler, though not in hilo_kernel_modules(): warm-up's bound on
  // the target's standard deviation in its widest direction, as an f64 scalar. It is infinite while
  // unknown, and deliberately low early in the warm-up. "nuts" ends a trajectory that is long
  // enough to cross that width; without one, it is the usual multinomial NUTS.
  bool has_width;
  hilo_value width;
} hilo_transition;

// A transition kernel. Hilo passes its functions a copy of the struct.
typedef struct hilo_kernel {
  size_t size;
  bool needs_gradient;
  double target_acceptance;  // that warm-up aims at; 0 if there is no step size to tune
  int most_evaluations;      // in one step of "nuts", "hmc" or "slice"
  void *state;               // for your own use

  // Optional: makes an array that the chain carries from step to step. It is made anew whenever
  // warm-up changes the metric.
  hilo_value (*init)(hilo_builder *b, const struct hilo_kernel *kernel, hilo_point point);
  void (*step)(hilo_builder *b, const struct hilo_kernel *kernel, hilo_transition *transition);
} hilo_kernel;

// The name of Hilo's own kernel number `index`, or NULL past the last. Number 0 is the default.
HILO_API const char *hilo_kernel_name(size_t index);

// Finds "nuts", "hmc", "mala", "slice" (elliptical) or "walk" (random-walk Metropolis). Fills as
// much of the struct as its `size`, which the caller sets, has room for. It needs no releasing, and
// its numbers may be changed.
HILO_API hilo_status *hilo_kernel_find(const char *name, hilo_kernel *out_kernel);

// Makes two programs with which to drive a chain by hand, with no metric and no warm-up:
//
//   init: (position, data...) -> (state...)
//   step: (key, step_size, state..., data...) -> (next key, state..., statistics...)
//
// The state is the position, log density and gradient, and then any memory. `model` is as for
// hilo_sampler_create(). The caller releases both modules.
HILO_API hilo_status *hilo_kernel_modules(const hilo_kernel *kernel, const hilo_module *model,
                                          hilo_module **out_init, hilo_module **out_step);

// So that errors name the line of the call: see hilo.h.
#ifdef HILO_CALL
#define hilo_target_evaluate(...) HILO_CALL(hilo_target_evaluate, __VA_ARGS__)
#endif

#endif
