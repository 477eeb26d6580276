// The pass `complex`: scalar replacement of complex numbers. The back ends then see only real
// tensors, and each part is contiguous for vector code.
//
//   %s = add %z, %w       ->   %re = negate(add(real(%z), real(%w)))
//   %n = negate %s             %im = negate(add(imag(%z), imag(%w)))
//                              %n = complex %re, %im
//
// Each complex op is replaced by real ops and a `complex` that joins their results. Its users read
// that op's operands, so it is dead code unless a function returns it or a call takes it.
#include "rewrite/flatten.h"
#include "rewrite/replace.h"
#include "transform/decompose/functions.h"
#include "transform/legalize/legalize.h"
#include "transform/simplify/simplify.h"

static hilo_dtype result_part(const ir_op *op) {
  return dtype_of(op->results[0]->type->dtype)->part;
}

static const ir_type *result_part_type(ir_builder *b, const ir_op *op) {
  return type_tensor(b->arena, result_part(op), value_dims(op->results[0]));
}

// The parts of a complex or a real tensor.
static pair parts_of(ir_builder *b, ir_value *x) {
  if (is_complex(x)) return pair_of(b, x);
  return (pair){term_of(b, x), term_of(b, emit_full(b, x->type, 0))};
}

static void take_part(ir_builder *b, const ir_op *op, ir_value **out_results) {
  ir_value *x = op->operands[0];
  if (op->code == OP_IMAG) {
    out_results[0] = parts_of(b, x).im.value;
  } else {
    out_results[0] = is_complex(x) ? pair_of(b, x).re.value : x;
  }
}

// Ops that make numbers

static void split_constant(ir_builder *b, const ir_op *op, ir_value **out_results) {
  const hilo_tensor *data = value_constant(op->results[0]);
  hilo_shape shape = {result_part(op), data->shape.rank, data->shape.dims};
  ir_value *parts[2];
  for (int part = 0; part < 2; part++) {
    hilo_tensor *half = arena_tensor(b->arena, shape);
    for (int64_t i = 0; i < data->count; i++) {
      scalar_store(shape.dtype, half->data, i, scalar_load(shape.dtype, data->data, 2 * i + part));
    }
    parts[part] = emit_constant(b, result_part_type(b, op), half);
  }
  out_results[0] = emit_binary(b, OP_COMPLEX, parts[0], parts[1]);
}

static void split_iota(ir_builder *b, const ir_op *op, ir_value **out_results) {
  out_results[0] = pair_join(parts_of(b, append_like(b, op, NULL, result_part(op))));
}

static void split_convert(ir_builder *b, const ir_op *op, ir_value **out_results) {
  pair z = parts_of(b, op->operands[0]);
  term re = term_convert(z.re, result_part(op));
  out_results[0] = is_complex(op->results[0])
                       ? pair_join((pair){re, term_convert(z.im, result_part(op))})
                       : re.value;
}

// Between the two complex types: lays the parts out as they are in memory, and reads them anew.
static void split_bitcast(ir_builder *b, const ir_op *op, ir_value **out_results) {
  pair z = pair_of(b, op->operands[0]);
  dims column = DIMS(op->operands[0]->type->count, 1);
  ir_value *parts[] = {emit_reshape(b, z.re.value, column), emit_reshape(b, z.im.value, column)};
  ir_value *memory = emit_bitcast(b, emit_concatenate(b, parts, 2, 1), HILO_F32);
  dims words = DIMS(op->results[0]->type->count, 2);
  if (result_part(op) == HILO_F64) dims_push(&words, 2);
  memory = emit_bitcast(b, emit_reshape(b, memory, words), result_part(op));
  for (int part = 0; part < 2; part++) {
    parts[part] =
        emit_reshape(b, emit_slice_axis(b, memory, 1, part, part + 1), value_dims(op->results[0]));
  }
  out_results[0] = emit_binary(b, OP_COMPLEX, parts[0], parts[1]);
}

// Ops that move numbers, or are linear

static void apply_to_each_part(ir_builder *b, const ir_op *op, ir_value **out_results) {
  ir_value **re = COPY_ARRAY(b->arena, ir_value *, op->operands, op->operand_count);
  ir_value **im = COPY_ARRAY(b->arena, ir_value *, op->operands, op->operand_count);
  for (int i = 0; i < op->operand_count; i++) {
    if (!is_complex(op->operands[i])) continue;
    pair z = pair_of(b, op->operands[i]);
    re[i] = z.re.value;
    im[i] = z.im.value;
  }
  ir_value *result_re = append_like(b, op, re, result_part(op));
  out_results[0] = emit_binary(b, OP_COMPLEX, result_re, append_like(b, op, im, result_part(op)));
}

