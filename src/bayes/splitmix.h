// Random numbers for Hilo's own kernels, which want many small draws in their innermost loops.
//
// A key's numbers are indexed by an integer, as in SplitMix64 (Steele, Lea and Flood, "Fast
// splittable pseudorandom number generators", 2014). That takes a tenth of the instructions of the
// builder's cipher, to run and to compile.
#ifndef HILO_BAYES_SPLITMIX_H
#define HILO_BAYES_SPLITMIX_H

#include "base/splitmix.h"
#include "hilo/ops.h"

// The u64 that stands for a key.
hilo_value splitmix_seed(hilo_builder *b, hilo_value key);

// A key of its own for each `index`.
hilo_value splitmix_key(hilo_builder *b, hilo_value seed, hilo_value index);

// An f64 strictly between 0 and 1. Each `index`, which is not negative, gives another.
hilo_value splitmix_uniform(hilo_builder *b, hilo_value seed, hilo_value index);

// A vector of standard normals that is independent of those, but the same each time.
hilo_value splitmix_normal(hilo_builder *b, hilo_value seed, hilo_dtype dtype, int64_t count);

// The same generator on the host: a number strictly between 0 and 1.
double splitmix_fraction(uint64_t seed, uint64_t index);

#endif
