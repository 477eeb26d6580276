#include "rewrite/induction.h"

#include "ir/geometry.h"

interval interval_of_dtype(hilo_dtype dtype) {
  wide_int values = (wide_int)1 << dtype_of(dtype)->bits;
  wide_int least = dtype_is(dtype, KIND_SIGNED) ? -values / 2 : 0;
  return (interval){least, least + values - 1};
}

bool value_is_integer(const ir_value *value, wide_int *out_number) {
  scalar element;
  if (!dtype_is(value->type->dtype, KIND_INTEGER) || !value_is_splat(value, &element)) return false;
  *out_number = dtype_is(value->type->dtype, KIND_SIGNED) ? (wide_int)element.i : element.u;
  return true;
}

static bool fits_i64(wide_int x) { return x >= INT64_MIN && x <= INT64_MAX; }

bool loop_induction(const ir_op *loop, int carry, int64_t *out_start, int64_t *out_step) {
  const ir_value *counter = loop->regions[1]->arguments[carry];
  const ir_op *update = loop->regions[1]->results[carry]->op;
  if (counter->type->rank || !update || (update->code != OP_ADD && update->code != OP_SUBTRACT)) {
    return false;
  }
  int side = update->code == OP_ADD && update->operands[1] == counter;
  wide_int start, step;
  if (update->operands[side] != counter || !value_is_integer(update->operands[!side], &step) ||
      !value_is_integer(loop->operands[carry], &start)) {
    return false;
  }
  if (update->code == OP_SUBTRACT) step = -step;
  if (!fits_i64(start) || !fits_i64(step)) return false;
  *out_start = (int64_t)start;
  *out_step = (int64_t)step;
  return true;
}

// How many of 0, step, 2 step, ... in a row compare so with `limit`; -1 if all do.
static wide_int count_trips(comparison direction, wide_int step, wide_int limit) {
  switch (direction) {
    case COMPARE_EQ: return limit ? 0 : step ? 1 : -1;
    case COMPARE_NE:
      if (!limit) return 0;
      return step && limit % step == 0 && limit / step > 0 ? limit / step : -1;
    case COMPARE_LT: return limit <= 0 ? 0 : step > 0 ? (limit + step - 1) / step : -1;
    case COMPARE_LE: return count_trips(COMPARE_LT, step, limit + 1);
    case COMPARE_GT: return count_trips(COMPARE_LT, -step, -limit);
    default: return count_trips(COMPARE_LE, -step, -limit);
  }
}

int64_t loop_trip_count(const ir_op *loop) {
  const ir_block *condition = loop->regions[0];
  const ir_op *test = defined_by(condition->results[0], OP_COMPARE);
  if (!test) return -1;
  FOR_EACH_OP (op, condition) {
    if (op_has_effects(op)) return -1;
  }
  wide_int limit;
  bool limit_first = value_is_integer(test->operands[0], &limit);
  if (!limit_first && !value_is_integer(test->operands[1], &limit)) return -1;
  const ir_value *counter = test->operands[limit_first];
  int64_t start, step;
  if (counter->op || counter->block != condition ||
      !loop_induction(loop, counter->index, &start, &step)) {
    return -1;
  }
  wide_int sign = limit_first ? -1 : 1;  // limit < i is -i < -limit
  wide_int trips = count_trips(comparison_of(test), sign * step, sign * (limit - start));
  if (trips < 0 || !fits_i64(trips)) return -1;
  wide_int end = start + trips * step;
  return interval_holds(interval_of_dtype(counter->type->dtype), (interval){end, end})
             ? (int64_t)trips
             : -1;
}
