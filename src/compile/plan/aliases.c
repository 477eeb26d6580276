// Input-output aliasing: finding the arguments whose memory a result may share, if the caller has
// donated it. A pair is safe if every read of the argument comes before the first write to the
// result, or is made by the loop that writes, element for element.
//
// The same code is right whether or not a run uses the alias, since it compares the addresses:
//
//   %r = dynamic_update_slice %x, %row, %i, %zero    =>    if (r != x) memcpy(r, x, size);
//   return %r                                              r[i] = row;
#include "compile/plan/phases.h"
#include "ir/signature.h"

// A tiny value is stored outside any step's loops. It would also gain nothing.
enum { TINY_BYTES = TINY * sizeof(double) };

// A loop counts as one write to each of its carries, when it begins.
typedef struct result_write {
  const step *step;
  const sink *sink;   // or NULL
  buffer_pair *copy;  // or NULL
} result_write;

typedef LIST(result_write) result_writes;

typedef struct matching {
  plan *plan;
  result_writes *writes;  // by result
  table tried;            // by pair
  // Tracks which arguments are still free and which results have one, supposing that the arguments
  // marked as donors are donated; or all arguments, if none is marked.
  bool *is_spare, *is_served;  // by argument, and by result
} matching;

// ---- Writes.

static void note_write(const matching *m, buffer *b, result_write w) {
  if (b && buffer_root(b)->kind == BUFFER_RESULT)
    PUSH(m->plan->arena, m->writes[buffer_root(b)->position], w);
}

static void note_results(const matching *m, const ir_op *op, result_write w) {
  for (int r = 0; r < op->result_count; r++)
    note_write(m, plan_of(m->plan, op->results[r])->buffer, w);
}

static void find_writes(const matching *m, const block_plan *block) {
  for (int i = 0; i < block->steps.count; i++) {
    const step *s = block->steps.at[i];
    for (buffer_pair *c = s->copies.at; c < s->copies.at + s->copies.count; c++)
      note_write(m, c->to, (result_write){s, .copy = c});
    for (const sink *k = s->sinks.at; k < s->sinks.at + s->sinks.count; k++)
      note_results(m, k->op, (result_write){s, .sink = k});
    if (s->kind == STEP_CALL || s->kind == STEP_WHILE)
      note_results(m, s->op, (result_write){.step = s});
    for (int r = 0; s->kind == STEP_CASE && r < s->region_count; r++) find_writes(m, s->regions[r]);
  }
}

// ---- Whether a pair is safe.

static bool are_in_different_branches(const step *first, const step *later) {
  for (const block_plan *b = first->block; b->owner; b = b->owner->block) {
    if (later->begin > b->end && later->begin <= b->owner->end) return true;
  }
  return false;
}

static int stage_number(const step *s) {
  int number = 0;
  while (s->group && s->group->stages.at[number] != s) number++;
  return number;
}

// Whether the step only copies the argument, which it does before all else.
static bool only_copies(const step *s, const value_plan *argument) {
  int others = 0;
  for (int i = 0; i < argument->readings.count; i++) others += argument->readings.at[i].step == s;
  for (int i = 0; i < s->copies.count; i++) others -= s->copies.at[i].from == argument->buffer;
  return others == 0;
}

// Whether the step is a box of an update that takes elements of `argument` to where they were.
static bool keeps_in_place(const plan *p, const step *s, const value_plan *argument) {
  const sink *k = s->sinks.at;
  return s->sinks.count && k->kind == SINK_BOX && k->op->code == OP_DYNAMIC_UPDATE_SLICE &&
         k->box->source == k->op->operands[0] &&
         plan_of(p, without_aliases(p, k->box->source)) == argument;
}

// Whether `w` might change an element of the argument before `r` has read it.
static bool clobbers(const plan *p, const result_write *w, const value_plan *argument,
                     const reading *r) {
  const step *writer = w->step, *reader = r->step;
  if (w->copy && w->copy->from == argument->buffer) return false;
  if (reader->begin < writer->begin || are_in_different_branches(writer, reader)) return false;
  if (w->sink && w->sink->op == reader->op && keeps_in_place(p, reader, argument)) return false;
  if (reader->begin > writer->begin || w->copy) return true;
  if (reader == writer && only_copies(reader, argument)) return false;
  if (!w->sink || w->sink->kind != SINK_MAP) return true;
  if (reader == writer) return r->path != 0;
  // A task takes its own rows through a fusion group's stages in turn.
  return stage_number(reader) > stage_number(writer) || r->rows % writer->group->rows != 0;
}

