// Giving each factorization one name, whichever platform or version of JAX it was exported for.
#include <fnmatch.h>
#include <math.h>
#include <string.h>

#include "ir/custom_call.h"
#include "rewrite/flatten.h"
#include "transform/linalg/linalg.h"

// Unlike LAPACK's, the factor has zeros in its other triangle, and the status of a failure is 1.
// JAX masks the one and only compares the other with 0.
static void resolve_potrf(ir_builder *b, const ir_op *op, ir_value **out_results) {
  lapack_call call = lapack_call_of(op);
  ir_attrs attrs = ATTRS(attr_bool("lower", call.flags[0] == 'L'));
  out_results[0] = emit_op(b, OP_CHOLESKY, op->operands, 1, attrs, op->results[0]->type);
  term pivots = diagonal(term_of(b, out_results[0]));
  ir_value *failed = emit_reduce(b, OP_OR, NE(pivots, pivots).value, DIMS(call.batch.count));
  out_results[1] = emit_convert(b, failed, HILO_I32);
}

static void resolve_trsm(ir_builder *b, const ir_op *op, ir_value **out_results) {
  lapack_call call = lapack_call_of(op);
  solve_flags flags = {.left = call.flags[1] == 'L',
                       .lower = call.flags[2] == 'L',
                       .unit = call.flags[3] == 'U',
                       .transposed = call.flags[0] == 'T' || call.flags[0] == 'C',
                       .conjugated = call.flags[0] == 'C'};
  out_results[0] = emit_solve(b, op->operands[0], op->operands[1], flags);
}

// Calls the routine on `count` operands of `op`, the first of which is `first`.
static ir_value **call_instead(ir_builder *b, const ir_op *op, lapack_call call, int first,
                               int count) {
  require_of_call(op, op->operand_count == first + count,
                  arena_printf(b->arena, "%d operand(s)", first + count));
  ir_value **operands = NEW_ARRAY(b->arena, ir_value *, count);
  for (int i = 0; i < count; i++) {
    ir_value *x = op->operands[first + i];
    require_of_call(op, type_is_concrete(x->type) && dtype_is(x->type->dtype, KIND_INEXACT),
                    "floats or complex numbers, of known size");
    require_of_call(op, i || x->type->rank >= 2, "matrices");
    operands[i] = emit_convert(b, x, working_dtype(x->type->dtype));
  }
  return emit_lapack_call(b, call, operands);
}

// The first `count` results of `op` are `values`, in its element types.
static void give(ir_builder *b, const ir_op *op, ir_value *const *values, int count,
                 ir_value **out_results) {
  require_of_call(op, op->result_count >= count, arena_printf(b->arena, "%d result(s)", count));
  for (int i = 0; i < op->result_count; i++) {
    const ir_type *type = op->results[i]->type;
    bool fits = type_is_concrete(type) &&
                (i >= count || dims_equal(type_dims(type), value_dims(values[i])));
    require_of_call(op, fits, "results of the sizes that its operands give");
    out_results[i] = i < count ? emit_convert(b, values[i], type->dtype) : emit_full(b, type, 0);
  }
}

static bool is_tridiagonal_system(const ir_op *op) {
  if (op->operand_count != 4 || op->result_count != 1) return false;
  const ir_type *sides = op->operands[3]->type;
  bool fits = type_is_concrete(sides) && sides->rank >= 2 && dtype_is(sides->dtype, KIND_INEXACT) &&
              !is_narrow_float(sides->dtype) && type_equal(sides, op->results[0]->type);
  for (int i = 0; fits && i < 3; i++) {
    const ir_type *band = op->operands[i]->type;
    fits = type_is_concrete(band) && band->dtype == sides->dtype && band->rank == sides->rank - 1 &&
           !memcmp(band->dims, sides->dims, (size_t)band->rank * sizeof *band->dims);
  }
  return fits;
}

static void resolve_perturbed_solve(ir_builder *b, const ir_op *op, ir_value **out_results) {
  require_of_call(op, is_tridiagonal_system(op),
                  "three diagonals, and right sides like its result, of one type and known sizes");
  out_results[0] = op->operands[3];
  if (out_results[0]->type->count) expand_perturbed_solve(b, op, out_results);
}

