// Producer-consumer tiling: joining stages into fusion groups, and dividing those into tasks.
//
// A reduction cannot be inlined into its readers, so a softmax is three stages. But row i of each
// reads only row i of those before it. So a task takes a few rows through all three while they are
// in the cache, and what passes between them needs only a few rows of the thread's scratch:
//
//   m = max(x, axis=1)                 for each block of 8 rows, on any thread:
//   e = exp(x - m); s = sum(e)    =>     m[0:8] = ...                      in scratch
//   y = e / s                            e[0:8] = ...; s[0:8] = ...        in scratch
//                                        y[block] = e[0:8] / s[0:8]
//
// A group with too little work for threads has one stage, and runs in line.
#include "base/integers.h"
#include "compile/plan/phases.h"

enum {
  PARALLEL_WORK = 200000,  // instructions on single elements that pay for waking threads
  TASK_WORK = 50000,
  MOST_TASKS = 64,  // where the cache does not ask for smaller ones
  LEAST_ROWS = 16,
  MOST_STAGES = 32,
  BLOCK_ELEMENTS = 4096,  // of each tensor that passes between stages
  BLOCK_ROWS = 8,         // so that a stage with one number for each row fills a vector
  VECTOR_ROWS = 64,       // a multiple of any vector's lanes
};

static double work_of(const step *s) { return (double)dims_product(s->domain) * (s->weight + 1); }

// The length of a scatter's leading axis, if each index on it updates a part of its own; else 1.
static int64_t independent_rows(const ir_op *scatter) {
  indexing x = indexing_of(scatter);
  bool batched = dims_find(x.indices_batching, 0) >= 0 && dims_find(x.window_axes, 0) < 0;
  return batched ? scatter->operands[scatter->result_count]->type->dims[0] : 1;
}

int64_t fitting_rows(const step *s, int64_t rows) {
  const sink *first = &s->sinks.at[0];
  if (first->kind == SINK_SCATTER) return gcd_i64(rows, independent_rows(first->op));
  if ((s->reduced & 1) && first->kind == SINK_REDUCE &&
      combiner_of(first->op->regions[0]) == OP_UNKNOWN)
    return 1;
  int64_t fit = 1;
  for (int d = 0; d < s->domain.count && (s->reduced >> d & 1) == (s->reduced & 1); d++) {
    int64_t part = gcd_i64(rows, s->domain.at[d]);
    fit *= part;
    if (part != s->domain.at[d]) break;
    rows /= s->domain.at[d];
  }
  return fit;
}

bool all_fit(const fusion_group *g, int64_t rows) {
  for (int i = 0; i < g->stages.count; i++) {
    if (fitting_rows(g->stages.at[i], rows) != rows) return false;
  }
  return true;
}

// Whether a stage of `g` writes the value; and if so, whether each task writes all of its own rows.
static bool is_written_in(const plan *p, const fusion_group *g, const ir_value *value,
                          bool *out_by_rows) {
  for (int i = 0; i < g->stages.count; i++) {
    const step *s = g->stages.at[i];
    for (int j = 0; j < s->sinks.count; j++) {
      const sink *out = &s->sinks.at[j];
      if (out->op != value->op) continue;
      *out_by_rows = plan_of(p, value)->step == s &&
                     (out->kind == SINK_MAP || (out->kind == SINK_REDUCE && !(s->reduced & 1)));
      return true;
    }
  }
  return false;
}

int64_t dependent_rows(const plan *p, const fusion_group *g, const step *s) {
  int64_t rows = 0;
  for (int i = 0; i < s->inputs.count; i++) {
    bool by_rows = false;
    if (!is_written_in(p, g, s->inputs.at[i], &by_rows)) continue;
    if (!by_rows) return 1;
    const value_plan *v = plan_of(p, s->inputs.at[i]);
    for (int j = 0; j < v->readings.count; j++) {
      if (v->readings.at[j].step == s) rows = gcd_i64(rows, v->readings.at[j].rows);
    }
  }
  return rows;
}

// Whether `s` reads a large tensor that `g` reads, or writes more of the same result.
static bool shares_memory(const fusion_group *g, const step *s) {
  for (int i = 0; i < g->stages.count; i++) {
    const step *other = g->stages.at[i];
    if (other->op == s->op) return true;
    for (int a = 0; a < s->inputs.count; a++) {
      if (s->inputs.at[a]->type->count < BLOCK_ELEMENTS) continue;
      for (int b = 0; b < other->inputs.count; b++) {
        if (s->inputs.at[a] == other->inputs.at[b]) return true;
      }
    }
  }
  return false;
}

static bool try_to_join(plan *p, fusion_group *g, step *s) {
  if (s->kind != STEP_STAGE || writes_in_place(s) || g->stages.count == MOST_STAGES) return false;
  int64_t needed = dependent_rows(p, g, s), rows = fitting_rows(s, gcd_i64(g->rows, needed));
  if (!needed && !shares_memory(g, s)) return false;
  if (rows < LEAST_ROWS || !all_fit(g, rows)) return false;
  // Stages that merely read the same input are joined only if their leading axes agree.
  if (!needed && s->domain.at[0] != g->stages.at[0]->domain.at[0]) return false;
  g->rows = rows;
  s->group = g;
  PUSH(p->arena, g->stages, s);
  return true;
}

