#include "compile/lower/batch_axis.h"

#include "ir/axes.h"

// One axis of one value.
typedef struct axis_node {
  struct axis_node *parent;  // in its class; NULL for the class's root
  struct axis_node *next;    // the members of a class form a ring
  struct value_axes *owner;
  bool is_mixed;  // of a root: some op is not parallel along the class
} axis_node;

typedef struct value_axes {
  const ir_type *type;
  int batch_axis;
  axis_node *nodes;
} value_axes;

struct axis_classes {
  arena *arena;
  const ir_op *loop;
  table by_id;
  LIST(value_axes *) values;
};

static value_axes *axes_of(axis_classes *c, const ir_value *value) {
  void **slot = table_slot(c->arena, &c->by_id, &value->id, sizeof value->id);
  if (*slot) return *slot;
  value_axes *v = *slot = NEW(c->arena, value_axes);
  *v = (value_axes){value->type, -1, NEW_ARRAY(c->arena, axis_node, value->type->rank)};
  for (int d = 0; d < v->type->rank; d++)
    v->nodes[d] = (axis_node){.next = &v->nodes[d], .owner = v};
  PUSH(c->arena, c->values, v);
  return v;
}

static axis_node *root_of(axis_node *node) {
  for (; node->parent; node = node->parent) {
    if (node->parent->parent) node->parent = node->parent->parent;
  }
  return node;
}

static axis_node *class_of(axis_classes *c, const ir_value *value, int64_t axis) {
  return root_of(&axes_of(c, value)->nodes[axis]);
}

static void join(axis_node *root, axis_node *other) {
  if (root == other) return;
  axis_node *next = root->next;
  root->next = other->next;
  other->next = next;
  other->parent = root;
  root->is_mixed |= other->is_mixed;
}

static bool is_splat(const ir_value *value) { return value_is_splat(value, &(scalar){0}); }

// Joins each axis of `x` with that of `y`, which has the same shape, as a carry's next value does.
static void join_all_axes(axis_classes *c, const ir_value *x, const ir_value *y) {
  if (is_splat(y)) return;
  for (int d = 0; d < x->type->rank; d++) join(class_of(c, x, d), class_of(c, y, d));
}

static void mix_axes(axis_classes *c, const ir_value *value, dims but_for) {
  for (int d = 0; d < value->type->rank && !is_splat(value); d++) {
    if (dims_find(but_for, d) < 0) class_of(c, value, d)->is_mixed = true;
  }
}

static void classify_by_axis_map(axis_classes *c, const ir_op *op) {
  const ir_value *result = op->results[0];
  if (is_splat(result)) return;
  dims parallel = NO_DIMS;
  for (int d = 0; d < result->type->rank; d++) {
    if (is_parallel_axis(op, d)) dims_push(&parallel, d);
  }
  mix_axes(c, result, parallel);
  for (int i = 1; i < op->result_count; i++) join_all_axes(c, result, op->results[i]);
  for (int k = 0; k < op->operand_count; k++) {
    if (is_splat(op->operands[k])) continue;
    dims sources = dims_take(source_axes(op, k), parallel);
    for (int i = 0; i < sources.count; i++) {
      if (sources.at[i] >= 0)
        join(class_of(c, op->operands[k], sources.at[i]), class_of(c, result, parallel.at[i]));
    }
    mix_axes(c, op->operands[k], sources);
  }
}

static void classify_control(axis_classes *c, const ir_op *op) {
  for (int i = 0; i < op->result_count; i++) {
    const ir_value *result = op->results[i];
    if (op->code == OP_WHILE) {
      join_all_axes(c, result, op->operands[i]);
      for (int r = 0; r < 2; r++) join_all_axes(c, result, op->regions[r]->arguments[i]);
    }
    for (int r = op->code == OP_WHILE; r < op->region_count; r++)
      join_all_axes(c, result, op->regions[r]->results[i]);
  }
}

static void classify_op(axis_classes *c, const ir_op *op) {
  if (op_is_control(op)) {
    classify_control(c, op);
  } else if (has_axis_map(op)) {
    classify_by_axis_map(c, op);
  } else {
    for (int k = 0; k < op->operand_count; k++) mix_axes(c, op->operands[k], NO_DIMS);
    for (int i = 0; i < op->result_count; i++) mix_axes(c, op->results[i], NO_DIMS);
  }
  for (int r = 0; r < op->region_count; r++) {
    FOR_EACH_OP (inner, op->regions[r]) classify_op(c, inner);
  }
}

axis_classes *classify_axes(arena *a, const ir_op *loop) {
  axis_classes *c = NEW(a, axis_classes);
  *c = (axis_classes){a, .loop = loop};
  classify_op(c, loop);
  // Two axes of one value in a class, as after x + transpose(x), make its indices meet.
  for (int i = 0; i < c->values.count; i++) {
    const value_axes *v = c->values.at[i];
    for (int d = 0; d < v->type->rank; d++) {
      axis_node *root = root_of(&v->nodes[d]);
      for (int e = 0; e < d; e++) root->is_mixed |= root == root_of(&v->nodes[e]);
    }
  }
  return c;
}

bool is_independent_axis(axis_classes *classes, int carry, int axis) {
  return !class_of(classes, classes->loop->results[carry], axis)->is_mixed;
}

// Adds a class to the batch, unless one of its values has a batch axis already.
static void add_to_batch(axis_node *root) {
  axis_node *node = root;
  do {
    if (node->owner->batch_axis >= 0) return;
  } while ((node = node->next) != root);
  do {
    node->owner->batch_axis = (int)(node - node->owner->nodes);
  } while ((node = node->next) != root);
}

void choose_batch_axis(axis_classes *classes, int carry, int axis) {
  const ir_value *chosen = classes->loop->results[carry];
  for (int i = 0; i < classes->values.count; i++) classes->values.at[i]->batch_axis = -1;
  add_to_batch(class_of(classes, chosen, axis));
  for (int i = 0; i < classes->values.count; i++) {
    const value_axes *v = classes->values.at[i];
    for (int d = 0; d < v->type->rank; d++) {
      axis_node *node = &v->nodes[d];
      if (!node->parent && !node->is_mixed && v->type->dims[d] == chosen->type->dims[axis])
        add_to_batch(node);
    }
  }
}

int batch_axis_of(const axis_classes *classes, const ir_value *value) {
  const value_axes *v = table_find(&classes->by_id, &value->id, sizeof value->id);
  return v ? v->batch_axis : -1;
}
