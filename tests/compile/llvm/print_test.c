// Control flow, kernels, routines and the splitting of long scopes, against the same work in C.
#include <math.h>
#include <string.h>

#include "compile/llvm/llvm.h"
#include "support/native.h"
#include "support/test.h"

static lir_node *index_of(lir *l, int64_t i) { return lir_int(l, LIR_I64, i); }

static lir_node *read_at(lir *l, lir_type type, int lanes, lir_node *pointer, int64_t i) {
  return lir_load(l, type, lanes, pointer, index_of(l, i), NULL);
}

static void write_at(lir *l, lir_node *value, lir_node *pointer, int64_t i) {
  lir_store(l, value, pointer, index_of(l, i), NULL);
}

static int32_t run(native_program *p, native_entry *entry, void *argument, void *result) {
  return entry(&argument, &result, NULL, native_serial_context(p->l.arena, 64));
}

// How many functions of a kind, such as "@parallel", the finished program is printed with.
static int definitions(native_program *p, const char *kind) {
  int count = 0;
  for (const char *at = llvm_print(&p->l).data; (at = strstr(at, "\ndefine ")); at++) {
    count += !strncmp(strchr(at, '@'), kind, strlen(kind));
  }
  return count;
}

ARENA_TEST(a_loop_tests_in_its_middle_and_branches) {
  native_program *p = native_begin(scratch);
  lir *l = &p->l;
  lir_node *carries[] = {read_at(l, LIR_I64, 1, native_argument(p, 0), 0), index_of(l, 0)};
  lir_begin_loop(l, carries, 2);
  lir_node *n = carries[0], *steps = lir_with(l, LIR_ADD, carries[1], 1);
  lir_while(l, lir_with(l, LIR_NE, n, 1), carries);
  lir_begin_if(l, lir_with(l, LIR_EQ, lir_with(l, LIR_AND, n, 1), 0));
  lir_else(l, (lir_node *[]){lir_with(l, LIR_ASHR, n, 1)}, 1);
  carries[0] = lir_with(l, LIR_ADD, lir_with(l, LIR_MUL, n, 3), 1);
  lir_end_if(l, carries, 1);
  carries[1] = steps;
  lir_end_loop(l, carries);
  write_at(l, carries[1], native_result(p, 0), 0);
  native_entry *collatz = native_finish(p);

  int64_t steps_taken = -1;
  assert_int_equal(run(p, collatz, &(int64_t){27}, &steps_taken), NATIVE_DONE);
  assert_int_equal(steps_taken, 111);
  run(p, collatz, &(int64_t){1}, &steps_taken);
  assert_int_equal(steps_taken, 0);
}

ARENA_TEST(carries_of_odd_widths_swap) {
  static const int kWidths[] = {1, 3, 13, 17, 36};
  for (int k = 0; k < COUNT_OF(kWidths); k++) {
    int lanes = kWidths[k];
    native_program *p = native_begin(scratch);
    lir *l = &p->l;
    lir_node *x = read_at(l, LIR_F64, lanes, native_argument(p, 0), 0), *pair[] = {x, x};
    lir_begin_for(l, index_of(l, 0), index_of(l, 20), 2, pair, 2);
    lir_node *sum = lir_binary(l, LIR_ADD, pair[0], pair[1]);
    pair[0] = pair[1];
    pair[1] = sum;
    lir_end_for(l, pair);
    write_at(l, pair[0], native_result(p, 0), 0);

    double in[37], out[37] = {0};
    for (int i = 0; i < COUNT_OF(in); i++) in[i] = i + 1;
    run(p, native_finish(p), in, out);
    for (int i = 0; i < COUNT_OF(in); i++) assert_true(out[i] == (i < lanes ? 89 * in[i] : 0));
  }
}