// Prefers rows that are whole axes of the domain to the finest possible ones. Dividing a task's
// number into indices is cheap once for each row, but not in every lane.
static int64_t coarser_rows(const fusion_group *g, const step *largest, bool indexed) {
  enum { ENOUGH_ROWS = 64, LONG_ROW = 16384 };
  int64_t count = dims_product(largest->domain), prefix = 1, rows = g->rows;
  for (int d = 0; d < largest->domain.count - 1; d++) {
    prefix *= largest->domain.at[d];
    if (g->rows % prefix || !all_fit(g, prefix)) break;
    bool enough = prefix >= ENOUGH_ROWS && count / prefix <= LONG_ROW;
    if (enough) return prefix;
    if (indexed && g->rows == count) rows = prefix;
  }
  return rows;
}

static void choose_blocks(fusion_group *g) {
  const step *largest = g->stages.at[0];
  double work = 0;
  bool indexed = false, partials = false;
  for (int i = 0; i < g->stages.count; i++) {
    const step *s = g->stages.at[i];
    if (dims_product(s->domain) > dims_product(largest->domain)) largest = s;
    work += work_of(s);
    indexed |= s->indexed;
    partials |= s->reduced & 1;
  }
  g->outlined = work >= PARALLEL_WORK;
  if (!g->outlined) {
    g->rows = g->block = 1;
    return;
  }
  g->rows = coarser_rows(g, largest, indexed);
  int64_t row = dims_product(largest->domain) / g->rows;
  int64_t tasks = work / TASK_WORK < MOST_TASKS ? (int64_t)(work / TASK_WORK) : MOST_TASKS;
  g->block = divide_up(g->rows, tasks);
  if (g->stages.count > 1) g->block = min_i64(g->block, max_i64(BLOCK_ELEMENTS / row, 1));
  if (partials || (g->rows >= VECTOR_ROWS && row <= BLOCK_ELEMENTS))
    g->block = round_up(g->block, BLOCK_ROWS);
  if (g->block > VECTOR_ROWS / 2) g->block = round_up(g->block, VECTOR_ROWS);
  g->block = min_i64(g->block, g->rows);
}

static fusion_group *new_group(plan *p, step *s) {
  fusion_group *g = s->group = NEW(p->arena, fusion_group);
  g->rows = fitting_rows(s, dims_product(s->domain));
  PUSH(p->arena, g->stages, s);
  return g;
}

static void finish_group(plan *p, block_plan *block, fusion_group *g) {
  choose_blocks(g);
  for (int i = 0; i < g->stages.count; i++) PUSH(p->arena, block->steps, g->stages.at[i]);
}

static void add_alone(plan *p, block_plan *block, step *s) {
  if (s->kind == STEP_STAGE) {
    finish_group(p, block, new_group(p, s));
  } else {
    PUSH(p->arena, block->steps, s);
  }
}

// Such a step does not end the open group, even if it cannot join. It runs before the group or, if
// it needs the group's results, after.
static bool is_small(const step *s) {
  return s->kind == STEP_REGISTERS || (s->kind == STEP_STAGE && s->sinks.at[0].kind != SINK_BOX &&
                                       !writes_in_place(s) && work_of(s) < PARALLEL_WORK);
}

static bool reads_from(const plan *p, const step *s, const fusion_group *waiting) {
  for (int i = 0; i < s->inputs.count; i++) {
    for (int j = 0; j < waiting->stages.count; j++) {
      if (plan_of(p, s->inputs.at[i])->step == waiting->stages.at[j]) return true;
    }
  }
  return false;
}

void group_stages(plan *p, block_plan *block) {
  int count = block->steps.count;
  step **steps = COPY_ARRAY(p->arena, step *, block->steps.at, count);
  block->steps.count = 0;
  fusion_group *open = NULL, waiting = {0};
  for (int i = 0; i < count; i++) {
    step *s = steps[i];
    for (int r = 0; r < s->region_count; r++) group_stages(p, s->regions[r]);
    bool waits = reads_from(p, s, &waiting);
    if (open && !waits && try_to_join(p, open, s)) continue;
    if (open && is_small(s) && waiting.stages.count < MOST_STAGES) {
      if (waits || dependent_rows(p, open, s)) {
        PUSH(p->arena, waiting.stages, s);
      } else {
        add_alone(p, block, s);
      }
      continue;
    }
    if (open) finish_group(p, block, open);
    for (int j = 0; j < waiting.stages.count; j++) add_alone(p, block, waiting.stages.at[j]);
    waiting.stages.count = 0;
    bool opens = s->kind == STEP_STAGE && work_of(s) >= PARALLEL_WORK && !writes_in_place(s);
    open = opens ? new_group(p, s) : NULL;
    if (!open) add_alone(p, block, s);
  }
}
