// Hilo's own functions, which neither StableHLO nor CHLO has: the rows of the op table that are
// named "hilo.*" and have a FORMULA.
//
// In memory they are ops like any other. In text they are composites, which any other compiler can
// run. So this op
//
//   %y = hilo.f %x : tensor<4xf32> -> tensor<4xf32>
//
// is printed as
//
//   %y = stablehlo.composite "hilo.f" %x {decomposition = @hilo.f_0} : ...
//   func.func private @hilo.f_0(%x: tensor<4xf32>) -> tensor<4xf32> { its formula }
//
// and the `resolve` pass makes the op of it again, so that its derivative follows its own rule.
#ifndef HILO_TRANSFORM_LEGALIZE_OWN_OPS_H
#define HILO_TRANSFORM_LEGALIZE_OWN_OPS_H

#include "rewrite/replace.h"

// A module that `owner` holds, or `module` itself if it has no such op.
const hilo_module *wrap_own_ops(arena *owner, const hilo_module *module);

// Turns such a composite back into its op.
replacement_choice choose_to_unwrap;

#endif
