// Reading the ops of MLIR's arith, math, tensor and shape dialects, with which torch-mlir and
// TensorFlow compute sizes. They are kept as unknown ops, to which specializing gives a meaning.
#include <string.h>

#include "formats/programs/text/parser.h"
#include "ir/shape_ops.h"

// constant ::= dictionary? attribute
static const ir_type *parse_constant(parser *p, op_text *op) {
  parse_dictionary(p, op->code, &op->attrs);
  const char *start = p->at;
  ir_attr value = parse_attribute(p);
  value.name = "value";
  PUSH(p->temporary, op->attrs, value);
  if (value.kind == ATTR_BOOL) return opaque_type(p, "i1");
  if (value.kind == ATTR_INT) return opaque_type(p, value.type_name ? value.type_name : "i64");
  if (value.kind == ATTR_FLOAT) return opaque_type(p, value.type_name ? value.type_name : "f64");
  if (!value.type && strstr(value.kind == ATTR_OPAQUE ? value.string : "", "index")) {
    return opaque_type(p, "index");
  }
  if (!value.type) scan_fail(p, start, "expected a constant such as 1 : index");
  return value.type;
}

// Takes one of some words, which end with NULL, and returns its index; -1 if none is there.
static int take_word(parser *p, const char *const *words) {
  for (int i = 0; words[i]; i++) {
    if (scan_takes(p, words[i])) return i;
  }
  return -1;
}

// predicate ::= word `,`
static void parse_predicate(parser *p, op_text *op, bool of_floats) {
  static const char *const kOfIntegers[] = {"eq",  "ne",  "slt", "sle", "sgt", "sge",
                                            "ult", "ule", "ugt", "uge", NULL};
  static const char *const kOfFloats[] = {"false", "oeq", "ogt", "oge",  "olt", "ole",
                                          "one",   "ord", "ueq", "ugt",  "uge", "ult",
                                          "ule",   "une", "uno", "true", NULL};
  int index = take_word(p, of_floats ? kOfFloats : kOfIntegers);
  if (index < 0)
    scan_fail_expecting(p, of_floats ? "a predicate such as olt" : "a predicate such as slt");
  PUSH(p->temporary, op->attrs, attr_int("predicate", index));
  scan_expect(p, ",");
}

// flags ::= rounding-mode? (`exact` | `nneg` | (`overflow` | `fastmath`) `<` ... `>`)*
// All but the first are only promises to an optimizer, and are dropped.
static void parse_flags(parser *p, op_text *op) {
  static const char *const kModes[] = {"to_nearest_even", "downward",        "upward",
                                       "toward_zero",     "to_nearest_away", NULL};
  static const char *const kPromises[] = {"exact", "nneg", "overflow", "fastmath", NULL};
  ir_attr mode = attr_int("roundingmode", take_word(p, kModes));
  mode.type_name = "i32";
  if (mode.integer >= 0) PUSH(p->temporary, op->attrs, mode);
  while (take_word(p, kPromises) >= 0) {
    if (*p->at == '<') scan_brackets(p);
  }
}

// other ::= (predicate | integer-list)? (operands | `(` operands `)`) (`[` operands `]`)? flags
//           dictionary? `:` types ((`to` | `->`) type)?
static const ir_type *parse_other(parser *p, op_text *op, shape_op_kind kind) {
  bool compares = kind == SHAPE_OP_COMPARE_INTEGERS || kind == SHAPE_OP_COMPARE_FLOATS;
  if (compares) parse_predicate(p, op, kind == SHAPE_OP_COMPARE_FLOATS);
  if (*p->at == '[') PUSH(p->temporary, op->attrs, parse_integer_list(p, "shape"));
  (kind == SHAPE_OP_EMPTY ? parse_parenthesized_operands : parse_operands)(p, op);
  if (scan_takes(p, "[")) {
    parse_operands(p, op);
    scan_expect(p, "]");
  }
  parse_flags(p, op);
  parse_overrides(p, op);
  scan_expect(p, ":");
  ir_types written = parse_types(p);
  const ir_type *last = written.at[written.count - 1];
  if (scan_takes(p, "to") || scan_takes(p, "->")) return parse_type(p);
  if (kind == SHAPE_OP_DIMENSION || kind == SHAPE_OP_RANK) return opaque_type(p, "index");
  if (!strcmp(op->name, "shape.cstr_broadcastable")) return opaque_type(p, "!shape.witness");
  if (compares) {
    return last->kind == TYPE_TENSOR ? type_tensor(p->arena, HILO_BOOL, type_dims(last))
                                     : opaque_type(p, "i1");
  }
  if (kind != SHAPE_OP_EXTRACT || last->kind != TYPE_TENSOR) return last;
  return opaque_type(p, last->dtype ? hilo_dtype_name(last->dtype) : last->spelling);
}

bool parse_shape_op(parser *p, op_text *op) {
  const shape_op *known = shape_op_named(op->name);
  if (!known) return false;
  const ir_type *type =
      known->kind == SHAPE_OP_CONSTANT ? parse_constant(p, op) : parse_other(p, op, known->kind);
  op->results = (ir_types){COPY_ARRAY(p->temporary, const ir_type *, &type, 1), 1};
  return true;
}
