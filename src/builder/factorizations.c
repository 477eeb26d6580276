// LU, QR, eigenvalues and singular values, and what follows from an LU: solves and determinants.
//
// Each factorization is one of the calls of transform/linalg/routines.h, which already have
// derivatives and batching rules. The rest is ordinary ops.
#include <inttypes.h>
#include <math.h>

#include "base/integers.h"
#include "builder/request.h"
#include "transform/linalg/linalg.h"

// The first operand, in f32 if it has narrower floats.
static term matrices_of(hilo_builder *b, const op_request *r) {
  require_kind(b, r->operands[0], KIND_INEXACT, "floats");
  if (builder_type(b, r->operands[0])->rank < 2) fail(HILO_INVALID, "it needs matrices");
  return term_of(&b->ir, builder_unwrap(b, widened(b, r->operands[0])));
}

static term square_matrices_of(hilo_builder *b, const op_request *r) {
  require_square(b, r->operands[0]);
  return matrices_of(b, r);
}

// A result of floats goes back to the first operand's width.
static hilo_value result_of(hilo_builder *b, const op_request *r, term x) {
  hilo_value wrapped = builder_wrap(b, x.value);
  return is_narrow_float(builder_dtype(b, r->operands[0])) ? narrowed(b, wrapped, r) : wrapped;
}

static void give(hilo_value x, hilo_value *out_x) {
  if (out_x) *out_x = x;
}

static int64_t lesser_side(term a) { return min_i64(size_of(a, ROWS), size_of(a, COLUMNS)); }

// LU

typedef struct lu_factors {
  term packed;  // L below the diagonal, and U on and above it
  term pivots;  // step i swapped row i with row pivots[i]
} lu_factors;

static lu_factors factor_lu(term a) {
  ir_value **lu = emit_lapack_call(a.builder, (lapack_call){.routine = GETRF}, &a.value);
  return (lu_factors){term_of(a.builder, lu[0]), SUB(term_of(a.builder, lu[1]), 1)};
}

static hilo_value row_order(hilo_builder *b, lu_factors f) {
  return builder_wrap(b, permutation_of(f.pivots, size_of(f.packed, ROWS)).value);
}

static hilo_value lu(hilo_builder *b, const op_request *r) {
  lu_factors f = factor_lu(matrices_of(b, r));
  int64_t k = lesser_side(f.packed);
  r->results[0] = result_of(b, r, unit_triangle(part(f.packed, COLUMNS, 0, k), COMPARE_GT));
  r->results[1] = result_of(b, r, triangle(part(f.packed, ROWS, 0, k), COMPARE_LE));
  return row_order(b, f);
}

hilo_value hilo_lu(hilo_builder *b, hilo_value a, hilo_value *out_lower, hilo_value *out_upper) {
  hilo_value factors[2], order = BUILD(b, lu, OPERANDS(a), RESULTS(factors, 2));
  give(factors[0], out_lower);
  give(factors[1], out_upper);
  return order;
}

static dims batch_of(const ir_value *x) { return dims_from(x->type->dims, x->type->rank - 2); }

static term solved_by_lu(hilo_builder *b, term a, ir_value *sides) {
  lu_factors f = factor_lu(a);
  dims shape =
      dims_join(broadcast_shapes(b, batch_of(a.value), batch_of(sides)), DIMS(size_of(a, ROWS), 1));
  hilo_value order = hilo_expand_dims(b, row_order(b, f), HILO_DIMS(-1));
  order = hilo_broadcast_to(b, order, dims_to_public(shape));
  shape.at[shape.count - 1] = sides->type->dims[sides->type->rank - 1];
  hilo_value x = builder_wrap(b, broadcast_value(b, sides, shape));
  if (dims_product(shape)) x = hilo_take_along_axis(b, x, order, -2);
  hilo_value packed = builder_wrap(b, f.packed.value);
  x = hilo_triangular_solve(b, packed, x, HILO_LOWER | HILO_UNIT_DIAGONAL);
  return term_of(&b->ir, builder_unwrap(b, hilo_triangular_solve(b, packed, x, HILO_UPPER)));
}

static hilo_value solve_system(hilo_builder *b, const op_request *r) {
  term a = square_matrices_of(b, r);
  ir_value *sides = emit_convert(&b->ir, unwrap_alike(b, r->operands, 2)[1], dtype_of_term(a));
  if (!sides->type->rank) fail(HILO_INVALID, "the right-hand side is a scalar");
  bool is_vector = sides->type->rank == 1;
  term matrix = term_of(&b->ir, sides);
  if (is_vector) matrix.value = emit_reshape(&b->ir, sides, DIMS(sides->type->count, 1));
  if (size_of(matrix, ROWS) != size_of(a, ROWS)) {
    fail(HILO_INVALID, "the right-hand side has %" PRId64 " rows, not %" PRId64,
         size_of(matrix, ROWS), size_of(a, ROWS));
  }
  term x = solved_by_lu(b, a, matrix.value);
  x.value = emit_reshape(&b->ir, x.value,
                         dims_from(x.value->type->dims, x.value->type->rank - is_vector));
  return result_of(b, r, x);
}

