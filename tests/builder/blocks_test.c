// Variables, and the begin and end forms of loops and branches.
#include <math.h>
#include <string.h>

#include "rewrite/induction.h"
#include "support/agreement.h"
#include "support/batches.h"
#include "support/programs.h"
#include "support/refusals.h"

static hilo_module *module_of(arena *a, hilo_builder *b, const hilo_value *results, size_t count) {
  hilo_module *module = NULL;
  REQUIRE_OK(hilo_builder_finish(b, results, count, &module));
  const char *printed = print_program(a, module);
  hilo_module_release(module);
  return parse_program(a, printed);
}

// Random programs on a few variables, which are built and also interpreted here, in C.

enum { VARIABLES = 4, MOST_TRIPS = 3 };

typedef struct statement {
  enum { ASSIGN, IF, FOR, WHILE, WHILE_THAT_SETS, BREAK, CONTINUE, KINDS } kind;
  int to, x, y, trips;
  struct statement *body, *otherwise, *next;
} statement;

static int below(uint64_t *seed, int limit) {
  *seed = *seed * 6364136223846793005ULL + 1442695040888963407ULL;
  return (int)(*seed >> 33) % limit;
}

static statement *random_block(arena *a, uint64_t *seed, int depth, bool in_loop) {
  statement *first = NULL;
  for (int count = 1 + below(seed, 3); count; count--) {
    statement *s = NEW(a, statement);
    s->next = first;
    first = s;
    s->kind = below(seed, 3) ? below(seed, in_loop ? KINDS : BREAK) : below(seed, 2);
    if (!depth && s->kind < BREAK) s->kind = ASSIGN;
    s->to = below(seed, VARIABLES);
    s->x = below(seed, VARIABLES);
    s->y = below(seed, VARIABLES);
    s->trips = below(seed, MOST_TRIPS + 1);
    if (s->kind == ASSIGN || s->kind >= BREAK) continue;
    s->body = random_block(a, seed, depth - 1, in_loop || s->kind != IF);
    if (s->kind == IF && below(seed, 2)) s->otherwise = random_block(a, seed, depth - 1, in_loop);
  }
  return first;
}

// A number, and its derivative by the program's argument.
typedef struct dual {
  double value, slope;
} dual;

// Returns BREAK or CONTINUE if the block ended so.
static int interpret(const statement *s, dual *v, double index) {
  for (; s; s = s->next) {
    dual x = v[s->x], y = v[s->y];
    if (s->kind >= BREAK) return s->kind;
    if (s->kind == ASSIGN) {
      v[s->to] = (dual){sin(x.value + index) - y.value, cos(x.value + index) * x.slope - y.slope};
    } else if (s->kind == IF) {
      int jump = interpret(x.value < y.value + 0.1 ? s->body : s->otherwise, v, index);
      if (jump) return jump;
    } else {
      for (int i = 0; i < s->trips && interpret(s->body, v, i) != BREAK;) i++;
    }
  }
  return 0;
}

static void build(hilo_builder *b, const statement *s, const hilo_variable *v, hilo_value index);

static void build_while(hilo_builder *b, const statement *s, const hilo_variable *v) {
  hilo_variable i = hilo_declare(b, "i", hilo_scalar(b, -1));
  hilo_begin_while(b);
  hilo_value next = hilo_add(b, hilo_get(b, i), hilo_scalar(b, 1));
  if (s->kind == WHILE_THAT_SETS) hilo_set(b, i, next);
  hilo_do(b, hilo_less(b, next, hilo_scalar(b, s->trips)));
  if (s->kind == WHILE) hilo_set(b, i, hilo_add(b, hilo_get(b, i), hilo_scalar(b, 1)));
  build(b, s->body, v, hilo_get(b, i));
  hilo_end_loop(b);
}

static void build(hilo_builder *b, const statement *s, const hilo_variable *v, hilo_value index) {
  for (; s; s = s->next) {
    hilo_value x = hilo_get(b, v[s->x]), y = hilo_get(b, v[s->y]);
    switch (s->kind) {
      case ASSIGN:
        hilo_set(b, v[s->to], hilo_subtract(b, hilo_sin(b, hilo_add(b, x, index)), y));
        break;
      case IF:
        hilo_begin_if(b, hilo_less(b, x, hilo_add(b, y, hilo_scalar(b, 0.1))));
        build(b, s->body, v, index);
        if (s->otherwise) hilo_else(b);
        build(b, s->otherwise, v, index);
        hilo_end_if(b);
        break;
      case FOR:
        x = hilo_begin_for(b, hilo_integer(b, 0), hilo_integer(b, s->trips));
        build(b, s->body, v, hilo_convert(b, x, HILO_F64));
        hilo_end_loop(b);
        break;
      case BREAK: hilo_break(b); break;
      case CONTINUE: hilo_continue(b); break;
      default: build_while(b, s, v);
    }
  }
}

