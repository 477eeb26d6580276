// JAX's calls of LAPACK, as calls of the Fortran routines. Transposing, guarding and unpacking are
// ordinary ops around the call, and the work arrays have sizes that follow from the shapes alone.
#include "transform/linalg/fortran.h"

#include <assert.h>
#include <string.h>

#include "base/integers.h"
#include "transform/linalg/linalg.h"

fortran_call fortran_call_of(const ir_op *op) {
  const ir_attr *list = attrs_find(op->attrs, "arguments");
  fortran_call call = {.batch = attrs_int(op->attrs, "batch", 0),
                       .work_bytes = attrs_int(op->attrs, "work_bytes", 0),
                       .argument_count = list->count};
  strncpy(call.symbol, attrs_string(op->attrs, "routine", ""), sizeof call.symbol - 1);
  for (int i = 0; i < list->count; i++) {
    ir_attrs fields = {list->items[i].items, (int)list->items[i].count};
    call.arguments[i] = (fortran_argument){
        .place = attrs_find(fields, "value")    ? FORTRAN_VALUE
                 : attrs_find(fields, "result") ? FORTRAN_RESULT
                                                : FORTRAN_WORK,
        .number = (int32_t)attrs_int(fields, "value", attrs_int(fields, "result", 0)),
        .operand = attrs_int(fields, "operand", NO_OPERAND),
        .offset = attrs_int(fields, "work", 0),
        .bytes = attrs_int(fields, "bytes", 0)};
  }
  return call;
}

enum { MOST_RESULTS = 6, NOT_KEPT = -1 };

// A call whose arguments are being listed.
typedef struct caller {
  ir_builder *b;
  const ir_op *op;
  lapack_call call;
  hilo_dtype dtype;
  LIST(ir_attr) arguments;
  int64_t work_bytes;
  ir_value *operands[3];
  const ir_type *types[MOST_RESULTS];  // of the Fortran call's results
  int stands_for[MOST_RESULTS];        // which of the op's results each is
  int result_count;
} caller;

static void add_argument(caller *c, ir_attrs fields) {
  assert(c->arguments.count < MOST_FORTRAN_ARGUMENTS);
  ir_attr argument = {.kind = ATTR_DICTIONARY,
                      .count = fields.count,
                      .items = COPY_ARRAY(c->b->arena, ir_attr, fields.at, fields.count)};
  PUSH(c->b->arena, c->arguments, argument);
}

static void add_array(caller *c, ir_attr place, int64_t bytes, int operand) {
  ir_attr size = attr_int("bytes", bytes);
  add_argument(c, operand == NO_OPERAND ? ATTRS(size, place)
                                        : ATTRS(size, attr_int("operand", operand), place));
}

static void require_i32(const caller *c, int64_t number) {
  if (number <= INT32_MAX) return;
  fail_at(c->op->location, HILO_UNSUPPORTED,
          "these matrices are too large for LAPACK's %s, which counts in 32 bits", c->call.symbol);
}

// Integers, or letters.
static void pass_values(caller *c, dims numbers) {
  for (int i = 0; i < numbers.count; i++) {
    require_i32(c, numbers.at[i]);
    add_argument(c, ATTRS(attr_int("value", numbers.at[i])));
  }
}

static void pass_scratch(caller *c, hilo_dtype dtype, int64_t count, int operand) {
  require_i32(c, count);
  int64_t bytes = count * dtype_of(dtype)->size;
  add_array(c, attr_int("work", c->work_bytes), bytes, operand);
  c->work_bytes += round_up(max_i64(bytes, 1), FORTRAN_ALIGNMENT);
}

// The array of the Fortran call's next result, which stands for one of the op's.
static void add_result(caller *c, hilo_dtype dtype, dims shape, int operand, int result) {
  int64_t count = dims_product(shape) / dims_product(c->call.batch);
  require_i32(c, count);
  add_array(c, attr_int("result", c->result_count), count * dtype_of(dtype)->size, operand);
  c->stands_for[c->result_count] = result;
  c->types[c->result_count++] = type_tensor(c->b->arena, dtype, shape);
}

