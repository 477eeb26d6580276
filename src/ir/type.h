// The types of values. They never change, are shared freely, and are compared by content.
#ifndef HILO_IR_TYPE_H
#define HILO_IR_TYPE_H

#include "base/text.h"
#include "ir/dims.h"
#include "ir/dtype.h"

typedef enum type_kind { TYPE_TENSOR, TYPE_TUPLE, TYPE_TOKEN, TYPE_OPAQUE } type_kind;

typedef struct ir_type {
  type_kind kind;
  hilo_dtype dtype;  // HILO_NO_DTYPE for all but a tensor of known elements
  int rank;
  const int64_t *dims;  // HILO_DYNAMIC for `?`
  int64_t count;        // of elements; HILO_DYNAMIC if any dimension is
  // As written: a tensor's unknown element type, or the whole of an opaque type.
  const char *spelling;
  const char *encoding;  // as written after a tensor's comma, or NULL
  int member_count;      // of a tuple
  const struct ir_type *const *members;
} ir_type;

// Fails on a negative size other than HILO_DYNAMIC, and on more than MAX_ELEMENTS.
const ir_type *type_tensor(arena *a, hilo_dtype dtype, dims shape);

// A tensor with the elements of `like`, known or not.
const ir_type *type_with_shape(arena *a, const ir_type *like, dims shape);

const ir_type *type_tuple(arena *a, const ir_type *const *members, int count);
const ir_type *type_token(void);

// A tensor of known elements and size: the only kind that devices hold.
static inline bool type_is_concrete(const ir_type *t) { return t->dtype && t->count >= 0; }

static inline dims type_dims(const ir_type *t) { return dims_from(t->dims, t->rank); }

// The last axis whose size is not 1. If there is none, it is 0, or -1 for a scalar.
static inline int type_last_long_axis(const ir_type *t) {
  int axis = t->rank - 1;
  while (axis > 0 && t->dims[axis] == 1) axis--;
  return axis;
}
static inline hilo_shape type_shape(const ir_type *t) {
  return (hilo_shape){t->dtype, t->rank, t->dims};
}
static inline int64_t type_bytes(const ir_type *t) { return t->count * dtype_of(t->dtype)->size; }

// Whether it, or any member of a tuple, has a `?`.
bool type_is_dynamic(const ir_type *t);

bool type_equal(const ir_type *a, const ir_type *b);

// Equal, except that `?` matches any size and encodings are ignored.
bool type_compatible(const ir_type *a, const ir_type *b);

// StableHLO's spelling.
void type_print(text *out, const ir_type *t);
const char *type_string(arena *a, const ir_type *t);

#endif
