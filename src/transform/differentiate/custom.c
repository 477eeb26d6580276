// Stop-gradient and custom derivative rules, as JAX's custom_jvp and custom_vjp.
//
// Each is a composite (see ir/composites.h). Its decomposition computes the value, and ends with a
// dead call that names the rule. The rule is inlined in place of the decomposition's derivative:
//
//   %y = composite "hilo.custom_vjp" %x {decomposition = @f}
//   func @f(%x)              %y = floor %x;  call @rule(%x, %y, %y);  return %y
//   func @rule(%x, %y, %dy)  %dx = multiply %dy, %x;  return %dx
//
// gives, in reverse mode,
//
//   %y = composite "hilo.custom_vjp" %x {decomposition = @f}
//   %dx = multiply %dy, %x
//
// A rule written for the other mode is linear in its derivatives, so it is transposed, by
// differentiating the rule itself in reverse mode.
#include <string.h>

#include "ir/custom_call.h"
#include "rewrite/replace.h"
#include "rewrite/rewrite.h"
#include "transform/differentiate/differentiator.h"
#include "transform/simplify/simplify.h"

// A sealed composite is a custom call to this target, which keeps the composite's attributes.
static const char kSeal[] = "hilo.sealed";

static const char *name_of(const ir_op *op) { return attrs_string(op->attrs, "name", ""); }

bool is_sealed(const ir_op *op, const char *name) {
  if (op->code != OP_CUSTOM_CALL || strcmp(call_target(op), kSeal) != 0) return false;
  return !name || !strcmp(name_of(op), name);
}

static const char *note_of(const ir_op *op, const char *name, const char *absent) {
  return attrs_string(attrs_dictionary(op->attrs, "composite_attributes"), name, absent);
}

static void check_not_refused(const ir_op *op) {
  const char *refusal = note_of(op, REFUSAL, NULL);
  if (refusal) fail_at(op->location, HILO_UNSUPPORTED, "%s", refusal);
}

static void require_tensors(const ir_op *op, ir_value *const *values, int count) {
  for (int i = 0; i < count; i++) {
    if (values[i]->type->kind == TYPE_TENSOR) continue;
    check_not_refused(op);
    fail_at(op->location, HILO_INVALID, "%s works only on tensors", name_of(op));
  }
}

static void seal(ir_builder *b, const ir_op *op, ir_value **out_results) {
  require_tensors(op, op->operands, op->operand_count);
  require_tensors(op, op->results, op->result_count);
  // A backward rule that clips is not linear, so each call must get its own cotangent, not a sum.
  ir_attrs added = ATTRS(attr_string("call_target_name", kSeal),
                         attr_bool(STAYS_IN_PLACE, !strcmp(name_of(op), CUSTOM_VJP)));
  replace_as(b, op, OP_CUSTOM_CALL, op->operands, op->operand_count,
             changed_attrs(b->arena, op->attrs, added), out_results);
}

static void unseal(ir_builder *b, const ir_op *op, ir_value **out_results) {
  ir_attrs own = attrs_without(b->arena, op->attrs, "call_target_name");
  own = attrs_without(b->arena, own, STAYS_IN_PLACE);
  replace_as(b, op, OP_COMPOSITE, op->operands, op->operand_count, own, out_results);
}

static replacement *choose_to_seal(const ir_op *op) { return is_derivative_mark(op) ? seal : NULL; }

static bool has_seal(const ir_op *op) { return is_sealed(op, NULL); }
static replacement *choose_to_unseal(const ir_op *op) { return has_seal(op) ? unseal : NULL; }

hilo_module *seal_composites(arena *owner, const hilo_module *module) {
  if (module_has_op(module, has_seal))
    fail(HILO_INVALID, "a custom call cannot be named @%s, which Hilo keeps for itself", kSeal);
  return replace_ops(owner, module, choose_to_seal);
}

hilo_module *unseal_composites(arena *owner, const hilo_module *module) {
  return replace_ops(owner, module, choose_to_unseal);
}

