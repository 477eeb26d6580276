// Shape specialization: a function is copied for the shapes of one call. Sizes fold to constants as
// the copy is made, so each dynamic op can take its static form. For a %x of 4 elements:
//
//   %n = get_dimension_size %x : tensor<?xf32>      ->   %y = iota : tensor<4xf32>
//   %y = dynamic_iota reshape(%n) : tensor<?xf32>
//
// A callee is copied once for each set of shapes and known sizes that it is called with.
#include <string.h>

#include "ir/signature.h"
#include "rewrite/functions.h"
#include "transform/simplify/simplify.h"
#include "transform/specialize/refiner.h"

static ir_value **refine_op(frame *f, const ir_op *op);

static ir_value **copies_of(frame *f, ir_value *const *values, int count) {
  ir_value **copies = NEW_ARRAY(f->refiner->scratch, ir_value *, count);
  for (int i = 0; i < count; i++) copies[i] = f->copies[values[i]->id];
  return copies;
}

static void check_refines(const frame *f, const ir_op *op, ir_value *const *results) {
  for (int i = 0; i < op->result_count; i++) {
    const ir_type *declared = op->results[i]->type, *found = results[i]->type;
    if (declared->kind == TYPE_OPAQUE || !declared->dtype || type_compatible(declared, found))
      continue;
    fail_at(op->location, HILO_INVALID, "with these sizes, result %d of %s is a %s, not a %s", i,
            name_of(op), type_string(f->b->arena, found), type_string(f->b->arena, declared));
  }
}

// Appends the ops of a block, and returns what stands for its results.
static ir_value **refine_ops(frame *f, const ir_block *block, ir_value *const *arguments) {
  refiner *r = f->refiner;
  const ir_location *outer = f->b->location;
  if (r->depth++ > MAX_NESTING) {
    fail_at(outer, HILO_UNSUPPORTED, "calls and regions nest more than %d deep, or without end",
            MAX_NESTING);
  }
  for (int i = 0; i < block->argument_count; i++) f->copies[block->arguments[i]->id] = arguments[i];
  FOR_EACH_OP (op, block) {
    if (++r->call->progress > MAX_INLINED_OPS) {
      fail_at(op->location, HILO_UNSUPPORTED,
              "with a function for each size, the program has more than %d ops", MAX_INLINED_OPS);
    }
    f->b->location = op->location;
    ir_value **results = refine_op(f, op);
    check_refines(f, op, results);
    for (int i = 0; i < op->result_count; i++) f->copies[op->results[i]->id] = results[i];
  }
  r->depth--;
  f->b->location = outer;
  return copies_of(f, block->results, block->result_count);
}

// A region whose arguments keep their types: a branch, or a function of single elements.
static ir_block *refine_region(frame *f, const ir_block *block) {
  const ir_type **types = ir_types_of(f->refiner->scratch, block->arguments, block->argument_count);
  ir_block *copy = ir_begin_block(f->b, types, block->argument_count);
  return ir_end_block(f->b, refine_ops(f, block, copy->arguments), block->result_count);
}

// Functions

static void append_key(text *key, const ir_type *type, const hilo_tensor *constant) {
  type_print(key, type);
  text_printf(key, "%zu:", constant ? hilo_tensor_size(constant) : 0);
  if (constant) text_append(key, constant->data, hilo_tensor_size(constant));
}

// Only an entry keeps a public function's name.
static const char *instance_name(refiner *r, const call_facts *call) {
  const char *name = call->callee->name;
  bool is_taken =
      module_find_function(r->target, name) || (call->caller && call->callee->is_public);
  return is_taken ? unused_name(r->target, name) : name;
}

static void check_arguments(refiner *r, const call_facts *call, int supplied) {
  const ir_block *body = call->callee->body;
  const ir_location *location = call->caller ? call->caller->b->location : NULL;
  if (call->count + supplied != body->argument_count) {
    fail_at(location, HILO_INVALID, "@%s takes %d arguments, not %d", call->callee->name,
            body->argument_count - supplied, call->count);
  }
  for (int i = 0; i < call->count; i++) {
    const ir_type *declared = body->arguments[supplied + i]->type;
    if (type_compatible(declared, call->types[i])) continue;
    fail_at(location, HILO_INVALID, "argument %d of @%s must be a %s, not a %s", i,
            call->callee->name, type_string(r->scratch, declared),
            type_string(r->scratch, call->types[i]));
  }
}

