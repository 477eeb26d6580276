#include "transform/specialize/deferred.h"

#include "ir/composites.h"
#include "ir/signature.h"
#include "rewrite/functions.h"
#include "transform/batch/vmap.h"
#include "transform/specialize/refiner.h"

static ir_attr attr_list_of(arena *a, const char *name, const int *items, int count) {
  int64_t *wide = NEW_ARRAY(a, int64_t, count);
  for (int i = 0; i < count; i++) wide[i] = items[i];
  return (ir_attr){name, ATTR_INTS, count, .ints = wide};
}

static int *read_list(frame *f, const ir_op *op, const char *name, int *out_count) {
  const ir_attr *list = attrs_find(op->attrs, name);
  require_of_op(op, list && list->kind == ATTR_INTS, name);
  int *items = NEW_ARRAY(f->refiner->scratch, int, list->count);
  for (int i = 0; i < list->count; i++) {
    require_of_op(op, list->ints[i] >= INT32_MIN && list->ints[i] <= INT32_MAX, name);
    items[i] = (int)list->ints[i];
  }
  *out_count = (int)list->count;
  return items;
}

static type_list types_of(arena *a, ir_value *const *values, int count) {
  return (type_list){ir_types_of(a, values, count), count, count};
}

// Fills `wrapper` with a function that takes the entry's name and is one custom call of a copy.
static void wrap(arena *scratch, hilo_module *wrapper, const ir_function *entry,
                 type_list arguments, type_list results, const char *target, ir_attrs settings) {
  hilo_module *source = wrapper->base;
  arena *a = &wrapper->arena;
  ir_builder b = ir_begin_function(wrapper, entry->name, true, arguments.at, arguments.count);
  int hidden = takes_platform_index(entry);
  for (int i = hidden; i < entry->body->argument_count; i++) {
    b.block->arguments[i - hidden]->location = entry->body->arguments[i]->location;
  }
  const hilo_module *needed =
      keep_needed(scratch, source, entry, unused_name(module_to_extend(a, source), entry->name));
  for (int i = 0; i < needed->functions.count; i++) {
    ir_function *copy = COPY_ARRAY(a, ir_function, needed->functions.at[i], 1);
    copy->is_public = false;
    module_add_function(wrapper, copy);
  }
  ir_attr callee = attr_symbol(NULL, needed->functions.at[0]->name);
  ir_attrs attrs =
      ATTRS(attr_string("call_target_name", target),
            {"called_computations", ATTR_LIST, 1, .items = COPY_ARRAY(a, ir_attr, &callee, 1)});
  ir_value **called =
      emit_results(&b, OP_CUSTOM_CALL, b.block->arguments, arguments.count,
                   changed_attrs(scratch, attrs, settings), results.at, results.count);
  ir_end_block(&b, called, results.count);
}

// A module of its own for a function that has been made static.
static const hilo_module *isolate(frame *f, const call_facts *facts) {
  refiner *r = f->refiner;
  const ir_function *function = instantiate(r, facts)->function;
  return keep_needed(r->scratch, r->target, function, "main");
}

// Calls the module's @main in place of `op`.
static ir_value **call_transformed(frame *f, const ir_op *op, ir_value **operands,
                                   hilo_module *module) {
  refiner *r = f->refiner;
  PUSH(r->scratch, r->sources, module);
  const ir_function *function = module_entry(module, "main");
  require_of_op(op, function->body->result_count == op->result_count, "another number of results");
  call_facts facts = facts_of_call(f, function, operands, op->operand_count);
  facts.source = module;
  return emit_call(f, &facts);
}

// Derivatives

hilo_module *defer_derivative(arena *owner, const hilo_module *module, const ir_function *entry,
                              derivation wanted) {
  check_derivation(owner, entry, wanted);
  int hidden = takes_platform_index(entry);
  type_list arguments = types_of(owner, entry->body->arguments + hidden,
                                 entry->body->argument_count - hidden),
            chosen = {0};
  type_list original = types_of(owner, entry->body->results, entry->body->result_count);
  type_list results = types_of(owner, entry->body->results, wanted.kept_results);
  for (int i = 0; i < wanted.wrt_count; i++) PUSH(owner, chosen, arguments.at[wanted.wrt[i]]);
  type_list seeds = wanted.forward ? chosen : original,
            derived = wanted.forward ? original : chosen;
  if (!wanted.forward && !wanted.takes_cotangents) seeds.count = 0;
  for (int i = 0; i < seeds.count; i++) PUSH(owner, arguments, seeds.at[i]);
  for (int i = 0; i < derived.count; i++) PUSH(owner, results, derived.at[i]);
  hilo_module *wrapper = module_new(owner, module);
  wrap(owner, wrapper, entry, arguments, results, DEFERRED_DERIVATIVE,
       ATTRS(attr_bool("forward", wanted.forward), attr_int("kept_results", wanted.kept_results),
             attr_bool("takes_cotangents", wanted.takes_cotangents),
             attr_list_of(&wrapper->arena, "wrt", wanted.wrt, wanted.wrt_count)));
  return wrapper;
}

