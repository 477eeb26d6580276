// Random numbers for Hilo's own kernels, which want many small draws in their innermost loops.
//
// Number `index` of a seed is a hash of the two, by SplitMix64 (Steele, Lea and Flood, "Fast
// splittable pseudorandom number generators", 2014). That takes a tenth of the instructions of
// hilo/random.h, to run and to compile.
#ifndef HILO_BAYES_SPLITMIX_H
#define HILO_BAYES_SPLITMIX_H

#include "base/splitmix.h"
#include "hilo/ops.h"

// A key's 64 bits, as a u64.
hilo_value splitmix_seed(hilo_builder *b, hilo_value key);

// A key of its own for each `index`.
hilo_value splitmix_key(hilo_builder *b, hilo_value seed, hilo_value index);

// An f64 strictly between 0 and 1. Each `index`, which is not negative, gives another.
hilo_value splitmix_uniform(hilo_builder *b, hilo_value seed, hilo_value index);

// A vector of standard normals, independent of the seed's uniform numbers. A seed has only one such
// vector.
hilo_value splitmix_normal(hilo_builder *b, hilo_value seed, hilo_dtype dtype, int64_t count);

// SplitMix computed on the host: returns a number strictly between 0 and 1.
double splitmix_fraction(uint64_t seed, uint64_t index);

#endif