static instance build_instance(refiner *r, const call_facts *call) {
  const ir_function *callee = call->callee;
  const ir_block *body = callee->body;
  int supplied = call->count < body->argument_count && takes_platform_index(callee);
  check_arguments(r, call, supplied);
  ir_builder b =
      ir_begin_function(r->target, instance_name(r, call), !call->caller, call->types, call->count);
  b.rewrite = fold_sizes;
  b.state = r;
  b.location = call->caller ? call->caller->b->location : NULL;
  b.function->attrs = callee->attrs;
  bool keeps_index = !supplied && takes_platform_index(callee);  // as an ordinary argument
  if (callee->argument_attrs && !keeps_index) {
    b.function->argument_attrs = callee->argument_attrs + supplied;
  }
  b.function->result_attrs = callee->result_attrs;
  b.function->location = callee->location;

  ir_value **arguments = NEW_ARRAY(r->scratch, ir_value *, body->argument_count);
  if (supplied) arguments[0] = emit_full(&b, body->arguments[0]->type, r->platform);
  r->asked_for_platform |= supplied;
  for (int i = 0; i < call->count; i++) {
    b.block->arguments[i]->location = body->arguments[supplied + i]->location;
    hilo_tensor *constant = (hilo_tensor *)call->constants[i];
    arguments[supplied + i] =
        constant ? emit_constant(&b, call->types[i], constant) : b.block->arguments[i];
  }
  frame f = {.refiner = r,
             .b = &b,
             .source = call->source,
             .copies = NEW_ARRAY(r->scratch, ir_value *, callee->value_count),
             .caller = call->caller,
             .operands = call->operands};
  ir_value **results = refine_ops(&f, body, arguments);
  b.location = body->return_location;
  ir_end_block(&b, results, body->result_count);
  return (instance){b.function, f.has_effects};
}

const instance *instantiate(refiner *r, const call_facts *call) {
  text key = {.arena = r->scratch};
  text_printf(&key, "%p%d", (const void *)call->callee, !call->caller);
  for (int i = 0; i < call->count; i++) append_key(&key, call->types[i], call->constants[i]);
  const instance *found = table_find(&r->instances, key.data, key.length);
  if (found) return found;
  instance *made = NEW(r->scratch, instance);
  *made = build_instance(r, call);
  *table_slot(r->scratch, &r->instances, key.data, key.length) = made;
  return made;
}

static const hilo_tensor *known_size(const ir_value *value) {
  return can_give_size(value->type) ? value_constant(value) : NULL;
}

call_facts facts_of_call(frame *f, const ir_function *callee, ir_value *const *operands,
                         int count) {
  arena *scratch = f->refiner->scratch;
  const hilo_tensor **constants = NEW_ARRAY(scratch, const hilo_tensor *, count);
  for (int i = 0; i < count; i++) constants[i] = known_size(operands[i]);
  return (call_facts){f->source, callee, count,   ir_types_of(scratch, operands, count),
                      constants, f,      operands};
}

// A size that the callee returns as a constant becomes a constant in the caller. If that is all
// that the call gives, it is dropped.
static ir_value **append_call(frame *f, const instance *callee, ir_draft draft) {
  const ir_block *body = callee->function->body;
  draft.result_count = body->result_count;
  draft.result_types = ir_types_of(f->refiner->scratch, body->results, body->result_count);
  bool is_needed = callee->has_effects || draft.code == OP_COMPOSITE;
  for (int i = 0; i < body->result_count; i++) is_needed |= !known_size(body->results[i]);
  f->has_effects |= callee->has_effects;
  ir_value **called = is_needed ? ir_append(f->b, &draft) : NULL;
  ir_value **results = NEW_ARRAY(f->refiner->scratch, ir_value *, body->result_count);
  for (int i = 0; i < body->result_count; i++) {
    hilo_tensor *size = (hilo_tensor *)known_size(body->results[i]);
    results[i] = size || !called ? emit_constant(f->b, draft.result_types[i], size) : called[i];
  }
  return results;
}

