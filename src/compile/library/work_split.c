#include "compile/library/work_split.h"

#include <stddef.h>

#include "base/integers.h"
#include "compile/lir/indices.h"
#include "compile/target/abi.h"

enum { PARALLEL_CYCLES = 40000, MOST_TASKS = 64 };

lir_node *begin_problems(work_split *t, int64_t count, double cycles) {
  lir *l = t->call->lir;
  if (t->shares_phases) {
    t->memory = t->call->temporary;
  } else {
    int64_t tasks = (double)count * cycles < PARALLEL_CYCLES ? 1 : count;
    lir_node *task = lir_begin_parallel(l, t->call->context, tasks, &t->memory);
    if (tasks > 1) return task;
  }
  return begin_count(l, index_of(l, count));
}

void end_problems(const work_split *t) {
  lir_end_for(t->call->lir, NULL);
  if (!t->shares_phases) lir_end_parallel(t->call->lir);
}

lir_node *begin_phase(work_split *t, lir_node *begin, lir_node *end) {
  lir *l = t->call->lir;
  lir_node *count = minus(l, end, begin), *scratch = NULL;
  t->phase_loops = !t->shares_phases || count->low != count->high || count->low < 1;
  if (!t->shares_phases) return begin_range(l, begin, end, 1);
  if (!t->phase_loops)
    return plus(l, begin, lir_begin_parallel(l, t->call->context, count->low, &scratch));
  // The number of tasks has to be a constant, so each takes a share of the trips.
  int64_t tasks = clamp_i64(1, count->high, MOST_TASKS);
  lir_node *task = lir_begin_parallel(l, t->call->context, tasks, &scratch), *limits[2];
  for (int i = 0; i < 2; i++) {
    lir_node *share = lir_binary(l, LIR_MUL, minus(l, end, begin), shifted(l, task, i));
    limits[i] = plus(l, begin, lir_with(l, LIR_DIV, share, tasks));
  }
  return lir_bound(l, begin_range(l, limits[0], limits[1], 1), begin->low, end->high - 1);
}

void end_phase(const work_split *t) {
  if (t->phase_loops) end_range(t->call->lir);
  end_solo(t);
}

void begin_solo(const work_split *t) {
  lir_node *scratch = NULL;
  if (t->shares_phases) lir_begin_parallel(t->call->lir, t->call->context, 1, &scratch);
}

void end_solo(const work_split *t) {
  if (t->shares_phases) lir_end_parallel(t->call->lir);
}

void poll_cancellation(const work_split *t) {
  if (!t->shares_phases) return;
  lir *l = t->call->lir;
  lir_node *field = index_of(l, offsetof(native_context, cancelled) / sizeof(void *));
  lir_node *flag =
      lir_effect(l, LIR_POLL, lir_load(l, LIR_PTR, 1, t->call->context, field, NULL), 0);
  lir_effect(l, LIR_FAIL, lir_with(l, LIR_NE, flag, 0), NATIVE_CANCELLED);
}
