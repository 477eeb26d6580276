// Counter-based random numbers: Salmon, Moraes, Dror and Shaw, "Parallel random numbers: as easy as
// 1, 2, 3" (2011).
#ifndef HILO_TRANSFORM_DECOMPOSE_RANDOM_BITS_H
#define HILO_TRANSFORM_DECOMPOSE_RANDOM_BITS_H

#include "rewrite/replace.h"

// Threefry-2x32 with 20 rounds, in place: two arrays of u32, under a key of two scalars.
void encrypt_with_threefry(ir_builder *b, ir_value *const *key, ir_value **words);

// Gives the bits that XLA gives on a CPU.
replacement expand_rng_bit_generator;

#endif
