// Index algebra, against plain integers. Terms are constants hidden from the folder, so each index
// has a known value and bounds that must hold it.
#include "compile/vector/affine.h"

#include "base/integers.h"
#include "support/test.h"

enum { LANES = 8 };

static const target kTarget = {.vector_bytes = 32};

static int64_t pick_below(uint64_t *seed, int64_t limit) {
  *seed = hash_bytes(*seed, "", 0) + 1;
  return (int64_t)(*seed >> 8) % limit;
}

// Runs the few ops that indices are made of. A parameter's value is in its `immediate`.
static int64_t value_of(const lir_node *node, int lane) {
  lir_node *const *x = node->operands;
  switch (node->op) {
    case LIR_CONSTANT: return node->constants[lane];
    case LIR_PARAMETER: return node->immediate;
    case LIR_CAST: return value_of(x[0], lane);
    case LIR_PICK:
      return value_of(x[node->constants[2 * lane]], (int)node->constants[2 * lane + 1]);
    case LIR_ADD: return value_of(x[0], lane) + value_of(x[1], lane);
    case LIR_MUL: return value_of(x[0], lane) * value_of(x[1], lane);
    case LIR_UDIV:
      assert_true(value_of(x[0], lane) >= 0);
      return value_of(x[0], lane) / value_of(x[1], lane);
    default: fail_msg("an index holds op %d", node->op);
  }
}

static int64_t lane_of(lir *l, affine x, int lane) {
  const lir_node *node = affine_value(l, x, LIR_I64);
  int64_t value = value_of(node, node->lanes > 1 ? lane : 0);
  assert_true(x.low <= value && value <= x.high);
  return value;
}

static lir_node **begin(lir *l) {
  return lir_begin_function(l, "f", (lir_type[]){LIR_I64, LIR_I64}, 2);
}

ARENA_TEST(division_rounds_down_in_every_lane) {
  uint64_t seed = 1;
  for (int round = 0; round < 2000; round++) {
    lir l = {.arena = scratch, .target = &kTarget};
    lir_node **counters = begin(&l);
    affine x = affine_scale(&l, affine_ramp(&l, 0, LANES), pick_below(&seed, 3),
                            pick_below(&seed, 40) - 20);
    for (int i = 0; i < 2; i++) {
      int64_t count = 1 + pick_below(&seed, 12);
      counters[i]->immediate = pick_below(&seed, count);
      x = affine_add(&l, x, affine_node(&l, counters[i], 0, count - 1),
                     (pick_below(&seed, 9) - 2) * (1 << pick_below(&seed, 5)));
    }
    for (int depth = 0; depth < 3; depth++) {
      int64_t divisor = (1 + pick_below(&seed, 3)) << pick_below(&seed, 6);
      affine remainder, quotient = affine_divide(&l, x, divisor, &remainder);
      for (int lane = 0; lane < LANES; lane++) {
        int64_t whole = lane_of(&l, x, lane), expected = divide_down(whole, divisor);
        assert_int_equal(lane_of(&l, quotient, lane), expected);
        assert_int_equal(lane_of(&l, remainder, lane), whole - expected * divisor);
      }
      x = pick_below(&seed, 2) ? quotient : remainder;
    }
  }
}

ARENA_TEST(reshaping_there_and_back_cancels) {
  lir l = {.arena = scratch, .target = &kTarget};
  affine flat =
      affine_add(&l, affine_ramp(&l, 0, LANES), affine_node(&l, begin(&l)[0], 0, 12), LANES);
  affine offset = position_offset(&l, position_reshape(&l, &flat, DIMS(105), DIMS(3, 1, 5, 7)),
                                  DIMS(3, 1, 5, 7));
  assert_true(affine_is_regular(offset));
  assert_int_equal(offset.term_count, 1);
  assert_int_equal(offset.terms[0].scale, LANES);
  assert_int_equal(offset.ramp[LANES - 1], LANES - 1);
}

ARENA_TEST(lanes_within_one_row_share_that_row) {
  lir l = {.arena = scratch, .target = &kTarget};
  affine flat =
      affine_add(&l, affine_ramp(&l, 0, LANES), affine_node(&l, begin(&l)[0], 0, 71), LANES);
  const affine *at = position_reshape(&l, &flat, DIMS(576), DIMS(9, 64));
  assert_int_equal(affine_width(at[0]), 1);
  assert_true(affine_is_regular(at[1]));
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(division_rounds_down_in_every_lane),
      cmocka_unit_test(reshaping_there_and_back_cancels),
      cmocka_unit_test(lanes_within_one_row_share_that_row),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