// An array that holds an operand beforehand, or becomes a result of the op, or both. A matrix is
// held by columns, and is followed by the length of one.
static void pass_array(caller *c, int operand, int result) {
  const ir_type *type =
      (operand == NO_OPERAND ? c->op->results[result] : c->operands[operand])->type;
  hilo_dtype dtype = type->dtype;
  if (c->call.routine == GEEV && dtype_is(dtype, KIND_COMPLEX)) dtype = c->dtype;  // still packed
  dims shape = type_dims(type);
  int batch = c->call.batch.count;
  int64_t count = dims_product(dims_from(shape.at + batch, shape.count - batch));
  bool is_matrix = shape.count == batch + 2;
  if (is_matrix) {
    shape = dims_join(c->call.batch, DIMS(type->dims[batch + 1], type->dims[batch]));
    if (operand != NO_OPERAND) {
      c->operands[operand] = transposed(term_of(c->b, c->operands[operand])).value;
    }
  }
  if (result == NOT_KEPT) {
    pass_scratch(c, dtype, count, operand);
  } else {
    add_result(c, dtype, shape, operand, result);
  }
  if (is_matrix) pass_values(c, DIMS(type->dims[batch]));
}

static void pass_result(caller *c, int result) { pass_array(c, NO_OPERAND, result); }
static void pass_ignored(caller *c) { pass_scratch(c, HILO_I32, 1, NO_OPERAND); }
static void pass_status(caller *c) { pass_result(c, c->op->result_count - 1); }

// A matrix that is computed unless its flag is 'N'.
static void pass_optional(caller *c, int32_t flag, int result) {
  if (flag != 'N') {
    pass_result(c, result);
  } else {
    pass_ignored(c);
    pass_values(c, DIMS(1));
  }
}

static void pass_work_and_size(caller *c, hilo_dtype dtype, int64_t count) {
  pass_scratch(c, dtype, count, NO_OPERAND);
  pass_values(c, DIMS(count));
}

// `extra` elements, and more than any of the routines asks for to work in blocks.
static void pass_work(caller *c, int64_t extra) {
  int64_t m = c->call.rows, n = c->call.columns;
  pass_work_and_size(c, c->dtype, extra + 4 * max_i64(m, n) + 200 * min_i64(m, n) + 8192);
}

// Only the complex routines take this.
static void pass_real_work(caller *c, int64_t count) {
  if (dtype_is(c->dtype, KIND_COMPLEX))
    pass_scratch(c, dtype_of(c->dtype)->part, count, NO_OPERAND);
}

// A real routine gives the two parts apart. Returns the number of the next result.
static int pass_eigenvalues(caller *c, int result) {
  pass_result(c, result++);
  if (!dtype_is(c->dtype, KIND_COMPLEX)) pass_result(c, result++);
  return result;
}

static int64_t operand_size(const caller *c, int operand, int axis) {
  return size_of(term_of(c->b, c->op->operands[operand]), axis);
}

// ---- The argument lists, from the LAPACK Users' Guide.

// Only a GPU calls these two. The second leaves out the factor alpha, which is 1.
static void list_potrf(caller *c) {
  pass_values(c, DIMS(c->call.flags[0], c->call.rows));
  pass_array(c, 0, 0);
  pass_status(c);
}

static void list_trsm(caller *c) {
  const int32_t *flags = c->call.flags;
  pass_values(c, DIMS(flags[1], flags[2], flags[0], flags[3], operand_size(c, 1, ROWS),
                      operand_size(c, 1, COLUMNS)));
  pass_array(c, 0, NOT_KEPT);
  pass_array(c, 1, 0);
}

static void list_factorization(caller *c) {
  routine r = c->call.routine;
  pass_values(c, DIMS(c->call.rows, c->call.columns));
  if (r == ORGQR) pass_values(c, DIMS(operand_size(c, 1, COLUMNS)));
  pass_array(c, 0, 0);
  pass_array(c, r == ORGQR || r == GEQP3 ? 1 : NO_OPERAND, r == ORGQR ? NOT_KEPT : 1);
  if (r == GETRF) {
    pass_status(c);
    return;
  }
  if (r == GEQP3) pass_result(c, 2);
  pass_work(c, 0);
  if (r == GEQP3) pass_real_work(c, 2 * c->call.columns);
  pass_ignored(c);
}