// to[5 * task ...] = negate ? -|x| : x, where x = from[5 * task ...] * scale, by way of the
// scratch.
static void scale_in_kernel(native_program *p, int64_t tasks, lir_node *from, lir_node *to,
                            lir_node *scale, lir_node *negate) {
  lir *l = &p->l;
  lir_node *scratch,
      *at = lir_with(l, LIR_MUL, lir_begin_parallel(l, p->context, tasks, &scratch), 5);
  write_at(l, lir_binary(l, LIR_MUL, lir_load(l, LIR_I32, 5, from, at, NULL), scale), scratch, 0);
  lir_node *x = read_at(l, LIR_I32, 5, scratch, 0);
  lir_store(l, lir_select(l, negate, lir_unary(l, LIR_NEG, lir_unary(l, LIR_ABS, x)), x), to, at,
            NULL);
  lir_end_parallel(l);
}

ARENA_TEST(kernels_capture_values_and_equal_ones_are_written_once) {
  native_program *p = native_begin(scratch);
  lir *l = &p->l;
  lir_node *in = native_argument(p, 0), *out = native_result(p, 0);
  for (int k = 0; k < 3; k++) {
    lir_node *scale = read_at(l, LIR_I32, 5, in, k);
    scale_in_kernel(p, k < 2 ? 4 : 1, in, lir_offset(l, out, index_of(l, 20 * k), 4), scale,
                    lir_with(l, LIR_LT, scale, 4));
  }
  int32_t numbers[20], scaled[60] = {0};
  for (int i = 0; i < 20; i++) numbers[i] = i + 1;
  run(p, native_finish(p), numbers, scaled);
  for (int i = 0; i < 60; i++) {
    int scale = numbers[i / 20 + i % 5];
    assert_int_equal(scaled[i], i < 45 ? numbers[i % 20] * (scale < 4 ? -scale : scale) : 0);
  }
  assert_int_equal(definitions(p, "@parallel"), 2);
}

static int32_t add_site(native_context *context, int64_t site, void *const *operands,
                        void *const *results) {
  *(int64_t *)results[0] = *(int64_t *)operands[0] + site;
  return context ? 7 : 0;
}

ARENA_TEST(calls_reach_routines_libc_libm_and_pointers) {
  native_program *p = native_begin(scratch);
  lir *l = &p->l;
  lir_node **spare = lir_begin_function(l, "never_called", (lir_type[]){LIR_PTR}, 1);
  write_at(l, index_of(l, 0), spare[0], 0);
  lir_end_function(l);
  lir_node **given = lir_begin_function(l, "put_angle", (lir_type[]){LIR_PTR, LIR_F64}, 2);
  lir_node *angle = lir_math(l, "atan2", (lir_node *[]){given[1], lir_float(l, LIR_F64, 2)}, 2);
  write_at(l, angle, given[0], 1);
  lir_end_function(l);

  lir_node *out = native_result(p, 0), *local = lir_local(l, 16);
  lir_node *x = read_at(l, LIR_F64, 1, native_argument(p, 0), 1);
  lir_call(l, LIR_VOID, "put_angle", (lir_node *[]){local, x}, 2);
  write_at(l, lir_with(l, LIR_AND, lir_cast(l, LIR_CAST, LIR_I64, local), 63), local, 0);
  lir_call(l, LIR_PTR, "memcpy",
           (lir_node *[]){lir_offset(l, out, index_of(l, 1), 8), local, index_of(l, 16)}, 3);
  lir_node *callee = read_at(l, LIR_PTR, 1, p->context, offsetof(native_context, custom_call) / 8);
  lir_node *status =
      lir_call(l, LIR_I32, NULL,
               (lir_node *[]){callee, p->context, index_of(l, 5), p->arguments, p->results}, 5);
  write_at(l, status, out, 6);

  struct {
    int64_t count;
    double x;
  } in = {30, 0.75};
  struct {
    int64_t sum, misalignment;
    double angle;
    int32_t status;
  } found = {.misalignment = -1};
  native_context *context = native_serial_context(scratch, 0);
  context->custom_call = add_site;
  native_finish(p)((void *[]){&in}, (void *[]){&found}, NULL, context);
  assert_int_equal(found.sum, 35);
  assert_int_equal(found.misalignment, 0);
  assert_true(fabs(found.angle - atan2(0.75, 2)) < 1e-15);
  assert_int_equal(found.status, 7);
  assert_int_equal(definitions(p, "@never_called"), 0);
}

