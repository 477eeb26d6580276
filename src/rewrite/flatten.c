#include "rewrite/flatten.h"

#include "rewrite/formula.h"
#include "rewrite/functions.h"
#include "rewrite/rewrite.h"

static bool is_compound(const ir_type *type, compound kind) {
  return kind == COMPOUND_TUPLE ? type->kind == TYPE_TUPLE || type->kind == TYPE_TOKEN
                                : dtype_is(type->dtype, KIND_COMPLEX);
}

bool op_touches(const ir_op *op, compound kind) {
  for (int i = 0; i < op->operand_count; i++) {
    if (is_compound(op->operands[i]->type, kind)) return true;
  }
  for (int i = 0; i < op->result_count; i++) {
    if (is_compound(op->results[i]->type, kind)) return true;
  }
  return false;
}

static void push_member_types(arena *a, compound kind, const ir_type *type, type_list *list) {
  if (!is_compound(type, kind)) {
    PUSH(a, *list, type);
  } else if (kind == COMPOUND_COMPLEX) {
    const ir_type *part = type_tensor(a, dtype_of(type->dtype)->part, type_dims(type));
    PUSH(a, *list, part);
    PUSH(a, *list, part);
  } else {
    for (int i = 0; i < type->member_count; i++) push_member_types(a, kind, type->members[i], list);
  }
}

static type_list member_types(arena *a, compound kind, ir_value *const *values, int count) {
  type_list list = {0};
  for (int i = 0; i < count; i++) push_member_types(a, kind, values[i]->type, &list);
  return list;
}

ir_value *emit_member(ir_builder *b, ir_value *tuple, int index) {
  ir_attrs attrs = ATTRS({.name = "index", .kind = ATTR_INT, .integer = index, .type_name = "i32"});
  return emit_op(b, OP_GET_TUPLE_ELEMENT, &tuple, 1, attrs, NULL);
}

ir_value *emit_placeholder(ir_builder *b, const ir_type *type) {
  if (!is_compound(type, COMPOUND_TUPLE)) return emit_zeros(b, type);
  ir_value **members = NEW_ARRAY(b->arena, ir_value *, type->member_count);
  for (int i = 0; i < type->member_count; i++) members[i] = emit_placeholder(b, type->members[i]);
  return emit_op(b, type->kind == TYPE_TOKEN ? OP_CREATE_TOKEN : OP_TUPLE, members,
                 type->member_count, (ir_attrs){0}, type);
}

static void push_members(ir_builder *b, compound kind, ir_value *value, value_list *list) {
  if (!is_compound(value->type, kind)) {
    PUSH(b->arena, *list, value);
  } else if (kind == COMPOUND_COMPLEX) {
    pair z = pair_of(b, value);
    PUSH(b->arena, *list, z.re.value);
    PUSH(b->arena, *list, z.im.value);
  } else {
    for (int i = 0; i < value->type->member_count; i++) {
      push_members(b, kind, emit_member(b, value, i), list);
    }
  }
}

static value_list take_apart(ir_builder *b, compound kind, ir_value *const *values, int count) {
  value_list list = {0};
  for (int i = 0; i < count; i++) push_members(b, kind, values[i], &list);
  return list;
}

// A value of `type`, from the members at `*next`, which moves past them.
static ir_value *put_together(ir_builder *b, compound kind, const ir_type *type, ir_value ***next) {
  if (!is_compound(type, kind)) return *(*next)++;
  if (kind == COMPOUND_COMPLEX) {
    *next += 2;
    return emit_binary(b, OP_COMPLEX, (*next)[-2], (*next)[-1]);
  }
  ir_value **members = NEW_ARRAY(b->arena, ir_value *, type->member_count);
  for (int i = 0; i < type->member_count; i++) {
    members[i] = put_together(b, kind, type->members[i], next);
  }
  return emit_op(b, type->kind == TYPE_TOKEN ? OP_CREATE_TOKEN : OP_TUPLE, members,
                 type->member_count, (ir_attrs){0}, type);
}

// A comparator takes the two sides of each operand in turn, so two complex numbers arrive as
// (re, re, im, im). Returns its arguments in the order (re, im, re, im) of other regions.
static ir_value **group_by_side(arena *a, const ir_op *sort, const ir_block *comparator) {
  ir_value **grouped = COPY_ARRAY(a, ir_value *, comparator->arguments, comparator->argument_count);
  for (int i = 0, first = 0; i < sort->operand_count; i++, first += 2) {
    if (!is_compound(sort->operands[i]->type, COMPOUND_COMPLEX)) continue;
    grouped[first + 1] = comparator->arguments[first + 2];
    grouped[first + 2] = comparator->arguments[first + 1];
    first += 2;
  }
  return grouped;
}

