// The kernels that make one proposal and then accept or reject it: a random walk (Metropolis et
// al., 1953), the Langevin algorithm (Roberts and Tweedie, 1996), and Hamiltonian Monte Carlo
// (Neal, "MCMC using Hamiltonian dynamics", 2011).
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
  hilo_value current = finite_log_density(b, t->point);
  accept(b, t, proposal, hilo_subtract(b, finite_log_density(b, proposal), current));
}

// A Langevin proposal is one leapfrog step, and its Hastings ratio is the change in energy.
static void mala_step(hilo_builder *b, const hilo_kernel *kernel, hilo_transition *t) {
  (void)kernel;
  phase start = {t->point, normal_like(b, splitmix_seed(b, t->key), t->point)};
  hilo_value first_energy = phase_energy(b, start);
  phase end = leapfrog(b, t->target, start, t->step_size);
  accept(b, t, end.point, hilo_subtract(b, first_energy, phase_energy(b, end)));
}

// Integrates for a random time of up to half a standard normal's period. A fixed time would bring
// some directions back to where they began.
static void hmc_step(hilo_builder *b, const hilo_kernel *kernel, hilo_transition *t) {
  hilo_value seed = splitmix_seed(b, t->key);
  phase start = {t->point, normal_like(b, seed, t->point)};
  hilo_value longest =
      hilo_divide(b, hilo_scalar(b, M_PI), hilo_convert(b, t->step_size, HILO_F64));
  longest = hilo_minimum(b, longest, hilo_scalar(b, fmax(kernel->most_evaluations, 1)));
  hilo_value share = splitmix_uniform(b, seed, hilo_integer(b, FOR_LENGTH));
  hilo_value length = hilo_multiply(b, longest, share), first_energy = phase_energy(b, start);
  hilo_value zero = hilo_full(b, HILO_F64, HILO_NO_DIMS, 0);
  phase_variable end = phase_declare(b, start);
  hilo_variable energy = hilo_declare(b, "energy", first_energy);
  hilo_variable steps = hilo_declare(b, "steps", zero);
  hilo_variable acceptance = hilo_declare(b, "acceptance", zero);

  hilo_begin_while(b);
  hilo_value is_short = hilo_less(b, hilo_get(b, steps), length);
  hilo_do(b,
          hilo_and(b, is_short, hilo_not(b, has_diverged(b, first_energy, hilo_get(b, energy)))));
  phase_set(b, end, leapfrog(b, t->target, phase_get(b, end), t->step_size));
  hilo_set(b, energy, phase_energy(b, phase_get(b, end)));
  add_to(b, acceptance, chance(b, hilo_subtract(b, first_energy, hilo_get(b, energy))));
  add_to(b, steps, hilo_scalar(b, 1));
  hilo_end_loop(b);

  hilo_point proposal = point_get(b, end.point);
  hilo_value last_energy = hilo_get(b, energy);
  hilo_value accepted = accept(b, t, proposal, hilo_subtract(b, first_energy, last_energy));
  // The mean along the trajectory, as in NUTS. Some trajectories leave the density's support
  // however small the step is, so tuning by their ends alone would shrink it without limit.
  t->acceptance = hilo_divide(b, hilo_get(b, acceptance), hilo_get(b, steps));
  t->evaluations = hilo_get(b, steps);
  t->divergent = has_diverged(b, first_energy, last_energy);
  t->blocked = hilo_not(b, hilo_is_finite(b, proposal.log_density));
  t->energy = hilo_where(b, accepted, last_energy, first_energy);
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