static void list_ormqr(caller *c) {
  enum { BLOCK = 32 };
  int64_t rows = operand_size(c, 2, ROWS), columns = operand_size(c, 2, COLUMNS);
  int adjoint_flag = dtype_is(c->dtype, KIND_COMPLEX) ? 'C' : 'T';
  pass_values(c, DIMS(c->call.flags[0] ? 'L' : 'R', c->call.flags[1] ? adjoint_flag : 'N', rows,
                      columns, operand_size(c, 1, COLUMNS)));
  pass_array(c, 0, NOT_KEPT);
  pass_array(c, 1, NOT_KEPT);
  pass_array(c, 2, 0);
  pass_work(c, BLOCK * (c->call.flags[0] ? columns : rows));
  pass_ignored(c);
}

static void list_syevd(caller *c) {
  int64_t n = c->call.rows;
  bool is_real = !dtype_is(c->dtype, KIND_COMPLEX);
  pass_values(c, DIMS(c->call.flags[0], c->call.flags[1], n));
  pass_array(c, 0, 0);
  pass_result(c, 1);
  pass_work(c, (1 + is_real) * n * n);
  if (!is_real) pass_work_and_size(c, dtype_of(c->dtype)->part, 1 + 5 * n + 2 * n * n);
  pass_work_and_size(c, HILO_I32, 3 + 5 * n);
  pass_status(c);
}

static void list_svd(caller *c) {
  int64_t m = c->call.rows, n = c->call.columns, k = min_i64(m, n);
  int32_t mode = c->call.flags[0];
  bool divides = c->call.routine == GESDD;
  int64_t square = mode == 'N' ? 0 : k * k;
  pass_values(c, DIMS(mode));
  if (!divides) pass_values(c, DIMS(mode));
  pass_values(c, DIMS(m, n));
  pass_array(c, 0, NOT_KEPT);
  pass_result(c, 1);
  pass_optional(c, mode, 2);
  pass_optional(c, mode, 3);
  pass_work(c, divides && !dtype_is(c->dtype, KIND_COMPLEX) ? 4 * square : square);
  pass_real_work(c, 7 * k + (divides && square ? max_i64(5 * square, 2 * (m * n + square)) : 0));
  if (divides) pass_scratch(c, HILO_I32, 8 * k, NO_OPERAND);
  pass_status(c);
}

static void list_geev(caller *c) {
  pass_values(c, DIMS(c->call.flags[0], c->call.flags[1], c->call.rows));
  pass_array(c, 0, NOT_KEPT);
  int vectors = pass_eigenvalues(c, 0);
  for (int side = 0; side < 2; side++) pass_optional(c, c->call.flags[side], vectors + side);
  pass_work(c, 0);
  pass_real_work(c, 2 * c->call.rows);
  pass_status(c);
}

static void list_gees(caller *c) {
  pass_values(c, DIMS(c->call.flags[0], c->call.flags[1]));
  pass_ignored(c);  // the function that sorts
  pass_values(c, DIMS(c->call.rows));
  pass_array(c, 0, 0);
  pass_ignored(c);  // how many it chose
  pass_eigenvalues(c, 2);
  pass_optional(c, c->call.flags[0], 1);
  pass_work(c, 0);
  pass_real_work(c, c->call.rows);
  pass_ignored(c);  // the sort's work
  pass_status(c);
}

static void list_reduction(caller *c) {
  if (c->call.routine == SYTRD) pass_values(c, DIMS(c->call.flags[0]));
  pass_values(c, DIMS(c->call.rows));
  if (c->call.routine == GEHRD) pass_values(c, DIMS(c->call.flags[0], c->call.flags[1]));
  pass_array(c, 0, 0);
  for (int i = 1; i < c->op->result_count - 1; i++) pass_result(c, i);
  pass_work(c, 0);
  pass_status(c);
}

