// The IR: modules of functions, of blocks, of ops in SSA form.
//
// It lives in its module's arena, and does not change once built: a pass copies functions into a
// derived module. Facts about values go in side tables, indexed by `ir_value.id`.
#ifndef HILO_IR_IR_H
#define HILO_IR_IR_H

#include <stdatomic.h>

#include "base/table.h"
#include "hilo/module.h"
#include "ir/attribute.h"
#include "ir/location.h"

// Regions, calls, types, attributes and locations each nest at most this deep.
enum { MAX_NESTING = 100 };

typedef enum ir_opcode {
#define OP(id, ...) OP_##id,
#include "ir/ops.def"
  OPCODE_COUNT
} ir_opcode;

// The traits of ops, in ir/ops.def.
enum {
  ELEMENTWISE = 1 << 0,
  COMMUTES = 1 << 1,
  EFFECTS = 1 << 2,     // it runs even if its results are unused
  NOT_RUN = 1 << 3,     // no device of Hilo's own runs it
  INTERNAL = 1 << 4,    // it is never read from a file
  COLLECTIVE = 1 << 5,  // it involves the other replicas
  SHORTHAND = 1 << 6,   // it is written out in other ops before anything runs or transforms it
  MOVES = 1 << 7,       // each element of its result is a copy of an operand's, as in concatenate
  VIEW = 1 << 8,        // it moves elements of its first operand alone, as a slice does
  TRANSCENDENTAL = 1 << 9,  // a cost analysis counts it apart from flops, as XLA's does

  // For differentiation
  LINEAR = 1 << 10,      // it is linear in its floats, as is any op that MOVES
  STEPWISE = 1 << 11,    // it is piecewise constant, as floor is
  RECOMPUTED = 1 << 12,  // reverse mode recomputes it rather than store its result
  BOUNDED = 0,           // neither of the next two
  UNBOUNDED = 1 << 13,  // it or its slope can be infinite or NaN at finite operands, as log is at 0
  STEEP = 1 << 14,      // its slope can be infinite where its value is finite, as sqrt's is at 0
};

// The cost of an elementwise op that the `normalize` pass writes in other ops.
enum { EXPANDED = 0 };

typedef struct ir_op ir_op;
typedef struct ir_block ir_block;

typedef struct ir_value {
  const ir_type *type;
  ir_op *op;        // NULL for a block's argument
  ir_block *block;  // where it is defined
  int index;        // among the op's results or the block's arguments
  int id;           // unique in its function, and below `value_count`
  const ir_location *location;
} ir_value;

typedef LIST(ir_value *) value_list;
typedef LIST(const ir_type *) type_list;

struct ir_op {
  ir_opcode code;
  const char *name;  // as in the op table, or an unknown op's own
  int operand_count, result_count, region_count;
  ir_value **operands, **results;
  ir_block **regions;
  ir_attrs attrs;
  const ir_location *location;  // or NULL
  ir_op *next;
};

// A region is one block. Its ops may use the values of the blocks around it.
struct ir_block {
  ir_block *parent;  // NULL for a function's body
  int depth;
  int argument_count, result_count;
  ir_value **arguments, **results;  // the results are the operands of its `return`
  ir_op *first, *last;
  const ir_location *return_location;
};

#define FOR_EACH_OP(op, block) for (ir_op *op = (block)->first; op; op = op->next)

typedef struct ir_function {
  const char *name;
  bool is_public;
  ir_block *body;
  ir_attrs attrs;
  const ir_attrs *argument_attrs, *result_attrs;  // one for each, or NULL
  const ir_location *location;
  int value_count;
} ir_function;

