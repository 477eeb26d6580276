// Differentiation, as the rest of the library sees it.
#ifndef HILO_TRANSFORM_DIFFERENTIATE_DIFFERENTIATE_H
#define HILO_TRANSFORM_DIFFERENTIATE_DIFFERENTIATE_H

#include "hilo/grad.h"
#include "ir/append/emit.h"
#include "ir/composites.h"

// Which derivative to take. With neither `forward` nor `takes_cotangents`, it is the gradient of
// the first result. The derived function returns the first `kept_results` of the original's, and
// then the derivatives.
typedef struct derivation {
  bool forward, takes_cotangents;
  int kept_results;
  const int *wrt;  // positions of arguments
  int wrt_count;
  const char *of_rule;  // NULL, or what to call the function: a custom rule, which must be linear
} derivation;

// Fails unless the types of `entry` have such a derivative.
void check_derivation(arena *a, const ir_function *entry, derivation wanted);

// A module that `owner` holds. Its first function is the derived one, with the name of `entry`; any
// others are those of `module` that its composites need.
hilo_module *differentiate(arena *owner, const hilo_module *module, const ir_function *entry,
                           derivation wanted);

// Sealing turns stop-gradients and calls with custom rules into custom calls, so that inlining and
// the other passes leave them whole until they are unsealed.
hilo_module *seal_composites(arena *owner, const hilo_module *module);
hilo_module *unseal_composites(arena *owner, const hilo_module *module);

#endif
