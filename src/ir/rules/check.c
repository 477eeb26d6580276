// Running an op's rule, and the checks that rules are made of.
#include <string.h>

#include "base/integers.h"
#include "ir/rules/rule.h"

enum { ANY = -1, MOST_OPERANDS_SHOWN = 6 };

static const struct {
  int operand_count, region_count;
  type_rule *rule;
  unsigned kinds;
} kRules[OPCODE_COUNT] = {
#define OP(id, name, operands, regions, syntax, rule, kinds, traits) \
  {operands, regions, rule_##rule, KIND_##kinds},
#include "ir/ops.def"
};

void refuse(const checker *c, const char *format, ...) {
  text message = {.arena = c->arena};
  text_put(&message, c->op->name);
  for (int i = 0; i < c->op->operand_count && i < MOST_OPERANDS_SHOWN; i++) {
    text_put(&message, i ? ", " : " of ");
    type_print(&message, operand(c, i));
  }
  text_put(&message, c->op->operand_count > MOST_OPERANDS_SHOWN ? ", ...: " : ": ");
  va_list arguments;
  va_start(arguments, format);
  text_vprintf(&message, format, arguments);
  va_end(arguments);
  fail_at(c->op->location, HILO_INVALID, "%s", message.data);
}

// A dialect's element types, such as quantized ones, have rules of their own.
static bool has_dialect_elements(const ir_type *t) { return !t->dtype && t->spelling[0] == '!'; }

bool elements_agree(const ir_type *a, const ir_type *b) {
  if (has_dialect_elements(a) || has_dialect_elements(b)) return true;
  return a->dtype == b->dtype && (a->dtype || !strcmp(a->spelling, b->spelling));
}

bool shapes_agree(const ir_type *a, const ir_type *b) {
  if (a->rank != b->rank) return false;
  for (int d = 0; d < a->rank; d++) {
    if (!sizes_agree(a->dims[d], b->dims[d])) return false;
  }
  return true;
}

bool types_agree(const ir_type *a, const ir_type *b) {
  if (a == b) return true;
  if (a->kind != TYPE_TENSOR || b->kind != TYPE_TENSOR) return type_compatible(a, b);
  return elements_agree(a, b) && shapes_agree(a, b);
}

void check_same_shapes(const checker *c, int first, int count) {
  for (int i = first + 1; i < first + count; i++) {
    REQUIRE(c, shapes_agree(operand(c, first), operand(c, i)),
            "operands %d and %d must have the same shape", first, i);
  }
}

static void match_declared(checker *c, const ir_type *type) {
  int index = c->yielded++;
  if (index >= c->declared.count) return;  // check_op() reports the count
  REQUIRE(c, types_agree(c->declared.at[index], type), "result %d must be %s, not %s", index,
          type_string(c->arena, type), type_string(c->arena, c->declared.at[index]));
}

void yield(checker *c, const ir_type *type) {
  if (c->declared.at) {
    match_declared(c, type);
  } else {
    PUSH(c->arena, c->inferred, type);
  }
}

void yield_tensor(checker *c, const ir_type *elements, const int64_t *shape, int rank) {
  ir_type type = {
      .dtype = elements->dtype, .spelling = elements->spelling, .rank = rank, .dims = shape};
  if (c->declared.at) {
    match_declared(c, &type);
  } else {
    yield(c, type_with_shape(c->arena, &type, type_dims(&type)));
  }
}

const ir_type *yield_declared(checker *c) {
  REQUIRE(c, c->declared.at && c->declared.count == 1, "it needs the type of its one result");
  c->yielded++;
  return c->declared.at[0];
}

void rule_declared(checker *c) { c->yielded = c->declared.count; }

const ir_attr *optional_attr(const checker *c, const char *name, attr_kind kind) {
  static const char *const kKindNames[ATTR_OPAQUE + 1] = {
      [ATTR_BOOL] = "true or false", [ATTR_INT] = "an integer",
      [ATTR_FLOAT] = "a float",      [ATTR_STRING] = "a string",
      [ATTR_ENUM] = "an enumerator", [ATTR_INTS] = "a list of integers",
      [ATTR_TENSOR] = "a tensor",
  };
  const ir_attr *attr = attrs_find(c->op->attrs, name);
  REQUIRE(c, !attr || attr->kind == kind, "'%s' must be %s", name, kKindNames[kind]);
  return attr;
}

const ir_attr *read_attr(const checker *c, const char *name, attr_kind kind) {
  const ir_attr *attr = optional_attr(c, name, kind);
  REQUIRE(c, attr, "the attribute '%s' is missing", name);
  return attr;
}

static int64_t in_range(const checker *c, const char *name, int64_t value, int64_t least,
                        int64_t most) {
  REQUIRE(c, value >= least, "'%s' holds %" PRId64 ", but must be at least %" PRId64, name, value,
          least);
  REQUIRE(c, value <= most, "'%s' holds %" PRId64 ", but must be at most %" PRId64, name, value,
          most);
  return value;
}

int64_t read_int(const checker *c, const char *name, int64_t least, int64_t most) {
  return in_range(c, name, read_attr(c, name, ATTR_INT)->integer, least, most);
}

int64_t optional_int(const checker *c, const char *name, int64_t least, int64_t most,
                     int64_t absent) {
  const ir_attr *attr = optional_attr(c, name, ATTR_INT);
  return in_range(c, name, attr ? attr->integer : absent, least, most);
}

int read_enum(const checker *c, const char *name, const char *const *choices) {
  const char *value = read_attr(c, name, ATTR_ENUM)->string;
  for (int i = 0; choices[i]; i++) {
    if (!strcmp(choices[i], value)) return i;
  }
  refuse(c, "'%s' cannot be %s", name, value);
}

const int64_t *read_ints(const checker *c, const char *name, int count, int64_t least) {
  const ir_attr *attr = (count ? read_attr : optional_attr)(c, name, ATTR_INTS);
  if (!attr) return NULL;
  REQUIRE(c, attr->count == count, "'%s' must have length %d, not %" PRId64, name, count,
          attr->count);
  for (int i = 0; i < count; i++) in_range(c, name, attr->ints[i], least, MAX_ELEMENTS);
  return attr->ints;
}

dims read_axes(const checker *c, const char *name, int rank) {
  const ir_attr *attr = optional_attr(c, name, ATTR_INTS);
  dims axes = NO_DIMS;
  for (int64_t i = 0; attr && i < attr->count; i++) {
    int64_t axis = in_range(c, name, attr->ints[i], 0, rank - 1);
    REQUIRE(c, dims_find(axes, axis) < 0, "'%s' holds %" PRId64 " twice", name, axis);
    dims_push(&axes, axis);
  }
  return axes;
}

const ir_type *read_literal_type(const checker *c) {
  const ir_attr *value = attrs_find(c->op->attrs, "value");
  if (value && value->kind == ATTR_OPAQUE) return NULL;
  value = read_attr(c, "value", ATTR_TENSOR);
  const hilo_tensor *data = value->tensor;
  REQUIRE(c,
          type_is_concrete(value->type) && data->shape.dtype == value->type->dtype &&
              (data->count == 1 || data->count == value->type->count),
          "the data does not fill %s", type_string(c->arena, value->type));
  return value->type;
}

void check_disjoint(const checker *c, const char *name, dims axes, const char *other_name,
                    dims other_axes) {
  for (int i = 0; i < axes.count; i++) {
    REQUIRE(c, dims_find(other_axes, axes.at[i]) < 0, "'%s' and '%s' both hold %" PRId64, name,
            other_name, axes.at[i]);
  }
}

int64_t dilated_size(const checker *c, int64_t size, int64_t step) {
  if (size <= 1) return size;
  REQUIRE(c, step <= MAX_ELEMENTS / (size - 1), "a dilated dimension is longer than 2^48");
  return (size - 1) * step + 1;
}

void extend_reach(const checker *c, int64_t *volume, int64_t extent) {
  extent = max_i64(extent, 1);
  REQUIRE(c, extent <= ((int64_t)1 << 60) / *volume,
          "its strides, windows or padding span more than 2^60 elements");
  *volume *= extent;
}

static bool takes_any_type(type_rule *rule) {
  return rule == rule_declared || rule == rule_custom_call || rule == rule_identity ||
         rule == rule_while || rule == rule_if || rule == rule_case || rule == rule_tuple ||
         rule == rule_get_tuple_element || rule == rule_token || rule == rule_manual_computation;
}

// False for a type that Hilo cannot see into, such as an unranked tensor.
static bool check_tensor(const checker *c, const ir_type *t) {
  REQUIRE(c, t->kind == TYPE_TENSOR || t->kind == TYPE_OPAQUE, "it works on tensors, not %s",
          type_string(c->arena, t));
  return t->kind == TYPE_TENSOR;
}

static type_rule *choose_rule(const checker *c) {
  type_rule *rule = kRules[c->op->code].rule;
  if (takes_any_type(rule)) return rule;
  bool known = true;
  for (int i = 0; i < c->op->operand_count; i++) known &= check_tensor(c, operand(c, i));
  for (int i = 0; i < c->declared.count; i++) known &= check_tensor(c, c->declared.at[i]);
  if (!known) return rule_declared;
  REQUIRE(c, !c->op->operand_count || elements_are(operand(c, 0), kRules[c->op->code].kinds),
          "it is not defined for %s", hilo_dtype_name(operand(c, 0)->dtype));
  return rule;
}

static void check_count(const checker *c, const char *what, int expected, int actual) {
  REQUIRE(c, expected == ANY || expected == actual, "it must have %d %s%s, not %d", expected, what,
          expected == 1 ? "" : "s", actual);
}

ir_types check_op(arena *a, const ir_op *op, ir_types declared) {
  checker c = {.arena = a, .op = op, .declared = declared.at ? declared : (ir_types){0}};
  if (op->code == OP_DOT_GENERAL && op->operand_count > 2) {
    fail_at(op->location, HILO_UNSUPPORTED, "%s with block scaling or sparsity is not supported",
            op->name);
  }
  check_count(&c, "operand", kRules[op->code].operand_count, op->operand_count);
  check_count(&c, "region", kRules[op->code].region_count, op->region_count);
  choose_rule (&c)(&c);
  if (!declared.at) return (ir_types){c.inferred.at, c.inferred.count};
  check_count(&c, "result", c.yielded, declared.count);
  return declared;
}

void check_op_runs(arena *a, const ir_op *op) {
  if (op->code != OP_COMPARE && op->code != OP_RNG_BIT_GENERATOR) return;
  ir_types results = {ir_types_of(a, op->results, op->result_count), op->result_count};
  checker c = {.arena = a, .op = op, .declared = results, .to_run = true};
  choose_rule (&c)(&c);
}
