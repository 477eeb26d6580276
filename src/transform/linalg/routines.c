#include "transform/linalg/routines.h"

#include <stdio.h>
#include <string.h>

#include "base/integers.h"
#include "ir/custom_call.h"

enum { MOST_OPERANDS = 4, MOST_RESULTS = 6, LETTERS = 'z' - 'a' + 1 };

typedef struct flag {
  const char *name;
  const char *letters;  // whose codes it may be; "" for a boolean, NULL for an integer
} flag;

// A value is written as its element type, and then a letter for each size after the batch's.
//
//   T  the routine's type    R  its real type    C  its complex type    I  i32
//   E  as T, but absent if that is complex: the imaginary parts of eigenvalues
//
// The first operand is m by n, or else m is n; k is the lesser, and l is n - 1. The sizes u and v
// are k if the first flag is 'S', and otherwise m and n. Other letters are free.
static const struct {
  const char *real_name, *complex_name;
  const char *operands[MOST_OPERANDS + 1], *results[MOST_RESULTS + 1];
  flag flags[MOST_FLAGS + 1];
} kRoutines[ROUTINE_COUNT] = {
    [POTRF] = {"potrf", "potrf", {"Tnn"}, {"Tnn", "I"}, {{"uplo", "LU"}}},
    [TRSM] = {"trsm",
              "trsm",
              {"Tnn", "Tpq"},
              {"Tpq"},
              {{"trans_x", "NTC"}, {"side", "LR"}, {"uplo", "LU"}, {"diag", "NU"}}},
    [GETRF] = {"getrf", "getrf", {"Tmn"}, {"Tmn", "Ik", "I"}, {{0}}},
    [GEQRF] = {"geqrf", "geqrf", {"Tmn"}, {"Tmn", "Tk"}, {{0}}},
    [GEQP3] = {"geqp3", "geqp3", {"Tmn", "In"}, {"Tmn", "In", "Tk"}, {{0}}},
    [ORGQR] = {"orgqr", "ungqr", {"Tmn", "Tr"}, {"Tmn"}, {{0}}},
    [ORMQR] = {"ormqr", "unmqr", {"Tmn", "Tr", "Tpq"}, {"Tpq"}, {{"left", ""}, {"transpose", ""}}},
    [GTSV] = {"gtsv", "gtsv", {"Tn", "Tn", "Tn", "Tnq"}, {"Tn", "Tn", "Tn", "Tnq", "I"}, {{0}}},
    [SYEVD] = {"syevd", "heevd", {"Tnn"}, {"Tnn", "Rn", "I"}, {{"mode", "NV"}, {"uplo", "LU"}}},
    [GESDD] = {"gesdd", "gesdd", {"Tmn"}, {"Tmn", "Rk", "Tmu", "Tvn", "I"}, {{"mode", "NSA"}}},
    [GESVD] = {"gesvd", "gesvd", {"Tmn"}, {"Tmn", "Rk", "Tmu", "Tvn", "I"}, {{"mode", "NSA"}}},
    [GEEV] = {"geev",
              "geev",
              {"Tnn"},
              {"Tn", "En", "Cnn", "Cnn", "I"},
              {{"compute_left", "NV"}, {"compute_right", "NV"}}},
    [GEES] = {"gees",
              "gees",
              {"Tnn"},
              {"Tnn", "Tnn", "Tn", "En", "I", "I"},
              {{"mode", "NV"}, {"sort", "N"}}},
    [GEHRD] = {"gehrd", "gehrd", {"Tnn"}, {"Tnn", "Tl", "I"}, {{"low", NULL}, {"high", NULL}}},
    [SYTRD] = {"sytrd", "hetrd", {"Tnn"}, {"Tnn", "Rn", "Rl", "Tl", "I"}, {{"uplo", "LU"}}},
};

static const char kPrefix[] = "lapack_", kSuffix[] = "_ffi";
static const char kTypeLetters[] = "sdcz";
static const hilo_dtype kTypes[] = {HILO_F32, HILO_F64, HILO_C64, HILO_C128};

static const char *name_of(routine r, hilo_dtype dtype) {
  return dtype_is(dtype, KIND_COMPLEX) ? kRoutines[r].complex_name : kRoutines[r].real_name;
}

static char letter_of(hilo_dtype dtype) {
  int letter = 0;
  while (letter < COUNT_OF(kTypes) - 1 && kTypes[letter] != dtype) letter++;
  return kTypeLetters[letter];
}

const char *routine_symbol(arena *a, routine r, hilo_dtype dtype) {
  return arena_printf(a, "%c%s_", letter_of(dtype), name_of(r, dtype));
}

