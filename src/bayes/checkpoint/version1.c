// Version 1's layout followed from the sampler of its day. The rules and numbers here are that
// sampler's, so they never change, and nothing here may call today's.
//
// After the header come an entry for each chain, at 128, and then for each chain two slots with
// room for its largest state, and room for its draws. read_state() gives the order within a slot.
#include <zlib.h>

#include "base/integers.h"
#include "bayes/checkpoint/layout.h"

enum { ENTRIES_AT = 128, WARMUP_COUNTS = 5, STORED_COUNT = 2 };

typedef struct v1_entry {
  int64_t steps;  // 0 if nothing is saved
  uint64_t slot;
  uint32_t state_check, draws_check;
  uint64_t check;  // of the rest
} v1_entry;

static const struct {
  const char *name;
  double target_acceptance;
  const char *statistics;
} kOldKernels[] = {
    {"nuts", 0.85, "lp__ accept_stat__ stepsize__ treedepth__ n_leapfrog__ divergent__ energy__ "},
    {"hmc", 0.8, "lp__ accept_stat__ stepsize__ n_leapfrog__ divergent__ energy__ "},
    {"mala", 0.6, "lp__ accept_stat__ stepsize__ "},
    {"slice", 0, "lp__ n_leapfrog__ "},
    {"walk", 0.25, "lp__ accept_stat__ stepsize__ "}};

typedef struct v1_layout {
  int64_t size, memory_size, warmup, thin;
  int64_t most_rank, ring_capacity;
} v1_layout;

static int64_t ring_capacity(int64_t size, int64_t warmup) {
  int64_t last = warmup - max_i64(divide_up(warmup * 15, 100), min_i64(divide_up(warmup, 2), 50));
  int64_t longest = last - min_i64(last / 2, warmup * 3 / 10);
  return max_i64(16, min_i64(min_i64(longest, 2000), (1 << 21) / size));
}

static int64_t slot_size(const v1_layout *l) {
  int64_t count = 8 + 5 * l->size + l->most_rank * (1 + l->size);
  if (l->warmup)
    count += WARMUP_COUNTS + 1 + min_i64(l->warmup, l->ring_capacity) * (1 + 2 * l->size);
  return 8 * count + l->memory_size;
}

typedef struct v1_reader {
  arena *owner;
  cursor cursor;
  record state;
} v1_reader;

static void *take(v1_reader *r, const char *name, int64_t count) {
  void *data = cursor_take(r->owner, &r->cursor, 8 * count);
  PUSH(r->owner, r->state, numbers(name, data, count));
  return data;
}

// Reads the metric, and returns the model's position x for the standardized position y:
// x = center + diag(scales) (I + U' diag(stretches - 1) U) y, where U holds the directions.
static double *read_metric(v1_reader *r, const v1_layout *l, const double *y) {
  int64_t rank = 0, size = l->size;
  cursor_read(&r->cursor, &rank, sizeof rank);
  require_sound(&r->cursor, rank >= 0 && rank <= l->most_rank);
  take(r, "width", 1);
  const double *center = take(r, "center", size), *scales = take(r, "scales", size);
  const double *stretches = take(r, "stretches", rank);
  const double *direction = take(r, "directions", rank * size);
  double *x = COPY_ARRAY(r->owner, double, y, size);
  for (int64_t k = 0; k < rank; k++, direction += size) {
    double along = 0;
    for (int64_t i = 0; i < size; i++) along += direction[i] * x[i];
    for (int64_t i = 0; i < size; i++) x[i] += (stretches[k] - 1) * along * direction[i];
  }
  for (int64_t i = 0; i < size; i++) x[i] = center[i] + scales[i] * x[i];
  return x;
}

static void read_warmup(v1_reader *r, const v1_layout *l) {
  const int64_t *counts = take(r, "warm-up counts", WARMUP_COUNTS);
  int64_t held = clamp_i64(0, counts[STORED_COUNT], l->ring_capacity);
  take(r, "warm-up log step sum", 1);
  take(r, "warm-up steps", held);
  take(r, "warm-up draws", held * 2 * l->size);
}