// Variable k starts as x + k, and has the weight k + 1 in the result.
static void build_program(hilo_builder *b, void *state, const hilo_value *x, hilo_value *total) {
  hilo_variable v[VARIABLES];
  for (int k = 0; k < VARIABLES; k++) {
    v[k] = hilo_declare(b, "v", hilo_add(b, *x, hilo_scalar(b, k)));
  }
  build(b, state, v, hilo_scalar(b, 0.5));
  *total = hilo_scalar(b, 0);
  for (int k = 0; k < VARIABLES; k++) {
    *total = hilo_add(b, *total, hilo_multiply(b, hilo_get(b, v[k]), hilo_scalar(b, k + 1)));
  }
}

static void check_program(arena *a, uint64_t number, bool compiles) {
  uint64_t seed = number;
  statement *program = random_block(a, &seed, 3, false);
  hilo_builder *b = hilo_builder_create();
  hilo_value x = hilo_argument(b, "x", HILO_F64, HILO_NO_DIMS), results[2];
  hilo_value_and_grad(b, build_program, program, &x, 1, results, 1, results + 1);
  hilo_module *module = module_of(a, b, results, 2);
  hilo_tensor **arguments = sample_arguments(a, module);
  hilo_tensor **got = (compiles ? run_on_cpu : evaluate_main)(a, module, arguments);

  dual v[VARIABLES];
  for (int k = 0; k < VARIABLES; k++) v[k] = (dual){*(double *)arguments[0]->data + k, 1};
  interpret(program, v, 0.5);
  double want[2] = {0};
  for (int k = 0; k < VARIABLES; k++) {
    want[0] += (k + 1) * v[k].value;
    want[1] += (k + 1) * v[k].slope;
  }
  for (int i = 0; i < 2; i++) {
    double found = *(double *)got[i]->data;
    if (fabs(found - want[i]) <= 1e-9 * (1 + fabs(want[i]))) continue;
    fail_msg("program %d, result %d: %.17g, not %.17g", (int)number, i, found, want[i]);
  }
}

ARENA_TEST(random_programs_and_their_gradients_agree_with_c) {
  for (uint64_t number = 0; number < 400; number++) {
    arena *a = arena_child(scratch);
    check_program(a, number, number % 40 == 0);
    arena_clear(a);
  }
}

static const ir_op *first_loop(const ir_block *block) {
  FOR_EACH_OP (op, block) {
    if (op->code == OP_WHILE) return op;
  }
  fail_msg("there is no loop");
}

ARENA_TEST(a_loop_carries_only_what_it_sets_and_stays_counted) {
  hilo_builder *b = hilo_builder_create();
  hilo_variable total = hilo_declare(b, "total", hilo_scalar(b, 0));
  hilo_variable limit = hilo_declare(b, "limit", hilo_integer(b, 7));
  hilo_value i = hilo_begin_for(b, hilo_integer(b, 2), hilo_integer(b, 5));
  hilo_begin_if(b, hilo_equal(b, i, hilo_integer(b, 3)));
  hilo_continue(b);
  hilo_end_if(b);
  hilo_end_loop(b);
  hilo_value before = hilo_get(b, total);
  hilo_begin_for(b, hilo_integer(b, 0), hilo_integer(b, 2));
  hilo_variable local = hilo_declare(b, "local", hilo_scalar(b, 0));
  hilo_begin_for(b, hilo_integer(b, 1), hilo_get(b, limit));
  hilo_set(b, local, hilo_add(b, hilo_get(b, local), hilo_scalar(b, 1)));
  hilo_end_loop(b);
  hilo_set(b, total, hilo_add(b, hilo_get(b, total), hilo_get(b, local)));
  hilo_end_loop(b);
  hilo_module *module = module_of(scratch, b, (hilo_value[]){before, hilo_get(b, total)}, 2);

  const ir_op *skipping = first_loop(module_entry(module, NULL)->body), *outer = skipping->next;
  while (outer->code != OP_WHILE) outer = outer->next;
  assert_int_equal(loop_trip_count(skipping), 3);
  assert_int_equal(skipping->operand_count, 1);
  assert_int_equal(outer->operand_count, 2);
  assert_int_equal(loop_trip_count(first_loop(outer->regions[1])), 6);
  hilo_tensor **results = evaluate_main(scratch, module, NULL);
  assert_true(*(double *)results[0]->data == 0 && *(double *)results[1]->data == 12);
}

// These have a variable as their state.
static void doubles(hilo_builder *b, void *state, const hilo_value *in, hilo_value *out) {
  const hilo_variable *v = state;
  hilo_set(b, *v, hilo_multiply(b, hilo_get(b, *v), hilo_scalar(b, 2)));
  *out = *in;
}

static void scales(hilo_builder *b, void *state, const hilo_value *in, hilo_value *out) {
  *out = hilo_multiply(b, *in, hilo_get(b, *(hilo_variable *)state));
}

