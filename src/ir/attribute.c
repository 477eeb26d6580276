#include "ir/attribute.h"

#include <string.h>

#include "base/attempt.h"
#include "base/table.h"

ir_attr attr_bool(const char *name, bool value) {
  return (ir_attr){.name = name, .kind = ATTR_BOOL, .integer = value};
}

ir_attr attr_int(const char *name, int64_t value) {
  return (ir_attr){.name = name, .kind = ATTR_INT, .integer = value};
}

static ir_attr attr_text(attr_kind kind, const char *name, const char *value) {
  return (ir_attr){.name = name, .kind = kind, .string = value, .count = (int64_t)strlen(value)};
}

ir_attr attr_string(const char *name, const char *value) {
  return attr_text(ATTR_STRING, name, value);
}
ir_attr attr_symbol(const char *name, const char *value) {
  return attr_text(ATTR_SYMBOL, name, value);
}
ir_attr attr_enum(const char *name, const char *value) { return attr_text(ATTR_ENUM, name, value); }

ir_attr attr_dims(arena *a, const char *name, dims values) {
  const int64_t *ints = COPY_ARRAY(a, int64_t, values.at, values.count);
  return (ir_attr){.name = name, .kind = ATTR_INTS, .ints = ints, .count = values.count};
}

ir_attr padding_attr(arena *a, dims before, dims after) {
  int64_t *pairs = NEW_ARRAY(a, int64_t, 2 * before.count);
  for (int64_t d = 0; d < before.count; d++) {
    pairs[2 * d] = before.at[d];
    pairs[2 * d + 1] = after.at[d];
  }
  return (ir_attr){"padding", ATTR_INTS, 2 * (int64_t)before.count, .ints = pairs};
}

const ir_attr *attrs_find(ir_attrs attrs, const char *name) {
  for (int i = 0; i < attrs.count; i++) {
    if (!strcmp(attrs.at[i].name, name)) return &attrs.at[i];
  }
  return NULL;
}

static const ir_attr *find_kind(ir_attrs attrs, const char *name, unsigned kinds,
                                const char *what) {
  const ir_attr *attr = attrs_find(attrs, name);
  if (attr && !(kinds >> attr->kind & 1))
    fail(HILO_INVALID, "attribute '%s' must be %s", name, what);
  return attr;
}

int64_t attrs_int(ir_attrs attrs, const char *name, int64_t absent) {
  const ir_attr *attr = find_kind(attrs, name, 1U << ATTR_INT | 1U << ATTR_BOOL, "an integer");
  return attr ? attr->integer : absent;
}

const char *attrs_string(ir_attrs attrs, const char *name, const char *absent) {
  unsigned kinds = 1U << ATTR_STRING | 1U << ATTR_SYMBOL | 1U << ATTR_ENUM;
  const ir_attr *attr = find_kind(attrs, name, kinds, "a string or a name");
  return attr ? attr->string : absent;
}

dims attrs_dims(ir_attrs attrs, const char *name) {
  const ir_attr *attr = find_kind(attrs, name, 1U << ATTR_INTS, "a list of integers");
  return attr ? dims_from(attr->ints, attr->count) : NO_DIMS;
}

ir_attrs attrs_dictionary(ir_attrs attrs, const char *name) {
  const ir_attr *attr = find_kind(attrs, name, 1U << ATTR_DICTIONARY, "a dictionary");
  return attr ? (ir_attrs){attr->items, (int)attr->count} : (ir_attrs){0};
}

typedef struct payload {
  const void *data;
  size_t size;
} payload;

static payload payload_of(const ir_attr *attr) {
  switch (attr->kind) {
    case ATTR_BOOL:
    case ATTR_INT:
    case ATTR_FLOAT: return (payload){&attr->integer, sizeof attr->integer};
    case ATTR_STRING: return (payload){attr->string, (size_t)attr->count};
    case ATTR_SYMBOL:
    case ATTR_ENUM:
    case ATTR_OPAQUE: return (payload){attr->string, strlen(attr->string)};
    case ATTR_INTS: return (payload){attr->ints, (size_t)attr->count * sizeof(int64_t)};
    case ATTR_TENSOR: return (payload){attr->tensor->data, hilo_tensor_size(attr->tensor)};
    default: return (payload){NULL, 0};
  }
}

static ir_attrs items_of(const ir_attr *attr) {
  bool nested = attr->kind == ATTR_LIST || attr->kind == ATTR_DICTIONARY;
  return nested ? (ir_attrs){attr->items, (int)attr->count} : (ir_attrs){0};
}

static bool attr_equal(const ir_attr *a, const ir_attr *b) {
  payload x = payload_of(a), y = payload_of(b);
  return a->kind == b->kind && !strcmp(a->name ? a->name : "", b->name ? b->name : "") &&
         (a->type && b->type ? type_equal(a->type, b->type) : a->type == b->type) &&
         x.size == y.size && (!x.size || x.data == y.data || !memcmp(x.data, y.data, x.size)) &&
         attrs_equal(items_of(a), items_of(b));
}

bool attrs_equal(ir_attrs a, ir_attrs b) {
  if (a.count != b.count) return false;
  for (int i = 0; i < a.count; i++) {
    if (!attr_equal(&a.at[i], &b.at[i])) return false;
  }
  return true;
}

uint64_t attrs_hash(uint64_t seed, ir_attrs attrs) {
  enum { SAMPLED_BYTES = 1024 };  // large constants are told apart by their beginnings
  for (int i = 0; i < attrs.count; i++) {
    payload p = payload_of(&attrs.at[i]);
    seed = hash_bytes(seed, p.data, p.size < SAMPLED_BYTES ? p.size : SAMPLED_BYTES);
    seed = attrs_hash(seed, items_of(&attrs.at[i]));
  }
  return seed;
}

ir_attrs attrs_without(arena *a, ir_attrs attrs, const char *name) {
  LIST(ir_attr) kept = {0};
  for (int i = 0; i < attrs.count; i++) {
    if (strcmp(attrs.at[i].name, name) != 0) PUSH(a, kept, attrs.at[i]);
  }
  return (ir_attrs){kept.at, kept.count};
}

ir_attrs changed_attrs(arena *a, ir_attrs attrs, ir_attrs changes) {
  LIST(ir_attr) all = {0};
  for (int i = 0; i < attrs.count; i++) {
    if (!attrs_find(changes, attrs.at[i].name)) PUSH(a, all, attrs.at[i]);
  }
  for (int i = 0; i < changes.count; i++) PUSH(a, all, changes.at[i]);
  return (ir_attrs){all.at, all.count};
}

ir_attrs attrs_with(arena *a, ir_attrs attrs, ir_attr added) {
  return changed_attrs(a, attrs, (ir_attrs){&added, 1});
}
