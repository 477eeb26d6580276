// Precomputing what depends on data alone: binding-time analysis, and program slicing.
//
//   func @main(%q, %y) {                    func @preparation(%y) { return lgamma %y }
//     %g = lgamma %y               =>       func @main(%q, %y, %g) {
//     %t = subtract %q, %g                    %t = subtract %q, %g
//
// The compiler hoists small values out of the sampler's loops by itself. It leaves large ones,
// since it cannot tell that those loops will run, and it would compute them again in each launch.
#ifndef HILO_TRANSFORM_CONDENSE_PRECOMPUTE_H
#define HILO_TRANSFORM_CONDENSE_PRECOMPUTE_H

#include "ir/ir.h"

// By id, whether each value of the function's body depends on data alone. The data are constants,
// and the `data_count` arguments after the first.
const bool *find_data(arena *a, const ir_function *function, int data_count);

// By id, the values of data that are better stored than computed at each use.
const bool *choose_to_precompute(arena *a, const ir_function *function, const bool *is_data);

// The part of a function's body that computes some of its values.
typedef struct program_slice {
  ir_block block;    // has no arguments: its ops use the function's own values
  value_list given;  // the values at which it stopped, last first
} program_slice;

// Goes back from `results`, and from the ops with effects if `with_effects`. It stops at the values
// that `is_given` marks, which may be NULL.
program_slice slice_back(arena *a, const ir_function *function, value_list results,
                         bool with_effects, const bool *is_given);

// How many elements the largest array that an op of the block reads or writes has.
int64_t largest_array(arena *a, const ir_block *block);

#endif