static routine routine_named(const char *target, hilo_dtype *out_dtype) {
  if (strncmp(target, kPrefix, strlen(kPrefix)) != 0) return NO_ROUTINE;
  target += strlen(kPrefix);
  const char *letter = *target ? strchr(kTypeLetters, *target++) : NULL;
  if (!letter) return NO_ROUTINE;
  *out_dtype = kTypes[letter - kTypeLetters];
  for (routine r = NO_ROUTINE + 1; r < ROUTINE_COUNT; r++) {
    const char *name = name_of(r, *out_dtype);
    if (!strncmp(target, name, strlen(name)) && !strcmp(target + strlen(name), kSuffix)) return r;
  }
  return NO_ROUTINE;
}

// The element type and the sizes that the table's letters stand for in one call.
typedef struct letter_values {
  hilo_dtype dtype;
  dims batch;
  int64_t sizes[LETTERS];
} letter_values;

static int64_t *size_named(letter_values *letters, char letter) {
  return &letters->sizes[letter - 'a'];
}

static int rank_of(const char *value) { return (int)strlen(value) - 1; }

// Takes whatever sizes the operands have, since their types are checked afterwards.
static letter_values bind_letters(const lapack_call *call, hilo_dtype dtype,
                                  ir_value *const *operands) {
  const char *const *values = kRoutines[call->routine].operands;
  const ir_type *first = operands[0]->type;
  letter_values letters = {
      .dtype = dtype, .batch = dims_from(first->dims, max_i64(first->rank - rank_of(*values), 0))};
  for (int i = MOST_OPERANDS - 1; i >= 0; i--) {
    if (!values[i] || operands[i]->type->rank != letters.batch.count + rank_of(values[i])) continue;
    for (int d = 0; d < rank_of(values[i]); d++) {
      *size_named(&letters, values[i][1 + d]) = operands[i]->type->dims[letters.batch.count + d];
    }
  }
  int64_t n = *size_named(&letters, 'n');
  int64_t m = *size_named(&letters, 'm') = *size_named(&letters, values[0][1]);
  int64_t k = *size_named(&letters, 'k') = min_i64(m, n);
  *size_named(&letters, 'l') = max_i64(n - 1, 0);
  *size_named(&letters, 'u') = call->flags[0] == 'S' ? k : m;
  *size_named(&letters, 'v') = call->flags[0] == 'S' ? k : n;
  return letters;
}

// HILO_NO_DTYPE if the value is absent.
static hilo_dtype dtype_of_value(const letter_values *letters, const char *value) {
  const dtype_info *real = dtype_of(dtype_of(letters->dtype)->part);
  switch (*value) {
    case 'R': return real->part;
    case 'C': return dtype_with(KIND_COMPLEX, 2 * real->bits);
    case 'I': return HILO_I32;
    case 'E': return letters->dtype == real->part ? real->part : HILO_NO_DTYPE;
    default: return letters->dtype;
  }
}

static dims shape_named(letter_values *letters, const char *value) {
  dims shape = letters->batch;
  while (*++value) dims_push(&shape, *size_named(letters, *value));
  return shape;
}

static void check_count(const ir_op *op, hilo_dtype dtype, const char *const *values, int count,
                        const char *noun) {
  int wanted = 0;
  for (; *values; values++)
    wanted += dtype_of_value(&(letter_values){.dtype = dtype}, *values) != 0;
  if (count == wanted) return;
  fail_at(op->location, HILO_INVALID, "custom call @%s needs %d %s(s)", call_target(op), wanted,
          noun);
}

static void check_types(const ir_op *op, letter_values *letters, const char *const *values,
                        ir_value *const *given, const char *noun) {
  for (int i = 0; *values; values++) {
    hilo_dtype dtype = dtype_of_value(letters, *values);
    if (!dtype) continue;
    const ir_type *type = given[i++]->type;
    dims shape = shape_named(letters, *values);
    if (type_is_concrete(type) && type->dtype == dtype && dims_equal(type_dims(type), shape))
      continue;
    static const char *const kForms[] = {"a scalar", "a vector", "a matrix", "a square matrix"};
    int form = rank_of(*values) + (rank_of(*values) == 2 && (*values)[1] == (*values)[2]);
    fail_at(op->location, HILO_INVALID,
            "custom call @%s needs %s %d to be %s of %s for each problem of the batch, of a known "
            "size that fits the others",
            call_target(op), noun, i - 1, kForms[form], hilo_dtype_name(dtype));
  }
}

// JAX writes its dictionary as `mhlo.backend_config`, beside an empty `backend_config`.
const ir_attr *call_setting(const ir_op *call, const char *name) {
  const ir_attr *config = attrs_find(call->attrs, "mhlo.backend_config");
  if (!config) config = attrs_find(call->attrs, "backend_config");
  if (!config || config->kind != ATTR_DICTIONARY) return NULL;
  return attrs_find((ir_attrs){config->items, (int)config->count}, name);
}

