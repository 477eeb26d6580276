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
  value_list results;
  LIST(const ir_op *) ops;  // last first
  value_list given;         // the values at which it stopped, last first
} program_slice;

// Goes back from `results`, and from the ops with effects if `with_effects`. It stops at the values
// that `is_given` marks, which may be NULL.
program_slice slice_back(arena *a, const ir_function *function, value_list results,
                         bool with_effects, const bool *is_given);

// Adds the slice to `module` as a public function. `arguments` must include all that it reads.
void outline_slice(hilo_module *module, const char *name, value_list arguments,
                   const program_slice *slice);

// How many elements its largest array has.
int64_t slice_largest_array(arena *a, const program_slice *slice);

#endif