struct hilo_module {
  atomic_long references;
  arena arena;
  hilo_module *base;   // retained: a derived module shares its types, attributes and locations
  bool folds_scalars;  // it is `base` with some scalar arguments compiled in, and fixed
  const char *name;    // or NULL
  ir_attrs attrs;
  const ir_location *location;
  LIST(ir_function *) functions;
  table functions_by_name;
  LIST(const char *) declarations;  // top-level ops other than functions, such as a mesh, as text
  const char *metadata;             // what `{-# ... #-}` holds beyond constants' data, or NULL
};

// Visits each op of a block or a module, at any depth, before those in its regions:
//
//   for (op_walk w = {.block = body}; walk_next(&w);) count += w.op->code == OP_WHILE;
typedef struct op_walk {
  const ir_block *block;
  const hilo_module *module;
  ir_op *op;
  int functions_done, depth;
  struct open_op {
    ir_op *op;
    int regions_done;
  } open[MAX_NESTING + 1];
} op_walk;

bool walk_next(op_walk *w);

// An empty module, with the name, attributes and declarations of `base` unless that is NULL.
// `owner` holds the only reference: retain the module to hand it out.
hilo_module *module_new(arena *owner, const hilo_module *base);

// Fails if the name is taken.
void module_add_function(hilo_module *module, ir_function *function);

// NULL if there is none.
ir_function *module_find_function(const hilo_module *module, const char *name);

// The function `name`; for NULL, @main or else the only public one. Fails, listing the choices.
ir_function *module_entry(const hilo_module *module, const char *name);

// The function that a call ("callee") or a composite ("decomposition") runs; NULL for other ops.
// Fails if the module lacks it.
ir_function *module_callee(const hilo_module *module, const ir_op *op);

// The one function among a custom call's "called_computations"; NULL if it has none or several.
ir_function *module_called_computation(const hilo_module *module, const ir_op *op);

// OP_UNKNOWN for a name that is not in the table, or is internal.
ir_opcode opcode_named(const char *name, size_t length);
const char *opcode_name(ir_opcode code);
bool opcode_is(ir_opcode code, unsigned traits);  // whether it has any of them
int opcode_cost(ir_opcode code);                  // of an ELEMENTWISE op: see ir/ops.def

// Whether it runs code that the passes cannot see: a custom call, LAPACK, or a GPU's batched call.
bool op_calls_out(const ir_op *op);

// True for an op with the EFFECTS trait, a custom call with "has_side_effect", any call or
// composite, and an op whose regions hold one of these.
bool op_has_effects(const ir_op *op);

// Whether its regions are loops or branches, rather than functions of single elements.
static inline bool op_is_control(const ir_op *op) {
  return op->code == OP_WHILE || op->code == OP_CASE || op->code == OP_IF;
}

// Whether the op depends on nothing but its operands, and its regions hold no regions or calls.
bool is_self_contained(const ir_op *op);

// The op that defines `value`, if it has this code; else NULL.
static inline ir_op *defined_by(const ir_value *value, ir_opcode code) {
  return value->op && value->op->code == code ? value->op : NULL;
}

static inline dims value_dims(const ir_value *value) { return type_dims(value->type); }

// The number of elements along these axes together.
static inline int64_t length_along(const ir_value *value, dims axes) {
  return dims_product(dims_take(value_dims(value), axes));
}

const ir_type **ir_types_of(arena *a, ir_value *const *values, int count);
bool any_is_dynamic(ir_value *const *values, int count);
bool have_same_types(ir_value *const *x, ir_value *const *y, int count);
void push_values(arena *a, value_list *list, ir_value *const *values, int count);

// For each value, by id: how many times it is used, as an operand or as a block's result.
int *count_uses(arena *a, const ir_function *function);

// The data of a constant, which is one element if all are the same; NULL for any other value.
const hilo_tensor *value_constant(const ir_value *value);

// Whether `value` is a constant, or a broadcast of one, with all elements the same; and which.
bool value_is_splat(const ir_value *value, scalar *out_element);
// Tells the zeros apart, and is false for complex numbers.
bool is_splat_of(const ir_value *value, scalar wanted);

#endif
