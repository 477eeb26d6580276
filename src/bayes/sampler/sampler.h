// A compiled sampler, as its runs see it.
#ifndef HILO_BAYES_SAMPLER_SAMPLER_H
#define HILO_BAYES_SAMPLER_SAMPLER_H

#include <stdatomic.h>

#include "bayes/sampler/programs.h"
#include "bayes/target/index_check.h"
#include "hilo/executable.h"
#include "hilo/sampler.h"

enum { CONVOY_STEPS = 16 };  // the most in one launch, since every row of the tables comes back

struct hilo_sampler {
  atomic_long references;
  arena arena;
  hilo_device *device;
  hilo_device *host;  // if the chains go in a convoy: it has the probe, and there is no `advance`
  model model;
  bool needs_gradient;
  double target_acceptance;
  const hilo_module *advance_module;
  const hilo_module *identity;  // that module as it is without a convoy, and so on every device
  hilo_executable *advance, *probe;
  hilo_executable *preparation;  // or NULL
  const index_check *index_check;
  hilo_signature *advance_signature;
  int64_t most_steps;
  unsigned statistics;
  const char **names;  // of the recorded values
};

#endif
