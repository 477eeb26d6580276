// Contractions, Cholesky factors and triangular solves.
#include <inttypes.h>
#include <string.h>

#include "builder/dynamic.h"
#include "builder/request.h"

// A label names an axis: a letter by its code, or an axis under "..." by its place from the end.
enum { ELLIPSIS_END = HILO_MAX_RANK, LABEL_COUNT = 128 };

typedef struct contraction {
  labelled *terms;
  dims output;
  int64_t sizes[LABEL_COUNT];
  int uses[LABEL_COUNT];       // in the operands
  int last_term[LABEL_COUNT];  // that has the label; past the operands if the output has it
} contraction;

// term ::= letter* (`...` letter*)?
// `...` stands for `hidden` axes; or, if that is negative, for as many as make `rank`.
static dims read_labels(const char **at, int rank, int hidden) {
  dims before = NO_DIMS, after = NO_DIMS;
  bool has_ellipsis = false;
  for (; **at && **at != ',' && **at != '-'; ++*at) {
    char c = **at;
    if (!has_ellipsis && !strncmp(*at, "...", 3)) {
      has_ellipsis = true;
      *at += 2;
    } else if ((c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z')) {
      dims_push(has_ellipsis ? &after : &before, c);
    } else if (c != ' ') {
      fail(HILO_INVALID, "the subscripts are malformed at \"%s\"", *at);
    }
  }
  if (hidden < 0) hidden = rank - before.count - after.count;
  if (!has_ellipsis || hidden < 0) hidden = 0;
  return dims_join(dims_join(before, dims_range(ELLIPSIS_END - hidden, ELLIPSIS_END)), after);
}

static bool may_match(int64_t x, int64_t y) {
  return x == y || x == HILO_DYNAMIC || y == HILO_DYNAMIC;
}

static void note_sizes(contraction *c, int index) {
  const labelled *t = &c->terms[index];
  for (int d = 0; d < t->labels.count; d++) {
    int64_t label = t->labels.at[d], size = t->value->type->dims[d];
    bool is_open = c->sizes[label] == 1 || (c->sizes[label] == HILO_DYNAMIC && size != 1);
    if (!c->uses[label]++ || is_open) c->sizes[label] = size;
    c->last_term[label] = index;
    bool repeats = dims_find(t->labels, label) < d;
    int64_t other = repeats ? t->value->type->dims[dims_find(t->labels, label)] : c->sizes[label];
    if (may_match(size, other) || (size == 1 && !repeats)) continue;
    fail(HILO_INVALID, "axis %d of operand %d has size %" PRId64 ", but must match %" PRId64, d,
         index, size, other);
  }
}

// Without an arrow, the output has the axes under "...", then the letters that appear once.
static void read_output(contraction *c, const char *at, int count) {
  int hidden = 0;
  for (int label = 0; label < LABEL_COUNT; label++) {
    hidden += label < ELLIPSIS_END && c->uses[label];
    if (*at || !c->uses[label] || (label >= ELLIPSIS_END && c->uses[label] > 1)) continue;
    dims_push(&c->output, label);
  }
  if (!strncmp(at, "->", 2)) {
    at += 2;
    c->output = read_labels(&at, 0, hidden);
  }
  if (*at) fail(HILO_INVALID, "the subscripts have \"%s\" left over", at);
  for (int d = 0; d < c->output.count; d++) {
    int label = (int)c->output.at[d];
    if (!c->uses[label]) fail(HILO_INVALID, "no operand has the output's subscript %c", label);
    if (c->last_term[label] == count) fail(HILO_INVALID, "the output has %c twice", label);
    c->last_term[label] = count;
  }
}

static contraction *read_contraction(hilo_builder *b, const op_request *r, const char *at) {
  contraction *c = NEW(b->scratch, contraction);
  ir_value **operands = unwrap_alike(b, r->operands, r->count);
  c->terms = NEW_ARRAY(b->scratch, labelled, r->count);
  for (int i = 0; i < (int)r->count; i++) {
    if (i && *at++ != ',') fail(HILO_INVALID, "there are no subscripts for operand %d", i);
    int rank = operands[i]->type->rank;
    c->terms[i] = (labelled){operands[i], read_labels(&at, rank, -1)};
    if (c->terms[i].labels.count != rank) {
      fail(HILO_INVALID, "the subscripts do not fit the %d dimensions of operand %d", rank, i);
    }
    note_sizes(c, i);
  }
  read_output(c, at, (int)r->count);
  return c;
}

static labelled summed(ir_builder *ir, labelled t, dims axes) {
  if (!axes.count) return t;
  hilo_dtype dtype = t.value->type->dtype;
  ir_value *total = emit_reduce(ir, OP_ADD, emit_convert(ir, t.value, summing_dtype(dtype)), axes);
  return (labelled){emit_convert(ir, total, dtype),
                    dims_take(t.labels, dims_others(axes, t.labels.count))};
}

// `x` where its indices along two axes compare so, and zero elsewhere.
static ir_value *masked(ir_builder *ir, ir_value *x, int axis, comparison direction, int other) {
  ir_value *first = iota_like(ir, HILO_I64, x, axis);
  ir_value *keep = emit_compare(ir, direction, first, iota_like(ir, HILO_I64, x, other));
  ir_value *zero = emit_scalar_like(ir, x, 0);
  return emit_select(ir, keep, x, broadcast_among(ir, zero, value_dims(x), &x, 1));
}

// Drops the axes that only broadcast, and takes the diagonal of those that share a label.
static labelled with_distinct_labels(ir_builder *ir, const contraction *c, labelled t) {
  dims kept = NO_DIMS, repeated = NO_DIMS;
  for (int d = 0; d < t.labels.count; d++) {
    if (t.value->type->dims[d] != 1 || c->sizes[t.labels.at[d]] == 1) dims_push(&kept, d);
  }
  t = (labelled){reshape_any(ir, t.value, dims_take(value_dims(t.value), kept)),
                 dims_take(t.labels, kept)};
  for (int d = 0; d < t.labels.count; d++) {
    int first = dims_find(t.labels, t.labels.at[d]);
    if (first == d) continue;
    t.value = masked(ir, t.value, first, COMPARE_EQ, d);
    dims_push(&repeated, d);
  }
  return summed(ir, t, repeated);
}

// Sums over the labels that are neither in `partner` nor needed after operand `index`.
static labelled without_unneeded(ir_builder *ir, const contraction *c, labelled t, dims partner,
                                 int index) {
  dims axes = NO_DIMS;
  for (int d = 0; d < t.labels.count; d++) {
    int64_t label = t.labels.at[d];
    if (c->last_term[label] <= index && dims_find(partner, label) < 0) dims_push(&axes, d);
  }
  return summed(ir, t, axes);
}

static labelled contract_pair(ir_builder *ir, const contraction *c, labelled x, labelled y,
                              int index) {
  x = without_unneeded(ir, c, x, y.labels, index);
  y = without_unneeded(ir, c, y, x.labels, index);
  dims kept = NO_DIMS;
  for (int d = 0; d < x.labels.count; d++) {
    if (c->last_term[x.labels.at[d]] > index) dims_push(&kept, x.labels.at[d]);
  }
  return emit_labelled_dot(ir, x, y, kept);
}

static hilo_value contract(hilo_builder *b, const op_request *r, const char *subscripts) {
  require_kind(b, r->operands[0], KIND_NUMBER, "numbers");
  const contraction *c = read_contraction(b, r, subscripts);
  labelled t = with_distinct_labels(&b->ir, c, c->terms[0]);
  for (int i = 1; i < (int)r->count; i++) {
    t = contract_pair(&b->ir, c, t, with_distinct_labels(&b->ir, c, c->terms[i]), i);
  }
  t = without_unneeded(&b->ir, c, t, NO_DIMS, (int)r->count - 1);
  return builder_wrap(b, emit_transpose(&b->ir, t.value, dims_positions(t.labels, c->output)));
}

static hilo_value einsum(hilo_builder *b, const op_request *r) {
  if (!r->details || !r->count) fail(HILO_INVALID, "it needs subscripts and at least one operand");
  return contract(b, r, r->details);
}

hilo_value hilo_einsum(hilo_builder *b, const char *subscripts, const hilo_value *operands,
                       size_t count) {
  return BUILD_ANY_SIZE(b, einsum, .operands = operands, .count = count, .details = subscripts);
}

static hilo_value matmul(hilo_builder *b, const op_request *r) {
  static const char *const kSubscripts[2][2] = {{"j,j", "j,...jk"}, {"...ij,j", "...ij,...jk"}};
  const ir_type *x = builder_type(b, r->operands[0]), *y = builder_type(b, r->operands[1]);
  if (!x->rank || !y->rank) fail(HILO_INVALID, "an operand is a scalar; use hilo_multiply()");
  int64_t columns = x->dims[x->rank - 1], rows = y->dims[y->rank > 1 ? y->rank - 2 : 0];
  if (!may_match(columns, rows)) {
    fail(HILO_INVALID, "%" PRId64 " columns do not match %" PRId64 " rows", columns, rows);
  }
  return contract(b, r, kSubscripts[x->rank > 1][y->rank > 1]);
}

hilo_value hilo_matmul(hilo_builder *b, hilo_value x, hilo_value y) {
  return BUILD_ANY_SIZE(b, matmul, OPERANDS(x, y));
}

static hilo_value cholesky(hilo_builder *b, const op_request *r) {
  hilo_value a = r->operands[0];
  require_square(b, a);
  int rank = builder_type(b, a)->rank;
  hilo_value adjoint = hilo_einsum(b, "...ij->...ji", &a, 1);
  if (dtype_is(hilo_value_dtype(b, a), KIND_COMPLEX)) adjoint = hilo_conj(b, adjoint);
  ir_value *symmetric =
      builder_unwrap(b, hilo_multiply(b, hilo_add(b, a, adjoint), hilo_scalar(b, 0.5)));
  ir_value *factor =
      emit_op(&b->ir, OP_CHOLESKY, &symmetric, 1, ATTRS(attr_bool("lower", true)), NULL);
  return builder_wrap(b, masked(&b->ir, factor, rank - 2, COMPARE_GE, rank - 1));
}

hilo_value hilo_cholesky(hilo_builder *b, hilo_value a) {
  return BUILD_ANY_SIZE(b, cholesky, OPERANDS(a));
}

static hilo_value triangular_solve(hilo_builder *b, const op_request *r) {
  unsigned flags = *(const unsigned *)r->details;
  if (flags & ~(unsigned)(HILO_UPPER | HILO_TRANSPOSED | HILO_UNIT_DIAGONAL)) {
    fail(HILO_INVALID, "%u holds unknown flags", flags);
  }
  require_square(b, r->operands[0]);
  ir_value **operands = unwrap_alike(b, r->operands, 2);
  if (!operands[1]->type->rank) fail(HILO_INVALID, "the right-hand side is a scalar");
  bool is_vector = operands[1]->type->rank == 1;
  if (is_vector) operands[1] = emit_reshape(&b->ir, operands[1], DIMS(operands[1]->type->count, 1));
  dims batch = NO_DIMS;
  for (int i = 0; i < 2; i++) {
    batch =
        broadcast_shapes(b, batch, dims_from(operands[i]->type->dims, operands[i]->type->rank - 2));
  }
  for (int i = 0; i < 2; i++) {
    dims matrix = dims_from(operands[i]->type->dims + operands[i]->type->rank - 2, 2);
    operands[i] = broadcast_value(b, operands[i], dims_join(batch, matrix));
  }
  solve_flags how = {.left = true,
                     .lower = !(flags & HILO_UPPER),
                     .unit = flags & HILO_UNIT_DIAGONAL,
                     .transposed = flags & HILO_TRANSPOSED};
  ir_value *x = emit_solve(&b->ir, operands[0], operands[1], how);
  return builder_wrap(b,
                      emit_reshape(&b->ir, x, dims_from(x->type->dims, x->type->rank - is_vector)));
}

hilo_value hilo_triangular_solve(hilo_builder *b, hilo_value a, hilo_value rhs, unsigned flags) {
  return BUILD(b, triangular_solve, OPERANDS(a, rhs), .details = &flags);
}
