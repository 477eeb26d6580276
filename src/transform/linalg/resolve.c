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

// ---- What JAX writes for a GPU.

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

static void resolve_old_trsm(ir_builder *b, const ir_op *op, ir_value **out_results) {
  enum { ALPHA = 7 };
  lapack_call call = {.routine = TRSM,
                      .flags = {constant_flag(op, 2, "NTC"), constant_flag(op, 0, "RL"),
                                constant_flag(op, 1, "UL"), constant_flag(op, 3, "NU")}};
  term x = term_of(b, call_instead(b, op, call, ALPHA + 1, 2)[0]);
  x = MUL(x, spread(term_of(b, op->operands[ALPHA]), x));
  give(b, op, &x.value, 1, out_results);
}

// ---- The names

static replacement resolve_plain;

static const struct other_name {
  const char *pattern;
  replacement *resolve;
  // For resolve_plain(): the routine, how many scalars come before its operands, and how many
  // results it gives.
  routine routine;
  int scalars, results;
} kOtherNames[] = {
    {"*tridiagonal_solve_perturbed*", .resolve = resolve_perturbed_solve},
    {"cpu_csr_sparse_dense_ffi", .resolve = expand_sparse_product},
    {"LuDecomposition", .resolve = resolve_lu},
    {"Qr", resolve_plain, GEQRF, 0, 2},
    {"ProductOfElementaryHouseholderReflectors", resolve_plain, ORGQR, 0, 1},
    {"Eigh", .resolve = resolve_eigh},
    {"cusolver_potrf_ffi", resolve_plain, POTRF, 0, 2},
    {"cusolver_getrf_ffi", resolve_plain, GETRF, 0, 3},
    {"cusolver_geqrf_ffi", resolve_plain, GEQRF, 0, 2},
    {"cusolver_orgqr_ffi", resolve_plain, ORGQR, 0, 1},
    {"cusolver_syevd_ffi", resolve_plain, SYEVD, 0, 3},
    {"cu_lu_pivots_to_permutation", .resolve = resolve_permutation},
    {"lapack_[sdcz]potrf", resolve_plain, POTRF, 3, 2},
    {"blas_[sdcz]trsm", .resolve = resolve_old_trsm},
    {"lapack_[sdcz]getrf", resolve_plain, GETRF, 3, 3},
    {"lapack_[sdcz]geqrf", resolve_plain, GEQRF, 4, 2},
    {"lapack_[sd]orgqr", resolve_plain, ORGQR, 5, 1},
    {"lapack_[cz]ungqr", resolve_plain, ORGQR, 5, 1},
    {"lapack_[sd]syevd", resolve_plain, SYEVD, 3, 3},
    {"lapack_[cz]heevd", resolve_plain, SYEVD, 3, 3},
};

static const struct other_name *other_name_of(const ir_op *op) {
  for (int i = 0; i < COUNT_OF(kOtherNames); i++) {
    if (!fnmatch(kOtherNames[i].pattern, call_target(op), 0)) return &kOtherNames[i];
  }
  return NULL;
}

static int32_t triangle_flag(const ir_op *op, const struct other_name *name) {
  if (name->scalars) return constant_flag(op, 0, "UL");
  const ir_attr *lower = call_setting(op, "lower");
  require_of_call(op, lower && lower->kind == ATTR_BOOL, "`lower` in its backend_config");
  return lower && lower->integer ? 'L' : 'U';
}

// A call that gives just what one of LAPACK's routines does.
static void resolve_plain(ir_builder *b, const ir_op *op, ir_value **out_results) {
  const struct other_name *name = other_name_of(op);
  lapack_call call = {.routine = name->routine};
  if (call.routine == POTRF) call.flags[0] = triangle_flag(op, name);
  if (call.routine == SYEVD) call = (lapack_call){SYEVD, .flags = {'V', triangle_flag(op, name)}};
  ir_value **results = call_instead(b, op, call, name->scalars, call.routine == ORGQR ? 2 : 1);
  give(b, op, results, name->results, out_results);
}

replacement *choose_to_resolve_linalg(const ir_op *op) {
  routine r = lapack_call_of(op).routine;
  if (r == POTRF) return resolve_potrf;
  if (r == TRSM) return resolve_trsm;
  if (r || op->code != OP_CUSTOM_CALL) return NULL;
  const struct other_name *name = other_name_of(op);
  if (!name) return NULL;
  // The oldest exports give their results in a tuple.
  return op_touches(op, COMPOUND_TUPLE) ? pass_tuple_members : name->resolve;
}
