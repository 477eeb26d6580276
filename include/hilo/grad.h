// Derivatives of any program, of a whole module or inside a builder. What they make is plain
// StableHLO, which every device runs and which can be differentiated again.
//
// The arguments to differentiate by must be floats or complex. One that has no effect gets zeros,
// and so does the tangent of a result that is an integer; such a result's cotangent is ignored.
// Ties are split evenly, and abs has slope 0 at 0. docs/gradients.md has the other conventions.
#ifndef HILO_GRAD_H
#define HILO_GRAD_H

#include "hilo/builder.h"

// The kind of derivative. It decides the derived function's extra arguments, and its results.
typedef enum hilo_derivative {
  // Returns the first result, a float scalar, and then its gradient by each chosen argument.
  HILO_VALUE_AND_GRAD = 0,
  // Returns only those gradients.
  HILO_GRAD = 1,
  // Takes a tangent for each chosen argument. Returns the results, then a tangent for each.
  HILO_JVP = 2,
  // Takes a cotangent for each result. Returns the results, then one for each chosen argument.
  HILO_VJP = 3,
} hilo_derivative;

// Derives a module from the function `entry`, whose name it keeps. `wrt` lists the chosen arguments
// by position. The caller releases the result.
HILO_API hilo_status *hilo_module_differentiate(const hilo_module *module, const char *entry,
                                                hilo_derivative derivative, const size_t *wrt,
                                                size_t wrt_count, hilo_module **out_module);

// These four call `function` once, and differentiate it by all of its `arguments`. Values from
// outside it, such as data reached through `state`, are held constant. Arrays that are filled may
// be the same as inputs, and `out_results` may be NULL.

// `function` gives one float scalar.
HILO_API void hilo_grad(hilo_builder *b, hilo_callback *function, void *state,
                        const hilo_value *arguments, size_t argument_count,
                        hilo_value *out_gradients);

// The gradients are those of the first result, a float scalar. Any others are only passed on.
HILO_API void hilo_value_and_grad(hilo_builder *b, hilo_callback *function, void *state,
                                  const hilo_value *arguments, size_t argument_count,
                                  hilo_value *out_results, size_t result_count,
                                  hilo_value *out_gradients);

// Forward mode: from a tangent for each argument to one for each result.
HILO_API void hilo_jvp(hilo_builder *b, hilo_callback *function, void *state,
                       const hilo_value *arguments, size_t argument_count,
                       const hilo_value *tangents, hilo_value *out_results, size_t result_count,
                       hilo_value *out_tangents);

// Reverse mode: from a cotangent for each result to one for each argument.
HILO_API void hilo_vjp(hilo_builder *b, hilo_callback *function, void *state,
                       const hilo_value *arguments, size_t argument_count,
                       const hilo_value *cotangents, hilo_value *out_results, size_t result_count,
                       hilo_value *out_cotangents);

// `x`, as a constant to every derivative.
HILO_API hilo_value hilo_stop_gradient(hilo_builder *b, hilo_value x);

// Calls `function`, which derivatives of either mode and of any order will not look into: they use
// `rule`. As in hilo_call(), neither callback may use values from outside.
//
// `rule` is given the arguments, the results and a tangent for each argument. It gives a tangent
// for each result, and must be linear in the tangents.
HILO_API void hilo_custom_jvp(hilo_builder *b, hilo_callback *function, hilo_callback *rule,
                              void *state, const hilo_value *arguments, size_t argument_count,
                              hilo_value *out_results, size_t result_count);

// Like hilo_custom_jvp(), but `rule` is given the arguments, the results and a cotangent for each
// result, and gives a cotangent for each argument. Only forward mode needs it to be linear.
HILO_API void hilo_custom_vjp(hilo_builder *b, hilo_callback *function, hilo_callback *rule,
                              void *state, const hilo_value *arguments, size_t argument_count,
                              hilo_value *out_results, size_t result_count);

// So that errors name the line of the call: see hilo.h.
#ifdef HILO_CALL
#define hilo_grad(...) HILO_CALL(hilo_grad, __VA_ARGS__)
#define hilo_value_and_grad(...) HILO_CALL(hilo_value_and_grad, __VA_ARGS__)
#define hilo_jvp(...) HILO_CALL(hilo_jvp, __VA_ARGS__)
#define hilo_vjp(...) HILO_CALL(hilo_vjp, __VA_ARGS__)
#define hilo_stop_gradient(...) HILO_CALL(hilo_stop_gradient, __VA_ARGS__)
#define hilo_custom_jvp(...) HILO_CALL(hilo_custom_jvp, __VA_ARGS__)
#define hilo_custom_vjp(...) HILO_CALL(hilo_custom_vjp, __VA_ARGS__)
#endif

#endif
