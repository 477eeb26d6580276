// Dynamic shapes, as the rest of the library sees them. A dynamic program is never compiled: it is
// made static first, for the shapes of one call. That is the pass `static`. For 4 elements:
//
//   before   func @main(%x: tensor<?xf32>) { return get_dimension_size %x, dim = 0 }
//   after    func @main(%x: tensor<4xf32>) { return constant 4 }
#ifndef HILO_TRANSFORM_SPECIALIZE_SPECIALIZE_H
#define HILO_TRANSFORM_SPECIALIZE_SPECIALIZE_H

#include "ir/ir.h"

// A call of an entry function. The arrays have an item for each argument of its signature.
typedef struct specialization {
  const hilo_shape *shapes;   // NULL for those that the function declares
  const void *const *values;  // NULL, or NULL for each argument whose data is not at hand
  bool *gives_size;           // the arguments whose values are read; more are added as they show
  bool with_gradient;         // also make the model's @gradient static, if there is one
  bool with_rules;            // keep the custom rules of derivatives, which running does not need

  // Set by a failure.
  bool lacks_value;        // an argument gives a size, and has no value
  int64_t progress;        // how many ops were passed
  const ir_op *assertion;  // the shape assertion that did not hold, or NULL
  int64_t discrepancy;     // the first number in its message, less the second
} specialization;

// Makes a module with a static `entry`, under the same name. The caller releases it.
hilo_status *specialize(const hilo_module *module, const ir_function *entry, specialization *call,
                        hilo_module **out_module);

// Whether no function has a `?`, a dynamic op, a shape assertion or a platform's index.
bool module_is_static(const hilo_module *module);

// The module itself if it is static, or else a static copy, which `owner` holds. NULL if that
// depends on the call. A program that is only run does not need its custom rules made static.
const hilo_module *try_specialize(arena *owner, const hilo_module *module, const ir_function *entry,
                                  bool with_rules);
// The same without the rules, but it fails in place of returning NULL, and updates `*entry`.
const hilo_module *static_module(arena *owner, const hilo_module *module,
                                 const ir_function **entry);

// Sets `*size`, the one `?` among the call's shapes, to a size that the program accepts, and
// returns whether it seems the only one. Fails if there is none, as the most promising size did.
bool solve_size(const hilo_module *module, const ir_function *entry, specialization *call,
                int64_t *size);

#endif
