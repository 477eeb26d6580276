// One run of a sampler, and its chains. Each function may fail().
#ifndef HILO_BAYES_SAMPLER_CHAIN_H
#define HILO_BAYES_SAMPLER_CHAIN_H

#include "bayes/sampler/sampler.h"
#include "bayes/warmup/adaptation.h"

typedef struct checkpoint checkpoint;

// What the chains share. They write only to their own rows of the arrays.
typedef struct run {
  const hilo_sampler *sampler;
  hilo_sample_options options;  // with the defaults filled in
  int64_t total_steps;
  hilo_tensor *const *data;
  hilo_buffer ***device_data;  // the data on each of the devices
  hilo_tensor **values;
  hilo_tensor *statistics[STATISTIC_COUNT];  // NULL for one that the kernel lacks
  checkpoint *checkpoint;                    // or NULL
} run;

typedef struct chain {
  const run *run;
  arena arena;
  hilo_progress progress;
  uint64_t seed;
  size_t device;  // among the run's

  double *start;  // in the model's terms; NULL until the chain has begun
  double *state;  // see programs.h
  metric metric;
  adaptation adaptation;
  arena *warmup_arena;
  hilo_buffer *packed_metric;  // NULL when it has changed
  hilo_buffer *memory;
  bool is_fresh;  // whether the kernel is to make its memory anew
  int64_t steps_per_call;

  double *drawn;          // the position of its last draw, in the model's terms; NULL if unknown
  int64_t earlier_draws;  // that it kept before it began its warm-up again
} chain;

chain chain_new(const run *r, int index);
void chain_free(void *c);  // in the form that arena_defer() takes

// Makes room for the state of a chain that has taken `progress.steps`. It then counts as begun.
void chain_allocate(arena *scratch, chain *c);
size_t chain_memory_size(const chain *c);  // the kernel's, in bytes
void chain_set_memory(chain *c, const void *data, size_t size);

// Begins the chain at a position in the model's terms, with its warm-up still to do. Any draws that
// it has kept stay, and it goes on after them when the warm-up is over.
void chain_begin_at(arena *scratch, chain *c, const double *position);

// Moves a chain that has its metric to a position in the model's terms.
void chain_move_to(arena *scratch, chain *c, const double *position);

int64_t chain_draw_count(const chain *c);

// Its number in the whole run, for messages.
int chain_number(const chain *c);

// Finds the start, or takes steps for a few milliseconds at most.
void chain_advance(arena *scratch, chain *c, const hilo_launch_options *launch);

// The two ends of chain_advance(), for a caller that runs the program itself. The first fills in an
// order for the next steps. The second takes the contents of the results, but for the memory, and
// the time that they took.
void chain_order_steps(const chain *c, int64_t *out_order);
void chain_take_results(arena *scratch, chain *c, const void *const *results, int64_t count,
                        int64_t nanoseconds);

// The log density at a position in the model's terms. `launch` may be NULL.
double chain_probe(arena *scratch, const chain *c, const hilo_launch_options *launch,
                   const double *position, double *out_gradient);

// Lends a tensor to a device for as long as the arena lasts.
hilo_buffer *lend_tensor(arena *owner, hilo_device *device, hilo_tensor *tensor);

#endif
