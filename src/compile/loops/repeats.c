// Outlining repeated steps. Steps that do the same work on different buffers, as the layers of a
// network do, become calls of one routine that takes the buffers' addresses. Only the first of them
// then costs a search for its loop nest, and LLVM's time.
#include "compile/loops/emitter.h"

typedef LIST(int64_t) word_list;

// All that shapes the code of a fusion group or a matmul, except where its buffers are.
typedef struct description {
  arena *arena;
  const plan *plan;
  const step *const *stages;
  int stage_count;
  word_list words;
  LIST(ir_attrs) attrs;  // the words hold only their hashes
  LIST(const ir_value *) values;
  LIST(buffer *) buffers;  // but for those in scratch
  table numbers;           // of the values and buffers, by address
  struct family *family;
} description;

// The steps that have one description.
typedef struct family {
  const description *first;
  int size;
  table routines;  // their names, by what is known of the values in registers
} family;

// ---- Describing.

static void put(description *d, int64_t word) { PUSH(d->arena, d->words, word); }

static void put_dims(description *d, dims sizes) {
  put(d, sizes.count);
  for (int i = 0; i < sizes.count; i++) put(d, sizes.at[i]);
}

// Describes an object by the order in which it first appeared, so that equal steps get equal words.
// Returns whether this is its first appearance.
static bool put_identity(description *d, const void *object) {
  int64_t **number =
      (int64_t **)table_slot(d->arena, &d->numbers, (const void *)&object, sizeof object);
  bool is_new = !*number;
  if (is_new) *number = COPY_ARRAY(d->arena, int64_t, &(int64_t){d->words.count}, 1);
  put(d, **number);
  return is_new;
}

static void put_buffer(description *d, buffer *b) {
  if (!put_identity(d, b ? buffer_root(b) : NULL) || !b) return;
  b = buffer_root(b);
  put(d, b->kind == BUFFER_SCRATCH ? b->position : -1);
  put(d, b->bytes);
  if (b->kind != BUFFER_SCRATCH) PUSH(d->arena, d->buffers, b);
}

static void put_op(description *d, const ir_op *op);

static void put_value(description *d, const ir_value *value) {
  if (!put_identity(d, value)) return;
  const value_plan *v = plan_of(d->plan, value);
  int maker = 0;
  while (maker < d->stage_count && d->stages[maker] != v->step) maker++;
  bool is_computed =
      value->op && (v->place == PLACE_INLINE || v->place == PLACE_ALIAS || maker < d->stage_count ||
                    (is_tiny(d->plan, value) && value_constant(value)));
  int64_t facts[] = {value->type->dtype, v->place, v->stored,
                     v->use_count == 1,  maker,    is_computed ? value->index : -1};
  for (int i = 0; i < COUNT_OF(facts); i++) put(d, facts[i]);
  put_dims(d, value_dims(value));
  put_buffer(d, v->buffer);
  PUSH(d->arena, d->values, value);
  if (is_computed) put_op(d, value->op);
}

static void put_values(description *d, ir_value *const *values, int count) {
  put(d, count);
  for (int i = 0; i < count; i++) put_value(d, values[i]);
}

static void put_op(description *d, const ir_op *op) {
  if (!put_identity(d, op)) return;
  put(d, op->code);
  put(d, (int64_t)attrs_hash(0, op->attrs));
  PUSH(d->arena, d->attrs, op->attrs);
  put_values(d, op->operands, op->operand_count);
  put_values(d, op->results, op->result_count);
  for (int r = 0; r < op->region_count; r++) {
    const ir_block *region = op->regions[r];
    put_values(d, region->arguments, region->argument_count);
    FOR_EACH_OP (inner, region) put_op(d, inner);
    put_values(d, region->results, region->result_count);
  }
}

static void put_stage(description *d, const step *s) {
  int64_t facts[] = {s->kind, s->reduced, s->weight, s->masked, s->sinks.count};
  for (int i = 0; i < COUNT_OF(facts); i++) put(d, facts[i]);
  put_dims(d, s->domain);
  if (s->kind == STEP_MATMUL) put_op(d, s->op);
  for (const sink *k = s->sinks.at; k < s->sinks.at + s->sinks.count; k++) {
    put(d, k->kind);
    put_op(d, k->op);
    put_buffer(d, plan_of(d->plan, k->op->results[0])->partials);
    if (k->kind != SINK_BOX) continue;
    put_value(d, k->box->source);
    put_dims(d, k->box->size);
    put_dims(d, k->box->from);
    put_dims(d, k->box->to);
  }
  for (int i = 0; i < s->inputs.count; i++) put_value(d, s->inputs.at[i]);
}

static description *describe(arena *a, const plan *p, step *const *s, bool in_loop) {
  const fusion_group *g = (*s)->group;
  description *d = NEW(a, description);
  *d = (description){.arena = a,
                     .plan = p,
                     .stages = (const step *const *)(g ? g->stages.at : s),
                     .stage_count = g ? g->stages.count : 1};
  put(d, in_loop);
  put_dims(d, g ? DIMS(g->rows, g->block, g->outlined, g->scratch_bytes) : NO_DIMS);
  for (int i = 0; i < d->stage_count; i++) put_stage(d, d->stages[i]);
  return d;
}

// ---- Finding the repeats.

// In a loop, a call would be a fair part of a short stage's time.
static bool may_be_called(const step *s, bool in_loop) {
  enum { LEAST_IN_LOOP = 512 };
  if (s->kind == STEP_MATMUL) return true;
  if (s->kind != STEP_STAGE || s->group->stages.at[0] != s) return false;
  return !in_loop || s->group->outlined || dims_product(s->domain) >= LEAST_IN_LOOP;
}

