// Holding a rewritten program to its original, on the reference evaluator.
#ifndef HILO_TESTS_SUPPORT_AGREEMENT_H
#define HILO_TESTS_SUPPORT_AGREEMENT_H

#include "ir/ir.h"

// How far a float, or one part of a complex number, may be from the right one: `ulps` units in the
// last place of that one, or of `floor` if that is larger. With no floor, zeros must have the right
// sign. All else must be equal.
typedef struct tolerance {
  double ulps, floor;
} tolerance;

#define EXACTLY ((tolerance){0})

// An argument for each of @main's: floats in (-2, 2), integers from 0 to 3.
hilo_tensor **sample_arguments(arena *a, const hilo_module *module);

// The results of @main, held by the arena.
hilo_tensor **evaluate_main(arena *a, const hilo_module *module, hilo_tensor *const *arguments);

// Holds `got` to `want`, which are both results of the module's @main.
void require_close_results(const hilo_module *module, hilo_tensor *const *arguments,
                           hilo_tensor *const *want, hilo_tensor *const *got, tolerance allowed);

void require_agreement(arena *a, const hilo_module *original, const hilo_module *rewritten,
                       hilo_tensor *const *arguments, tolerance allowed);

// @main, which applies the elementwise op `name` to its vectors of `count` elements.
hilo_module *elementwise_program(arena *a, const char *name, int operand_count, hilo_dtype dtype,
                                 int64_t count);

#endif
