// Differentiation, as the rest of the library sees it.
#ifndef HILO_TRANSFORM_DIFFERENTIATE_DIFFERENTIATE_H
#define HILO_TRANSFORM_DIFFERENTIATE_DIFFERENTIATE_H

#include "hilo/grad.h"
#include "ir/composites.h"
#include "rewrite/edit.h"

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

// A module that `owner` holds, with one public function that does the work of a region. It takes
// the region's arguments and then `*out_captured`, the values from outside that are not constants.
// It borrows from the builder's module, which must outlive it.
hilo_module *lift_region(arena *owner, const ir_builder *b, const ir_block *region,
                         const char *name, value_list *out_captured);

#endif