static derivation read_derivation(frame *f, const ir_op *op, int argument_count, int result_count) {
  int64_t kept = attrs_int(op->attrs, "kept_results", 0);
  derivation wanted = {.forward = attrs_int(op->attrs, "forward", 0),
                       .takes_cotangents = attrs_int(op->attrs, "takes_cotangents", 0),
                       .kept_results = (int)kept};
  wanted.wrt = read_list(f, op, "wrt", &wanted.wrt_count);
  bool is_valid = argument_count <= op->operand_count && kept >= 0 && kept <= result_count &&
                  !(wanted.forward && wanted.takes_cotangents);
  bool *chosen = NEW_ARRAY(f->refiner->scratch, bool, argument_count);
  for (int i = 0; i < wanted.wrt_count && is_valid; i++) {
    int position = wanted.wrt[i];
    is_valid = position >= 0 && position < argument_count && !chosen[position];
    if (is_valid) chosen[position] = true;
  }
  require_of_op(op, is_valid, "operands and attributes that fit its function");
  return wanted;
}

ir_value **take_deferred_derivative(frame *f, const ir_op *op, ir_value **operands) {
  const ir_function *callee = called_computation(f, op);
  int count = callee->body->argument_count - takes_platform_index(callee);
  derivation wanted = read_derivation(f, op, count, callee->body->result_count);
  call_facts facts = facts_of_call(f, callee, operands, count);
  const hilo_module *module = isolate(f, &facts);
  hilo_module *derived =
      differentiate(f->refiner->scratch, module, module->functions.at[0], wanted);
  return call_transformed(f, op, operands, derived);
}

// Batches

hilo_module *defer_vmap(arena *owner, const hilo_module *module, const ir_function *entry,
                        const mapping *m) {
  hilo_module *wrapper = module_new(owner, module);
  arena *a = &wrapper->arena;
  const ir_block *body = entry->body;
  int hidden = takes_platform_index(entry), count = body->argument_count - hidden;
  const int *result_axes = mapped_axes(owner, &m->results, body->results, body->result_count);
  const int *axes = mapped_axes(owner, &m->arguments, body->arguments + hidden, count);
  wrap(owner, wrapper, entry, mapped_types(a, body->arguments + hidden, count, axes, m->size),
       mapped_types(a, body->results, body->result_count, result_axes, m->size), BATCHED_CALL,
       ATTRS(attr_list_of(a, "argument_axes", axes, count),
             attr_list_of(a, "result_axes", result_axes, body->result_count),
             attr_int("size", m->size)));
  wrapper->functions.at[0]->result_attrs = result_names(a, entry);
  return wrapper;
}

ir_value **take_deferred_vmap(frame *f, const ir_op *op, ir_value **operands) {
  int count = 0, result_count = 0;
  const int *axes = read_list(f, op, "argument_axes", &count);
  const int *result_axes = read_list(f, op, "result_axes", &result_count);
  require_of_op(op, count == op->operand_count, "an axis for each operand");
  int64_t size = attrs_int(op->attrs, "size", HILO_DYNAMIC);
  call_facts facts = facts_of_call(f, called_computation(f, op), operands, count);
  for (int i = 0; i < count; i++) {
    if (axes[i] == HILO_NOT_MAPPED) continue;
    const ir_type *type = facts.types[i];
    require_of_op(op, axes[i] >= 0 && axes[i] < type->rank, "axes that its operands have");
    if (size == HILO_DYNAMIC) size = type->dims[axes[i]];
    dims element = dims_take(type_dims(type), dims_others(DIMS(axes[i]), type->rank));
    facts.types[i] = type_with_shape(f->b->arena, type, element);
    facts.constants[i] = NULL;
  }
  require_of_op(op, size != HILO_DYNAMIC, "a size, or an operand that is mapped");
  mapping m = {.size = size,
               .arguments = {.noun = "argument", .at = axes, .count = (size_t)count},
               .results = {.noun = "result", .at = result_axes, .count = (size_t)result_count}};
  arena *scratch = f->refiner->scratch;
  const hilo_module *module = isolate(f, &facts);
  check_mapping(scratch, module->functions.at[0], &m);
  return call_transformed(f, op, operands,
                          map_module(scratch, module, module->functions.at[0], &m));
}
