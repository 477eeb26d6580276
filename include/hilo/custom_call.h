// C functions that programs reach through `stablehlo.custom_call`.
#ifndef HILO_CUSTOM_CALL_H
#define HILO_CUSTOM_CALL_H

#include "hilo/client.h"
#include "hilo/tensor.h"

// One call. All of it is lent until the function returns, and it may gain members at its end.
// Arrays are dense and row-major, and no result overlaps another array. One for which the op asks
// another layout comes transposed, so that its memory is in that layout. Tokens are left out.
typedef struct hilo_custom_call {
  const char *name;
  // The op's `backend_config`, followed by a zero: a string's bytes, or else its StableHLO text.
  const char *config;
  size_t config_size;
  size_t operand_count, result_count;
  const hilo_shape *operand_shapes, *result_shapes;
  const void *const *operands;
  void *const *results;
  void *cuda_stream;       // a CUstream, if the arrays are in a GPU's memory; else NULL
  const char *attributes;  // the op's other attributes, as a dictionary in StableHLO text
  hilo_device *device;     // that runs the program
  void *context;           // the launch's `call_context`, or NULL
} hilo_custom_call;

// Fills every result, or returns a status, which fails the run. It should check the shapes, which
// the program chooses. Threads: any, and several at once. It must not wait for Hilo's work.
typedef hilo_status *hilo_custom_function(void *state, const hilo_custom_call *call);

// Gives `name` its meaning for all later compilations. `state` must outlive their runs.
HILO_API hilo_status *hilo_custom_call_register(hilo_client *client, const char *name,
                                                hilo_custom_function *function, void *state);

// Gives `name` a meaning on `cuda` devices alone, where it comes before the other. The function
// gets device addresses, and the GPU's context is current. It queues its work on the call's stream,
// and need not wait for it.
HILO_API hilo_status *hilo_custom_call_register_cuda(hilo_client *client, const char *name,
                                                     hilo_custom_function *function, void *state);

// hilo_custom_call_register() for the function `symbol` (NULL is `name`) of the shared library at
// `path`, with a NULL state. The library stays loaded as long as the client lives.
HILO_API hilo_status *hilo_custom_call_load(hilo_client *client, const char *name, const char *path,
                                            const char *symbol);

// The function and state that serve one custom call op in one executable.
typedef struct hilo_custom_binding {
  hilo_custom_function *function;
  void *state;
  void (*release)(void *state);  // called when the executable goes; may be NULL
} hilo_custom_binding;

// Sees a call op whose name has no meaning, while its program is compiled or loaded. `call` has no
// arrays yet, and is lent for as long as the executable lives. It fills `*out_binding`, or leaves
// it zero to let the name stay unknown. A status fails the compilation. Threads: as for a function.
typedef hilo_status *hilo_custom_binder(void *state, const hilo_custom_call *call,
                                        hilo_custom_binding *out_binding);

// Sets the client's one binder, for all later compilations. It suits a family of calls, or a call
// that prepares something from its shapes and configuration. `state` must outlive them.
HILO_API hilo_status *hilo_custom_call_set_binder(hilo_client *client, hilo_custom_binder *binder,
                                                  void *state);

#endif
