// Attributes: the constants that ops, functions and modules carry.
//
// A known op's attributes are named as its inputs are in the StableHLO specification, and are not
// nested: `#stablehlo.gather<offset_dims = [1]>` is held as the ATTR_INTS "offset_dims". Every list
// of integers or booleans that such an op defines is an ATTR_INTS, row by row if it has two
// dimensions, as "padding" does. An attribute with a default may be absent. Any other attribute is
// kept as it was written.
#ifndef HILO_IR_ATTRIBUTE_H
#define HILO_IR_ATTRIBUTE_H

#include "ir/tensor.h"
#include "ir/type.h"

typedef enum attr_kind {
  ATTR_UNIT,
  ATTR_BOOL,        // integer
  ATTR_INT,         // integer, type_name
  ATTR_FLOAT,       // real, type_name
  ATTR_STRING,      // string, count: its bytes, which may include zeros
  ATTR_SYMBOL,      // string, without the `@`
  ATTR_ENUM,        // string such as "LT"; type_name such as "comparison_direction"
  ATTR_INTS,        // ints, count, type_name
  ATTR_TENSOR,      // type; tensor, which holds just one element if all are the same
  ATTR_TYPE,        // type
  ATTR_LIST,        // items, count
  ATTR_DICTIONARY,  // items, count
  ATTR_OPAQUE,      // string: the attribute as written
} attr_kind;

typedef struct ir_attr {
  const char *name;  // NULL in a list
  attr_kind kind;
  int64_t count;
  union {
    int64_t integer;
    double real;
    const char *string;
    const int64_t *ints;
    hilo_tensor *tensor;  // held by the module's arena, and never written
    const struct ir_attr *items;
  };
  const char *type_name;  // NULL is the usual one: i64, f64, or the op's own enumeration
  const ir_type *type;
} ir_attr;

typedef struct ir_attrs {
  const ir_attr *at;
  int count;
} ir_attrs;

#define ATTRS(...) \
  ((ir_attrs){(ir_attr[]){__VA_ARGS__}, (int)(sizeof((ir_attr[]){__VA_ARGS__}) / sizeof(ir_attr))})

// Strings are borrowed, and must last as long as the module.
ir_attr attr_bool(const char *name, bool value);
ir_attr attr_int(const char *name, int64_t value);
ir_attr attr_string(const char *name, const char *value);
ir_attr attr_symbol(const char *name, const char *value);
ir_attr attr_enum(const char *name, const char *value);
ir_attr attr_dims(arena *a, const char *name, dims values);
ir_attr padding_attr(arena *a, dims before, dims after);  // the "padding" of a window

// NULL if there is none of that name.
const ir_attr *attrs_find(ir_attrs attrs, const char *name);

// These return `absent` (or no dims) if there is none of that name, and fail on one of another
// kind.
int64_t attrs_int(ir_attrs attrs, const char *name, int64_t absent);  // ATTR_INT or ATTR_BOOL
const char *attrs_string(ir_attrs attrs, const char *name, const char *absent);  // or symbol, enum
dims attrs_dims(ir_attrs attrs, const char *name);
ir_attrs attrs_dictionary(ir_attrs attrs, const char *name);

// Copies, without the attribute of a name, and with one or several added or replaced.
ir_attrs attrs_without(arena *a, ir_attrs attrs, const char *name);
ir_attrs attrs_with(arena *a, ir_attrs attrs, ir_attr added);
ir_attrs changed_attrs(arena *a, ir_attrs attrs, ir_attrs changes);

// Lists are equal if they have the same attributes in order, bit for bit. Equal lists hash alike.
bool attrs_equal(ir_attrs a, ir_attrs b);
uint64_t attrs_hash(uint64_t seed, ir_attrs attrs);

#endif