// ---- What JAX writes for a TPU, or for a platform that it does not know.

static void resolve_lu(ir_builder *b, const ir_op *op, ir_value **out_results) {
  ir_value **lu = call_instead(b, op, (lapack_call){.routine = GETRF}, 0, 1);
  term pivots = SUB(term_of(b, lu[1]), 1);
  term order = permutation_of(pivots, size_of(term_of(b, lu[0]), ROWS));
  give(b, op, (ir_value *[]){lu[0], pivots.value, order.value}, 3, out_results);
}

static void resolve_qr(ir_builder *b, const ir_op *op, ir_value **out_results) {
  give(b, op, call_instead(b, op, (lapack_call){.routine = GEQRF}, 0, 1), 2, out_results);
}

static void resolve_reflectors(ir_builder *b, const ir_op *op, ir_value **out_results) {
  give(b, op, call_instead(b, op, (lapack_call){.routine = ORGQR}, 0, 2), 1, out_results);
}

// Its configuration is "LOWER,SORTED,ITERATIONS,TOLERANCE". A failure gives NaN.
static void resolve_eigh(ir_builder *b, const ir_op *op, ir_value **out_results) {
  const ir_attr *config = attrs_find(op->attrs, "backend_config");
  bool upper = config && config->kind == ATTR_STRING && config->count && *config->string == '0';
  lapack_call call = {.routine = SYEVD, .flags = {'V', upper ? 'U' : 'L'}};
  ir_value **found = call_instead(b, op, call, 0, 1), *marked[2];
  for (int i = 0; i < 2; i++) {
    term x = term_of(b, found[i]);
    marked[i] = SELECT(spread(EQ(term_of(b, found[2]), 0), x), x, NAN).value;
  }
  give(b, op, marked, 2, out_results);
}

// ---- What JAX writes for a GPU. QR is as for a TPU.

static int32_t triangle_flag(const ir_op *op) {
  const ir_attr *lower = call_setting(op, "lower");
  require_of_call(op, lower && lower->kind == ATTR_BOOL, "`lower` in its backend_config");
  return lower && lower->integer ? 'L' : 'U';
}

static void resolve_gpu_potrf(ir_builder *b, const ir_op *op, ir_value **out_results) {
  lapack_call call = {.routine = POTRF, .flags = {triangle_flag(op)}};
  give(b, op, call_instead(b, op, call, 0, 1), 2, out_results);
}

static void resolve_gpu_getrf(ir_builder *b, const ir_op *op, ir_value **out_results) {
  give(b, op, call_instead(b, op, (lapack_call){.routine = GETRF}, 0, 1), 3, out_results);
}

static void resolve_gpu_syevd(ir_builder *b, const ir_op *op, ir_value **out_results) {
  lapack_call call = {.routine = SYEVD, .flags = {'V', triangle_flag(op)}};
  give(b, op, call_instead(b, op, call, 0, 1), 3, out_results);
}

static void resolve_permutation(ir_builder *b, const ir_op *op, ir_value **out_results) {
  require_of_call(op, op->operand_count == 1 && op->result_count == 1,
                  "one operand and one result");
  const ir_type *pivots = op->operands[0]->type, *order = op->results[0]->type;
  require_of_call(op,
                  type_is_concrete(pivots) && type_is_concrete(order) &&
                      pivots->dtype == HILO_I32 && pivots->rank && order->rank,
                  "vectors of i32, of known size");
  term found = permutation_of(term_of(b, op->operands[0]), order->dims[order->rank - 1]);
  give(b, op, &found.value, 1, out_results);
}

// ---- What JAX wrote until 2024. Flags and sizes come first, as scalars, and work arrays are
// results.

// The letter that a constant operand picks.
static int32_t constant_flag(const ir_op *op, int operand, const char *letters) {
  scalar choice = {.u = 0};
  require_of_call(op,
                  operand < op->operand_count && op->operands[operand]->type->dtype == HILO_I32 &&
                      value_is_splat(op->operands[operand], &choice) && choice.u < strlen(letters),
                  "flags that are constants");
  return letters[choice.u];
}

