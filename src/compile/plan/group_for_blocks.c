// Fusion groups for a GPU. As in group.c, consecutive stages go through the same few rows at a
// time, so a softmax is one kernel. But here a block or a warp takes each task, all tasks must be
// of one size, and scratch is in shared memory, which is scarce.
#include "base/integers.h"
#include "compile/plan/phases.h"

enum {
  LEAST_TASKS = 128,
  MOST_STAGES = 16,
  LEAST_ELEMENTS = 256,  // of a task's largest stage
  USUAL_ELEMENTS = 1024,
  MOST_ELEMENTS = 32768,
  MOST_SCRATCH = 40 << 10,
};

// A thread takes a whole window, so a task of the usual size would leave most of its threads idle.
// That costs more than a launch, if the windows are many.
static bool reduces_many_windows(const step *s) {
  enum { MANY = 1 << 17 };
  return s->windowed && s->sums.count && s->sums.at[0]->type->count >= MANY;
}

static bool goes_by_rows(const step *s) {
  return s->kind == STEP_STAGE && !writes_in_place(s) && !(s->reduced & 1) &&
         !reduces_many_windows(s);
}

// The rows of a task, or 0 if no number suits.
static int64_t task_rows(int64_t rows, int64_t elements) {
  int64_t row = elements / rows,
          block = min_i64(max_i64(USUAL_ELEMENTS / row, 1), rows / LEAST_TASKS);
  while (block && rows % block) block--;
  return block * row >= LEAST_ELEMENTS && row <= MOST_ELEMENTS ? block : 0;
}

// Whether the value is read, and only by the group's stages or by `next`, which may be NULL.
static bool is_read_within(const value_plan *v, const fusion_group *g, const step *next) {
  for (int i = 0; i < v->readings.count; i++) {
    if (v->readings.at[i].step->group != g && v->readings.at[i].step != next) return false;
  }
  return v->readings.count > 0;
}

// The bytes that each task needs for what passes between the group's stages, and from them to
// `next`.
static int64_t scratch_needed(const plan *p, const fusion_group *g, const step *next,
                              int64_t tasks) {
  int64_t bytes = 0;
  for (int i = 0; i < g->stages.count; i++) {
    const value_list *outputs = &g->stages.at[i]->outputs;
    for (int j = 0; j < outputs->count; j++) {
      if (is_read_within(plan_of(p, outputs->at[j]), g, next))
        bytes += scratch_room(type_bytes(outputs->at[j]->type) / tasks);
    }
  }
  return bytes;
}

static bool try_to_join(const plan *p, fusion_group *g, const step *s) {
  if (!goes_by_rows(s) || g->stages.count == MOST_STAGES) return false;
  int64_t rows = fitting_rows(s, gcd_i64(g->rows, dependent_rows(p, g, s))),
          elements = dims_product(s->domain);
  for (int i = 0; i < g->stages.count; i++)
    elements = max_i64(elements, dims_product(g->stages.at[i]->domain));
  if (!all_fit(g, rows) || !task_rows(rows, elements)) return false;
  // A group that makes good use of scratch, as the passes of a Fourier transform do, would lose
  // more by outgrowing it than another launch costs.
  int64_t used = g->stages.count > 1 ? scratch_needed(p, g, NULL, g->rows / g->block) : 0;
  if (used >= MOST_SCRATCH / 4 && used <= MOST_SCRATCH &&
      scratch_needed(p, g, s, rows / task_rows(rows, elements)) > MOST_SCRATCH)
    return false;
  g->rows = rows;
  g->block = task_rows(rows, elements);
  return true;
}

// Values that pass between the group's stages are kept in scratch only if they all fit.
static void finish_group(const plan *p, fusion_group *g) {
  if (g->stages.count == 1) {
    g->rows = g->block = 1;
    return;
  }
  g->outlined = scratch_needed(p, g, NULL, g->rows / g->block) <= MOST_SCRATCH;
}

void group_for_blocks(plan *p, block_plan *block, int64_t block_work) {
  fusion_group *open = NULL;
  for (int i = 0; i < block->steps.count; i++) {
    step *s = block->steps.at[i];
    for (int r = 0; r < s->region_count; r++) group_for_blocks(p, s->regions[r], block_work);
    if (open && !try_to_join(p, open, s)) {
      finish_group(p, open);
      open = NULL;
    }
    if (s->kind != STEP_STAGE) continue;
    s->group =
        open ? open
             : COPY_ARRAY(p->arena, fusion_group, (&(fusion_group){.rows = 1, .block = 1}), 1);
    PUSH(p->arena, s->group->stages, s);
    if (open || !goes_by_rows(s) || dims_product(s->domain) <= block_work) continue;
    open = s->group;
    open->rows = fitting_rows(s, dims_product(s->domain));
  }
}
