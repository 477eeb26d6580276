// The ops of MLIR's arith, math, tensor and shape dialects that compute sizes. In the IR they are
// unknown ops, whose scalars have opaque types.
#ifndef HILO_IR_SHAPE_OPS_H
#define HILO_IR_SHAPE_OPS_H

#include "ir/ir.h"

typedef enum shape_op_kind {
  // These work on each element.
  SHAPE_OP_ARITHMETIC,  // the StableHLO op `code`
  SHAPE_OP_DIVISION,    // the same, on integers, of which the second must not be zero
  SHAPE_OP_CEILING_DIVISION,
  SHAPE_OP_FLOOR_DIVISION,
  SHAPE_OP_SKIP_NAN,  // `code`, or the other operand where one is NaN
  SHAPE_OP_COMPARE_INTEGERS,
  SHAPE_OP_COMPARE_FLOATS,
  SHAPE_OP_CONVERT,
  // These only move or describe elements.
  SHAPE_OP_SELECT,
  SHAPE_OP_BITCAST,
  SHAPE_OP_CAST,
  SHAPE_OP_CONSTANT,
  SHAPE_OP_EMPTY,
  SHAPE_OP_RANK,
  SHAPE_OP_DIMENSION,
  SHAPE_OP_FROM_ELEMENTS,
  SHAPE_OP_EXTRACT,
  SHAPE_OP_SHAPE_OF,
  SHAPE_OP_CONSTANT_SHAPE,
  SHAPE_OP_BROADCAST,
  SHAPE_OP_COUNT_ELEMENTS,
} shape_op_kind;

typedef struct shape_op {
  const char *name;
  int operand_count;  // or -1 for any
  shape_op_kind kind;
  ir_opcode code;
  bool is_unsigned;  // the integer types have no sign, so each op says how it reads them
} shape_op;

// NULL for any other name.
const shape_op *shape_op_named(const char *name);

#endif
