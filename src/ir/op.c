// Questions about ops and values.
#include <string.h>

#include "ir/ir.h"

static const struct {
  const char *name;
  size_t length;
  unsigned traits;
} kOps[OPCODE_COUNT] = {
#define OP(id, name, operands, regions, syntax, rule, kinds, traits) \
  {name, sizeof(name) - 1, traits},
#include "ir/ops.def"
};

static const int kCosts[OPCODE_COUNT] = {
#define ELEMENT_OP(id, name, operands, syntax, rule, kinds, hazards, cost, traits) \
  [OP_##id] = (cost),
#include "ir/ops.def"
};

ir_opcode opcode_named(const char *name, size_t length) {
  for (int code = 0; code < OPCODE_COUNT; code++) {
    if (kOps[code].length == length && !(kOps[code].traits & INTERNAL) &&
        !memcmp(kOps[code].name, name, length)) {
      return (ir_opcode)code;
    }
  }
  return OP_UNKNOWN;
}

const char *opcode_name(ir_opcode code) { return kOps[code].name; }
bool opcode_is(ir_opcode code, unsigned traits) { return kOps[code].traits & traits; }
int opcode_cost(ir_opcode code) { return kCosts[code]; }

bool op_calls_out(const ir_op *op) {
  return op->code == OP_CUSTOM_CALL || op->code == OP_LAPACK || op->code == OP_HAS_ROUTINE ||
         op->code == OP_VMAP;
}

bool op_has_effects(const ir_op *op) {
  if (opcode_is(op->code, EFFECTS) || op->code == OP_CALL || op->code == OP_COMPOSITE) return true;
  if (op->code == OP_CUSTOM_CALL && attrs_int(op->attrs, "has_side_effect", 0)) return true;
  for (int r = 0; r < op->region_count; r++) {
    FOR_EACH_OP (inner, op->regions[r]) {
      if (op_has_effects(inner)) return true;
    }
  }
  return false;
}

bool walk_next(op_walk *w) {
  if (w->op) w->open[w->depth++] = (struct open_op){w->op, 0};
  w->op = w->block ? w->block->first : NULL;
  w->block = NULL;
  while (!w->op && w->depth) {
    struct open_op *top = &w->open[w->depth - 1];
    bool is_done = top->regions_done == top->op->region_count;
    w->op = is_done ? top->op->next : top->op->regions[top->regions_done++]->first;
    w->depth -= is_done;
  }
  while (!w->op && w->module && w->functions_done < w->module->functions.count) {
    w->op = w->module->functions.at[w->functions_done++]->body->first;
  }
  return w->op != NULL;
}

const ir_type **ir_types_of(arena *a, ir_value *const *values, int count) {
  const ir_type **types = NEW_ARRAY(a, const ir_type *, count);
  for (int i = 0; i < count; i++) types[i] = values[i]->type;
  return types;
}

bool have_same_types(ir_value *const *x, ir_value *const *y, int count) {
  for (int i = 0; i < count; i++) {
    if (!type_equal(x[i]->type, y[i]->type)) return false;
  }
  return true;
}

void push_values(arena *a, value_list *list, ir_value *const *values, int count) {
  for (int i = 0; i < count; i++) PUSH(a, *list, values[i]);
}

bool any_is_dynamic(ir_value *const *values, int count) {
  for (int i = 0; i < count; i++) {
    if (type_is_dynamic(values[i]->type)) return true;
  }
  return false;
}

static void count_uses_in(const ir_block *block, int *uses) {
  FOR_EACH_OP (op, block) {
    for (int k = 0; k < op->operand_count; k++) uses[op->operands[k]->id]++;
    for (int r = 0; r < op->region_count; r++) count_uses_in(op->regions[r], uses);
  }
  for (int i = 0; i < block->result_count; i++) uses[block->results[i]->id]++;
}

int *count_uses(arena *a, const ir_function *function) {
  int *uses = NEW_ARRAY(a, int, function->value_count);
  count_uses_in(function->body, uses);
  return uses;
}

const hilo_tensor *value_constant(const ir_value *value) {
  const ir_op *op = defined_by(value, OP_CONSTANT);
  const ir_attr *data = op ? attrs_find(op->attrs, "value") : NULL;
  return data && data->kind == ATTR_TENSOR ? data->tensor : NULL;
}

bool value_is_splat(const ir_value *value, scalar *out_element) {
  while (defined_by(value, OP_BROADCAST_IN_DIM)) value = value->op->operands[0];
  const hilo_tensor *data = value_constant(value);
  if (!data || data->count != 1) return false;
  *out_element = scalar_load(data->shape.dtype, data->data, 0);
  return true;
}

bool is_splat_of(const ir_value *value, scalar wanted) {
  scalar element;
  return !dtype_is(value->type->dtype, KIND_COMPLEX) && value_is_splat(value, &element) &&
         element.u == wanted.u;
}

static bool all_from(const ir_block *block, ir_value *const *values, int count) {
  for (int i = 0; i < count; i++) {
    if (values[i]->block != block) return false;
  }
  return true;
}

bool is_self_contained(const ir_op *op) {
  for (int r = 0; r < op->region_count; r++) {
    const ir_block *region = op->regions[r];
    FOR_EACH_OP (inner, region) {
      if (inner->region_count || op_calls_out(inner) ||
          opcode_is(inner->code, NOT_RUN | SHORTHAND | COLLECTIVE) ||
          !all_from(region, inner->operands, inner->operand_count)) {
        return false;
      }
    }
    if (!all_from(region, region->results, region->result_count)) return false;
  }
  return true;
}