static void resolve_old_potrf(ir_builder *b, const ir_op *op, ir_value **out_results) {
  lapack_call call = {.routine = POTRF, .flags = {constant_flag(op, 0, "UL")}};
  give(b, op, call_instead(b, op, call, 3, 1), 2, out_results);
}

static void resolve_old_trsm(ir_builder *b, const ir_op *op, ir_value **out_results) {
  enum { ALPHA = 7 };
  lapack_call call = {.routine = TRSM,
                      .flags = {constant_flag(op, 2, "NTC"), constant_flag(op, 0, "RL"),
                                constant_flag(op, 1, "UL"), constant_flag(op, 3, "NU")}};
  term x = term_of(b, call_instead(b, op, call, ALPHA + 1, 2)[0]);
  x = MUL(x, spread(term_of(b, op->operands[ALPHA]), x));
  give(b, op, &x.value, 1, out_results);
}

static void resolve_old_getrf(ir_builder *b, const ir_op *op, ir_value **out_results) {
  give(b, op, call_instead(b, op, (lapack_call){.routine = GETRF}, 3, 1), 3, out_results);
}

static void resolve_old_geqrf(ir_builder *b, const ir_op *op, ir_value **out_results) {
  give(b, op, call_instead(b, op, (lapack_call){.routine = GEQRF}, 4, 1), 2, out_results);
}

static void resolve_old_orgqr(ir_builder *b, const ir_op *op, ir_value **out_results) {
  give(b, op, call_instead(b, op, (lapack_call){.routine = ORGQR}, 5, 2), 1, out_results);
}

static void resolve_old_syevd(ir_builder *b, const ir_op *op, ir_value **out_results) {
  lapack_call call = {.routine = SYEVD, .flags = {'V', constant_flag(op, 0, "UL")}};
  give(b, op, call_instead(b, op, call, 3, 1), 3, out_results);
}

// The oldest exports give their results in a tuple.
static void untuple(ir_builder *b, const ir_op *op, ir_value **out_results) {
  flatten_op(b, op, COMPOUND_TUPLE, out_results);
}

static const struct {
  const char *pattern;
  replacement *resolve;
} kOtherNames[] = {
    {"*tridiagonal_solve_perturbed*", resolve_perturbed_solve},
    {"cpu_csr_sparse_dense_ffi", expand_sparse_product},
    {"LuDecomposition", resolve_lu},
    {"Qr", resolve_qr},
    {"ProductOfElementaryHouseholderReflectors", resolve_reflectors},
    {"Eigh", resolve_eigh},
    {"cusolver_potrf_ffi", resolve_gpu_potrf},
    {"cusolver_getrf_ffi", resolve_gpu_getrf},
    {"cusolver_geqrf_ffi", resolve_qr},
    {"cusolver_orgqr_ffi", resolve_reflectors},
    {"cusolver_syevd_ffi", resolve_gpu_syevd},
    {"cu_lu_pivots_to_permutation", resolve_permutation},
    {"lapack_[sdcz]potrf", resolve_old_potrf},
    {"blas_[sdcz]trsm", resolve_old_trsm},
    {"lapack_[sdcz]getrf", resolve_old_getrf},
    {"lapack_[sdcz]geqrf", resolve_old_geqrf},
    {"lapack_[sd]orgqr", resolve_old_orgqr},
    {"lapack_[cz]ungqr", resolve_old_orgqr},
    {"lapack_[sd]syevd", resolve_old_syevd},
    {"lapack_[cz]heevd", resolve_old_syevd},
};

replacement *choose_to_resolve_linalg(const ir_op *op) {
  routine r = lapack_call_of(op).routine;
  if (r == POTRF) return resolve_potrf;
  if (r == TRSM) return resolve_trsm;
  if (r || op->code != OP_CUSTOM_CALL) return NULL;
  const char *target = call_target(op);
  for (int i = 0; i < COUNT_OF(kOtherNames); i++) {
    if (fnmatch(kOtherNames[i].pattern, target, 0)) continue;
    return op_touches(op, COMPOUND_TUPLE) ? untuple : kOtherNames[i].resolve;
  }
  return NULL;
}
