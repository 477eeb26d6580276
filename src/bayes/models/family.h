// A family of distributions is a row of data and two formulas. What all have in common is done
// once, from the row: types, shapes, and what happens outside the domains.
#ifndef HILO_BAYES_MODELS_FAMILY_H
#define HILO_BAYES_MODELS_FAMILY_H

#include "base/arena.h"
#include "bayes/models/shapes.h"
#include "bayes/models/variates.h"
#include "hilo/distributions.h"

// Where a parameter or an outcome may lie. Its numbers are finite, unless it says otherwise.
typedef enum domain {
  // Scalars
  REAL,
  POSITIVE,
  NONNEGATIVE,
  PROBABILITY,  // from 0 to 1
  BETWEEN,      // from the first parameter to the second
  LOGARITHM,    // or -infinity
  LOGIT,        // or either infinity
  COUNT,
  BIT,
  // Vectors. A scalar stands for a vector of the first two.
  REALS,
  POSITIVES,
  LOGARITHMS,
  SIMPLEX,
  // Square matrices
  COVARIANCE,
  FACTOR,  // has a positive diagonal, and is read only on and below it
  CORRELATION_FACTOR,
} domain;

enum { MOST_PARAMETERS = COUNT_OF(((hilo_distribution *)0)->parameters) };

// The formulas are given parameters `p` of one float type, which for `draw` is f64. A density need
// be right only inside the domains, and NaN is taken for -infinity. A draw is given NaN for an
// invalid parameter.
typedef struct hilo_family {
  const char *name;
  hilo_value (*log_density)(hilo_builder *b, const hilo_value *p, hilo_value x);
  hilo_value (*draw)(hilo_builder *b, const hilo_value *p, variates *v);  // NULL if improper
  domain support;
  struct {
    const char *name;  // NULL after the last
    domain domain;
  } parameters[MOST_PARAMETERS];
} hilo_family;

// The rank of one element of the domain: 0 for scalars, 1 for vectors, 2 for matrices.
static inline int domain_rank(domain d) { return (d >= REALS) + (d >= COVARIANCE); }

static inline bool domain_is_discrete(domain d) { return d == COUNT || d == BIT; }

int family_parameter_count(const hilo_family *family);

// Fails unless the parameters broadcast to outcomes of this shape.
void distribution_require_shape(hilo_builder *b, arena *scratch, hilo_distribution d,
                                hilo_dims shape);

// hilo_log_density() in the float type of `x`, and an f64 hilo_random_draw(), for shapes that have
// been checked. The family must have draws.
hilo_value distribution_log_density(hilo_builder *b, hilo_distribution d, hilo_value x);
hilo_value distribution_draw(hilo_distribution d, variates *v);

// Fails if the distribution is zeroed, or is improper and `for_draws`.
const hilo_family *distribution_family(hilo_distribution d, bool for_draws);

#endif
