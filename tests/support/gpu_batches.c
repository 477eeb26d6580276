#include "support/gpu_batches.h"

#include <string.h>

#include "base/handles.h"
#include "base/text.h"
#include "support/programs.h"

enum { SIZE = 3 };

static bool can_batch(ir_value *const *values, int count) {
  for (int i = 0; i < count; i++) {
    if (!type_is_concrete(values[i]->type) || values[i]->type->rank == HILO_MAX_RANK) return false;
  }
  return true;
}

static void add_item(text *list, const char *item) {
  text_printf(list, "%s%s", list->length ? ", " : "", item);
}

// The entry becomes @element, and a new one passes the same arguments to each element.
static const hilo_module *as_batch(arena *a, const hilo_module *module) {
  const hilo_signature *s = arena_signature(a, module, NULL);
  text declared = {.arena = a}, names = declared, types = declared, own = declared,
       batched = declared, results = declared, broadcasts = declared, out = declared;
  for (size_t i = 0; i < hilo_signature_argument_count(s); i++) {
    const char *type = hilo_signature_argument(s, i)->type;
    add_item(&declared, arena_printf(a, "%%x%zu: %s", i, type));
    add_item(&names, arena_printf(a, "%%x%zu", i));
    add_item(&types, type);
  }
  for (size_t i = 0; i < hilo_signature_result_count(s); i++) {
    const hilo_parameter *result = hilo_signature_result(s, i);
    const char *rows = arena_printf(a, "tensor<%dx%s", SIZE, result->type + strlen("tensor<"));
    text axes = {.arena = a};
    for (int d = 1; d <= result->shape.rank; d++) add_item(&axes, arena_printf(a, "%d", d));
    text_printf(&broadcasts,
                "%%y%zu = stablehlo.broadcast_in_dim %%r#%zu, dims = [%s] : (%s) -> %s\n", i, i,
                text_string(&axes), result->type, rows);
    add_item(&own, result->type);
    add_item(&batched, rows);
    add_item(&results, arena_printf(a, "%%y%zu", i));
  }
  const char *listing = print_program(a, module), *name = strstr(listing, "@main("),
             *rest = name + strlen("@main"), *end = strrchr(listing, '}');
  const char *signature = arena_printf(a, "(%s) -> (%s)", text_string(&declared), batched.data);
  text_printf(&out, "%.*s@element%.*s", (int)(name - listing), listing, (int)(end - rest), rest);
  text_printf(&out,
              "func.func private @lockstep%s {\n%%r:%zu = call @element(%s) : (%s) -> (%s)\n"
              "%sreturn %s : %s\n}\n",
              signature, hilo_signature_result_count(s), text_string(&names), text_string(&types),
              own.data, broadcasts.data, results.data, batched.data);
  text_printf(&out,
              "func.func @main%s {\n%s = \"stablehlo.composite\"(%s) {name = \"hilo.vmap\", "
              "composite_attributes = {function = @element, size = %d : i64}, "
              "decomposition = @lockstep} : (%s) -> (%s)\nreturn %s : %s\n}\n}\n",
              signature, results.data, text_string(&names), SIZE, text_string(&types), batched.data,
              results.data, batched.data);
  return parse_program(a, out.data);
}

hilo_tensor **run_in_batch(arena *a, const hilo_module *module, hilo_tensor *const *arguments,
                           int threads) {
  const ir_block *body = module_entry(module, NULL)->body;
  if (!body->result_count || !can_batch(body->arguments, body->argument_count) ||
      !can_batch(body->results, body->result_count))
    return NULL;
  const gpu_program *program =
      compile_pipeline_for_grid(&(pipeline){.arena = a, .module = as_batch(a, module)},
                                (gpu_options){.batch_threads = threads});
  hilo_tensor **results = run_on_grid(a, program, arguments, &(gpu_run){.blocks = 2});
  for (int i = 0; i < body->result_count; i++) {
    hilo_tensor *last = arena_tensor(a, type_shape(body->results[i]->type));
    size_t size = hilo_tensor_size(last);
    if (size) memcpy(last->data, (char *)results[i]->data + (SIZE - 1) * size, size);
    results[i] = last;
  }
  return results;
}

void check_in_batches(arena *a, const hilo_module *module, hilo_tensor *const *arguments,
                      tolerance allowed) {
  hilo_tensor **expected = evaluate_main(a, module, arguments);
  for (int threads = 4; threads <= 32; threads *= 8) {
    require_close_results(module, arguments, expected, run_in_batch(a, module, arguments, threads),
                          allowed);
  }
}
