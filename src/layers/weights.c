#include "layers/weights.h"

#include <string.h>

// The arguments of any of these functions.
typedef struct lookup {
  hilo_weights *weights;
  const char *name;
  hilo_initializer initializer;
  double scale;
  bool is_trainable;
} lookup;

hilo_weights *checked_weights(hilo_builder *b, const hilo_weights *w) {
  if (!w) fail(HILO_INVALID, "a set of weights is NULL");
  if (w->builder != b) fail(HILO_INVALID, "a set of weights is from another builder");
  return (hilo_weights *)w;
}

static void create_root(hilo_builder *b, arena *scratch, void *state) {
  (void)scratch;
  hilo_weights *root = NEW(&b->arena, hilo_weights);
  *root = (hilo_weights){.builder = b, .root = root, .prefix = ""};
  *(hilo_weights **)state = root;
}

hilo_weights *hilo_weights_create(hilo_builder *b) {
  hilo_weights *root = NULL;
  builder_attempt(b, __func__, create_root, (void *)&root);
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

static const char *full_path(hilo_builder *b, const lookup *l) {
  const char *prefix = checked_weights(b, l->weights)->prefix;
  if (!l->name) fail(HILO_INVALID, "the name is NULL");
  return arena_printf(b->scratch, "%s%s", prefix, l->name);
}

static void find_nested(hilo_builder *b, arena *scratch, void *state) {
  lookup *l = state;
  const char *prefix = arena_printf(scratch, "%s.", full_path(b, l));
  l->weights = set_of(b, l->weights->root, prefix);
}

hilo_weights *hilo_weights_nested(hilo_builder *b, hilo_weights *w, const char *name) {
  lookup l = {.weights = w, .name = name};
  return builder_attempt(b, __func__, find_nested, &l) ? l.weights : NULL;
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
  ir_value *argument =
      append_block_argument(g->function, b->ir.arena, g->region, &g->arguments, member->type);
  hilo_value inside = builder_wrap(b, argument);
  PUSH(&b->arena, g->bindings, (bound_weight){member, member->value, inside});
  member->value = inside;
}

static void bind_outermost_first(hilo_builder *b, open_gradient *g, weight *member) {
  if (!g) return;
  bind_outermost_first(b, g->outer, member);
  bind_weight(b, g, member);
}

static weight *find_weight(hilo_builder *b, const lookup *l) {
  const char *path = full_path(b, l);
  return table_find(&l->weights->root->by_path, path, strlen(path));
}

static void check_type(hilo_builder *b, const weight *found, const ir_type *type) {
  if (type_equal(found->type, type)) return;
  fail(HILO_INVALID, "the weight \"%s\" is %s, not %s", found->path,
       type_string(b->scratch, found->type), type_string(b->scratch, type));
}

static hilo_value declare(hilo_builder *b, const op_request *r) {
  const lookup *l = r->details;
  weight *found = find_weight(b, l);
  if (found) {
    check_type(b, found, builder_tensor_type(b, r->dtype, r->shape));
    return found->value;
  }
  if ((unsigned)l->initializer > HILO_INIT_GLOROT)
    fail(HILO_INVALID, "%d is not an initializer", (int)l->initializer);
  hilo_value argument = hilo_argument(b, full_path(b, l), r->dtype, r->shape);
  if (l->is_trainable) require_kind(b, argument, KIND_FLOAT, "floats");
  weight *added = add_weight(b, l->weights, l->name, argument);
  added->is_trainable = l->is_trainable;
  added->initializer = l->initializer;
  added->scale = l->scale;
  bind_outermost_first(b, l->weights->root->open, added);
  return added->value;
}

hilo_value hilo_weights_declare(hilo_builder *b, hilo_weights *w, const char *name,
                                hilo_dtype dtype, hilo_dims shape, hilo_initializer initializer,
                                double scale) {
  lookup l = {w, name, initializer, scale, .is_trainable = true};
  return BUILD(b, declare, .dtype = dtype, .shape = shape, .details = &l);
}

hilo_value hilo_weights_declare_state(hilo_builder *b, hilo_weights *w, const char *name,
                                      hilo_dtype dtype, hilo_dims shape, double initial) {
  lookup l = {w, name, HILO_INIT_CONSTANT, initial, .is_trainable = false};
  return BUILD(b, declare, .dtype = dtype, .shape = shape, .details = &l);
}

// Gets a weight's value; or, if the request has an operand, sets the weight to it.
static hilo_value exchange(hilo_builder *b, const op_request *r) {
  weight *found = find_weight(b, r->details);
  if (!found) fail(HILO_NOT_FOUND, "there is no weight \"%s\"", full_path(b, r->details));
  if (!r->count) return found->value;
  ir_value *x = builder_unwrap_like(b, r->operands[0], found->type);
  check_type(b, found, x->type);
  found->was_set = true;
  return found->value = builder_wrap(b, x);
}

hilo_value hilo_weights_get(hilo_builder *b, hilo_weights *w, const char *name) {
  return BUILD(b, exchange, .details = &(lookup){.weights = w, .name = name});
}

void hilo_weights_set(hilo_builder *b, hilo_weights *w, const char *name, hilo_value x) {
  BUILD(b, exchange, OPERANDS(x), .details = &(lookup){.weights = w, .name = name});
}

static void check_set(hilo_builder *b, arena *scratch, void *state) {
  (void)scratch;
  checked_weights(b, state);
}

const char *hilo_weights_name(hilo_builder *b, hilo_weights *w, size_t index) {
  bool exists = builder_attempt(b, __func__, check_set, w) && index < (size_t)w->members.count;
  return exists ? relative_name(w, w->members.at[index]) : NULL;
}

typedef struct ending {
  hilo_weights *weights;
  const hilo_value *results;
  size_t count;
} ending;

static void append_changed(hilo_builder *b, arena *scratch, void *state) {
  (void)scratch;
  ending *e = state;
  const hilo_weights *w = checked_weights(b, e->weights);
  hilo_value *all =
      NEW_ARRAY(&b->arena, hilo_value, builder_count(e->results, e->count) + w->members.count);
  for (size_t i = 0; i < e->count; i++) all[i] = e->results[i];
  for (int i = 0; i < w->members.count; i++) {
    const weight *member = w->members.at[i];
    if (member->was_set) all[e->count++] = hilo_named(b, member->path, member->value);
  }
  e->results = all;
}

hilo_status *hilo_weights_finish(hilo_builder *b, hilo_weights *w, const hilo_value *results,
                                 size_t count, hilo_module **out_module) {
  ending e = {w, results, count};
  builder_attempt(b, __func__, append_changed, &e);
  return hilo_builder_finish(b, e.results, e.count, out_module);
}