static bool same_attributes(const description *x, const description *y) {
  for (int i = 0; i < x->attrs.count; i++) {
    if (!attrs_equal(x->attrs.at[i], y->attrs.at[i])) return false;
  }
  return true;
}

static void find_in_block(emitter *e, table *families, const block_plan *block, bool in_loop) {
  arena *a = e->lir->arena;
  for (step *const *at = block->steps.at; at < block->steps.at + block->steps.count; at++) {
    const step *s = *at;
    for (int r = 0; r < s->region_count; r++)
      find_in_block(e, families, s->regions[r], in_loop || s->kind == STEP_WHILE);
    if (!may_be_called(s, in_loop)) continue;
    description *d = describe(a, e->plan, at, in_loop);
    size_t size = (size_t)d->words.count * sizeof *d->words.at;
    family **f = (family **)table_slot(a, families, d->words.at, size);
    if (!*f) *f = COPY_ARRAY(a, family, &(family){.first = d}, 1);
    if (!same_attributes(d, (*f)->first)) continue;
    d->family = *f;
    d->family->size++;
    table_put(a, &e->repeats, s, d);
  }
}

void find_repeats(emitter *e) { find_in_block(e, &(table){0}, e->plan->body, false); }

// ---- Calling. The arguments are the context, the buffers, and the values in registers.

static void emit_inline(emitter *e, const step *s) {
  if (s->kind == STEP_MATMUL) {
    emit_matmul(e, s);
  } else {
    emit_fusion_group(e, s->group);
  }
}

// Emits the step as a routine, with the routine's parameters in place of its buffers and its values
// in registers.
static void emit_routine(emitter *e, const description *d, const char *name,
                         lir_node *const *arguments, int count) {
  lir *l = e->lir;
  lir_type *types = NEW_ARRAY(l->arena, lir_type, count);
  for (int i = 0; i < count; i++) types[i] = arguments[i]->type;
  lir_node **next = lir_begin_function(l, name, types, count);
  for (int i = 0; i < count; i++) {
    next[i]->lanes = arguments[i]->lanes;
    next[i]->low = arguments[i]->low;
    next[i]->high = arguments[i]->high;
  }

  lir_node *context = e->context, *workspace = e->workspace;
  lir_node **addresses = NEW_ARRAY(l->arena, lir_node *, d->buffers.count);
  value_state *states = NEW_ARRAY(l->arena, value_state, d->values.count);
  e->context = *next++;
  e->workspace = lir_int(l, LIR_PTR, 0);
  for (int i = 0; i < d->buffers.count; i++) {
    addresses[i] = e->addresses[d->buffers.at[i]->id];
    e->addresses[d->buffers.at[i]->id] = *next++;
  }
  for (int i = 0; i < d->values.count; i++) {
    const ir_value *value = d->values.at[i];
    buffer *b = plan_of(e->plan, value)->buffer;
    value_state *state = state_of(e, value);
    states[i] = *state;
    *state = (value_state){.pointer = b ? lir_freeze(l, buffer_address(e, b)) : NULL};
    if (!states[i].chunks) continue;
    state->chunks = COPY_ARRAY(l->arena, lir_node *, states[i].chunks, chunk_count(e, value));
    for (int c = 0; c < chunk_count(e, value); c++) {
      if (state->chunks[c]->op != LIR_CONSTANT) state->chunks[c] = *next++;
    }
  }
  begin_step(e, d->stages[0]);
  emit_inline(e, d->stages[0]);
  lir_end_function(l);

  e->context = context;
  e->workspace = workspace;
  for (int i = 0; i < d->buffers.count; i++) e->addresses[d->buffers.at[i]->id] = addresses[i];
  for (int i = 0; i < d->values.count; i++) *state_of(e, d->values.at[i]) = states[i];
}

static void emit_call(emitter *e, const description *d) {
  arena *a = e->lir->arena;
  node_list arguments = {0};
  word_list known = {0};
  PUSH(a, arguments, e->context);
  for (int i = 0; i < d->buffers.count; i++)
    PUSH(a, arguments, buffer_address(e, d->buffers.at[i]));
  for (int i = 0; i < d->values.count; i++) {
    lir_node **chunks = state_of(e, d->values.at[i])->chunks;
    PUSH(a, known, chunks != NULL);
    for (int c = 0; chunks && c < chunk_count(e, d->values.at[i]); c++) {
      lir_node *x = chunks[c];
      int64_t facts[] = {x->op == LIR_CONSTANT ? x->id : -x->lanes, x->low, x->high};
      for (int k = 0; k < COUNT_OF(facts); k++) PUSH(a, known, facts[k]);
      if (x->op != LIR_CONSTANT) PUSH(a, arguments, x);
    }
  }
  const char **name = (const char **)table_slot(a, &d->family->routines, known.at,
                                                (size_t)known.count * sizeof *known.at);
  if (!*name) {
    *name = arena_printf(a, "step_%d", e->lir->functions.count);
    emit_routine(e, d, *name, arguments.at, arguments.count);
  }
  lir_call(e->lir, LIR_VOID, *name, arguments.at, arguments.count);
  for (int i = 0; i < d->stage_count; i++) {
    locate_outputs(e, d->stages[i]);
    publish_outputs(e, d->stages[i]);
  }
}

void emit_loops(emitter *e, const step *s) {
  const description *d = table_get(&e->repeats, s);
  if (d && d->family->size > 1) {
    emit_call(e, d);
  } else {
    emit_inline(e, s);
  }
}