static void read_state(v1_reader *r, const v1_layout *l, int64_t steps) {
  take(r, "evaluations", 1);
  take(r, "divergences", 1);
  take(r, "is fresh", 1);
  take(r, "start", l->size);
  take(r, "log density", 1);
  take(r, "log step size", 1);
  take(r, "target acceptance", 1);
  const double *standardized = take(r, "standardized position", l->size);
  take(r, "standardized gradient", l->size);
  double *position = read_metric(r, l, standardized);
  void *memory = cursor_take(r->owner, &r->cursor, l->memory_size);
  PUSH(r->owner, r->state, (field){"memory", memory, l->memory_size});
  if (steps < l->warmup) read_warmup(r, l);
  PUSH(r->owner, r->state, numbers("position", position, l->size));
  if (steps > l->warmup && (steps - l->warmup) % l->thin == 0) {
    PUSH(r->owner, r->state, numbers("drawn position", position, l->size));
  }
}

// A kernel that needed no gradient left zeros in its place.
static bool has_gradient(const stored_chain *c, int64_t size) {
  const double *gradient = record_numbers(c->state, "standardized gradient", size);
  for (int64_t i = 0; gradient && i < size; i++) {
    if (gradient[i] != 0) return true;
  }
  return false;
}

static void replace_field(record r, field new) {
  for (int i = 0; i < r.count; i++) {
    if (!strcmp(r.at[i].name, new.name)) r.at[i] = new;
  }
}

// Fills in what a built-in kernel recorded in version 1. A user's kernel is assumed to be
// unchanged.
static record describe_old_run(arena *owner, record own, const uint64_t *marks, v1_layout *l) {
  record d = {COPY_ARRAY(owner, field, own.at, own.count), own.count, own.count};
  double target_acceptance = 0;
  memcpy(&target_acceptance, &marks[MARK_ACCEPTANCE], sizeof(double));
  replace_field(d, number(owner, "library", 0));
  replace_field(d, words("build", ""));
  for (int i = 0; i < COUNT_OF(kOldKernels); i++) {
    if (strcmp(record_find(d, "kernel").data, kOldKernels[i].name) != 0) continue;
    bool is_default = target_acceptance == kOldKernels[i].target_acceptance;
    replace_field(d, number(owner, "default acceptance", is_default));
    replace_field(d, words("statistics", kOldKernels[i].statistics));
    l->memory_size = sizeof(double);
  }
  return d;
}

void read_version_1(arena *owner, cursor file, record own, int64_t size, int64_t memory_size,
                    stored_run *stored) {
  const uint64_t *marks = stored->identity.marks;
  int64_t chains = (int64_t)marks[MARK_CHAINS], draws = (int64_t)marks[MARK_DRAWS];
  v1_layout l = {size, memory_size, (int64_t)marks[MARK_WARMUP], (int64_t)marks[MARK_THIN],
                 .most_rank = clamp_i64(1, (1 << 20) / size, min_i64(size, 64))};
  l.ring_capacity = ring_capacity(size, l.warmup);
  stored->description = describe_old_run(owner, own, marks, &l);
  int64_t entries_size = chains * (int64_t)sizeof(v1_entry), place = ENTRIES_AT + entries_size;
  file.at = ENTRIES_AT;
  const v1_entry *entries = cursor_take(owner, &file, entries_size);
  bool has_state = false, needs_gradient = false;
  for (int64_t i = 0; i < chains; i++) {
    const v1_entry *e = &entries[i];
    int64_t slots_at = place, draws_at = place + 2 * slot_size(&l);
    place = draws_at + draws * stored_draw_size(stored->description);
    if (!memcmp(e, &(v1_entry){0}, sizeof *e)) continue;
    require_sound(&file, e->check == crc32_z(0, (const Bytef *)e, offsetof(v1_entry, check)) &&
                             e->slot <= 1 && e->steps > 0);
    v1_reader r = {owner, .cursor = cursor_at(file, slots_at + (int64_t)e->slot * slot_size(&l))};
    read_state(&r, &l, e->steps);
    require_sound(&file, r.cursor.check == e->state_check);
    stored->chains[i] = (stored_chain){e->steps, max_i64(0, e->steps - l.warmup) / l.thin, r.state,
                                       draws_at, e->draws_check};
    has_state = true;
    needs_gradient |= has_gradient(&stored->chains[i], size);
  }
  if (has_state)
    replace_field(stored->description, number(owner, "needs gradient", needs_gradient));
}