ARENA_TEST(callbacks_see_variables) {
  hilo_builder *b = hilo_builder_create();
  hilo_variable v = hilo_declare(b, "v", hilo_scalar(b, 1));
  hilo_value x = hilo_scalar(b, 5), zero = hilo_integer(b, 0), three = hilo_integer(b, 3);
  hilo_for(b, zero, three, doubles, &v, &x, 1, &x);                          // 8
  hilo_scan(b, 2, 1, doubles, &v, &x, 1, &x, 1);                             // 32
  hilo_if(b, hilo_less(b, zero, three), doubles, scales, &v, &x, 1, &x, 1);  // 64
  hilo_begin_for(b, zero, three);
  hilo_value slope;
  hilo_grad(b, scales, &v, &x, 1, &slope);
  hilo_set(b, v, hilo_add(b, slope, x));
  hilo_end_loop(b);
  hilo_value result = hilo_get(b, v);
  assert_true(*(double *)evaluate_main(scratch, module_of(scratch, b, &result, 1), NULL)[0]->data ==
              64 + 3 * 5);
}

static hilo_value truth(hilo_builder *b) { return hilo_full(b, HILO_BOOL, HILO_NO_DIMS, 1); }

static void begin_loop(hilo_builder *b) {
  hilo_begin_for(b, hilo_integer(b, 0), hilo_integer(b, 2));
}

// Calls the function that is its state.
static void calls(hilo_builder *b, void *state, const hilo_value *in, hilo_value *out) {
  (*(void (**)(hilo_builder *))state)(b);
  *out = *in;
}

static void in_callback(hilo_builder *b, void (*function)(hilo_builder *), hilo_value x) {
  hilo_scan(b, 2, 1, calls, (void *)&function, &x, 1, &x, 1);
}

TEST(errors_name_the_variable) {
  hilo_variable v;
  hilo_value y;
  REFUSES("the variable \"v\" starts as tensor<2x3xf32>, and cannot become tensor<3xi32>",
          hilo_set(b, hilo_declare(b, "v", x), n));
  REFUSES("the variable \"v\" is used after the end of the block", begin_loop(b),
          v = hilo_declare(b, "v", x), hilo_end_loop(b), hilo_get(b, v));
  REFUSES("the variable \"v\" is used after the end of the block", hilo_begin_if(b, truth(b)),
          v = hilo_declare(b, "v", x), hilo_else(b), hilo_set(b, v, x));
  REFUSES("a value of the variable \"v\" is used outside the block", v = hilo_declare(b, "v", x),
          begin_loop(b), y = hilo_get(b, v), hilo_end_loop(b), hilo_exp(b, y));
  REFUSES("that sets the variable \"v\" was never ended", v = hilo_declare(b, "v", x),
          begin_loop(b), hilo_set(b, v, x));
  REFUSES("the variable \"v\" cannot be set in a callback", v = hilo_declare(b, "v", x),
          hilo_vmap(b, doubles, &v, &x, NULL, 1, &y, NULL, 1));
  REFUSES("the variable \"v\" is from outside the function @f", v = hilo_declare(b, "v", x),
          hilo_call(b, "f", scales, &v, &x, 1, &y, 1));
  REFUSES("from another builder", hilo_get(b, (hilo_variable){2, 0}));
  REFUSES("never declared", hilo_set(b, (hilo_variable){0}, x));
  REFUSES("the name is NULL", hilo_declare(b, NULL, x));
}

TEST(blocks_must_nest) {
  REFUSES("hilo_end_if: it has no hilo_begin_if()", hilo_end_if(b));
  REFUSES("the innermost block is a branch", begin_loop(b), hilo_begin_if(b, truth(b)),
          hilo_end_loop(b));
  REFUSES("already has one", hilo_begin_if(b, truth(b)), hilo_else(b), hilo_else(b));
  REFUSES("the loop has no condition", hilo_begin_while(b), hilo_end_loop(b));
  REFUSES("it has no hilo_begin_while()", begin_loop(b), hilo_do(b, truth(b)));
  REFUSES("boolean scalar, not tensor<3xi32>", hilo_begin_if(b, n));
  REFUSES("not in the body", hilo_begin_while(b), hilo_break(b));
  REFUSES("of the same callback", begin_loop(b), in_callback(b, hilo_continue, x));
  REFUSES("in the same callback", in_callback(b, hilo_end_loop, x));
  REFUSES("was never ended", in_callback(b, begin_loop, x));
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(random_programs_and_their_gradients_agree_with_c),
      cmocka_unit_test(a_loop_carries_only_what_it_sets_and_stays_counted),
      cmocka_unit_test(callbacks_see_variables),
      cmocka_unit_test(errors_name_the_variable),
      cmocka_unit_test(blocks_must_nest),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
