// The work on data alone that a run does once: see transform/condense/condense.h. All may fail().
#ifndef HILO_BAYES_TARGET_PREPARATION_H
#define HILO_BAYES_TARGET_PREPARATION_H

#include "bayes/target/target.h"
#include "hilo/executable.h"

// Compiles a program for `device`, or for the evaluator if its evaluator_work() is small. `owner`
// holds it.
hilo_executable *compile_for_few_runs(arena *owner, hilo_device *device, const hilo_module *module,
                                      double work);

// NULL if the model has no such work. `owner` holds the program.
hilo_executable *compile_preparation(arena *owner, hilo_device *device, const model *m);

// The data, the precomputed values and the factors: what the condensed model takes after the
// position. `owner` holds what is new.
hilo_tensor **prepare_inputs(arena *owner, hilo_executable *preparation, const model *m,
                             hilo_tensor *const *data);

#endif
