#include "transform/linalg/offload.h"

#include <assert.h>
#include <math.h>

#include "base/integers.h"
#include "rewrite/rewrite.h"
#include "transform/linalg/fortran.h"
#include "transform/linalg/linalg.h"

// ---- Each op as a call of the library.

static bool bind_at_once(ir_builder *b, const ir_op *op, ir_value **out_results) {
  if (op->code == OP_CUSTOM_CALL) call_fortran(b, op, out_results);
  return op->code == OP_CUSTOM_CALL;
}

// It is a hilo.lapack at once, so that `simplify` can cancel its transposes against others.
static ir_value **call_routine(ir_builder *b, lapack_call call, ir_value *const *operands) {
  ir_builder binder = *b;
  binder.rewrite = bind_at_once;
  return emit_lapack_call(&binder, call, operands);
}

// Each of the matrices `x` that has `failed` is all NaN.
static term spoiled(term failed, term x) {
  ir_value *nans = emit_splat(x.builder, x.value->type, (scalar){.re = NAN, .im = NAN});
  return SELECT(spread(failed, x), term_of(x.builder, nans), x);
}

static term has_nan(term x, dims axes) {
  return term_of(x.builder, emit_reduce(x.builder, OP_OR, NE(x, x).value, axes));
}

// cuSOLVER's LU of a matrix with a NaN can have a finite diagonal, and so a finite determinant.
static void call_factorization(ir_builder *b, const ir_op *op, ir_value **out_results) {
  call_fortran(b, op, out_results);
  term a = term_of(b, op->operands[0]);
  term failed = has_nan(a, DIMS(axis_of(a, ROWS), axis_of(a, COLUMNS)));
  out_results[0] = spoiled(failed, term_of(b, out_results[0])).value;
}

// The upper factor of a Hermitian matrix is the transpose of the lower factor of its transpose.
static void call_potrf(ir_builder *b, const ir_op *op, ir_value **out_results) {
  bool upper = !attrs_int(op->attrs, "lower", false);
  term a = transposed_if(upper, term_of(b, op->operands[0]));
  ir_value **found = call_routine(b, (lapack_call){POTRF, .flags = {'L'}}, &a.value);
  term factor = term_of(b, found[0]), pivots = diagonal(factor);
  // The routine's status does not always show a NaN.
  term failed = has_nan(pivots, DIMS(axis_of(pivots, COLUMNS)));
  failed = OR(failed, NE(term_of(b, found[1]), 0));
  factor = triangle(spoiled(failed, factor), COMPARE_GE);
  out_results[0] = transposed_if(upper, factor).value;
}

// cuBLAS reads a matrix by columns, and so takes the transpose of A as it lies. It solves for one
// column five times as fast as for one row, so the right sides are always columns.
static void call_trsm(ir_builder *b, const ir_op *op, ir_value **out_results) {
  solve_flags f = solve_of(op);
  solve_views views = as_forward_substitution(f);
  lapack_call call = {TRSM, .flags = {views.transposes_a ? 'N' : 'T', 'L', f.lower ? 'U' : 'L',
                                      f.unit ? 'U' : 'N'}};
  term sides = transposed_if(views.transposes_b, term_of(b, op->operands[1]));
  ir_value *operands[] = {transposed(term_of(b, op->operands[0])).value,
                          f.conjugated ? conjugated(sides).value : sides.value};
  term x = term_of(b, call_routine(b, call, operands)[0]);
  out_results[0] = transposed_if(views.transposes_b, f.conjugated ? conjugated(x) : x).value;
}

// cuSOLVER's routine takes no wide matrix, so it gets the transpose: A' = (V^H)' S U'.
static void call_gesvd(ir_builder *b, const ir_op *op, ir_value **out_results) {
  lapack_call call = lapack_call_of(op);
  bool is_wide = call.rows < call.columns;
  term a = transposed_if(is_wide, term_of(b, op->operands[0]));
  call.routine = GESVD;
  ir_value **found = call_routine(b, call, &a.value);
  for (int i = 0; i < op->result_count; i++) out_results[i] = emit_zeros(b, op->results[i]->type);
  for (int i = 2; i <= 3 && call.flags[0] != 'N'; i++)
    out_results[i] = transposed_if(is_wide, term_of(b, found[is_wide ? 5 - i : i])).value;
  out_results[1] = found[1];
  out_results[4] = found[4];
}

// ---- Choosing.

typedef struct offer {
  routine routine;       // that the library must have
  replacement *replace;  // NULL if the library is not wanted
} offer;

// Smaller problems stay in the GPU kernel of the ops around them, or of their loop.
static bool is_large(const ir_op *op) {
  enum { LONGEST_SMALL_SIDE = 32, MOST_SMALL_ELEMENTS = 4096 };
  const ir_type *a = op->operands[0]->type, *result = op->results[0]->type;
  return max_i64(a->dims[a->rank - 1], a->dims[a->rank - 2]) > LONGEST_SMALL_SIDE &&
         max_i64(a->count, result->count) > MOST_SMALL_ELEMENTS;
}

// Hilo's tiles take all of a batch at once. They lose where the arithmetic outweighs the launches,
// and on a single right side.
static bool beats_tiles(const ir_op *op) {
  enum { LEAST_SIDE = 1600, ROWS_FOR_EACH_VECTOR = 256 };
  const ir_type *a = op->operands[0]->type;
  int64_t n = a->dims[a->rank - 1], batch = a->count / n / n;
  int64_t sides = op->results[0]->type->count / batch / n;
  return dtype_is(a->dtype, KIND_COMPLEX) ||
         (double)n * (double)n * (double)sides >= pow(LEAST_SIDE, 3) ||
         (sides == 1 && n >= ROWS_FOR_EACH_VECTOR * batch);
}

