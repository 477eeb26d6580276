// The kernels that make one proposal and then accept or reject it: a random walk, the Langevin
// algorithm, and Hamiltonian Monte Carlo (Neal, "MCMC using Hamiltonian dynamics", 2011).
#include <math.h>

#include "bayes/kernels/integrator.h"
#include "bayes/kernels/kernels.h"
#include "bayes/splitmix.h"

enum { FOR_ACCEPTING, FOR_LENGTH };  // indices of uniform numbers

static hilo_value chance(hilo_builder *b, hilo_value log_ratio) {
  return hilo_exp(b, hilo_minimum(b, log_ratio, hilo_scalar(b, 0)));
}

// Moves to `proposal` with probability exp(log_ratio), and returns whether it did.
static hilo_value accept(hilo_builder *b, hilo_transition *t, hilo_point proposal,
                         hilo_value log_ratio) {
  hilo_value bar = splitmix_uniform(b, splitmix_seed(b, t->key), hilo_integer(b, FOR_ACCEPTING));
  t->acceptance = chance(b, log_ratio);
  hilo_value accepted = hilo_less(b, bar, t->acceptance);
  t->point = point_where(b, accepted, proposal, t->point);
  return accepted;
}

static void walk_step(hilo_builder *b, const hilo_kernel *kernel, hilo_transition *t) {
  (void)kernel;
  hilo_value move = normal_like(b, splitmix_seed(b, t->key), t->point);
  hilo_point proposal =
      hilo_target_evaluate(b, t->target, add_scaled(b, t->point.position, t->step_size, move));
  hilo_value height = finite_log_density(b, t->point);
  accept(b, t, proposal, hilo_subtract(b, finite_log_density(b, proposal), height));
}

// A Langevin proposal is one leapfrog step, and its Hastings ratio is the change in energy.
static void mala_step(hilo_builder *b, const hilo_kernel *kernel, hilo_transition *t) {
  (void)kernel;
  phase start = {t->point, normal_like(b, splitmix_seed(b, t->key), t->point)};
  hilo_value first_energy = phase_energy(b, start);
  phase end = leapfrog(b, t->target, start, t->step_size);
  accept(b, t, end.point, hilo_subtract(b, first_energy, phase_energy(b, end)));
}

enum { ENERGY = PHASE_VALUES, STEPS, ACCEPTANCE, ORBIT_VALUES };

typedef struct orbit {
  const hilo_transition *transition;
  hilo_value length, first_energy;
} orbit;

static void more_steps(hilo_builder *b, void *state, const hilo_value *in, hilo_value *out) {
  const orbit *o = state;
  hilo_value is_short = hilo_less(b, in[STEPS], o->length);
  out[0] = hilo_and(b, is_short, hilo_not(b, has_diverged(b, o->first_energy, in[ENERGY])));
}

static void take_step(hilo_builder *b, void *state, const hilo_value *in, hilo_value *out) {
  const orbit *o = state;
  phase z = leapfrog(b, o->transition->target, phase_load(in), o->transition->step_size);
  phase_store(out, z);
  out[ENERGY] = phase_energy(b, z);
  out[ACCEPTANCE] =
      hilo_add(b, in[ACCEPTANCE], chance(b, hilo_subtract(b, o->first_energy, out[ENERGY])));
  out[STEPS] = hilo_add(b, in[STEPS], hilo_scalar(b, 1));
}

// Follows the orbit for a random time of up to half a standard normal's period. A fixed time would
// bring some directions back to where they began.
static void hmc_step(hilo_builder *b, const hilo_kernel *kernel, hilo_transition *t) {
  hilo_value seed = splitmix_seed(b, t->key);
  phase start = {t->point, normal_like(b, seed, t->point)};
  hilo_value longest =
      hilo_divide(b, hilo_scalar(b, M_PI), hilo_convert(b, t->step_size, HILO_F64));
  longest = hilo_minimum(b, longest, hilo_scalar(b, fmax(kernel->most_evaluations, 1)));
  hilo_value share = splitmix_uniform(b, seed, hilo_integer(b, FOR_LENGTH));
  orbit o = {t, hilo_multiply(b, longest, share), phase_energy(b, start)};

  hilo_value v[ORBIT_VALUES];
  phase_store(v, start);
  v[ENERGY] = o.first_energy;
  v[STEPS] = v[ACCEPTANCE] = hilo_full(b, HILO_F64, HILO_NO_DIMS, 0);
  hilo_while(b, more_steps, take_step, &o, v, ORBIT_VALUES, v);

  hilo_value accepted = accept(b, t, point_load(v), hilo_subtract(b, o.first_energy, v[ENERGY]));
  // The mean along the orbit, as in NUTS. Orbits meet a wall in the density however small the step
  // is, so tuning by their ends alone would shrink it without limit.
  t->acceptance = hilo_divide(b, v[ACCEPTANCE], v[STEPS]);
  t->evaluations = v[STEPS];
  t->divergent = has_diverged(b, o.first_energy, v[ENERGY]);
  t->blocked = hilo_not(b, hilo_is_finite(b, point_load(v).log_density));
  t->energy = hilo_where(b, accepted, v[ENERGY], o.first_energy);
}

const hilo_kernel kWalkKernel = {
    .size = sizeof(hilo_kernel), .target_acceptance = 0.25, .step = walk_step};

const hilo_kernel kMalaKernel = {.size = sizeof(hilo_kernel),
                                 .needs_gradient = true,
                                 .target_acceptance = 0.6,
                                 .step = mala_step};

const hilo_kernel kHmcKernel = {.size = sizeof(hilo_kernel),
                                .needs_gradient = true,
                                .target_acceptance = 0.8,
                                .most_evaluations = 1023,
                                .step = hmc_step};
