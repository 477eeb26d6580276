// The transposes of the linear ops that forward rules are made of.
//
// As in JAX, a complex cotangent c stands for the map t -> real(c t), so nothing is conjugated.
#include <assert.h>

#include "rewrite/replace.h"
#include "rewrite/rewrite.h"
#include "transform/differentiate/differentiator.h"

static dims negated(dims d) {
  for (int i = 0; i < d.count; i++) d.at[i] = -d.at[i];
  return d;
}

static ir_value *transpose_broadcast(ir_builder *b, const ir_op *op, ir_value *cotangent) {
  dims shape = value_dims(op->operands[0]), axes = attrs_dims(op->attrs, "broadcast_dimensions");
  dims kept = NO_DIMS;
  for (int i = 0; i < axes.count; i++) {
    if (shape.at[i] == cotangent->type->dims[axes.at[i]]) dims_push(&kept, axes.at[i]);
  }
  int rank = cotangent->type->rank;
  dims summed = dims_others(kept, rank),
       permutation = dims_positions(dims_others(summed, rank), kept);
  if (summed.count) {
    hilo_dtype dtype = cotangent->type->dtype;
    ir_value *wide = emit_convert(b, cotangent, working_dtype(dtype));
    cotangent = emit_convert(b, emit_reduce(b, OP_ADD, wide, summed), dtype);
  }
  return emit_reshape(b, emit_transpose(b, cotangent, permutation), shape);
}

static ir_value *transpose_pad(ir_builder *b, const ir_op *op, ir_value *cotangent) {
  pad_widths pad = pad_of(op);
  dims strides = pad.interior, zeros = dims_repeat(0, strides.count);
  ir_value *spread = emit_pad(b, cotangent, emit_scalar_like(b, cotangent, 0), negated(pad.low),
                              negated(pad.high), zeros);
  for (int i = 0; i < strides.count; i++) strides.at[i]++;
  return emit_slice(b, spread, zeros, value_dims(spread), strides);
}

// Adds to a part of the cotangent, at a cost that does not depend on the size of the whole.
static void add_to_part(differentiator *d, const ir_value *whole, ir_value *const *corner,
                        ir_value *part) {
  ir_builder *b = d->b;
  if (facts_of(d, whole)->derivative) {
    ir_value *old = emit_dynamic_slice(b, facts_of(d, whole)->derivative, corner, value_dims(part));
    part = emit_binary(b, OP_ADD, old, part);
  }
  ir_value *sum = emit_dynamic_update_slice(b, derivative_or_zeros(d, whole), part, corner);
  facts_of(d, whole)->derivative = sum;
}

static void transpose_slice(differentiator *d, const ir_op *op, ir_value *cotangent) {
  enum { LARGE = 256, SMALL_SHARE = 16 };
  ir_builder *b = d->b;
  const ir_value *x = op->operands[0];
  dims starts = slice_of(op).starts, gaps = slice_of(op).strides;
  if (x->type->count >= LARGE && cotangent->type->count <= x->type->count / SMALL_SHARE &&
      dims_product(gaps) == 1) {
    ir_value *corner[HILO_MAX_RANK];
    for (int i = 0; i < starts.count; i++) corner[i] = emit_index(b, starts.at[i]);
    add_to_part(d, x, corner, cotangent);
    return;
  }
  dims rest = value_dims(x);
  for (int i = 0; i < rest.count; i++) {
    rest.at[i] -= starts.at[i] + (cotangent->type->dims[i] - 1) * gaps.at[i] + 1;
    gaps.at[i]--;
  }
  add_derivative(d, x, emit_pad(b, cotangent, emit_scalar_like(b, x, 0), starts, rest, gaps));
}

static void transpose_concatenate(differentiator *d, const ir_op *op, ir_value *cotangent) {
  int axis = (int)attrs_int(op->attrs, "dimension", 0);
  int64_t start = 0;
  for (int i = 0; i < op->operand_count; i++) {
    const ir_value *part = op->operands[i];
    int64_t limit = start + part->type->dims[axis];
    if (is_linear(d, part))
      add_derivative(d, part, emit_slice_axis(d->b, cotangent, axis, start, limit));
    start = limit;
  }
}

