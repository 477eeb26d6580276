// The forward rules of the factorizations that stay calls: see transform/linalg/routines.h.
// Most are derived in Giles, 2008, "An extended collection of matrix derivative results".
#include "base/integers.h"
#include "ir/custom_call.h"
#include "transform/differentiate/differentiator.h"
#include "transform/linalg/linalg.h"

static const solve_flags kByUnitLower = {.left = true, .lower = true, .unit = true},
                         kOverUpper = {0};

static term result_of(ir_builder *b, const ir_op *op, int i) { return term_of(b, op->results[i]); }

// Row or column i of the result is row or column order[i] of `x`.
static term reordered(term x, int axis, term order) {
  ir_builder *b = x.builder;
  int taken = axis_of(x, axis), kept = axis_of(x, axis == ROWS ? COLUMNS : ROWS);
  dims batch = dims_range(0, axis_of(x, ROWS)), sizes = dims_repeat(1, batch.count + 2);
  sizes.at[kept] = x.value->type->dims[kept];
  indexing axes = {.window_axes = DIMS(kept),
                   .collapsed_axes = DIMS(taken),
                   .operand_batching = batch,
                   .indices_batching = batch,
                   .index_map = DIMS(taken),
                   .index_vector_axis = batch.count + 1};
  return term_of(b, emit_gather_along(b, x.value, order.value, &axes, sizes));
}

// Column j of `x` times element j of `factors`, which may be real.
static term columns_scaled(term x, term factors) {
  return MUL(x, spread(as_matrix(term_convert(factors, dtype_of_term(x)), COLUMNS), x));
}

// The matrix of 1 / (w[j] + sign w[i]), whose diagonal is zero if the sign is negative.
static term reciprocals(term w, double sign, term like) {
  term across = spread(as_matrix(w, COLUMNS), like);
  term sums = ADD(across, MUL(transposed(across), sign)), rows = positions(sums, ROWS);
  term skipped = EQ(rows, positions(sums, COLUMNS));
  if (sign > 0) skipped = AND(skipped, EQ(sums, 0));
  return term_convert(SELECT(skipped, 0, DIV(1, SELECT(skipped, 1, sums))), dtype_of_term(like));
}

// ---- LU

typedef struct triangles {
  term lower, upper;
} triangles;

// With X = L^-1 dA U^-1 on the leading square, dL = L tril(X, -1) and dU = triu(X) U. A rectangular
// matrix has further terms for its extra rows or columns.
static triangles lu_change(triangles f, term change) {
  int64_t k = size_of(f.lower, COLUMNS);
  term square = corner(f.upper, k, k);
  term top = solved(kByUnitLower, corner(f.lower, k, k), part(change, ROWS, 0, k));
  term x = solved(kOverUpper, square, part(top, COLUMNS, 0, k));
  term strict = triangle(x, COMPARE_GT), rest = triangle(x, COMPARE_LE);
  triangles d = {0};
  if (size_of(f.lower, ROWS) == k) {
    d.lower = matrix_product(f.lower, strict);
  } else {
    term whole = solved(kOverUpper, square, change);
    d.lower = triangle(SUB(whole, matrix_product(f.lower, rest)), COMPARE_GT);
  }
  d.upper = size_of(f.upper, COLUMNS) == k
                ? matrix_product(rest, f.upper)
                : triangle(SUB(top, matrix_product(strict, f.upper)), COMPARE_LE);
  return d;
}

static term packed(triangles f) {
  int64_t k = size_of(f.lower, COLUMNS);
  term lower = padded(f.lower, COLUMNS, 0, size_of(f.upper, COLUMNS) - k);
  return ADD(lower, padded(f.upper, ROWS, 0, size_of(f.lower, ROWS) - k));
}

static triangles unpacked(term both) {
  int64_t k = min_i64(size_of(both, ROWS), size_of(both, COLUMNS));
  term lower = unit_triangle(part(both, COLUMNS, 0, k), COMPARE_GT);
  return (triangles){lower, triangle(part(both, ROWS, 0, k), COMPARE_LE)};
}

static void lu_tangents(ir_builder *b, const ir_op *op, term change, ir_value **out_tangents) {
  term order = permutation_of(SUB(result_of(b, op, 1), 1), size_of(change, ROWS));
  change = reordered(change, ROWS, order);
  out_tangents[0] = packed(lu_change(unpacked(result_of(b, op, 0)), change)).value;
}

// ---- QR

typedef struct qr {
  term q, r;  // with no more columns and rows than are needed
} qr;

static qr factors_of(ir_builder *b, const ir_op *op) {
  term both = result_of(b, op, 0), scales = result_of(b, op, op->result_count - 1);
  ir_value *operands[] = {part(both, COLUMNS, 0, size_of(scales, COLUMNS)).value, scales.value};
  term q = term_of(b, emit_lapack_call(b, (lapack_call){.routine = ORGQR}, operands)[0]);
  return (qr){q, unpacked(both).upper};
}

