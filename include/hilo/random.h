// Random numbers for the builder, from the same keys and bits as JAX's default generator.
//
// A key is an array of two u32. One key always gives the same numbers, so derive a new one for each
// use.
#ifndef HILO_RANDOM_H
#define HILO_RANDOM_H

#include "hilo/builder.h"

// `seed` is an integer scalar.
HILO_API hilo_value hilo_random_key(hilo_builder *b, hilo_value seed);

// A new key from the low 32 bits of an integer scalar.
HILO_API hilo_value hilo_random_fold_in(hilo_builder *b, hilo_value key, hilo_value data);

// `count` rows of new keys. Row i is what folding in i gives.
HILO_API hilo_value hilo_random_split(hilo_builder *b, hilo_value key, int64_t count);

// `dtype` is an unsigned integer type.
HILO_API hilo_value hilo_random_bits(hilo_builder *b, hilo_value key, hilo_dtype dtype,
                                     hilo_dims shape);

// Floats from 0 up to but without 1.
HILO_API hilo_value hilo_random_uniform(hilo_builder *b, hilo_value key, hilo_dtype dtype,
                                        hilo_dims shape);

// Floats of mean 0 and variance 1. Their last digits are those of the device's hilo_erf_inv().
HILO_API hilo_value hilo_random_normal(hilo_builder *b, hilo_value key, hilo_dtype dtype,
                                       hilo_dims shape);

// Booleans that are true with `probability`, which broadcasts to `shape`. A weak one is f32.
HILO_API hilo_value hilo_random_bernoulli(hilo_builder *b, hilo_value key, hilo_value probability,
                                          hilo_dims shape);

// So that errors name the line of the call: see hilo.h.
#ifdef HILO_CALL
#define hilo_random_key(...) HILO_CALL(hilo_random_key, __VA_ARGS__)
#define hilo_random_fold_in(...) HILO_CALL(hilo_random_fold_in, __VA_ARGS__)
#define hilo_random_split(...) HILO_CALL(hilo_random_split, __VA_ARGS__)
#define hilo_random_bits(...) HILO_CALL(hilo_random_bits, __VA_ARGS__)
#define hilo_random_uniform(...) HILO_CALL(hilo_random_uniform, __VA_ARGS__)
#define hilo_random_normal(...) HILO_CALL(hilo_random_normal, __VA_ARGS__)
#define hilo_random_bernoulli(...) HILO_CALL(hilo_random_bernoulli, __VA_ARGS__)
#endif

#endif