// Fills and ends the open block with a copy of `block`, whose arguments have these members.
static ir_block *fill_flat_block(ir_builder *b, compound kind, const ir_block *block,
                                 ir_value **members) {
  ir_value **arguments = NEW_ARRAY(b->arena, ir_value *, block->argument_count);
  for (int i = 0; i < block->argument_count; i++) {
    arguments[i] = put_together(b, kind, block->arguments[i]->type, &members);
    if (!block->parent) arguments[i]->location = block->arguments[i]->location;  // which names it
  }
  value_list results = take_apart(b, kind, inline_block(b, block, arguments), block->result_count);
  return ir_end_block(b, results.at, results.count);
}

static ir_block *flatten_region(ir_builder *b, compound kind, const ir_op *op,
                                const ir_block *region) {
  type_list types = member_types(b->arena, kind, region->arguments, region->argument_count);
  ir_block *flat = ir_begin_block(b, types.at, types.count);
  return fill_flat_block(b, kind, region,
                         op->code == OP_SORT ? group_by_side(b->arena, op, flat) : flat->arguments);
}

static void flatten_op(ir_builder *b, const ir_op *op, compound kind, ir_value **out_results) {
  value_list operands = take_apart(b, kind, op->operands, op->operand_count);
  type_list types = member_types(b->arena, kind, op->results, op->result_count);
  ir_block **regions = NEW_ARRAY(b->arena, ir_block *, op->region_count);
  for (int r = 0; r < op->region_count; r++)
    regions[r] = flatten_region(b, kind, op, op->regions[r]);

  ir_draft draft = ir_draft_of(b->arena, op);
  draft.operands = operands.at;
  draft.operand_count = operands.count;
  draft.regions = regions;
  if (types.count) draft.result_types = types.at;  // NULL would ask for them to be inferred
  draft.result_count = types.count;
  ir_value **next = ir_append(b, &draft);
  for (int i = 0; i < op->result_count; i++) {
    out_results[i] = put_together(b, kind, op->results[i]->type, &next);
  }
}

void pass_tuple_members(ir_builder *b, const ir_op *op, ir_value **out_results) {
  flatten_op(b, op, COMPOUND_TUPLE, out_results);
}

void pass_complex_parts(ir_builder *b, const ir_op *op, ir_value **out_results) {
  flatten_op(b, op, COMPOUND_COMPLEX, out_results);
}

// A value that is not taken apart keeps its attributes.
static const ir_attrs *member_attrs(arena *a, ir_value *const *values, int count,
                                    const ir_attrs *attrs) {
  LIST(ir_attrs) list = {0};
  for (int i = 0; attrs && i < count; i++) {
    for (int n = member_types(a, COMPOUND_TUPLE, values + i, 1).count; n; n--) {
      PUSH(a, list, is_compound(values[i]->type, COMPOUND_TUPLE) ? (ir_attrs){0} : attrs[i]);
    }
  }
  return list.at;
}

const hilo_module *flatten_entry(arena *owner, const hilo_module *module,
                                 const ir_function **entry) {
  const ir_function *old = *entry;
  const ir_block *body = old->body;
  ir_op signature = {.operands = body->arguments,
                     .operand_count = body->argument_count,
                     .results = body->results,
                     .result_count = body->result_count};
  if (!op_touches(&signature, COMPOUND_TUPLE)) return module;
  hilo_module *flat = module_without(owner, module, old);
  arena *a = &flat->arena;
  type_list types = member_types(a, COMPOUND_TUPLE, body->arguments, body->argument_count);
  ir_builder b = ir_begin_function(flat, old->name, old->is_public, types.at, types.count);
  fill_flat_block(&b, COMPOUND_TUPLE, body, b.block->arguments);
  b.function->attrs = old->attrs;
  b.function->location = old->location;
  b.function->argument_attrs =
      member_attrs(a, body->arguments, body->argument_count, old->argument_attrs);
  b.function->result_attrs = member_attrs(a, body->results, body->result_count, old->result_attrs);
  *entry = b.function;
  return flat;
}