// The matrices of the complex transforms are symmetric, so each is its own transpose. The real
// inverse uses each frequency twice, as itself and as its negative, except for 0 and n / 2; hence
// the weights.
static ir_value *transpose_fft(ir_builder *b, const ir_op *op, ir_value *cotangent) {
  fft_kind kind = fft_kind_of(op);
  dims lengths = attrs_dims(op->attrs, "fft_length"), shape = value_dims(op->operands[0]);
  int last = shape.count - 1;
  if (kind < FFT_REAL) return emit_again(b, op, &cotangent);
  if (kind == FFT_REAL) {
    int64_t rest = shape.at[last] - cotangent->type->dims[last];
    ir_value *whole = emit_pad_axis(b, cotangent, emit_scalar_like(b, cotangent, 0), last, 0, rest);
    return emit_unary(b, OP_REAL, emit_fft(b, FFT_FORWARD, whole, lengths));
  }
  pair z = pair_of(b, emit_fft(b, FFT_REAL, cotangent, lengths));
  term k = term_of(b, emit_iota(b, HILO_I64, shape, last));
  term once = OR(EQ(k, 0), EQ(ADD(k, k), (double)lengths.at[lengths.count - 1]));
  double scale = 1 / (double)dims_product(lengths);
  term weight = SELECT(once, scale, term_full(z.re, 2 * scale));
  return pair_join((pair){MUL(z.re, weight), NEG(MUL(z.im, weight))});
}

// The cotangent of one operand.
static ir_value *transpose_operand(differentiator *d, const ir_op *op, int i, ir_value *cotangent) {
  ir_builder *b = d->b;
  const ir_value *x = op->operands[i];
  term c = term_of(b, cotangent);
  if (opcode_is(op->code, COLLECTIVE)) return transpose_collective(b, op, cotangent);
  switch (op->code) {
    case OP_ADD: return cotangent;
    case OP_SUBTRACT: return i ? NEG(c).value : cotangent;
    case OP_MULTIPLY:
    case OP_DIVIDE: return apply_slope(d, op->code, c, term_of(b, op->operands[1])).value;
    case OP_NEGATE:
    case OP_CONJ:
    case OP_REDUCE_PRECISION:
    case OP_REVERSE: return emit_again(b, op, &cotangent);
    case OP_CONVERT:
    case OP_REAL:
      if (is_complex(cotangent) && !is_complex(x)) c = term_unary(OP_REAL, c);
      return term_convert(c, x->type->dtype).value;
    case OP_IMAG: return pair_join((pair){term_full(c, 0), NEG(c)});
    case OP_COMPLEX: return (i ? NEG(term_unary(OP_IMAG, c)) : term_unary(OP_REAL, c)).value;
    case OP_SELECT: {
      term predicate = term_of(b, op->operands[0]);
      return (i == 1 ? SELECT(predicate, c, 0) : SELECT(predicate, 0, c)).value;
    }
    case OP_RESHAPE: return emit_reshape(b, cotangent, value_dims(x));
    case OP_BROADCAST_IN_DIM: return transpose_broadcast(b, op, cotangent);
    case OP_TRANSPOSE:
      return emit_transpose(b, cotangent, dims_inverse(attrs_dims(op->attrs, "permutation")));
    case OP_FFT: return transpose_fft(b, op, cotangent);
    case OP_PAD: return transpose_pad(b, op, cotangent);
    case OP_DYNAMIC_UPDATE_SLICE:
      if (i) return emit_dynamic_slice(b, cotangent, op->operands + 2, value_dims(x));
      return emit_dynamic_update_slice(b, cotangent, emit_zeros(b, op->operands[1]->type),
                                       op->operands + 2);
    case OP_REDUCE:
      return emit_broadcast(b, cotangent, value_dims(x),
                            dims_others(attrs_dims(op->attrs, "dimensions"), x->type->rank));
    case OP_REDUCE_WINDOW: return transpose_window_sum(b, op, cotangent);
    case OP_DOT_GENERAL: return transpose_dot(b, op, i, cotangent);
    case OP_CONVOLUTION: return transpose_convolution(b, op, i, cotangent);
    default: assert(op->code == OP_TRIANGULAR_SOLVE); return transpose_solve(b, op, cotangent);
  }
}

void transpose_op(differentiator *d, const ir_op *op, ir_value *cotangent) {
  switch (op->code) {
    case OP_SLICE: transpose_slice(d, op, cotangent); return;
    case OP_DYNAMIC_SLICE: add_to_part(d, op->operands[0], op->operands + 1, cotangent); return;
    case OP_CONCATENATE: transpose_concatenate(d, op, cotangent); return;
    case OP_GATHER: transpose_gather(d, op, cotangent); return;
    case OP_SCATTER: transpose_scatter(d, op, cotangent); return;
    default:
      // Last to first, so that an update is read before it is cleared in place.
      for (int i = op->operand_count - 1; i >= 0; i--) {
        if (!is_linear(d, op->operands[i])) continue;
        add_derivative(d, op->operands[i], transpose_operand(d, op, i, cotangent));
      }
  }
}