// Plain ops take all of a batch at once too. cuBLAS has a faster LU for a batch of square matrices,
// but its QR of a batch is slower.
static bool beats_plain_ops(const lapack_call *call) {
  enum { MOST_CALLS = 4, HUGE_MATRIX = 1 << 19 };
  int64_t batch = dims_product(call->batch);
  switch (call->routine) {
    case GETRF:
      if (call->rows == call->columns) return true;
      // fall through
    case GEQRF: return batch <= MOST_CALLS || call->rows * call->columns >= HUGE_MATRIX;
    case ORGQR: return batch == 1;
    default: return false;
  }
}

// Jacobi's method finds the vectors of a middling matrix faster, and takes a batch of small ones.
static offer offer_for_svd(const lapack_call *call) {
  enum { LONGEST_JACOBI_SIDE = 1024 };
  int64_t longest = call->flags[0] == 'N' ? LONGEST_BATCHED_JACOBI_SIDE : LONGEST_JACOBI_SIDE;
  bool is_jacobi = call->routine == GESDD && max_i64(call->rows, call->columns) <= longest;
  return (offer){GESVD, is_jacobi ? call_jacobi_svd : call_gesvd};
}

// The routines count a matrix's elements in 32 bits.
static bool suits_routines(const ir_op *op) {
  int batch_rank = op->operands[0]->type->rank - 2;
  for (int i = 0; i < op->operand_count; i++) {
    const ir_type *type = op->operands[i]->type;
    if (!type->count || type->count / dims_product(dims_from(type->dims, batch_rank)) > INT32_MAX)
      return false;
  }
  return true;
}

static offer offer_for(const ir_op *op) {
  lapack_call call = lapack_call_of(op);
  bool is_triangular = op->code == OP_CHOLESKY || op->code == OP_TRIANGULAR_SOLVE;
  bool is_svd = call.routine == GESDD || call.routine == GESVD;
  bool is_factorization = beats_plain_ops(&call);
  if (!(is_triangular || is_svd || is_factorization) || !op_is_concrete(op) || !suits_routines(op))
    return (offer){0};
  if (is_svd) return offer_for_svd(&call);
  if (!is_large(op) || (is_triangular && !beats_tiles(op))) return (offer){0};
  if (call.routine == ORGQR) return (offer){ORGQR, call_fortran};
  if (is_factorization) return (offer){call.routine, call_factorization};
  return op->code == OP_CHOLESKY ? (offer){POTRF, call_potrf} : (offer){TRSM, call_trsm};
}

// The plain ops of a complex solve with few right sides would have work for only one block.
static void keep(ir_builder *b, const ir_op *op, ir_value **out_results) {
  ir_builder plain = without_rewrite(b);
  if (op->code == OP_TRIANGULAR_SOLVE && is_complex(op->results[0])) {
    solve_as_real(&plain, op, out_results);
  } else {
    replace_as(&plain, op, op->code, op->operands, op->operand_count, op->attrs, out_results);
  }
}

static ir_block *emit_branch(ir_builder *b, const ir_op *op, replacement *replace) {
  ir_value **results = NEW_ARRAY(b->arena, ir_value *, op->result_count);
  ir_begin_block(b, NULL, 0);
  replace(b, op, results);
  return ir_end_block(b, results, op->result_count);
}

static void choose_at_run_time(ir_builder *b, const ir_op *op, ir_value **out_results) {
  offer library = offer_for(op);
  assert(library.replace);
  replacement *own = choose_to_expand_at_any_size(op);
  const char *symbol = routine_symbol(b->arena, library.routine, op->operands[0]->type->dtype);
  ir_value *has = emit_op(b, OP_HAS_ROUTINE, NULL, 0, ATTRS(attr_string("routine", symbol)),
                          type_tensor(b->arena, HILO_I32, NO_DIMS));
  ir_block *branches[2] = {emit_branch(b, op, own ? own : keep)};
  branches[1] = emit_branch(b, op, library.replace);
  replace_with(op, emit_branches(b, OP_CASE, has, branches, 2), out_results);
}

static replacement *choose(const ir_op *op) {
  if (!offer_for(op).replace) return choose_to_expand_at_any_size(op);
  hilo_dtype dtype = op->operands[0]->type->dtype;
  return working_dtype(dtype) == dtype ? choose_at_run_time : compute_in_working_dtype;
}

hilo_module *offload_factorizations(arena *owner, const hilo_module *module) {
  return replace_ops(owner, module, choose);
}

// ---- Binding. JAX asks for the eigenvectors even for eigvalsh().

static bool finds_eigenvectors(const ir_op *op) {
  lapack_call call = lapack_call_of(op);
  return call.routine == SYEVD && call.flags[0] == 'V';
}

static bool drop_unused_eigenvectors(ir_builder *b, const ir_op *op, ir_value **out_results) {
  const int *uses = b->state;
  if (!finds_eigenvectors(op) || uses[b->original->results[0]->id]) return false;
  lapack_call call = lapack_call_of(op);
  call.flags[0] = 'N';
  return replace_with(op, emit_lapack_call(b, call, op->operands), out_results);
}

hilo_module *bind_offloaded(arena *owner, const hilo_module *module) {
  if (!module_has_op(module, finds_eigenvectors)) return bind_lapack(owner, module);
  hilo_module *pruned = module_new(owner, module);
  for (int i = 0; i < module->functions.count; i++) {
    const ir_function *f = module->functions.at[i];
    rewrite_function(pruned, f, drop_unused_eigenvectors, count_uses(owner, f));
  }
  return bind_lapack(owner, pruned);
}
