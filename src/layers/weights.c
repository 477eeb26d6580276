#include "layers/weights.h"

#include <string.h>

#include "rewrite/edit.h"

hilo_weights *checked_weights(hilo_builder *b, const hilo_weights *w) {
  if (!w) fail(HILO_INVALID, "a set of weights is NULL");
  if (w->builder != b) fail(HILO_INVALID, "a set of weights is from another builder");
  return (hilo_weights *)w;
}

static hilo_value create_root(hilo_builder *b, const op_request *r) {
  hilo_weights *root = NEW(&b->arena, hilo_weights);
  *root = (hilo_weights){.builder = b, .root = root, .prefix = ""};
  *(hilo_weights **)r->out = root;
  return kNothing;
}

hilo_weights *hilo_weights_create(hilo_builder *b) {
  hilo_weights *root = NULL;
  BUILD(b, create_root, .out = (void *)&root);
  return root;
}

// The nested set "a.b", for the path "a.b.c" or "a.b.". Sets are made as needed.
static hilo_weights *set_of(hilo_builder *b, hilo_weights *w, const char *path) {
  for (const char *dot; (dot = strchr(path, '.')); path = dot + 1) {
    int length = (int)(dot - path);
    void **slot = table_slot(&b->arena, &w->sets, path, (size_t)length);
    if (!*slot) {
      hilo_weights nested = {.builder = b, .root = w->root, .parent = w};
      nested.prefix = arena_printf(&b->arena, "%s%.*s.", w->prefix, length, path);
      *slot = COPY_ARRAY(&b->arena, hilo_weights, &nested, 1);
    }
    w = *slot;
  }
  return w;
}

static const char *full_path(hilo_builder *b, const hilo_weights *w, const char *name) {
  const char *prefix = checked_weights(b, w)->prefix;
  if (!name) fail(HILO_INVALID, "the name is NULL");
  return arena_printf(b->scratch, "%s%s", prefix, name);
}

static hilo_value find_nested(hilo_builder *b, const op_request *r) {
  const hilo_weights *w = r->details;
  const char *prefix = arena_printf(b->scratch, "%s.", full_path(b, w, r->name));
  *(hilo_weights **)r->out = set_of(b, w->root, prefix);
  return kNothing;
}

hilo_weights *hilo_weights_nested(hilo_builder *b, hilo_weights *w, const char *name) {
  hilo_weights *nested = NULL;
  BUILD(b, find_nested, .details = w, .name = name, .out = (void *)&nested);
  return nested;
}

weight *add_weight(hilo_builder *b, hilo_weights *w, const char *name, hilo_value x) {
  weight *added = NEW(&b->arena, weight);
  *added = (weight){.path = arena_printf(&b->arena, "%s%s", w->prefix, name),
                    .home = set_of(b, w, name),
                    .type = builder_type(b, x),
                    .value = x};
  *table_slot(&b->arena, &w->root->by_path, added->path, strlen(added->path)) = added;
  for (hilo_weights *set = added->home; set; set = set->parent)
    PUSH(&b->arena, set->members, added);
  return added;
}

const char *relative_name(const hilo_weights *w, const weight *member) {
  return member->path + strlen(w->prefix);
}

void bind_weight(hilo_builder *b, open_gradient *g, weight *member) {
  const hilo_weights *set = member->home;
  while (set && set != g->weights) set = set->parent;
  if (!set || !member->is_trainable) return;
  hilo_value inside = builder_wrap(b, add_argument(g->editor, g->region, member->type));
  PUSH(&b->arena, g->bindings, (bound_weight){member, member->value, inside});
  member->value = inside;
}

static void bind_outermost_first(hilo_builder *b, open_gradient *g, weight *member) {
  if (!g) return;
  bind_outermost_first(b, g->outer, member);
  bind_weight(b, g, member);
}

static weight *find_weight(hilo_builder *b, const hilo_weights *w, const char *name) {
  const char *path = full_path(b, w, name);
  return table_find(&w->root->by_path, path, strlen(path));
}

static void check_type(hilo_builder *b, const weight *found, const ir_type *type) {
  if (type_equal(found->type, type)) return;
  fail(HILO_INVALID, "the weight \"%s\" is %s, not %s", found->path,
       type_string(b->scratch, found->type), type_string(b->scratch, type));
}

