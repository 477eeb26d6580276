// Making a module static: finding the arguments that give sizes, and the platform to stand for.
#include "transform/specialize/specialize.h"

#include <string.h>

#include "base/handles.h"
#include "base/options.h"
#include "ir/signature.h"
#include "rewrite/functions.h"
#include "rewrite/replace.h"
#include "transform/simplify/simplify.h"
#include "transform/specialize/refiner.h"

// JAX knows cpu, cuda, rocm and tpu, and a plugin's besides.
enum { MOST_PLATFORMS = 5 };

static bool block_is_static(const ir_block *block) {
  if (any_is_dynamic(block->arguments, block->argument_count)) return false;
  FOR_EACH_OP (op, block) {
    if (static_rule_of(op) || any_is_dynamic(op->results, op->result_count)) return false;
    for (int r = 0; r < op->region_count; r++) {
      if (!block_is_static(op->regions[r])) return false;
    }
  }
  return true;
}

bool module_is_static(const hilo_module *module) {
  for (int i = 0; i < module->functions.count; i++) {
    const ir_function *function = module->functions.at[i];
    if (takes_platform_index(function) || !block_is_static(function->body)) return false;
  }
  return true;
}

// One pass over the program.
typedef struct platform_trial {
  const hilo_module *module;
  const ir_function *entry;
  refiner refiner;
  hilo_module *result;
} platform_trial;

static const char *describe(arena *a, const hilo_signature *signature, int index) {
  return arena_printf(a, "%s of @%s", describe_argument(a, signature, index),
                      hilo_signature_name(signature));
}

static const ir_type *argument_type(refiner *r, const ir_type *declared, int index) {
  const hilo_shape *given = r->call->shapes ? &r->call->shapes[index] : NULL;
  const ir_type *type = declared;
  if (given && declared->dtype) {
    type = type_tensor(&r->target->arena, given->dtype, dims_from(given->dims, given->rank));
  }
  if (!type_is_dynamic(type)) return type;
  fail(HILO_INVALID, "%s is a %s, and its sizes are neither given nor implied",
       describe(r->scratch, r->signature, index), type_string(r->scratch, type));
}

static const hilo_tensor *argument_value(refiner *r, const ir_type *type, int index) {
  if (!r->call->gives_size[index] || !can_give_size(type)) return NULL;
  const void *data = r->call->values ? r->call->values[index] : NULL;
  if (!data && type->count) {
    r->call->lacks_value = true;
    fail(HILO_INVALID, "%s gives a size, and its value is not given",
         describe(r->scratch, r->signature, index));
  }
  hilo_tensor *value = arena_tensor(r->scratch, type_shape(type));
  if (data) memcpy(value->data, data, hilo_tensor_size(value));
  tensor_clear_spare_bits(value);
  return value;
}

static call_facts facts_of_entry(refiner *r, const hilo_module *module, const ir_function *entry) {
  int count = (int)hilo_signature_argument_count(r->signature);
  ir_value *const *declared = entry->body->arguments + takes_platform_index(entry);
  call_facts facts = {module, entry, count, .types = NEW_ARRAY(r->scratch, const ir_type *, count),
                      .constants = NEW_ARRAY(r->scratch, const hilo_tensor *, count)};
  for (int i = 0; i < count; i++) {
    facts.types[i] = argument_type(r, declared[i]->type, i);
    facts.constants[i] = argument_value(r, facts.types[i], i);
  }
  return facts;
}

static bool is_deferred_derivative(const ir_op *op) {
  return op->code == OP_CUSTOM_CALL && !strcmp(name_of(op), DEFERRED_DERIVATIVE);
}

static void refine_module(arena *scratch, void *state) {
  platform_trial *t = state;
  const hilo_module *source = t->module;
  if (!t->refiner.call->with_rules && !module_has_op(source, is_deferred_derivative)) {
    source = drop_rules(scratch, source, t->entry);
  }
  refiner *r = &t->refiner;
  r->scratch = scratch;
  r->target = module_new(scratch, source);
  r->signature = signature_of(scratch, t->entry);
  hilo_module *used = module_new(scratch, r->target);
  call_facts facts = facts_of_entry(r, source, t->entry);
  add_with_callees(used, r->target, instantiate(r, &facts)->function);
  facts.callee = r->call->with_gradient ? module_find_function(source, "gradient") : NULL;
  if (facts.callee && facts.callee->is_public) {
    add_with_callees(used, r->target, instantiate(r, &facts)->function);
  }
  hilo_module *result = remove_dead_code(scratch, used);
  for (int i = 0; i < r->sources.count; i++) {
    arena_adopt_module(&result->arena, hilo_module_retain(r->sources.at[i]));
  }
  t->result = hilo_module_retain(result);
}

// Starts again whenever a size turns out to need the values of more arguments.
static hilo_status *try_platform(platform_trial *t, specialization *call, int platform) {
  for (;;) {
    t->refiner = (refiner){.call = call, .platform = platform};
    t->result = NULL;
    call->lacks_value = false;
    call->progress = 0;
    call->assertion = NULL;
    hilo_status *status = attempt(refine_module, t);
    if (!status || !t->refiner.wants_values) return status;
    hilo_status_free(status);
  }
}

// Which of two platforms' code to use. One that calls LAPACK is the CPU's, and so the best;
// otherwise the one with fewer custom calls, which Hilo may not know.
static bool serves_better(const refiner *x, const refiner *y) {
  return x->calls_lapack != y->calls_lapack ? x->calls_lapack : x->foreign_calls < y->foreign_calls;
}

