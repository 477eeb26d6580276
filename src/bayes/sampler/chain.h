// One run of a sampler, and the state of each of its chains on the host. A position is in the
// model's coordinates unless it is called standardized: see metric.h. Each function may fail().
#ifndef HILO_BAYES_SAMPLER_CHAIN_H
#define HILO_BAYES_SAMPLER_CHAIN_H

#include "bayes/sampler/placement.h"
#include "bayes/sampler/sampler.h"
#include "bayes/warmup/adaptation.h"
#include "draws/draws.h"

typedef struct checkpoint checkpoint;

// The state that a run's chains share. Each writes only to its own rows of the draws.
typedef struct sampler_run {
  const hilo_sampler *sampler;
  hilo_sample_options options;  // with the defaults filled in
  int64_t total_steps;
  hilo_tensor *const *data;
  data_placement *placements;  // one for each of the devices in `options`
  hilo_draws *draws;           // an array for each recorded value, and then the statistics
  hilo_tensor *statistics[STATISTIC_COUNT];  // among those; NULL for one that the kernel lacks
  checkpoint *checkpoint;                    // or NULL
  const hilo_sample_options *whole;          // of the run that this is one rank's share of, or NULL
} sampler_run;

typedef struct chain {
  const sampler_run *run;
  arena arena;
  hilo_progress progress;
  uint64_t seed;
  double *start;                // its first position; NULL until the chain has begun
  double *state;                // indexed by STATE_*: see programs.h
  double *position, *gradient;  // within `state`, and standardized once the chain has begun
  void *memory;                 // what the kernel carries from step to step
  metric metric;
  adaptation adaptation;
  arena *warmup_arena;
  bool is_fresh;          // the metric is new, so the next step makes the kernel's memory anew
  double *drawn;          // the position of its last draw, for checkpoints; NULL if unknown
  int64_t earlier_draws;  // kept from a checkpoint, if the chain had to repeat its warm-up
} chain;

// The seed of the chain that has this number in the whole run, and its two streams.
uint64_t chain_seed(const hilo_sample_options *o, int number);
enum { FOR_STEPS, FOR_STARTS };

chain chain_new(const sampler_run *r, int index);
void chain_free(void *c);  // in the form that arena_defer() takes

// Makes room for the state of a chain that has taken `progress.steps`. It then counts as begun.
void chain_allocate(chain *c);

// Begins the chain at the user's start or a random one, with a guessed step size and metric.
void chain_begin(arena *scratch, chain *c, const hilo_launch_options *launch);

// Gives what chain_begin() would, from a chain with the same start that has taken no step.
void chain_begin_like(chain *c, const chain *other);

// Begins the chain at `position`, with its warm-up still to do. Any draws that it has kept stay,
// and it adds to them when the warm-up is over.
void chain_begin_at(arena *scratch, chain *c, const double *position);

// Moves a chain to `position`, and keeps its step size and metric.
void chain_move_to(arena *scratch, chain *c, const double *position);

// Moves a random start, not yet standardized, in from the far tails: see lbfgs.c.
void chain_leave_the_tails(arena *scratch, chain *c, const hilo_launch_options *launch);

// A copy of its position.
double *chain_position(arena *owner, const chain *c);

int64_t chain_draw_count(const chain *c);

// Where the chain's draw number `draw` is in one of the run's arrays.
void *chain_draw(const chain *c, const hilo_tensor *array, int64_t draw);

// Its number in the whole run, for messages.
int chain_number(const chain *c);

// Fills in the STEPS_* argument for the chain's next launch: up to `most` steps, but none past the
// next change of the metric or the end of the run.
void chain_next_steps(const chain *c, int64_t most, int64_t *out_steps);

// Whether chain_take_results() will read this one of the ADVANCED_* results.
bool chain_needs_result(const chain *c, size_t index);

// Takes in the ADVANCED_* results of those `count` steps: keeps their draws, or adapts to them.
void chain_take_results(arena *scratch, chain *c, const void *const *results, int64_t count);

// Where chain_probe() runs.
hilo_device *chain_probe_device(const chain *c);

// The log density and its gradient at `position`. `launch` may be NULL.
double chain_probe(arena *scratch, const chain *c, const hilo_launch_options *launch,
                   const double *position, double *out_gradient);

// The arguments of the model as it was given: the position, which `owner` holds, and the data.
hilo_tensor **arguments_at(arena *owner, const sampler_run *r, const double *position);

#endif