ir_value **emit_call(frame *f, const call_facts *call) {
  const instance *callee = instantiate(f->refiner, call);
  return append_call(f, callee,
                     (ir_draft){.code = OP_CALL,
                                .operands = call->operands,
                                .operand_count = call->count,
                                .attrs = ATTRS(attr_symbol("callee", callee->function->name))});
}

// A function that an attribute names is copied at the types that it declares, unless `called`
// stands for it.
static ir_attrs redirect_symbols(frame *f, ir_attrs attrs, const ir_function *callee,
                                 const instance *called) {
  ir_attr *copies = COPY_ARRAY(f->b->arena, ir_attr, attrs.at, attrs.count);
  for (ir_attr *attr = copies; attr < copies + attrs.count; attr++) {
    if (attr->kind == ATTR_LIST || attr->kind == ATTR_DICTIONARY) {
      ir_attrs items = {attr->items, (int)attr->count};
      attr->items = redirect_symbols(f, items, callee, called).at;
    }
    const ir_function *named =
        attr->kind == ATTR_SYMBOL ? module_find_function(f->source, attr->string) : NULL;
    if (!named) continue;
    call_facts facts = facts_of_call(f, named, named->body->arguments, named->body->argument_count);
    facts.operands = NULL;
    const instance *copy = called && named == callee ? called : instantiate(f->refiner, &facts);
    *attr = attr_symbol(attr->name, copy->function->name);
  }
  return (ir_attrs){copies, attrs.count};
}

static ir_value **refine_call(frame *f, const ir_op *op, ir_draft draft) {
  const ir_function *callee = module_callee(f->source, op);
  call_facts facts = facts_of_call(f, callee, draft.operands, draft.operand_count);
  const instance *called = instantiate(f->refiner, &facts);
  draft.attrs = redirect_symbols(f, draft.attrs, callee, called);
  return append_call(f, called, draft);
}

const ir_function *called_computation(const frame *f, const ir_op *op) {
  const ir_function *function = module_called_computation(f->source, op);
  require_of_op(op, function, "one function of the program as its called_computations");
  return function;
}

ir_block *region_of_function(frame *f, const ir_function *function) {
  frame inner = *f;
  inner.copies = NEW_ARRAY(f->refiner->scratch, ir_value *, function->value_count);
  return refine_region(&inner, function->body);
}

// Control flow

static bool is_invariant(const ir_op *loop, int carry) {
  return loop->regions[1]->results[carry] == loop->regions[1]->arguments[carry];
}

// A carry that the body only passes on is read from outside, where its value may be known.
static ir_value **without_invariants(frame *f, const ir_op *loop, ir_value *const *initial,
                                     ir_value *const *carries) {
  ir_value **values = NEW_ARRAY(f->refiner->scratch, ir_value *, loop->operand_count);
  for (int i = 0; i < loop->operand_count; i++) {
    values[i] = is_invariant(loop, i) ? initial[i] : carries[i];
  }
  return values;
}

static ir_value **refine_while(frame *f, const ir_op *op, ir_draft draft) {
  const ir_type **types = ir_types_of(f->refiner->scratch, draft.operands, draft.operand_count);
  ir_block *regions[2];
  for (int r = 0; r < 2; r++) {
    ir_block *copy = ir_begin_block(f->b, types, draft.operand_count);
    ir_value **arguments = without_invariants(f, op, draft.operands, copy->arguments);
    ir_value **results = refine_ops(f, op->regions[r], arguments);
    regions[r] = ir_end_block(f->b, results, op->regions[r]->result_count);
  }
  for (int i = 0; i < draft.operand_count; i++) {
    if (type_compatible(regions[1]->results[i]->type, types[i])) continue;
    fail_at(op->location, HILO_UNSUPPORTED,
            "a loop's carries must keep their sizes, but number %d goes from %s to %s", i,
            type_string(f->b->arena, types[i]),
            type_string(f->b->arena, regions[1]->results[i]->type));
  }
  draft.regions = regions;
  draft.result_types = types;
  return without_invariants(f, op, draft.operands, ir_append(f->b, &draft));
}