// In version 1, a rule computes the results too, as JAX's do, and it leaves out the derivatives of
// integers and booleans.
static bool rule_gives_results(const ir_op *op) { return attrs_int(op->attrs, "version", 0) == 1; }

// A rule takes `given` and a derivative for each of `from`. It returns `kept` and a derivative for
// each of `to`.
typedef struct custom_rule {
  const ir_function *function;
  value_list given, from, kept, to;
} custom_rule;

static value_list with_derivatives(arena *a, const ir_op *op, ir_value *const *values, int count) {
  value_list list = {0};
  for (int i = 0; i < count; i++) {
    if (rule_gives_results(op) && !dtype_is(values[i]->type->dtype, KIND_INEXACT)) continue;
    PUSH(a, list, values[i]);
  }
  return list;
}

static bool have_types_of(ir_value *const *values, int count, value_list first, value_list rest) {
  return count == first.count + rest.count && have_same_types(values, first.at, first.count) &&
         have_same_types(values + first.count, rest.at, rest.count);
}

static custom_rule find_rule(arena *a, const hilo_module *source, const ir_op *op) {
  check_not_refused(op);
  value_list operands = with_derivatives(a, op, op->operands, op->operand_count);
  value_list results = with_derivatives(a, op, op->results, op->result_count);
  bool is_forward = is_sealed(op, CUSTOM_JVP);
  custom_rule rule = {.from = is_forward ? operands : results,
                      .to = is_forward ? results : operands};
  push_values(a, &rule.given, op->operands, op->operand_count);
  push_values(a, rule_gives_results(op) ? &rule.kept : &rule.given, op->results, op->result_count);

  const char *decomposition = attrs_string(op->attrs, "decomposition", "");
  const ir_op *call = find_rule_call(module_find_function(source, decomposition)->body);
  rule.function = call ? module_callee(source, call) : NULL;
  const ir_block *body = call ? rule.function->body : NULL;
  if (!body || !have_types_of(body->arguments, body->argument_count, rule.given, rule.from) ||
      !have_types_of(body->results, body->result_count, rule.kept, rule.to)) {
    fail_at(op->location, HILO_INVALID,
            "@%s, the decomposition of a %s, must end with a call to a rule of the right type",
            decomposition, name_of(op));
  }
  return rule;
}

static ir_value **inline_rule(ir_builder *b, const hilo_module *source, const custom_rule *rule,
                              ir_value *const *arguments) {
  const hilo_module *flat = inline_calls(b->arena, source, rule->function);
  return inline_block(b, flat->functions.at[0]->body, arguments);
}

static value_list arguments_at_zero(ir_builder *b, const custom_rule *rule) {
  value_list arguments = {0};
  push_values(b->arena, &arguments, rule->given.at, rule->given.count);
  for (int i = 0; i < rule->from.count; i++) {
    PUSH(b->arena, arguments, emit_zeros(b, rule->from.at[i]->type));
  }
  return arguments;
}

// Differentiates the rule by the active ones of `from`, and applies the result. The rule is linear,
// so reverse mode gives its transpose, and forward mode gives the rule itself without the terms of
// the inactive ones.
static void apply_linearized(differentiator *d, const ir_op *op, const custom_rule *rule,
                             bool forward) {
  ir_builder *b = d->b;
  value_list arguments = arguments_at_zero(b, rule), active = {0};
  int *wrt = NEW_ARRAY(d->scratch, int, rule->from.count);
  for (int i = 0; i < rule->from.count; i++) {
    if (!is_active(d, rule->from.at[i])) continue;
    wrt[active.count] = rule->given.count + i;
    PUSH(d->scratch, active, rule->from.at[i]);
  }
  for (int i = 0; !forward && i < rule->kept.count; i++) {
    PUSH(b->arena, arguments, emit_zeros(b, rule->kept.at[i]->type));
  }
  value_list seeded = forward ? active : rule->to, found = forward ? rule->to : active;
  for (int i = 0; i < seeded.count; i++) {
    PUSH(b->arena, arguments, derivative_or_zeros(d, seeded.at[i]));
  }
  const char *function = note_of(op, "function", attrs_string(op->attrs, "decomposition", ""));
  derivation wanted = {.forward = forward,
                       .takes_cotangents = !forward,
                       .wrt = wrt,
                       .wrt_count = active.count,
                       .of_rule = arena_printf(d->scratch, "the custom rule of %s", function)};
  const hilo_module *linear = derive_function(b->arena, d->source, rule->function, wanted);
  ir_value **derivatives = inline_block(b, linear->functions.at[0]->body, arguments.at);
  if (forward) derivatives += rule->kept.count;
  for (int i = 0; i < found.count; i++) add_derivative(d, found.at[i], derivatives[i]);
}

