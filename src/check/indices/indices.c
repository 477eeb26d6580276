// Checking any program's indices, with the evaluator.
#include "check/indices/indices.h"

#include "base/options.h"
#include "evaluate/elements.h"
#include "evaluate/evaluate.h"
#include "ir/signature.h"

typedef struct check_request {
  const hilo_module *module;
  const char *entry;
  hilo_tensor *const *arguments;
  size_t count;
} check_request;

static void check_indices(arena *scratch, void *state) {
  const check_request *t = state;
  index_program program = build_index_program(scratch, t->module, t->entry, 0, WHICH_BAD_INDEX);
  if (!program.module) return;
  const ir_function *entry = module_entry(program.module, NULL);
  bool fits = t->count == (size_t)entry->body->argument_count;
  for (size_t i = 0; fits && i < t->count; i++) {
    const hilo_tensor *x = t->arguments[i];
    fits = x && type_equal(entry->body->arguments[i]->type,
                           type_tensor(scratch, x->shape.dtype, tensor_dims(x)));
  }
  if (!fits) {
    fail(HILO_INVALID, "the tensors do not match the arguments of @%s",
         module_entry(t->module, t->entry)->name);
  }
  hilo_tensor *results[TAINT_RESULT_COUNT];
  fail_if(evaluate_function(program.module, entry, t->arguments, NULL, results));
  uint64_t taint = tensor_get(results[REACHING_TAINT], 0).u;
  for (int i = 0; i < TAINT_RESULT_COUNT; i++) hilo_tensor_release(results[i]);
  if (!taint) return;
  const hilo_signature *names = signature_of(scratch, module_entry(t->module, t->entry));
  fail(HILO_FAILED, "%s", describe_bad_index(scratch, &program, taint, names, t->arguments));
}

hilo_status *hilo_module_check_indices(const hilo_module *module, const char *entry,
                                       hilo_tensor *const *arguments, size_t argument_count) {
  REQUIRE_ARGUMENT(module);
  if (argument_count) REQUIRE_ARGUMENT(arguments);
  return attempt(check_indices, &(check_request){module, entry, arguments, argument_count});
}
