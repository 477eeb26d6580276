// Differentiating a whole module: at once if its shapes are static, and otherwise when it gets
// sizes.
#include "ir/signature.h"
#include "rewrite/flatten.h"
#include "transform/differentiate/differentiate.h"
#include "transform/specialize/deferred.h"
#include "transform/specialize/specialize.h"

typedef struct grad_arguments {
  const hilo_module *module;
  const char *entry;
  hilo_derivative derivative;
  const size_t *wrt;
  size_t wrt_count;
  hilo_module **out_module;
} grad_arguments;

// "PREFIX.NAME", or "PREFIX.POSITION" for a parameter that has no name.
static const char *derived_name(arena *a, const char *prefix, const hilo_parameter *of,
                                int position) {
  return of->name ? arena_printf(a, "%s.%s", prefix, of->name)
                  : arena_printf(a, "%s.%d", prefix, position);
}

static void name_argument(arena *a, ir_value *argument, const char *name) {
  ir_origin *origin = NEW(a, ir_origin);
  *origin = (ir_origin){.kind = ORIGIN_NAME, .text = name};
  argument->location = COPY_ARRAY(a, ir_location, &(ir_location){.origin = origin}, 1);
}

static ir_attrs result_named(arena *a, const char *name) {
  ir_attr info = attr_string("jax.result_info", name);
  return (ir_attrs){COPY_ARRAY(a, ir_attr, &info, 1), 1};
}

static void name_derivatives(arena *scratch, hilo_module *module, const ir_function *entry,
                             derivation wanted) {
  arena *a = &module->arena;
  ir_function *derived = module->functions.at[0];
  const hilo_signature *original = signature_of(scratch, entry);
  ir_value **added = derived->body->arguments + hilo_signature_argument_count(original);
  ir_attrs *results = NEW_ARRAY(a, ir_attrs, derived->body->result_count);
  ir_attrs *derivatives = results + wanted.kept_results;
  for (int i = 0; entry->result_attrs && i < wanted.kept_results; i++) {
    results[i] = entry->result_attrs[i];
  }
  for (int i = 0; i < wanted.wrt_count; i++) {
    const hilo_parameter *chosen = hilo_signature_argument(original, (size_t)wanted.wrt[i]);
    if (wanted.forward) {
      name_argument(a, added[i], derived_name(a, "tangent", chosen, wanted.wrt[i]));
    } else {
      derivatives[i] = result_named(a, derived_name(a, "grad", chosen, wanted.wrt[i]));
    }
  }
  for (int i = 0; i < entry->body->result_count; i++) {
    const hilo_parameter *result = hilo_signature_result(original, (size_t)i);
    if (wanted.forward) derivatives[i] = result_named(a, derived_name(a, "tangent", result, i));
    if (wanted.takes_cotangents)
      name_argument(a, added[i], derived_name(a, "cotangent", result, i));
  }
  derived->argument_attrs = argument_defaults(a, entry, derived->body->argument_count);
  derived->result_attrs = results;
  derived->is_public = true;
}

static const int *checked_positions(arena *scratch, const grad_arguments *r,
                                    const ir_function *entry) {
  int count = entry->body->argument_count - takes_platform_index(entry);
  int *positions = NEW_ARRAY(scratch, int, count);
  bool *chosen = NEW_ARRAY(scratch, bool, count);
  if (!r->wrt || !r->wrt_count) fail(HILO_INVALID, "no argument is chosen to differentiate by");
  for (size_t i = 0; i < r->wrt_count; i++) {
    size_t position = r->wrt[i];
    if (position >= (size_t)count) {
      fail(HILO_INVALID, "@%s has no argument %zu: it takes %d", entry->name, position, count);
    }
    if (chosen[position]) fail(HILO_INVALID, "argument %zu is chosen twice", position);
    chosen[position] = true;
    positions[i] = (int)position;
  }
  return positions;
}

static void differentiate_module(arena *scratch, void *state) {
  const grad_arguments *r = state;
  const ir_function *entry = module_entry(r->module, r->entry);
  const hilo_module *flat = flatten_entry(scratch, r->module, &entry);
  derivation wanted = {.forward = r->derivative == HILO_JVP,
                       .takes_cotangents = r->derivative == HILO_VJP,
                       .wrt = checked_positions(scratch, r, entry),
                       .wrt_count = (int)r->wrt_count};
  switch (r->derivative) {
    case HILO_GRAD: break;
    case HILO_VALUE_AND_GRAD: wanted.kept_results = 1; break;
    case HILO_JVP:
    case HILO_VJP: wanted.kept_results = entry->body->result_count; break;
    default: fail(HILO_INVALID, "%d is not a kind of derivative", (int)r->derivative);
  }
  const hilo_module *module = try_specialize(scratch, flat, entry, /*with_rules=*/true);
  hilo_module *derived =
      module ? differentiate(scratch, module, module_entry(module, entry->name), wanted)
             : defer_derivative(scratch, flat, entry, wanted);
  name_derivatives(scratch, derived, entry, wanted);
  *r->out_module = hilo_module_retain(derived);
}

hilo_status *hilo_module_differentiate(const hilo_module *module, const char *entry,
                                       hilo_derivative derivative, const size_t *wrt,
                                       size_t wrt_count, hilo_module **out_module) {
  *out_module = NULL;
  if (!module) return status_new(HILO_INVALID, "the module is NULL");
  return attempt(differentiate_module,
                 &(grad_arguments){module, entry, derivative, wrt, wrt_count, out_module});
}