// Applies the binary `op` to two real parts, in place of its complex operands.
static term on_parts(const ir_op *op, term x, term y) {
  ir_value *operands[] = {x.value, y.value};
  return term_of(x.builder, append_like(x.builder, op, operands, result_part(op)));
}

static void split_contraction(ir_builder *b, const ir_op *op, ir_value **out_results) {
  pair z = pair_of(b, op->operands[0]), w = pair_of(b, op->operands[1]);
  term re = SUB(on_parts(op, z.re, w.re), on_parts(op, z.im, w.im));
  term im = ADD(on_parts(op, z.re, w.im), on_parts(op, z.im, w.re));
  out_results[0] = pair_join((pair){re, im});
}

// A short dot adds up whole complex products, in order, as the specification does. That is also one
// pass where four real dots are four.
static bool is_short_dot(const ir_op *op) {
  enum { MOST_TERMS = 4 };
  dims contracting = dot_axes_of(op).contracting[0];
  return contracting.count && length_along(op->operands[0], contracting) <= MOST_TERMS &&
         op->results[0]->type->rank + contracting.count <= HILO_MAX_RANK;
}

static void sum_products(ir_builder *b, const ir_op *op, ir_value **out_results) {
  dot_axes axes = dot_axes_of(op);
  dims summed = dims_range(axes.batch[0].count, axes.batch[0].count + axes.contracting[0].count);
  for (int side = 0; side < 2; side++) {
    axes.batch[side] = dims_join(axes.batch[side], axes.contracting[side]);
    axes.contracting[side] = NO_DIMS;
  }
  pair z = pair_of(b, emit_dot(b, op->operands[0], op->operands[1], &axes));
  ir_value *re = emit_reduce(b, OP_ADD, z.re.value, summed);
  out_results[0] = emit_binary(b, OP_COMPLEX, re, emit_reduce(b, OP_ADD, z.im.value, summed));
}

// Comparisons: by the real parts, and if those are equal by the imaginary parts

static void split_compare(ir_builder *b, const ir_op *op, ir_value **out_results) {
  pair z = pair_of(b, op->operands[0]), w = pair_of(b, op->operands[1]);
  out_results[0] = SELECT(EQ(z.re, w.re), on_parts(op, z.im, w.im), on_parts(op, z.re, w.re)).value;
}

static void split_extremum(ir_builder *b, const ir_op *op, ir_value **out_results) {
  ir_value *z = op->operands[0], *w = op->operands[1];
  comparison wins = op->code == OP_MAXIMUM ? COMPARE_GT : COMPARE_LT;
  out_results[0] = emit_select(b, emit_compare(b, wins, z, w), z, w);
}

static void apply_formula(ir_builder *b, const ir_op *op, ir_value **out_results) {
  if (!is_complex_function(op->code)) {
    fail_at(op->location, HILO_UNSUPPORTED, "%s is not supported on complex numbers", op->name);
  }
  out_results[0] = complex_function(b, op);
}

static replacement *choose(const ir_op *op) {
  if (op->code == OP_REAL || op->code == OP_IMAG) {
    const ir_value *x = op->operands[0];
    return !is_complex(x) || defined_by(x, OP_COMPLEX) ? take_part : NULL;
  }
  if (!op_touches(op, COMPOUND_COMPLEX) || op_calls_out(op)) return NULL;
  switch (op->code) {
    case OP_COMPLEX:
    case OP_CALL:
    case OP_COMPOSITE:
    case OP_TUPLE:
    case OP_GET_TUPLE_ELEMENT: return NULL;
    case OP_CONSTANT: return split_constant;
    case OP_IOTA: return split_iota;
    case OP_CONVERT: return split_convert;
    case OP_BITCAST_CONVERT:
      return op->operands[0]->type->dtype == op->results[0]->type->dtype ? forward_operands
                                                                         : split_bitcast;
    case OP_ADD:
    case OP_SUBTRACT:
    case OP_NEGATE:
    case OP_SELECT: return apply_to_each_part;
    case OP_WHILE:
    case OP_CASE:
    case OP_OPTIMIZATION_BARRIER:
    case OP_REDUCE:
    case OP_REDUCE_WINDOW:
    case OP_SCATTER:
    case OP_SORT: return pass_complex_parts;
    case OP_DOT_GENERAL: return is_short_dot(op) ? sum_products : split_contraction;
    case OP_CONVOLUTION: return split_contraction;
    case OP_COMPARE: return split_compare;
    case OP_MAXIMUM:
    case OP_MINIMUM: return split_extremum;
    default: return opcode_is(op->code, MOVES) ? apply_to_each_part : apply_formula;
  }
}

hilo_module *split_complex(arena *owner, const hilo_module *module) {
  hilo_module *split = replace_ops(owner, module, choose);
  return module_has_opcode(split, OP_COMPLEX) ? remove_dead_code(owner, split) : split;
}