static bool is_safe(const matching *m, alias pair) {
  const ir_block *body = m->plan->function->body;
  const value_plan *argument = plan_of(m->plan, body->arguments[pair.argument]);
  int64_t bytes = argument->buffer->bytes;
  if (bytes <= TINY_BYTES || bytes != type_bytes(body->results[pair.result]->type)) return false;
  const result_writes *writes = &m->writes[pair.result];
  for (int w = 0; w < writes->count; w++) {
    for (int r = 0; r < argument->readings.count; r++) {
      if (clobbers(m->plan, &writes->at[w], argument, &argument->readings.at[r])) return false;
    }
  }
  return true;
}

// ---- Choosing pairs.

static void add_pair(const matching *m, alias pair) {
  plan *p = m->plan;
  PUSH(p->arena, p->aliases, pair);
  const buffer *own = plan_of(p, p->function->body->arguments[pair.argument])->buffer;
  const result_writes *writes = &m->writes[pair.result];
  for (const result_write *w = writes->at; w < writes->at + writes->count; w++) {
    if (w->copy && w->copy->from == own) w->copy->may_coincide = true;
  }
  if (!m->is_spare[pair.argument] || m->is_served[pair.result]) return;
  m->is_spare[pair.argument] = false;
  m->is_served[pair.result] = true;
}

static void try_pair(matching *m, const buffer *source, int result) {
  if (!source || source->kind != BUFFER_ARGUMENT) return;
  alias pair = {(int)source->position, result};
  void **tried = table_slot(m->plan->arena, &m->tried, &pair, sizeof pair);
  if (!*tried && is_safe(m, pair)) add_pair(m, pair);
  *tried = m;
}

// These save a copy as well as memory, and so come first.
static void pair_with_copied_arguments(matching *m, int result) {
  const result_writes *writes = &m->writes[result];
  for (const result_write *w = writes->at; w < writes->at + writes->count; w++) {
    if (w->copy) try_pair(m, w->copy->from, result);
  }
}

// Tries to pair the result with each argument that it is computed from. For x - rate * g it tries
// both x and g, since either may be the one that is donated.
static void pair_with_inputs(matching *m, int result) {
  const result_writes *writes = &m->writes[result];
  for (const result_write *w = writes->at; w < writes->at + writes->count; w++) {
    for (int i = 0; w->sink && i < w->step->inputs.count; i++)
      try_pair(m, plan_of(m->plan, w->step->inputs.at[i])->buffer, result);
  }
}

// Any argument that is no longer needed will do. Only one is listed, or the list would grow
// quadratically.
static void pair_with_a_spare_argument(const matching *m, int result) {
  for (int i = 0; i < m->plan->function->body->argument_count && !m->is_served[result]; i++) {
    if (m->is_spare[i] && is_safe(m, (alias){i, result})) add_pair(m, (alias){i, result});
  }
}

void find_aliases(plan *p) {
  const ir_block *body = p->function->body;
  matching m = {p, NEW_ARRAY(p->arena, result_writes, body->result_count),
                .is_spare = NEW_ARRAY(p->arena, bool, body->argument_count),
                .is_served = NEW_ARRAY(p->arena, bool, body->result_count)};
  bool has_donors = false;
  for (int i = 0; i < body->argument_count; i++) has_donors |= argument_is_donor(p->function, i);
  for (int i = 0; i < body->argument_count; i++)
    m.is_spare[i] = !has_donors || argument_is_donor(p->function, i);
  find_writes(&m, p->body);
  for (int r = 0; r < body->result_count; r++) pair_with_copied_arguments(&m, r);
  for (int r = 0; r < body->result_count; r++) pair_with_inputs(&m, r);
  for (int r = 0; r < body->result_count; r++) pair_with_a_spare_argument(&m, r);
}