static hilo_status *refuse_to_guess(const ir_op *choice) {
  return status_at(
      choice->location,
      status_new(HILO_UNSUPPORTED,
                 "lax.platform_dependent chooses among platforms, and the file does not say which "
                 "is the CPU. Export it for the CPU alone, or serialize() it with the CPU among "
                 "them, or give the module the attribute `" PLATFORM_INDEX
                 " = N`, for the Nth platform from 0"));
}

// An export for several platforms does not say in its text which is which. Any will do, unless the
// program's author made them differ.
hilo_status *specialize(const hilo_module *module, const ir_function *entry, specialization *call,
                        hilo_module **out_module) {
  platform_trial best = {.module = module, .entry = entry}, other = best;
  const ir_attr *told = attrs_find(module->attrs, PLATFORM_INDEX);
  bool is_told = told && told->kind == ATTR_INT;
  hilo_status *status = try_platform(&best, call, is_told ? (int)told->integer : 0);
  for (int p = 1;
       p < MOST_PLATFORMS && !is_told && best.refiner.asked_for_platform && !call->lacks_value;
       p++) {
    specialization again = *call;
    hilo_status *failure = try_platform(&other, &again, p);
    if (again.lacks_value ||
        (!failure && (status || serves_better(&other.refiner, &best.refiner)))) {
      hilo_status_free(status);
      hilo_module_release(best.result);
      status = failure;
      best = other;
      *call = again;
    } else {
      hilo_status_free(failure);
      hilo_module_release(other.result);
    }
  }
  const refiner *r = &best.refiner;
  if (!status && !is_told && r->asked_for_platform && r->platform_choice && !r->calls_lapack) {
    status = refuse_to_guess(r->platform_choice);
    hilo_module_release(best.result);
    best.result = NULL;
  }
  *out_module = best.result;
  return status;
}

static hilo_status *specialize_alone(arena *owner, const hilo_module *module,
                                     const ir_function *entry, specialization *call,
                                     const hilo_module **out_module) {
  *out_module = module;
  if (module_is_static(module)) return NULL;
  call->gives_size = NEW_ARRAY(owner, bool, entry->body->argument_count);
  hilo_module *result = NULL;
  hilo_status *status = specialize(module, entry, call, &result);
  if (result) arena_adopt_module(owner, result);
  *out_module = result;
  return status;
}

const hilo_module *try_specialize(arena *owner, const hilo_module *module, const ir_function *entry,
                                  bool with_rules) {
  specialization call = {.with_rules = with_rules};
  if (any_is_dynamic(entry->body->arguments, entry->body->argument_count)) return NULL;
  hilo_status *status = specialize_alone(owner, module, entry, &call, &module);
  if (!call.lacks_value) fail_if(status);
  if (call.lacks_value) hilo_status_free(status);
  return module;
}

const hilo_module *static_module(arena *owner, const hilo_module *module,
                                 const ir_function **entry) {
  fail_if(specialize_alone(owner, module, *entry, &(specialization){0}, &module));
  module = drop_rules(owner, module, *entry);
  *entry = module_find_function(module, (*entry)->name);
  return module;
}

typedef struct specialize_arguments {
  const hilo_module *module;
  const char *entry;
  const hilo_shape *shapes;
  const void *const *values;
  size_t count;
  hilo_module **out_module;
} specialize_arguments;

static void check_shape(arena *a, const hilo_signature *signature, int index, hilo_shape given) {
  const hilo_parameter *declared = hilo_signature_argument(signature, (size_t)index);
  bool fits = given.dtype == declared->shape.dtype && given.rank == declared->shape.rank &&
              (given.dims || !given.rank);
  for (int d = 0; fits && d < given.rank; d++) {
    fits = declared->shape.dims[d] == HILO_DYNAMIC || declared->shape.dims[d] == given.dims[d];
  }
  if (fits) return;
  fail(HILO_INVALID, "%s is a %s, which the shape given for it does not fit",
       describe(a, signature, index), declared->type);
}

static void specialize_module(arena *scratch, void *state) {
  const specialize_arguments *q = state;
  const ir_function *entry = module_entry(q->module, q->entry);
  const hilo_signature *signature = signature_of(scratch, entry);
  size_t count = hilo_signature_argument_count(signature);
  if (q->count != count) {
    fail(HILO_INVALID, "@%s has %zu argument(s), not %zu", entry->name, count, q->count);
  }
  hilo_shape *shapes = COPY_ARRAY(scratch, hilo_shape, q->shapes, count);
  int64_t *open = NULL;
  int open_count = 0;
  for (size_t i = 0; i < count; i++) {
    check_shape(scratch, signature, (int)i, shapes[i]);
    int64_t *sizes = COPY_ARRAY(scratch, int64_t, shapes[i].dims, shapes[i].rank);
    shapes[i].dims = sizes;
    for (int d = 0; d < shapes[i].rank; d++) {
      if (sizes[d] == HILO_DYNAMIC && !open_count++) open = &sizes[d];
    }
  }
  if (module_is_static(q->module)) {
    *q->out_module = hilo_module_retain((hilo_module *)q->module);
    return;
  }
  specialization call = {shapes, q->values, NEW_ARRAY(scratch, bool, count), .with_rules = true};
  if (open_count == 1 && !solve_size(q->module, entry, &call, open)) *open = HILO_DYNAMIC;
  call.with_gradient = true;
  fail_if(specialize(q->module, entry, &call, q->out_module));
}

hilo_status *hilo_module_specialize(const hilo_module *module, const char *entry,
                                    const hilo_shape *shapes, const void *const *values,
                                    size_t argument_count, hilo_module **out_module) {
  *out_module = NULL;
  REQUIRE_ARGUMENT(module);
  if (argument_count) REQUIRE_ARGUMENT(shapes);
  return attempt(specialize_module, &(specialize_arguments){module, entry, shapes, values,
                                                            argument_count, out_module});
}
