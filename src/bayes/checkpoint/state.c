#include "bayes/checkpoint/state.h"

#include <string.h>

#include "base/integers.h"

enum { NEXT_UPDATE, UPDATED_AT, STORED, DIVERGENCES, LOG_STEP_COUNT, WARMUP_COUNTS };

// Each group of fields is listed once, with the places in a chain that it is saved from and
// restored to.

static void add_history(arena *a, record *r, chain *c) {
  PUSH(a, *r, numbers("evaluations", &c->progress.evaluations, 1));
  PUSH(a, *r, numbers("divergences", &c->progress.divergences, 1));
  PUSH(a, *r, numbers("start", c->start, c->metric.size));
  if (c->drawn) PUSH(a, *r, numbers("drawn position", c->drawn, c->metric.size));
}

static void add_tuning(arena *a, record *r, chain *c) {
  metric *m = &c->metric;
  PUSH(a, *r, numbers("log step size", &c->state[STATE_LOG_STEP], 1));
  PUSH(a, *r, numbers("target acceptance", &c->state[STATE_TARGET_ACCEPTANCE], 1));
  PUSH(a, *r, numbers("width", &m->width, 1));
  PUSH(a, *r, numbers("center", m->center, m->size));
  PUSH(a, *r, numbers("scales", m->scales, m->size));
  PUSH(a, *r, numbers("stretches", m->stretches, m->rank));
  PUSH(a, *r, numbers("directions", m->directions, m->rank * m->size));
}

// The fields that only the program that saved them can use.
static void add_point(arena *a, record *r, chain *c, int64_t *is_fresh) {
  int64_t size = c->metric.size;
  PUSH(a, *r, numbers("log density", &c->state[STATE_LOG_DENSITY], 1));
  PUSH(a, *r, numbers("standardized position", c->state + STATE_POSITION, size));
  PUSH(a, *r, numbers("standardized gradient", c->state + STATE_POSITION + size, size));
  PUSH(a, *r, numbers("is fresh", is_fresh, 1));
  PUSH(a, *r, (field){"memory", c->memory, (int64_t)c->run->sampler->memory_bytes});
}

static void add_warmup(arena *a, record *r, adaptation *w) {
  int64_t held = min_i64(w->stored, w->capacity);
  PUSH(a, *r, numbers("warm-up log step sum", &w->log_step_sum, 1));
  PUSH(a, *r, numbers("warm-up steps", w->steps, held));
  PUSH(a, *r, numbers("warm-up draws", w->draws, held * 2 * w->size));
}

static int64_t *warmup_count(adaptation *w, int index) {
  return (int64_t *[WARMUP_COUNTS]){&w->next_update, &w->updated_at, &w->stored, &w->divergences,
                                    &w->log_step_count}[index];
}

static bool is_warming(const chain *c) { return c->progress.steps < c->progress.warmup_steps; }

record state_record(arena *owner, chain *c) {
  int64_t size = c->metric.size, *is_fresh = NEW(owner, int64_t);
  *is_fresh = c->is_fresh;
  double *position = COPY_ARRAY(owner, double, c->state + STATE_POSITION, 2 * size);
  metric_to_model(&c->metric, position, position + size);
  record r = {0};
  PUSH(owner, r, numbers("position", position, size));
  add_history(owner, &r, c);
  add_tuning(owner, &r, c);
  add_point(owner, &r, c, is_fresh);
  if (!is_warming(c)) return r;
  int64_t *counts = NEW_ARRAY(owner, int64_t, WARMUP_COUNTS);
  for (int i = 0; i < WARMUP_COUNTS; i++) counts[i] = *warmup_count(&c->adaptation, i);
  PUSH(owner, r, numbers("warm-up counts", counts, WARMUP_COUNTS));
  add_warmup(owner, &r, &c->adaptation);
  return r;
}

int64_t largest_state(arena *scratch, const sampler_run *r) {
  chain *full = NEW(scratch, chain);
  *full = chain_new(r, 0);
  arena_defer(scratch, chain_free, full);
  chain_allocate(full);
  full->drawn = full->start;
  full->metric.rank = metric_most_rank(full->metric.size);
  full->adaptation.stored = full->adaptation.warmup;
  return record_size(state_record(scratch, full));
}

static void allocate(chain *c, const stored_chain *stored) {
  c->progress.steps = stored->steps;
  c->earlier_draws = is_warming(c) ? stored->draw_count : 0;
  chain_allocate(c);
}

static bool restore_history(arena *scratch, chain *c, record state) {
  bool has_drawn = record_numbers(state, "drawn position", c->metric.size);
  c->drawn = has_drawn ? NEW_ARRAY(&c->arena, double, c->metric.size) : NULL;
  record wanted = {0};
  add_history(scratch, &wanted, c);
  return record_copy(state, wanted);
}

static bool restore_tuning(arena *scratch, chain *c, record state) {
  int64_t rank = record_find(state, "stretches").size / 8;
  if (rank > metric_most_rank(c->metric.size)) return false;
  c->metric.rank = (int)rank;
  record wanted = {0};
  add_tuning(scratch, &wanted, c);
  return record_copy(state, wanted);
}

static bool restore_warmup(arena *scratch, chain *c, record state) {
  adaptation *w = &c->adaptation;
  const int64_t *counts = record_numbers(state, "warm-up counts", WARMUP_COUNTS);
  if (!counts || counts[NEXT_UPDATE] <= c->progress.steps) return false;
  for (int i = 0; i < WARMUP_COUNTS; i++) {
    if (counts[i] < 0 || counts[i] > w->warmup) return false;
    *warmup_count(w, i) = counts[i];
  }
  record wanted = {0};
  add_warmup(scratch, &wanted, w);
  return record_copy(state, wanted);
}

bool restore_state(arena *scratch, chain *c, const stored_chain *stored) {
  allocate(c, stored);
  int64_t is_fresh = 0;
  record point = {0};
  add_point(scratch, &point, c, &is_fresh);
  if (!restore_history(scratch, c, stored->state) || !restore_tuning(scratch, c, stored->state) ||
      !record_copy(stored->state, point) ||
      (is_warming(c) && !restore_warmup(scratch, c, stored->state))) {
    return false;
  }
  c->is_fresh = is_fresh != 0;
  return true;
}

bool carry_state_over(arena *scratch, chain *c, const stored_chain *stored) {
  allocate(c, stored);
  const double *position = record_numbers(stored->state, "position", c->metric.size);
  bool keeps_tuning = !is_warming(c) && restore_tuning(scratch, c, stored->state);
  if (keeps_tuning) {
    chain_move_to(scratch, c, position);
  } else {
    chain_begin_at(scratch, c, position);
  }
  if (stored->steps == c->progress.total_steps) c->progress.steps = stored->steps;
  restore_history(scratch, c, stored->state);
  return keeps_tuning;
}