// Q^H dQ is skew-Hermitian, and below the diagonal it equals Q^H dA R^-1. R's diagonal stays real.
static qr qr_change(ir_builder *b, const ir_op *op, qr f, term change) {
  if (lapack_call_of(op).routine == GEQP3) {
    change = reordered(change, COLUMNS, SUB(result_of(b, op, 1), 1));
  }
  int64_t k = size_of(f.r, ROWS);
  term x = solved(kOverUpper, corner(f.r, k, k), part(change, COLUMNS, 0, k));
  term inside = matrix_product(adjoint(f.q), x), half = triangle(inside, COMPARE_GT);
  half = ADD(half, MUL(triangle(inside, COMPARE_EQ), 0.5));
  term turn = SUB(half, adjoint(half));
  qr d = {.q = ADD(x, matrix_product(f.q, SUB(turn, inside)))};
  term projected = matrix_product(adjoint(f.q), change);
  d.r = triangle(SUB(projected, matrix_product(turn, f.r)), COMPARE_LE);
  return d;
}

// The reflectors V are the lower factor of Q - I = V U, and the diagonal of U is minus their
// scales. A reflector whose scale is zero has no derivative, and gets a finite one.
static void qr_tangents(ir_builder *b, const ir_op *op, term change, ir_value **out_tangents) {
  qr f = factors_of(b, op), d = qr_change(b, op, f, change);
  int64_t k = size_of(f.r, ROWS);
  term v = unpacked(result_of(b, op, 0)).lower, top = corner(f.q, k, k);
  term identity = unit_triangle(term_full(top, 0), COMPARE_EQ);
  term u = triangle(solved(kByUnitLower, corner(v, k, k), SUB(top, identity)), COMPARE_LE);
  term idle = EQ(result_of(b, op, op->result_count - 1), 0);
  u = SELECT(spread(as_matrix(idle, ROWS), u), identity, u);
  triangles reflectors = lu_change((triangles){v, u}, d.q);
  out_tangents[0] = packed((triangles){reflectors.lower, d.r}).value;
  out_tangents[op->result_count - 1] = NEG(diagonal(reflectors.upper)).value;
}

// If this ORGQR forms the Q of a GEQRF in the same block, with no further columns: that GEQRF; else
// NULL. Q has a derivative even where the reflectors have none, as at a triangular matrix.
static const ir_op *factorization_behind(const ir_op *op) {
  const ir_value *both = op->operands[0], *scales = op->operands[1];
  const ir_op *source = scales->op, *slice = defined_by(both, OP_SLICE);
  routine r = source ? lapack_call_of(source).routine : NO_ROUTINE;
  if ((r != GEQRF && r != GEQP3) || scales->block != op->results[0]->block) return NULL;
  int rank = both->type->rank;
  if (both->type->dims[rank - 1] != scales->type->dims[rank - 2]) return NULL;
  if (slice && both->type->dims[rank - 2] == slice->operands[0]->type->dims[rank - 2] &&
      dims_equal(slice_of(slice).starts, dims_repeat(0, rank)) &&
      dims_product(slice_of(slice).strides) == 1) {
    both = slice->operands[0];
  }
  return both == source->results[0] ? source : NULL;
}

// ---- Eigenvalues and singular values

// The call again, with flags that make it compute its vectors.
static ir_value *const *results_with(ir_builder *b, const ir_op *op, lapack_call call,
                                     bool has_them) {
  return has_them ? op->results : emit_lapack_call(b, call, op->operands);
}

// The call reads one triangle of a Hermitian matrix, so the tangent is mirrored from that triangle
// too.
static void eigh_tangents(ir_builder *b, const ir_op *op, term change, ir_value **out_tangents) {
  lapack_call call = lapack_call_of(op);
  bool has_vectors = call.flags[0] == 'V';
  call.flags[0] = 'V';
  term v = term_of(b, results_with(b, op, call, has_vectors)[0]);
  term half = triangle(change, call.flags[1] == 'L' ? COMPARE_GT : COMPARE_LT);
  half = ADD(half, MUL(triangle(change, COMPARE_EQ), 0.5));
  term moved = matrix_product(ADD(half, adjoint(half)), v);
  out_tangents[1] = real_part(as_vectors(reduced(OP_ADD, MUL(moved, conjugated(v)), ROWS))).value;
  if (!has_vectors) return;
  term inside = matrix_product(adjoint(v), moved);
  out_tangents[0] = matrix_product(v, MUL(inside, reciprocals(result_of(b, op, 1), -1, v))).value;
}

