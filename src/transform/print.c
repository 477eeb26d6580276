// Printing a module as text that other compilers read too.
#include "formats/programs/text/print.h"

#include "transform/legalize/legalize.h"

typedef struct print_call {
  const hilo_module *module;
  char **out_text;
} print_call;

static void print(arena *scratch, void *state) {
  const print_call *call = state;
  *call->out_text = module_to_text(scratch, wrap_own_ops(scratch, call->module));
}

hilo_status *hilo_module_print(const hilo_module *module, char **out_text) {
  *out_text = NULL;
  if (!module) return status_new(HILO_INVALID, "the module is NULL");
  return attempt(print, &(print_call){module, out_text});
}