// ---- Long scopes. A state of STATE vectors is stirred for many rounds, each with a constant of
// its own unless `repeats`. Values of several sizes live for long and short spans.

enum { STATE = 6, LANES = 3 };

static void stir_code(lir *l, lir_node **state, int rounds, bool repeats) {
  lir_node *early = lir_with(l, LIR_LT, state[0], 0);
  for (int r = 0; r < rounds; r++) {
    lir_node **x = &state[r % STATE], *y = state[(r + STATE - 1) % STATE];
    *x = lir_binary(l, LIR_ADD, lir_binary(l, LIR_XOR, *x, lir_with(l, LIR_LSHR, y, 7)), y);
    *x = lir_binary(l, LIR_ADD, lir_with(l, LIR_XOR, *x, repeats ? 5 : r), lir_lanes(l, y, 2, 1));
  }
  state[1] = lir_select(l, early, state[1], state[2]);
}

static void stir(uint32_t state[STATE][LANES], int rounds, bool repeats) {
  bool early[LANES];
  for (int i = 0; i < LANES; i++) early[i] = state[0][i] >> 31;
  for (int r = 0; r < rounds; r++) {
    uint32_t *x = state[r % STATE], *y = state[(r + STATE - 1) % STATE];
    for (int i = 0; i < LANES; i++) {
      x[i] = (((x[i] ^ y[i] >> 7) + y[i]) ^ (repeats ? 5U : (uint32_t)r)) + y[2];
    }
  }
  for (int i = 0; i < LANES; i++) state[1][i] = state[early[i] ? 1 : 2][i];
}

typedef struct stirring {
  native_program *p;
  lir_node *state[STATE];
  uint32_t start[STATE][LANES], expected[STATE][LANES];
} stirring;

static stirring *begin_stirring(arena *a) {
  stirring *s = NEW(a, stirring);
  s->p = native_begin(a);
  for (int k = 0; k < STATE; k++) {
    s->state[k] = read_at(&s->p->l, LIR_I32, LANES, native_argument(s->p, 0), k * LANES);
    for (int i = 0; i < LANES; i++) {
      s->expected[k][i] = s->start[k][i] = 0x9E3779B9U * (uint32_t)(k * LANES + i + 1);
    }
  }
  return s;
}

static void store_state(stirring *s, lir_node *pointer) {
  for (int k = 0; k < STATE; k++) write_at(&s->p->l, s->state[k], pointer, k * LANES);
}

static void check_stirring(stirring *s) {
  uint32_t found[STATE][LANES] = {0};
  assert_int_equal(run(s->p, native_finish(s->p), s->start, found), NATIVE_DONE);
  assert_memory_equal(found, s->expected, sizeof found);
}

ARENA_TEST(a_long_function_is_split_and_its_locals_outlive_their_segments) {
  stirring *s = begin_stirring(scratch);
  lir *l = &s->p->l;
  lir_node *local = lir_local(l, sizeof s->start);
  store_state(s, local);
  stir_code(l, s->state, 600, false);
  s->state[3] = lir_binary(l, LIR_ADD, s->state[3], read_at(l, LIR_I32, LANES, local, 0));
  store_state(s, native_result(s->p, 0));
  stir(s->expected, 600, false);
  for (int i = 0; i < LANES; i++) s->expected[3][i] += s->start[0][i];
  check_stirring(s);
  assert_true(definitions(s->p, "@segment") >= 3);
}

ARENA_TEST(repeated_segments_are_written_once) {
  stirring *s = begin_stirring(scratch);
  stir_code(&s->p->l, s->state, 6000, true);
  store_state(s, native_result(s->p, 0));
  stir(s->expected, 6000, true);
  check_stirring(s);
  assert_in_range(definitions(s->p, "@segment"), 2, 8);
}