// (I - u u^H) moved, with each column divided by its singular value.
static term leaving(term u, term moved, term values) {
  term outside = SUB(moved, matrix_product(u, matrix_product(adjoint(u), moved)));
  return columns_scaled(outside, DIV(1, values));
}

// Complex singular vectors are defined only up to a common phase; as in JAX, its change goes to U
// alone. Vectors beyond the first min(m, n) have no derivative.
static void svd_tangents(ir_builder *b, const ir_op *op, term change, ir_value **out_tangents) {
  lapack_call call = lapack_call_of(op);
  int32_t mode = call.flags[0];
  int64_t m = call.rows, n = call.columns, k = min_i64(m, n);
  call.flags[0] = 'S';
  ir_value *const *found = results_with(b, op, call, mode != 'N');
  term s = result_of(b, op, 1), u = part(term_of(b, found[2]), COLUMNS, 0, k);
  term v = adjoint(part(term_of(b, found[3]), ROWS, 0, k)), moved = matrix_product(change, v);
  out_tangents[1] = real_part(as_vectors(reduced(OP_ADD, MUL(moved, conjugated(u)), ROWS))).value;
  if (mode == 'N') return;

  term inside = matrix_product(adjoint(u), moved), mirrored = adjoint(inside);
  term even = MUL(ADD(inside, mirrored), 0.5), odd = MUL(SUB(inside, mirrored), 0.5);
  even = MUL(even, reciprocals(s, -1, inside));
  odd = MUL(odd, reciprocals(s, 1, inside));
  term phases = triangle(odd, COMPARE_EQ);
  term du = matrix_product(u, ADD(ADD(even, odd), phases));
  term dv = matrix_product(v, ADD(SUB(even, odd), phases));
  if (m > n) du = ADD(du, leaving(u, moved, s));
  if (m < n) dv = ADD(dv, leaving(v, matrix_product(adjoint(change), u), s));
  if (mode == 'S' || m == k) out_tangents[2] = du.value;
  if (mode == 'S' || n == k) out_tangents[3] = adjoint(dv).value;
}

// dw = u^H dA v / u^H v, for the left and right vectors. Those have no derivative here.
static void eig_tangents(ir_builder *b, const ir_op *op, term change, ir_value **out_tangents) {
  lapack_call call = lapack_call_of(op), full = {.routine = GEEV, .flags = {'V', 'V'}};
  ir_value *const *found = results_with(b, op, full, call.flags[0] == 'V' && call.flags[1] == 'V');
  term u = conjugated(term_of(b, found[op->result_count - 3]));
  term v = term_of(b, found[op->result_count - 2]);
  term moved = MUL(matrix_product(term_convert(change, dtype_of_term(v)), v), u);
  term overlaps = reduced(OP_ADD, MUL(u, v), ROWS);
  term dw = as_vectors(DIV(reduced(OP_ADD, moved, ROWS), overlaps));
  out_tangents[0] = is_complex(change.value) ? dw.value : real_part(dw).value;
  if (!is_complex(change.value)) out_tangents[1] = term_unary(OP_IMAG, dw).value;
}

// ---- Choosing

bool unfolds_to_reflections(const ir_op *op) {
  routine r = lapack_call_of(op).routine;
  return r == ORMQR || (r == ORGQR && !factorization_behind(op));
}

ir_value *factored_matrix(const ir_op *op) {
  routine r = lapack_call_of(op).routine;
  const ir_op *source = r == ORGQR ? factorization_behind(op) : op;
  return r && source ? source->operands[0] : NULL;
}

ir_value **factorization_tangents(differentiator *d, const ir_op *op, ir_value *tangent) {
  ir_builder *b = d->b;
  term change = term_of(b, tangent);
  ir_value **tangents = NEW_ARRAY(d->scratch, ir_value *, op->result_count);
  switch (lapack_call_of(op).routine) {
    case GETRF: lu_tangents(b, op, change, tangents); break;
    case GEQRF:
    case GEQP3: qr_tangents(b, op, change, tangents); break;
    case ORGQR: {
      const ir_op *source = factorization_behind(op);
      qr f = {result_of(b, op, 0), unpacked(result_of(b, source, 0)).upper};
      tangents[0] = qr_change(b, source, f, change).q.value;
      break;
    }
    case SYEVD: eigh_tangents(b, op, change, tangents); break;
    case GESDD:
    case GESVD: svd_tangents(b, op, change, tangents); break;
    case GEEV: eig_tangents(b, op, change, tangents); break;
    default: break;
  }
  for (int i = 0; i < op->result_count; i++) {
    if (tangents[i] || !is_active(d, op->results[i])) continue;
    fail_at(op->location, HILO_UNSUPPORTED,
            "result %d of the custom call @%s has no derivative. Those that have are LU, QR, "
            "eigh, eigenvalues, and SVD with full_matrices=False",
            i, call_target(op));
  }
  return tangents;
}