static int32_t read_flag(const ir_op *op, flag f) {
  const ir_attr *given = call_setting(op, f.name);
  bool is_letter = f.letters && *f.letters;
  if (given && (given->kind == ATTR_INT || given->kind == ATTR_BOOL) && given->integer >= 0 &&
      given->integer <= (is_letter ? 'Z' : INT32_MAX) &&
      (!is_letter || (given->integer && strchr(f.letters, (int)given->integer)))) {
    return (int32_t)given->integer;
  }
  fail_at(op->location, HILO_INVALID, "custom call @%s needs `%s` in its backend_config%s%s",
          call_target(op), f.name, is_letter ? ", as the code of one of the letters " : "",
          is_letter ? f.letters : "");
}

// Refuses sizes to which LAPACK would respond by printing a message or ending the process.
static void check_sizes(const ir_op *op, const lapack_call *call, letter_values *letters) {
  int64_t m = call->rows, n = call->columns, reflectors = *size_named(letters, 'r');
  require_of_call(op, reflectors <= min_i64(m, n), "no more reflectors than rows or columns");
  if (call->routine == ORGQR) require_of_call(op, m >= n, "no more columns than rows");
  if (call->routine == ORMQR) {
    require_of_call(op, m == *size_named(letters, call->flags[0] ? 'p' : 'q'),
                    "reflectors as long as the side that they are applied to");
  }
  if (call->routine == GEHRD && n) {
    require_of_call(op,
                    call->flags[0] >= 1 && call->flags[0] <= call->flags[1] && call->flags[1] <= n,
                    "1 <= low <= high <= its size");
  }
}

lapack_call lapack_call_of(const ir_op *op) {
  hilo_dtype dtype = HILO_NO_DTYPE;
  lapack_call call = {0};
  if (op->code == OP_CUSTOM_CALL) call.routine = routine_named(call_target(op), &dtype);
  if (!call.routine) return call;
  check_count(op, dtype, kRoutines[call.routine].operands, op->operand_count, "operand");
  check_count(op, dtype, kRoutines[call.routine].results, op->result_count, "result");
  const flag *flags = kRoutines[call.routine].flags;
  for (int i = 0; flags[i].name; i++) call.flags[i] = read_flag(op, flags[i]);
  letter_values letters = bind_letters(&call, dtype, op->operands);
  call.batch = letters.batch;
  call.rows = *size_named(&letters, 'm');
  call.columns = *size_named(&letters, 'n');
  // JAX gives either shape to the singular vectors that it does not ask for.
  if ((call.routine == GESDD || call.routine == GESVD) && call.flags[0] == 'N') {
    const ir_type *u = op->results[2]->type, *v = op->results[3]->type;
    if (u->rank >= 2) *size_named(&letters, 'u') = u->dims[u->rank - 1];
    if (v->rank >= 2) *size_named(&letters, 'v') = v->dims[v->rank - 2];
  }
  check_types(op, &letters, kRoutines[call.routine].operands, op->operands, "operand");
  check_types(op, &letters, kRoutines[call.routine].results, op->results, "result");
  check_sizes(op, &call, &letters);
  snprintf(call.symbol, sizeof call.symbol, "%c%s_", call_target(op)[strlen(kPrefix)],
           name_of(call.routine, dtype));
  return call;
}

static ir_attr config_of(arena *a, const lapack_call *call) {
  const flag *flags = kRoutines[call->routine].flags;
  ir_attr *items = NEW_ARRAY(a, ir_attr, MOST_FLAGS);
  int count = 0;
  for (; flags[count].name; count++) {
    flag f = flags[count];
    items[count] = f.letters && !*f.letters
                       ? attr_bool(f.name, call->flags[count])
                       : (ir_attr){f.name, ATTR_INT, .integer = call->flags[count],
                                   .type_name = f.letters ? "ui8" : "i32"};
  }
  return (ir_attr){"mhlo.backend_config", ATTR_DICTIONARY, count, .items = items};
}

ir_value **emit_lapack_call(ir_builder *b, lapack_call call, ir_value *const *operands) {
  arena *a = b->arena;
  hilo_dtype dtype = operands[0]->type->dtype;
  letter_values letters = bind_letters(&call, dtype, operands);
  const ir_type *types[MOST_RESULTS];
  ir_draft draft = {.code = OP_CUSTOM_CALL, .operands = operands, .result_types = types};
  while (kRoutines[call.routine].operands[draft.operand_count]) draft.operand_count++;
  for (const char *const *value = kRoutines[call.routine].results; *value; value++) {
    if (!dtype_of_value(&letters, *value)) continue;
    types[draft.result_count++] =
        type_tensor(a, dtype_of_value(&letters, *value), shape_named(&letters, *value));
  }
  const char *target =
      arena_printf(a, "%s%c%s%s", kPrefix, letter_of(dtype), name_of(call.routine, dtype), kSuffix);
  const ir_type **operand_types = ir_types_of(a, operands, draft.operand_count);
  draft.attrs = ATTRS(
      attr_string("call_target_name", target), attr_string("backend_config", ""),
      config_of(a, &call),
      call_layouts(a, "operand_layouts", operand_types, draft.operand_count, letters.batch.count),
      call_layouts(a, "result_layouts", types, draft.result_count, letters.batch.count));
  return ir_append(b, &draft);
}
