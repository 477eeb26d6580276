// The points of a short trajectory, kept so that the next draw can be chosen among them all.
//
// They stand on a ring in the order of time, each as wide as its weight. A spot that is uniform
// within the start is uniform on the ring, if the start was drawn by weight, and stays so when it
// is moved round by any share of the ring that does not depend on which point was the start. So a
// draw can be taken at a chosen distance from the last, and none is rejected.
#ifndef HILO_BAYES_KERNELS_ORBIT_H
#define HILO_BAYES_KERNELS_ORBIT_H

#include "bayes/kernels/integrator.h"

// An orbit is this many tables, wherever it is carried by a loop.
enum { ORBIT_TABLES = 3, ORBIT_MOST_POINTS = 16 };

// A point with its energy and weight, which are f64.
typedef struct candidate {
  hilo_point point;
  hilo_value energy, weight;
} candidate;

void orbit_begin(hilo_builder *b, candidate start, hilo_value *out_tables);

// Adds point number `count`, which is `offset` steps after the start. Past the most, it is lost.
void orbit_add(hilo_builder *b, hilo_value *tables, hilo_value count, hilo_value offset,
               candidate c);

typedef struct orbit {
  const hilo_value *tables;
  hilo_value count, behind;  // of its points, and of those before the start
  hilo_value weight;         // of them all, with the start's as 1
} orbit;

// Moves on from the start by `share` of the weight. The log density comes back as f64.
candidate orbit_choose(hilo_builder *b, orbit o, hilo_value share, hilo_value uniform);

#endif
