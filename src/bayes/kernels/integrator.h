// Hamiltonian dynamics with unit mass, and points as variables of a loop.
#ifndef HILO_BAYES_KERNELS_INTEGRATOR_H
#define HILO_BAYES_KERNELS_INTEGRATOR_H

#include "bayes/vectors.h"
#include "hilo/kernel.h"

// A point in phase space.
typedef struct phase {
  hilo_point point;
  hilo_value momentum;
} phase;

// hilo_declare(), hilo_get() and hilo_set() for a point, and for a phase.
typedef struct point_variable {
  hilo_variable position, log_density, gradient;
} point_variable;

point_variable point_declare(hilo_builder *b, hilo_point initial);
hilo_point point_get(hilo_builder *b, point_variable v);
void point_set(hilo_builder *b, point_variable v, hilo_point point);

typedef struct phase_variable {
  point_variable point;
  hilo_variable momentum;
} phase_variable;

phase_variable phase_declare(hilo_builder *b, phase initial);
phase phase_get(hilo_builder *b, phase_variable v);
void phase_set(hilo_builder *b, phase_variable v, phase z);

hilo_point point_where(hilo_builder *b, hilo_value condition, hilo_point x, hilo_point y);
phase phase_where(hilo_builder *b, hilo_value condition, phase x, phase y);

// Standard normals in the shape of the point's position.
hilo_value normal_like(hilo_builder *b, hilo_value seed, hilo_point point);

// One step of the leapfrog integrator, with one evaluation of the target.
phase leapfrog(hilo_builder *b, const hilo_target *target, phase z, hilo_value step_size);

// Both are f64. What is not finite, NaN included, becomes the worst there is: a log density of
// minus infinity, an energy of infinity.
hilo_value finite_log_density(hilo_builder *b, hilo_point point);
hilo_value phase_energy(hilo_builder *b, phase z);

// Whether the energy has risen by 1,000 or more, which is Stan's test for a divergence.
hilo_value has_diverged(hilo_builder *b, hilo_value first_energy, hilo_value energy);

#endif
