#include "bayes/checkpoint/state.h"

#include "base/integers.h"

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
static void add_point(arena *a, record *r, chain *c) {
  int64_t size = c->metric.size;
  PUSH(a, *r, numbers("log density", &c->state[STATE_LOG_DENSITY], 1));
  PUSH(a, *r, numbers("standardized position", c->position, size));
  PUSH(a, *r, numbers("standardized gradient", c->gradient, size));
  PUSH(a, *r, number(a, "is fresh", c->is_fresh));  // a copy, since it is stored as 8 bytes
  PUSH(a, *r, (field){"memory", c->memory, (int64_t)c->run->sampler->memory_bytes});
}

static void add_warmup(arena *a, record *r, adaptation *w) {
  int64_t held = min_i64(w->stored, w->capacity);
  PUSH(a, *r, numbers("warm-up counts", w->counts, COUNT_OF(w->counts)));
  PUSH(a, *r, numbers("warm-up log step sum", &w->log_step_sum, 1));
  PUSH(a, *r, numbers("warm-up steps", w->steps, held));
  PUSH(a, *r, numbers("warm-up draws", w->draws, held * 2 * w->size));
}

static bool is_warming(const chain *c) { return c->progress.steps < c->progress.warmup_steps; }

record state_record(arena *owner, chain *c) {
  record r = {0};
  PUSH(owner, r, numbers("position", chain_position(owner, c), c->metric.size));
  add_history(owner, &r, c);
  add_tuning(owner, &r, c);
  add_point(owner, &r, c);
  if (is_warming(c)) add_warmup(owner, &r, &c->adaptation);
  return r;
}

int64_t largest_state(arena *parent, const sampler_run *r) {
  arena *scratch = arena_child(parent);
  chain *full = NEW(scratch, chain);
  *full = chain_new(r, 0);
  arena_defer(scratch, chain_free, full);
  chain_allocate(full);
  full->drawn = full->start;
  full->metric.rank = metric_most_rank(full->metric.size);
  full->adaptation.stored = full->adaptation.warmup;
  int64_t size = record_size(state_record(scratch, full));
  arena_clear(scratch);
  return size;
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
  const int64_t *counts = record_numbers(state, "warm-up counts", COUNT_OF(w->counts));
  for (int i = 0; i < COUNT_OF(w->counts); i++) {
    if (!counts || counts[i] < 0 || counts[i] > w->warmup) return false;
    w->counts[i] = counts[i];
  }
  if (w->next_update <= c->progress.steps) return false;
  record wanted = {0};
  add_warmup(scratch, &wanted, w);
  return record_copy(state, wanted);
}

bool restore_state(arena *scratch, chain *c, const stored_chain *stored) {
  allocate(c, stored);
  record point = {0};
  add_point(scratch, &point, c);
  if (!restore_history(scratch, c, stored->state) || !restore_tuning(scratch, c, stored->state) ||
      !record_copy(stored->state, point) ||
      (is_warming(c) && !restore_warmup(scratch, c, stored->state))) {
    return false;
  }
  c->is_fresh = record_number(point, "is fresh") != 0;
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