typedef struct declaration {
  hilo_weights *weights;
  hilo_initializer initializer;
  double scale;
  bool is_trainable;
} declaration;

static hilo_value declare(hilo_builder *b, const op_request *r) {
  const declaration *d = r->details;
  weight *found = find_weight(b, d->weights, r->name);
  if (found) {
    check_type(b, found, builder_tensor_type(b, r->dtype, r->shape));
    return found->value;
  }
  if ((unsigned)d->initializer > HILO_INIT_GLOROT)
    fail(HILO_INVALID, "%d is not an initializer", (int)d->initializer);
  hilo_value argument = hilo_argument(b, full_path(b, d->weights, r->name), r->dtype, r->shape);
  if (d->is_trainable) require_kind(b, argument, KIND_FLOAT, "floats");
  weight *added = add_weight(b, d->weights, r->name, argument);
  added->is_trainable = d->is_trainable;
  added->initializer = d->initializer;
  added->scale = d->scale;
  bind_outermost_first(b, d->weights->root->open, added);
  return added->value;
}

hilo_value hilo_weights_declare(hilo_builder *b, hilo_weights *w, const char *name,
                                hilo_dtype dtype, hilo_dims shape, hilo_initializer initializer,
                                double scale) {
  declaration d = {w, initializer, scale, .is_trainable = true};
  return BUILD(b, declare, .dtype = dtype, .shape = shape, .name = name, .details = &d);
}

hilo_value hilo_weights_declare_state(hilo_builder *b, hilo_weights *w, const char *name,
                                      hilo_dtype dtype, hilo_dims shape, double initial) {
  declaration d = {w, HILO_INIT_CONSTANT, initial, .is_trainable = false};
  return BUILD(b, declare, .dtype = dtype, .shape = shape, .name = name, .details = &d);
}

// Gets a weight's value; or, if the request has an operand, sets the weight to it.
static hilo_value exchange(hilo_builder *b, const op_request *r) {
  weight *found = find_weight(b, r->details, r->name);
  if (!found) fail(HILO_NOT_FOUND, "there is no weight \"%s\"", full_path(b, r->details, r->name));
  if (!r->count) return found->value;
  ir_value *x = builder_unwrap_like(b, r->operands[0], found->type);
  check_type(b, found, x->type);
  found->was_set = true;
  return found->value = builder_wrap(b, x);
}

hilo_value hilo_weights_get(hilo_builder *b, hilo_weights *w, const char *name) {
  return BUILD(b, exchange, .details = w, .name = name);
}

void hilo_weights_set(hilo_builder *b, hilo_weights *w, const char *name, hilo_value x) {
  BUILD(b, exchange, OPERANDS(x), .details = w, .name = name);
}

static hilo_value check_set(hilo_builder *b, const op_request *r) {
  checked_weights(b, r->details);
  return kNothing;
}

const char *hilo_weights_name(hilo_builder *b, hilo_weights *w, size_t index) {
  BUILD(b, check_set, .details = w);
  bool exists = hilo_builder_ok(b) && index < (size_t)w->members.count;
  return exists ? relative_name(w, w->members.at[index]) : NULL;
}

typedef LIST(hilo_value) result_list;

// The request's arguments, and then each weight that was set.
static hilo_value list_results(hilo_builder *b, const op_request *r) {
  const hilo_weights *w = checked_weights(b, r->details);
  result_list *all = r->out;
  for (size_t i = 0; i < r->argument_count; i++) PUSH(&b->arena, *all, r->arguments[i]);
  for (int i = 0; i < w->members.count; i++) {
    const weight *member = w->members.at[i];
    if (member->was_set) PUSH(&b->arena, *all, hilo_named(b, member->path, member->value));
  }
  return kNothing;
}

hilo_status *hilo_weights_finish(hilo_builder *b, hilo_weights *w, const hilo_value *results,
                                 size_t count, hilo_module **out_module) {
  result_list all = {0};
  BUILD(b, list_results, .details = w, ARGUMENTS(results, count), .out = &all);
  return hilo_builder_finish(b, all.at, (size_t)all.count, out_module);
}