// A routine that `iterates` may hang, or end the process, if it is given an infinity or a NaN.
static const struct {
  void (*list)(caller *c);
  bool iterates;
} kLists[ROUTINE_COUNT] = {
    [POTRF] = {list_potrf, false},
    [TRSM] = {list_trsm, false},
    [GETRF] = {list_factorization, false},
    [GEQRF] = {list_factorization, false},
    [GEQP3] = {list_factorization, false},
    [ORGQR] = {list_factorization, false},
    [ORMQR] = {list_ormqr, false},
    [GEHRD] = {list_reduction, false},
    [SYTRD] = {list_reduction, false},
    [SYEVD] = {list_syevd, true},
    [GESDD] = {list_svd, true},
    [GESVD] = {list_svd, true},
    [GEEV] = {list_geev, true},
    [GEES] = {list_gees, true},
};

// ---- Around the call.

// Puts zeros in the place of each matrix that is not finite, and returns which those are.
static term clear_unfit_matrices(caller *c) {
  term a = term_of(c->b, c->op->operands[0]);
  if (c->call.routine == SYEVD) a = triangle(a, c->call.flags[1] == 'L' ? COMPARE_GE : COMPARE_LE);
  dims axes = DIMS(axis_of(a, ROWS), axis_of(a, COLUMNS));
  term unfit = term_of(c->b, emit_reduce(c->b, OP_OR, NE(SUB(a, a), 0).value, axes));
  c->operands[0] = SELECT(spread(unfit, a), 0, a).value;
  return unfit;
}

// Makes complex eigenvectors from LAPACK's real packing. For a conjugate pair of eigenvalues, whose
// first has the positive imaginary part, columns j and j + 1 stand for v[j] ± i v[j + 1].
static ir_value *unpack_eigenvectors(term packed, term imaginary_parts) {
  int64_t n = size_of(packed, COLUMNS);
  term signs = spread(as_matrix(imaginary_parts, COLUMNS), packed);
  term next = padded(part(packed, COLUMNS, 1, n), COLUMNS, 0, 1);
  term previous = padded(part(packed, COLUMNS, 0, n - 1), COLUMNS, 1, 0);
  term is_second = LT(signs, 0), re = SELECT(is_second, previous, packed);
  term im = SELECT(GT(signs, 0), next, 0);
  return pair_join((pair){re, SELECT(is_second, NEG(packed), im)});
}

static caller begin_call(ir_builder *b, const ir_op *op) {
  caller c = {b, op, lapack_call_of(op), .dtype = op->operands[0]->type->dtype};
  for (int i = 0; i < op->operand_count; i++) c.operands[i] = op->operands[i];
  return c;
}

// Returns the Fortran call's results. Those of the op are zero until they are given one.
static ir_value **append_call(caller *c, ir_value **out_results) {
  ir_builder *b = c->b;
  const ir_op *op = c->op;
  ir_attrs attrs =
      ATTRS(attr_string("routine", arena_printf(b->arena, "%s", c->call.symbol)),
            attr_int("batch", dims_product(c->call.batch)), attr_int("work_bytes", c->work_bytes),
            {"arguments", ATTR_LIST, c->arguments.count, .items = c->arguments.at});
  ir_value **results =
      emit_results(b, OP_LAPACK, c->operands, op->operand_count, attrs, c->types, c->result_count);
  for (int i = 0; i < op->result_count; i++) out_results[i] = emit_full(b, op->results[i]->type, 0);
  return results;
}

void call_fortran(ir_builder *b, const ir_op *op, ir_value **out_results) {
  caller c = begin_call(b, op);
  term unfit = kLists[c.call.routine].iterates ? clear_unfit_matrices(&c) : (term){0};
  kLists[c.call.routine].list(&c);
  ir_value **results = append_call(&c, out_results);
  for (int i = 0; i < c.result_count; i++) {
    term x = term_of(b, results[i]);
    if (x.value->type->rank == c.call.batch.count + 2) x = transposed(x);
    bool is_packed = dtype_of_term(x) != op->results[c.stands_for[i]]->type->dtype;
    out_results[c.stands_for[i]] =
        is_packed ? unpack_eigenvectors(x, term_of(b, out_results[1])) : x.value;
  }
  ir_value **status = &out_results[op->result_count - 1];
  if (unfit.value) *status = SELECT(unfit, 1, term_of(b, *status)).value;
}