hilo_value hilo_solve(hilo_builder *b, hilo_value a, hilo_value rhs) {
  return BUILD(b, solve_system, OPERANDS(a, rhs));
}

static hilo_value inverse(hilo_builder *b, const op_request *r) {
  term a = square_matrices_of(b, r);
  return result_of(b, r, solved_by_lu(b, a, unit_triangle(term_full(a, 0), COMPARE_EQ).value));
}

hilo_value hilo_inverse(hilo_builder *b, hilo_value a) { return BUILD(b, inverse, OPERANDS(a)); }

// Vectors whose product is the determinant: U's diagonal, negated at each step that swapped rows.
static term determinant_factors(hilo_builder *b, const op_request *r) {
  lu_factors f = factor_lu(square_matrices_of(b, r));
  term pivots = diagonal(f.packed);
  return SELECT(EQ(f.pivots, positions(f.pivots, COLUMNS)), pivots, NEG(pivots));
}

static term over_last_axis(ir_opcode combiner, term x) {
  return term_of(x.builder, emit_reduce(x.builder, combiner, x.value, DIMS(axis_of(x, COLUMNS))));
}

static hilo_value determinant(hilo_builder *b, const op_request *r) {
  return result_of(b, r, over_last_axis(OP_MULTIPLY, determinant_factors(b, r)));
}

hilo_value hilo_determinant(hilo_builder *b, hilo_value a) {
  return BUILD(b, determinant, OPERANDS(a));
}

static hilo_value log_determinant(hilo_builder *b, const op_request *r) {
  term factors = determinant_factors(b, r);
  give(result_of(b, r, over_last_axis(OP_MULTIPLY, SIGN(factors))), r->results);
  return result_of(b, r, over_last_axis(OP_ADD, LOG(ABS(factors))));
}

hilo_value hilo_log_determinant(hilo_builder *b, hilo_value a, hilo_value *out_sign) {
  return BUILD(b, log_determinant, OPERANDS(a), RESULTS(out_sign, out_sign != NULL));
}

// QR

static hilo_value qr(hilo_builder *b, const op_request *r) {
  term a = matrices_of(b, r);
  ir_value **found = emit_lapack_call(&b->ir, (lapack_call){.routine = GEQRF}, &a.value);
  term packed = term_of(&b->ir, found[0]);
  ir_value *reflectors[] = {part(packed, COLUMNS, 0, lesser_side(a)).value, found[1]};
  ir_value *q = emit_lapack_call(&b->ir, (lapack_call){.routine = ORGQR}, reflectors)[0];
  give(result_of(b, r, term_of(&b->ir, q)), r->results);
  return result_of(b, r, triangle(part(packed, ROWS, 0, lesser_side(a)), COMPARE_LE));
}

hilo_value hilo_qr(hilo_builder *b, hilo_value a, hilo_value *out_q) {
  return BUILD(b, qr, OPERANDS(a), RESULTS(out_q, out_q != NULL));
}

// Eigenvalues and singular values. Vectors are computed only if the request has results.

// NaN for each matrix on which LAPACK gave up, as its `status` says.
static hilo_value unless_failed(hilo_builder *b, const op_request *r, ir_value *status,
                                ir_value *found) {
  term x = term_of(&b->ir, found);
  return result_of(b, r, SELECT(spread(EQ(term_of(&b->ir, status), 0), x), x, NAN));
}

static hilo_value eigh(hilo_builder *b, const op_request *r) {
  term a = square_matrices_of(b, r), symmetric = MUL(ADD(a, adjoint(a)), 0.5);
  lapack_call call = {.routine = SYEVD, .flags = {r->result_count ? 'V' : 'N', 'L'}};
  ir_value **found = emit_lapack_call(&b->ir, call, &symmetric.value);
  if (r->result_count) r->results[0] = unless_failed(b, r, found[2], found[0]);
  return unless_failed(b, r, found[2], found[1]);
}

hilo_value hilo_eigh(hilo_builder *b, hilo_value a, hilo_value *out_vectors) {
  return BUILD(b, eigh, OPERANDS(a), RESULTS(out_vectors, out_vectors != NULL));
}

static hilo_value svd(hilo_builder *b, const op_request *r) {
  term a = matrices_of(b, r);
  lapack_call call = {.routine = GESDD, .flags = {r->result_count ? 'S' : 'N'}};
  ir_value **found = emit_lapack_call(&b->ir, call, &a.value);
  for (size_t i = 0; i < r->result_count; i++)
    r->results[i] = unless_failed(b, r, found[4], found[2 + i]);
  return unless_failed(b, r, found[4], found[1]);
}

hilo_value hilo_svd(hilo_builder *b, hilo_value a, hilo_value *out_u, hilo_value *out_vt) {
  hilo_value vectors[2] = {0};
  hilo_value values = BUILD(b, svd, OPERANDS(a), RESULTS(vectors, out_u || out_vt ? 2 : 0));
  give(vectors[0], out_u);
  give(vectors[1], out_vt);
  return values;
}
