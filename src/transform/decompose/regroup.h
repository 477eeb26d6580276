// Long reductions with a region of their own, such as logaddexp, as trees of short ones. The
// rounding error then grows with the logarithm of the length, and the short ones run side by side.
//
//     reduce(%x : tensor<1000xf32>)
//
// becomes, after padding with the init to 1,008,
//
//     reduce(reduce(reshape(%x) : tensor<63x16xf32>, dimensions = [1]))
//
// and the outer reduction is cut in the same way. Elements keep their order.
#ifndef HILO_TRANSFORM_DECOMPOSE_REGROUP_H
#define HILO_TRANSFORM_DECOMPOSE_REGROUP_H

#include "rewrite/replace.h"

// For a long reduce or running reduce_window that may_regroup() allows; NULL for any other op.
replacement_choice choose_regrouping;

#endif
