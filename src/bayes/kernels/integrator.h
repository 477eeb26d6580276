// Hamiltonian dynamics with unit mass, and the arithmetic that kernels share.
#ifndef HILO_BAYES_KERNELS_INTEGRATOR_H
#define HILO_BAYES_KERNELS_INTEGRATOR_H

#include "bayes/vectors.h"
#include "hilo/kernel.h"

// A point is this many values, and a phase one more, wherever they are carried by a loop.
enum { POINT_VALUES = 3, PHASE_VALUES = 4 };

typedef struct phase {
  hilo_point point;
  hilo_value momentum;
} phase;

hilo_point point_load(const hilo_value *values);
void point_store(hilo_value *values, hilo_point point);
phase phase_load(const hilo_value *values);
void phase_store(hilo_value *values, phase z);

hilo_point point_where(hilo_builder *b, hilo_value condition, hilo_point x, hilo_point y);
phase phase_where(hilo_builder *b, hilo_value condition, phase x, phase y);

// Standard normals in the shape of the point's position.
hilo_value normal_like(hilo_builder *b, hilo_value seed, hilo_point point);

phase leapfrog(hilo_builder *b, const hilo_target *target, phase z, hilo_value step_size);

// Both are f64. What is not finite, NaN included, becomes the worst there is: a log density of
// minus infinity, an energy of infinity.
hilo_value finite_log_density(hilo_builder *b, hilo_point point);
hilo_value phase_energy(hilo_builder *b, phase z);

// Whether the energy has risen so far that the integrator has lost the orbit.
hilo_value has_diverged(hilo_builder *b, hilo_value first_energy, hilo_value energy);

#endif
