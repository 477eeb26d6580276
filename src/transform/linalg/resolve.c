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

static void require_tridiagonal_system(const ir_op *op) {
  require_of_call(op, is_tridiagonal_system(op),
                  "three diagonals, and right sides like its result, of one type and known sizes");
}

static void resolve_perturbed_solve(ir_builder *b, const ir_op *op, ir_value **out_results) {
  require_tridiagonal_system(op);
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

static bool setting_of(ir_builder *b, const ir_op *op, const char *name) {
  const ir_attr *setting = call_setting(op, name);
  require_of_call(op, setting && setting->kind == ATTR_BOOL,
                  arena_printf(b->arena, "`%s` in its backend_config", name));
  return setting && setting->integer;
}

// Calls GESDD. The results, after the operand's own array, are S, U, the adjoint of V, and a
// status.
static ir_value **decompose_instead(ir_builder *b, const ir_op *op) {
  require_of_call(op, op->result_count == 5 && op_is_concrete(op), "5 results, of known size");
  int32_t mode = setting_of(b, op, "full_matrices") ? 'A' : 'S';
  if (!setting_of(b, op, "compute_uv")) mode = 'N';
  return call_instead(b, op, (lapack_call){GESDD, .flags = {mode}}, 0, 1);
}

// Singular vectors that were not asked for may have any shape.
static void give_svd(ir_builder *b, const ir_op *op, ir_value *const *found, ir_value *third,
                     ir_value *fourth, ir_value **out_results) {
  ir_value *values[] = {found[0], found[1], third, fourth, found[4]};
  for (int i = 2; i <= 3 && !setting_of(b, op, "compute_uv"); i++)
    values[i] = emit_zeros(b, op->results[i]->type);
  give(b, op, values, COUNT_OF(values), out_results);
}

// A `transposed` call leaves the transposing to its layouts, and only swaps the two sets of
// vectors.
static void resolve_gesvd(ir_builder *b, const ir_op *op, ir_value **out_results) {
  ir_value **found = decompose_instead(b, op);
  bool swaps = setting_of(b, op, "transposed");
  give_svd(b, op, found, found[2 + swaps], found[3 - swaps], out_results);
}

// It gives V itself.
static void resolve_gesvdj(ir_builder *b, const ir_op *op, ir_value **out_results) {
  ir_value **found = decompose_instead(b, op);
  give_svd(b, op, found, found[2], adjoint(term_of(b, found[3])).value, out_results);
}

static ir_value **find_eigenvectors(ir_builder *b, const ir_op *op) {
  lapack_call call = {GEEV, .flags = {setting_of(b, op, "left") ? 'V' : 'N',
                                      setting_of(b, op, "right") ? 'V' : 'N'}};
  return call_instead(b, op, call, 0, 1);
}

static void resolve_hybrid_eig(ir_builder *b, const ir_op *op, ir_value **out_results) {
  ir_value **found = find_eigenvectors(b, op);
  give(b, op, found, is_complex(op->operands[0]) ? 4 : 5, out_results);
}

// Its eigenvalues are complex, but a real matrix's eigenvectors are packed as LAPACK packs them.
static void resolve_geev(ir_builder *b, const ir_op *op, ir_value **out_results) {
  ir_value **found = find_eigenvectors(b, op);
  bool is_real = !is_complex(op->operands[0]);
  ir_value *values[] = {op->operands[0], found[0], found[1 + is_real], found[2 + is_real],
                        found[3 + is_real]};
  if (is_real) values[1] = pair_join((pair){term_of(b, found[0]), term_of(b, found[1])});
  for (int i = 2; i <= 3 && is_real; i++) {
    pair v = pair_of(b, values[i]);
    term is_second = LT(spread(as_matrix(term_of(b, found[1]), COLUMNS), v.re), 0);
    values[i] = SELECT(is_second, NEG(v.im), v.re).value;
  }
  give(b, op, values, COUNT_OF(values), out_results);
}

static void resolve_geqp3(ir_builder *b, const ir_op *op, ir_value **out_results) {
  require_of_call(op,
                  op->operand_count == 2 && op_is_concrete(op) &&
                      op->operands[0]->type->rank >= 2 &&
                      dtype_is(op->operands[0]->type->dtype, KIND_INEXACT),
                  "matrices and the order of their columns, of known size");
  give(b, op, emit_lapack_call(b, (lapack_call){.routine = GEQP3}, op->operands), 3, out_results);
}

static void resolve_ormqr(ir_builder *b, const ir_op *op, ir_value **out_results) {
  lapack_call call = {ORMQR, .flags = {setting_of(b, op, "left"), setting_of(b, op, "transpose")}};
  give(b, op, call_instead(b, op, call, 0, 3), 1, out_results);
}

static void resolve_gtsv(ir_builder *b, const ir_op *op, ir_value **out_results) {
  require_tridiagonal_system(op);
  out_results[0] = emit_lapack_call(b, (lapack_call){.routine = GTSV}, op->operands)[3];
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
    {"cusolver_sytrd_ffi", resolve_plain, SYTRD, 0, 5},
    {"cusolver_ormqr_ffi", .resolve = resolve_ormqr},
    {"cusolver_gesvd_ffi", .resolve = resolve_gesvd},
    {"cusolver_gesvd[jp]_ffi", .resolve = resolve_gesvdj},
    {"cusolver_geev_ffi", .resolve = resolve_geev},
    {"cuhybrid_eig_*", .resolve = resolve_hybrid_eig},
    {"cuhybrid_geqp3", .resolve = resolve_geqp3},
    {"cusparse_gtsv2_ffi", .resolve = resolve_gtsv},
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

static int32_t triangle_flag(ir_builder *b, const ir_op *op, const struct other_name *name) {
  if (name->scalars) return constant_flag(op, 0, "UL");
  return setting_of(b, op, "lower") ? 'L' : 'U';
}

// A call that gives just what one of LAPACK's routines does.
static void resolve_plain(ir_builder *b, const ir_op *op, ir_value **out_results) {
  const struct other_name *name = other_name_of(op);
  lapack_call call = {.routine = name->routine};
  if (call.routine == POTRF || call.routine == SYTRD) call.flags[0] = triangle_flag(b, op, name);
  if (call.routine == SYEVD)
    call = (lapack_call){SYEVD, .flags = {'V', triangle_flag(b, op, name)}};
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