ARENA_TEST(long_scopes_nest_in_kernels_loops_and_branches) {
  enum { ROUNDS = 250 };
  stirring *s = begin_stirring(scratch);
  lir *l = &s->p->l;
  stir_code(l, s->state, ROUNDS, false);
  lir_node *out = native_result(s->p, 0), *spare, *outside = s->state[4];
  lir_begin_parallel(l, s->p->context, 1, &spare);
  stir_code(l, s->state, ROUNDS, false);
  lir_node *carries[STATE + 1] = {[STATE] = index_of(l, 0)};
  memcpy(carries, s->state, sizeof s->state);
  lir_begin_loop(l, carries, STATE + 1);
  stir_code(l, carries, ROUNDS, false);
  lir_while(l, lir_with(l, LIR_LT, carries[STATE], 3), carries);
  lir_begin_if(l, lir_with(l, LIR_EQ, carries[STATE], 1));
  lir_else(l, carries, STATE);
  stir_code(l, carries, ROUNDS, false);
  carries[0] = lir_binary(l, LIR_ADD, carries[0], outside);
  lir_end_if(l, carries, STATE);
  carries[STATE] = lir_with(l, LIR_ADD, carries[STATE], 1);
  lir_end_loop(l, carries);
  memcpy(s->state, carries, sizeof s->state);
  store_state(s, out);
  lir_end_parallel(l);

  uint32_t kept[LANES];
  stir(s->expected, ROUNDS, false);
  memcpy(kept, s->expected[4], sizeof kept);
  stir(s->expected, ROUNDS, false);
  for (int trip = 0; trip <= 3; trip++) {
    stir(s->expected, ROUNDS, false);
    if (trip == 1 || trip == 3) continue;
    stir(s->expected, ROUNDS, false);
    for (int i = 0; i < LANES; i++) s->expected[0][i] += kept[i];
  }
  check_stirring(s);
}

ARENA_TEST(a_failure_in_a_segment_ends_the_entry) {
  stirring *s = begin_stirring(scratch);
  lir *l = &s->p->l;
  lir_node *out = native_result(s->p, 0);
  lir_begin_for(l, index_of(l, 0), index_of(l, 2), 1, s->state, STATE);
  stir_code(l, s->state, 200, false);
  lir_node *flag = lir_effect(l, LIR_POLL, read_at(l, LIR_PTR, 1, s->p->context, 0), 0);
  lir_effect(l, LIR_FAIL, lir_with(l, LIR_NE, flag, 0), NATIVE_CANCELLED);
  stir_code(l, s->state, 200, false);
  lir_end_for(l, s->state);
  stir_code(l, s->state, 200, false);
  store_state(s, out);
  native_entry *entry = native_finish(s->p);

  uint32_t found[STATE][LANES] = {0}, untouched[STATE][LANES] = {0};
  native_context *context = native_serial_context(scratch, 0);
  atomic_int cancelled = 1;
  context->cancelled = &cancelled;
  assert_int_equal(entry((void *[]){s->start}, (void *[]){found}, NULL, context), NATIVE_CANCELLED);
  assert_memory_equal(found, untouched, sizeof found);
  for (int i = 0; i < 5; i++) stir(s->expected, 200, false);
  assert_int_equal(run(s->p, entry, s->start, found), NATIVE_DONE);
  assert_memory_equal(found, s->expected, sizeof found);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(a_loop_tests_in_its_middle_and_branches),
      cmocka_unit_test(carries_of_odd_widths_swap),
      cmocka_unit_test(kernels_capture_values_and_equal_ones_are_written_once),
      cmocka_unit_test(calls_reach_routines_libc_libm_and_pointers),
      cmocka_unit_test(a_long_function_is_split_and_its_locals_outlive_their_segments),
      cmocka_unit_test(repeated_segments_are_written_once),
      cmocka_unit_test(long_scopes_nest_in_kernels_loops_and_branches),
      cmocka_unit_test(a_failure_in_a_segment_ends_the_entry),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
