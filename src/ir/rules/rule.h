// What the type rules share. A rule checks an op, and yields the type of each result in turn.
//
// Sizes may be `?` and elements unknown: a check passes unless it is sure to fail. Before a rule
// runs, the counts and the kind of elements that the op table gives have been checked.
#ifndef HILO_IR_RULES_RULE_H
#define HILO_IR_RULES_RULE_H

#include <inttypes.h>

#include "ir/geometry.h"
#include "ir/rules/verify.h"

typedef struct checker {
  arena *arena;
  const ir_op *op;
  ir_types declared;
  int yielded;
  bool to_run;
  LIST(const ir_type *) inferred;  // filled only if nothing is declared
} checker;

typedef void type_rule(checker *c);

// Every rule that the op table names, once for each op that uses it.
#define OP(id, name, operands, regions, syntax, rule, kinds, traits) type_rule rule_##rule;
#include "ir/ops.def"

// Checks a finished op again, if its rule has a REQUIRE_TO_RUN.
void check_op_runs(arena *a, const ir_op *op);

// Fails with the op's name, its operands' types and this cause.
_Noreturn void refuse(const checker *c, const char *format, ...) PRINTF_LIKE(2);

#define REQUIRE(c, condition, ...) ((condition) ? (void)0 : refuse(c, __VA_ARGS__))

// For a constraint that the specification has but MLIR's verifier does not enforce. Files may break
// it, so it is checked only before the op runs.
#define REQUIRE_TO_RUN(c, condition, ...) REQUIRE(c, !(c)->to_run || (condition), __VA_ARGS__)

static inline const ir_type *operand(const checker *c, int index) {
  return c->op->operands[index]->type;
}

static inline bool sizes_agree(int64_t a, int64_t b) {
  return a == b || a == HILO_DYNAMIC || b == HILO_DYNAMIC;
}

static inline bool size_fits(int64_t part, int64_t whole) {
  return whole == HILO_DYNAMIC || part <= whole;
}

static inline bool elements_are(const ir_type *t, unsigned kinds) {
  return !t->dtype || dtype_is(t->dtype, kinds);
}

static inline bool is_scalar(const ir_type *t) { return t->kind == TYPE_TENSOR && !t->rank; }

static inline bool is_scalar_of(const ir_type *t, hilo_dtype dtype) {
  return !t->rank && t->dtype == dtype;
}

// A scalar type that lasts until the end of the enclosing block.
#define ELEMENTS(element_type) (&(ir_type){.dtype = (element_type)})

bool elements_agree(const ir_type *a, const ir_type *b);
bool shapes_agree(const ir_type *a, const ir_type *b);
bool types_agree(const ir_type *a, const ir_type *b);

// Results.
void yield(checker *c, const ir_type *type);
void yield_tensor(checker *c, const ir_type *elements, const int64_t *shape, int rank);
const ir_type *yield_declared(checker *c);  // the one result, a tensor, which cannot be inferred

// Attributes. All but the optional ones must be there.
const ir_attr *optional_attr(const checker *c, const char *name, attr_kind kind);
const ir_attr *read_attr(const checker *c, const char *name, attr_kind kind);
int64_t read_int(const checker *c, const char *name, int64_t least, int64_t most);
int64_t optional_int(const checker *c, const char *name, int64_t least, int64_t most,
                     int64_t absent);
int read_enum(const checker *c, const char *name, const char *const *choices);  // ends with NULL

// `count` integers, from `least` to MAX_ELEMENTS.
const int64_t *read_ints(const checker *c, const char *name, int count, int64_t least);

// Distinct axes of a tensor of this rank; none if the attribute is absent.
dims read_axes(const checker *c, const char *name, int rank);

// The type of the attribute "value"; NULL if that could not be read and is kept as written.
const ir_type *read_literal_type(const checker *c);

void check_disjoint(const checker *c, const char *name, dims axes, const char *other_name,
                    dims other_axes);

// The length of `size` elements with `step - 1` holes between neighbours.
int64_t dilated_size(const checker *c, int64_t size, int64_t step);

// Multiplies `*volume`, which starts at 1, by `extent`, and fails if it grows too large. With
// strides and padding, indices range over a box larger than any tensor, and offsets into that box
// must not overflow.
void extend_reach(const checker *c, int64_t *volume, int64_t extent);

// Checks the attributes that window_of() reads, and counts the windows along each of `extents`.
dims count_windows(const checker *c, dims extents);

// Checks that a region takes two scalars for each of the first `count` operands and combines them,
// in the operand's element type or a wider one of its kind.
void check_combiner(const checker *c, const ir_block *region, int count);

// Checks that the `count` operands from `first` on have one shape.
void check_same_shapes(const checker *c, int first, int count);

#endif