// Whether one tangent is zero, and the rule asked (by JAX's symbolic_zeros) not to be given such
// tangents: the slope that multiplies it may be infinite.
static bool skips_a_tangent(differentiator *d, const ir_op *op, const custom_rule *rule) {
  bool lacks_one = false;
  for (int i = 0; i < rule->from.count; i++) lacks_one |= !is_active(d, rule->from.at[i]);
  return lacks_one &&
         attrs_int(attrs_dictionary(op->attrs, "composite_attributes"), "symbolic_zeros", 0);
}

void apply_custom_rule(differentiator *d, const ir_op *op, bool forward) {
  custom_rule rule = find_rule(d->scratch, d->source, op);
  bool transposes = is_sealed(op, CUSTOM_JVP) != forward;
  if (transposes || (forward && skips_a_tangent(d, op, &rule))) {
    apply_linearized(d, op, &rule, !transposes);
    return;
  }
  value_list arguments = rule.given;
  for (int i = 0; i < rule.from.count; i++) {
    PUSH(d->scratch, arguments, derivative_or_zeros(d, rule.from.at[i]));
  }
  ir_value **derivatives = inline_rule(d->b, d->source, &rule, arguments.at) + rule.kept.count;
  for (int i = 0; i < rule.to.count; i++) add_derivative(d, rule.to.at[i], derivatives[i]);
}

// The attribute that mark_replaced() sets. It stays on any copy that a tape makes of the op.
static const char kReplaced[] = "replaced by its rule";

bool mark_replaced(differentiator *d, ir_block *block) {
  bool found = false;
  for (op_walk w = {.block = block}; walk_next(&w);) {
    ir_op *op = w.op;
    if (!is_sealed(op, NULL) || !rule_gives_results(op) || !has_active_result(d, op)) continue;
    op->attrs = attrs_with(d->b->arena, op->attrs, attr_bool(kReplaced, true));
    found = true;
  }
  return found;
}

static bool replace_by_rule(ir_builder *b, const ir_op *op, ir_value **out_results) {
  if (!is_sealed(op, NULL) || !attrs_find(op->attrs, kReplaced)) return false;
  custom_rule rule = find_rule(b->arena, b->state, op);
  ir_value **results = inline_rule(b, b->state, &rule, arguments_at_zero(b, &rule).at);
  return replace_with(op, results, out_results);
}

hilo_module *replace_by_rules(arena *owner, const hilo_module *module, const hilo_module *source) {
  return rewrite_module(owner, module, replace_by_rule, (void *)source);
}

bool open_linear_calls(differentiator *d, ir_block *block) {
  bool found = false;
  for (op_walk w = {.block = block}; walk_next(&w);) {
    ir_op *op = w.op;
    if (!is_sealed(op, CUSTOM_JVP) || !rule_gives_results(op) || !has_active_result(d, op))
      continue;
    ir_attr callee = attr_symbol("callee", attrs_string(op->attrs, "decomposition", ""));
    op->code = OP_CALL;
    op->name = opcode_name(OP_CALL);
    op->attrs = attrs_with(d->b->arena, (ir_attrs){0}, callee);
    found = true;
  }
  return found;
}
