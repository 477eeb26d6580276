// Nested R-hat and the effective sample size of many short chains: Margossian et al., "Nested
// R-hat: assessing the convergence of Markov chain Monte Carlo when running many short chains"
// (arXiv 2110.13017).
//
// A superchain is a group of chains that had the same start. Once the chains have forgotten their
// starts, the superchains' means differ no more than those of any other such groups would.
#ifndef HILO_DRAWS_SUMMARY_SUPERCHAINS_H
#define HILO_DRAWS_SUMMARY_SUPERCHAINS_H

#include "draws/draws.h"

typedef struct superchains {
  int count, chains;
  int *of_chain, *sizes;
  double inverse_size;  // the mean of 1 / size
  double luck;          // the most by which chance multiplies the variance of their means
  double drift_luck;    // the most standard errors by which chance makes the chains drift
  double least_share;   // of the variance that lies within chains that are not too slow
} superchains;

// NULL unless the draws are of many short chains, all of which are known to be in superchains.
// `false_alarms` is the probability with which a nested R-hat may pass its limit by chance.
const superchains *find_superchains(arena *owner, const hilo_draws *draws, double false_alarms);

// All that the diagnostics need of a series whose mean is not far from 0. Each chain is cut into
// `pieces` of `length` draws.
typedef struct piece_sums {
  int pieces;
  int64_t length;
  double *sums;    // of each piece, chain by chain
  double squares;  // the sum of those of all the draws
} piece_sums;

// A chain is too slow if its draws stay correlated, by over 1 / e, for more than this many draws.
// In a usual run of 4,000 draws, its effective sample size would be under 20.
enum { LONGEST_MEMORY = 100 };

// Two faults that plain R-hat shows. Nested R-hat does not, since they need not depend on the
// starts.
typedef struct motion {
  bool drifts;   // the chains' second halves differ from their first, in the same direction
  bool is_slow;  // as on a ridge that neither data nor prior pins down
} motion;

typedef struct nested_mixing {
  double rhat, rhat_limit, ess;
  motion motion;
} nested_mixing;

// `room` is for a number for each superchain.
nested_mixing measure_nested(const superchains *s, piece_sums x, double *room);

#endif
