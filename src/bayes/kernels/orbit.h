// The points of a short trajectory, kept so that the next draw can be chosen among them all.
//
// Multinomial NUTS picks a point at random by weight, and often picks one near the start. Here the
// choice is a rotation. Lay the points around a circle in order of time, each on an arc as long as
// its weight. Take a uniform spot in the start's arc, and turn it by some share of the circle. If
// the start was distributed by weight, the spot is uniform on the circle, and still is after the
// turn, provided that the share does not depend on which point was the start. So the point under it
// is distributed by weight too, and lies at a distance that the kernel chose.
#ifndef HILO_BAYES_KERNELS_ORBIT_H
#define HILO_BAYES_KERNELS_ORBIT_H

#include "bayes/kernels/integrator.h"

enum { ORBIT_MOST_POINTS = 16 };

// A point with its energy and weight, which are f64.
typedef struct candidate {
  hilo_point point;
  hilo_value energy, weight;
} candidate;

// Tables with a row for each point.
typedef struct orbit {
  hilo_variable positions, gradients, scalars;
} orbit;

orbit orbit_declare(hilo_builder *b, candidate start);

// Adds point number `count`, which lies `offset` steps after the start, or before it if that is
// negative. From number ORBIT_MOST_POINTS on, points are not kept.
void orbit_add(hilo_builder *b, orbit o, hilo_value count, hilo_value offset, candidate c);

// Which of an orbit's points make up the trajectory.
typedef struct orbit_extent {
  hilo_value count, behind;  // of the points, and of those before the start
  hilo_value weight;         // of them all, with the start's as 1
} orbit_extent;

// The point that lies `share` of the circle on from the start. Its log density comes back as f64.
candidate orbit_choose(hilo_builder *b, orbit o, orbit_extent extent, hilo_value share,
                       hilo_value uniform);

#endif