static ir_block **refine_regions(frame *f, const ir_op *op) {
  ir_block **regions = NEW_ARRAY(f->refiner->scratch, ir_block *, op->region_count);
  for (int r = 0; r < op->region_count; r++) regions[r] = refine_region(f, op->regions[r]);
  return regions;
}

static bool is_table_of_numbers(const ir_op *op) {
  bool is_table = op && op->code == OP_CASE && op->result_count == 1;
  for (int r = 0; is_table && r < op->region_count; r++) {
    const ir_value *number = op->regions[r]->results[0];
    is_table = value_constant(number) && !number->type->rank && number->type->dtype == HILO_I32;
  }
  return is_table;
}

// In an export for several platforms, JAX maps the platform's index to a branch with a `case`.
// Usually the branches are one op's lowerings, and any will do. For `lax.platform_dependent` each
// only returns a number, that of the user's branch, so the choice matters.
static bool is_platform_dependent(const ir_op *op) {
  return is_table_of_numbers(op) && is_table_of_numbers(op->operands[0]->op);
}

// A branch that cannot be taken is not looked at: it may be another platform's, or for other sizes.
static ir_value **refine_choice(frame *f, const ir_op *op, ir_draft draft) {
  if (value_constant(draft.operands[0])) {
    int64_t index = known_integer(f, op, draft.operands[0]);
    if (is_platform_dependent(op)) f->refiner->platform_choice = op;
    if (op->code == OP_IF) index = !index;
    if (index < 0 || index >= op->region_count) index = op->region_count - 1;
    const ir_block *branch = op->regions[index];
    return refine_ops(f, branch, branch->arguments);
  }
  draft.regions = refine_regions(f, op);
  for (int r = 1; r < op->region_count; r++) {
    for (int i = 0; i < op->result_count; i++) {
      if (type_compatible(draft.regions[r]->results[i]->type, draft.regions[0]->results[i]->type))
        continue;
      require_known(f, op, draft.operands[0]);
    }
  }
  draft.result_types = NULL;
  return ir_append(f->b, &draft);
}

// Any op

ir_value **append_refined(frame *f, const ir_op *op, ir_draft draft) {
  if (!draft.result_types) draft.result_types = infer_results(f, op, &draft);
  draft.result_count = op->result_count;
  if (draft.code == OP_CUSTOM_CALL || draft.code == OP_UNKNOWN) {
    draft.attrs = redirect_symbols(f, draft.attrs, NULL, NULL);
  }
  if (draft.code == OP_CUSTOM_CALL) {
    bool is_lapack = !strncmp(name_of(op), "lapack_", strlen("lapack_"));
    f->refiner->calls_lapack |= is_lapack;
    f->refiner->foreign_calls += !is_lapack;
  }
  f->has_effects |= op_has_effects(&(ir_op){.code = draft.code, .attrs = draft.attrs});
  return ir_append(f->b, &draft);
}

static ir_value **refine_op(frame *f, const ir_op *op) {
  ir_value **operands = copies_of(f, op->operands, op->operand_count);
  static_rule *rule = static_rule_of(op);
  if (rule) return rule(f, op, operands);
  ir_draft draft = ir_draft_of(f->refiner->scratch, op);
  draft.operands = operands;
  switch (op->code) {
    case OP_CALL:
    case OP_COMPOSITE: return refine_call(f, op, draft);
    case OP_WHILE: return refine_while(f, op, draft);
    case OP_IF:
    case OP_CASE: return refine_choice(f, op, draft);
    default:
      draft.regions = refine_regions(f, op);
      draft.result_types = NULL;
      return append_refined(f, op, draft);
  }
}