// The routine gives V where LAPACK gives its adjoint, and needs arrays for U and V in every mode.
void call_jacobi_svd(ir_builder *b, const ir_op *op, ir_value **out_results) {
  caller c = begin_call(b, op);
  term unfit = clear_unfit_matrices(&c);
  int64_t m = c.call.rows, n = c.call.columns;
  bool has_vectors = c.call.flags[0] != 'N';
  bool is_thin = c.call.flags[0] != 'A' && max_i64(m, n) > LONGEST_BATCHED_JACOBI_SIDE;
  memcpy(c.call.symbol + 1, "gesvdj", sizeof "gesvdj");
  pass_values(&c, DIMS(has_vectors ? 'V' : 'N', is_thin, m, n));
  pass_array(&c, 0, NOT_KEPT);
  pass_result(&c, 1);
  for (int result = 2; result <= 3; result++) {
    int64_t rows = result == 2 ? m : n;
    dims shape = dims_join(c.call.batch, DIMS(is_thin ? min_i64(m, n) : rows, rows));
    add_result(&c, c.dtype, shape, NO_OPERAND, result);
    pass_values(&c, DIMS(rows));
  }
  pass_status(&c);
  ir_value **found = append_call(&c, out_results);
  out_results[1] = found[0];
  out_results[4] = SELECT(unfit, 1, term_of(b, found[3])).value;
  for (int i = 2; i <= 3 && has_vectors; i++) {
    term x = term_of(b, found[i - 1]), wanted = term_of(b, out_results[i]);
    x = i == 2 ? transposed(x) : conjugated(x);
    out_results[i] = corner(x, size_of(wanted, ROWS), size_of(wanted, COLUMNS)).value;
  }
}

// ---- Choosing.

// With an empty operand there is nothing to do: a product of no reflections is the identity.
static void expand_empty(ir_builder *b, const ir_op *op, ir_value **out_results) {
  routine r = lapack_call_of(op).routine;
  for (int i = 0; i < op->result_count; i++) {
    term zeros = term_of(b, emit_full(b, op->results[i]->type, 0));
    bool is_basis = r == ORGQR || ((r == GESDD || r == GESVD) && (i == 2 || i == 3));
    if (r == GEQP3 && i == 1) zeros = ADD(positions(zeros, COLUMNS), 1);
    out_results[i] = is_basis ? unit_triangle(zeros, COMPARE_EQ).value : zeros.value;
  }
  if (r == ORMQR) out_results[0] = op->operands[2];
}

static replacement *expansion_up_to(const ir_op *op, int64_t longest_side) {
  lapack_call call = lapack_call_of(op);
  if (!call.routine) return NULL;
  for (int i = 0; i < op->operand_count; i++) {
    if (!op->operands[i]->type->count) return expand_empty;
  }
  bool is_small = max_i64(call.rows, call.columns) <= longest_side;
  switch (call.routine) {
    case GTSV: return expand_tridiagonal_solve;
    case GETRF: return is_small ? expand_lu : NULL;
    case GEQRF: return is_small ? expand_qr : NULL;
    case ORGQR:
    case ORMQR: return is_small ? expand_reflection : NULL;
    default: return NULL;
  }
}

replacement *choose_to_expand_linalg(const ir_op *op) { return expansion_up_to(op, SMALL_MATRIX); }

replacement *choose_to_expand_at_any_size(const ir_op *op) {
  return expansion_up_to(op, INT32_MAX);
}

hilo_module *avoid_lapack(arena *owner, const hilo_module *module) {
  return replace_ops(owner, module, choose_to_expand_at_any_size);
}

static replacement *choose(const ir_op *op) {
  replacement *expansion = choose_to_expand_linalg(op);
  if (expansion) return expansion;
  return kLists[lapack_call_of(op).routine].list ? call_fortran : NULL;
}

hilo_module *bind_lapack(arena *owner, const hilo_module *module) {
  return replace_ops(owner, module, choose);
}
