// A broad step is launched on the whole GPU, and a loop or a branch that holds one runs on the
// host. The steps between two such are a *run*: one kernel of one block or one thread, with its
// loops and branches inside. A tiny value that outlives its run waits in a *mailbox* in the
// workspace.
//
// The host itself knows only its loops' counters and what follows from them. Kernels get those as
// parameters, so a counted loop reads nothing back.
#include "compile/gpu/host.h"

#include <stddef.h>

#include "compile/math/arithmetic.h"
#include "rewrite/loops.h"

enum { MOST_INPUTS = 1000 };  // a run ends once it has so many

typedef struct host {
  crew crew;  // first, so that the two convert
  const batches *batches;
  const gpu_request *request;
  bool *known;         // by value id: whether the host has it
  int64_t *mailboxes;  // by value id: an offset in the workspace
  int64_t decision;    // the offset of what the host reads

  // Of the open run.
  LIST(const ir_value *) made;
  int end;     // the time of its last step
  int inputs;  // at least as many as its kernel has parameters
} host;

static const backend kHostBackend;

static bool is_broad(const host *h, const step *s) {
  return step_breadth(s) > h->request->block_work;
}

// ---- Mailboxes.

static void add_mailboxes(host *h, const block_plan *block, int64_t *end) {
  for (int i = 0; i < block->steps.count; i++) {
    const step *s = block->steps.at[i];
    for (int r = 0; s->regions && r < s->op->region_count && is_broad(h, s); r++)
      add_mailboxes(h, s->regions[r], end);
    for (int r = 0; (s->regions || s->kind == STEP_REGISTERS) && r < s->op->result_count; r++) {
      if (!is_tiny(s->op->results[r])) continue;
      h->mailboxes[s->op->results[r]->id] = *end;
      *end += round_up(type_bytes(s->op->results[r]->type), sizeof(int64_t));
    }
  }
}

static lir_node *in_workspace(const emitter *e, int64_t offset) {
  return lir_offset(e->lir, e->workspace, index_of(e->lir, offset), 1);
}

static void post(emitter *e, const ir_type *type, lir_node *const *elements, int64_t mailbox) {
  for (int64_t i = 0; i < type->count; i++)
    store_elements(e->lir, type->dtype, elements[i], in_workspace(e, mailbox), affine_constant(i),
                   NULL);
}

// ---- Runs.

static bool is_in_run(const host *h) { return h->crew.kind != CREW_GRID; }

// A run that begins at step `s` gets a block if any of its steps has work for one.
static void enter_run(host *h, const step *s) {
  enum { THREAD_WORK = 32 };
  h->end = s->regions && is_broad(h, s) ? s->begin : s->end;
  h->inputs += 1 + s->inputs.count + s->sinks.count + 2 * s->copies.count;
  if (is_in_run(h)) return;
  int64_t breadth = 0;
  int first = s->block->steps.count - 1 - s->order,
      end = (int)min_i64(s->block->steps.count, first + MOST_INPUTS);
  for (int i = first; i < end && breadth <= THREAD_WORK && !is_broad(h, s->block->steps.at[i]); i++)
    breadth = step_breadth(s->block->steps.at[i]);
  mark_step(&h->crew.e, s);
  h->crew.e.profile = false;
  begin_crews(&h->crew, breadth > THREAD_WORK ? CREW_BLOCK : CREW_THREAD, 1);
}

static bool outlives_run(const host *h, const value_plan *v) {
  for (int i = 0; i < v->readings.count; i++) {
    if (v->readings.at[i].step->begin > h->end) return true;
  }
  return false;
}

static void leave_run(host *h) {
  if (!is_in_run(h)) return;
  emitter *e = &h->crew.e;
  for (int i = 0; i < h->made.count; i++) {
    const ir_value *value = h->made.at[i];
    const value_plan *v = plan_of(e->plan, value);
    if (!v->stored && state_of(e, value)->chunks && outlives_run(h, v))
      post(e, value->type, state_of(e, value)->chunks, h->mailboxes[value->id]);
  }
  end_crews(&h->crew);
  for (int i = 0; i < h->made.count; i++) {
    const ir_value *value = h->made.at[i];
    *state_of(e, value) = (value_state){0};
    if (plan_of(e->plan, value)->stored) {
      publish(e, value);
    } else if (outlives_run(h, plan_of(e->plan, value))) {
      state_of(e, value)->pointer = lir_freeze(e->lir, in_workspace(e, h->mailboxes[value->id]));
    }
  }
  h->made.count = h->inputs = 0;
  e->profile = h->request->profile;
}

static void note_results(host *h, const ir_op *op) {
  for (int r = 0; r < op->result_count; r++) PUSH(h->crew.e.lir->arena, h->made, op->results[r]);
}

static void add_to_run(host *h, const step *s) {
  emitter *e = &h->crew.e;
  if (h->inputs >= MOST_INPUTS) leave_run(h);
  enter_run(h, s);
  e->backend = &kKernelBackend;
  emit_step(e, s);
  e->backend = &kHostBackend;
  if (!s->sinks.count) note_results(h, s->op);
  for (int i = 0; i < s->sinks.count; i++) note_results(h, s->sinks.at[i].op);
}

// ---- Control flow. A tiny value crosses through the mailbox of the result that it will become,
// and the chunks that stand for it on the host are dummies.

static bool is_counter(const plan *p, const step *control, int i, int64_t *out_start,
                       int64_t *out_step) {
  const ir_op *op = control->op;
  return control->kind == STEP_WHILE && loop_induction(op, i, out_start, out_step) &&
         !plan_of(p, op->results[i])->stored && !plan_of(p, op->regions[0]->arguments[i])->stored &&
         !plan_of(p, op->regions[1]->arguments[i])->stored;
}

static lir_node *read_back(host *h, const ir_value *value) {
  emitter *e = &h->crew.e;
  lir *l = e->lir;
  enter_run(h, e->step);
  lir_node *x = scalar_element(e, value);
  post(e, value->type, &x, h->decision);
  leave_run(h);
  lir_node *call[] = {lir_local(l, sizeof(int64_t)), in_workspace(e, h->decision),
                      index_of(l, type_bytes(value->type))};
  call_context(e, offsetof(gpu_context, read), call, COUNT_OF(call));
  return load_elements(l, value->type->dtype, call[0], affine_constant(0), NULL);
}

// Gives the host a loop's condition or a branch's index.
static nodes decide(host *h, const ir_value *value) {
  lir_node *x = h->known[value->id] ? state_of(&h->crew.e, value)->chunks[0] : read_back(h, value);
  leave_run(h);
  return (nodes){COPY_ARRAY(h->crew.e.lir->arena, lir_node *, &x, 1), 1, 1};
}

// All are read before any is written, since they may be read from the same mailboxes.
static void post_crossing(host *h, const step *control, ir_value *const *values) {
  emitter *e = &h->crew.e;
  int count = control->op->result_count;
  nodes *chunks = NEW_ARRAY(e->lir->arena, nodes, count);
  for (int i = 0; i < count; i++) {
    if (!is_tiny(values[i]) || is_counter(e->plan, control, i, &(int64_t){0}, &(int64_t){0}))
      continue;
    enter_run(h, e->step);
    chunks[i] = send_chunks(e, &values[i], 1);
  }
  if (is_in_run(h)) synchronize(&h->crew);
  for (int i = 0; i < count; i++) {
    if (chunks[i].count)
      post(e, values[i]->type, chunks[i].at, h->mailboxes[control->op->results[i]->id]);
  }
}

// What the host itself carries into the first trip, or out of a region.
static nodes host_chunks(emitter *e, const step *control, bool entering) {
  lir *l = e->lir;
  nodes chunks = {0};
  for (int i = 0; i < control->op->result_count; i++) {
    const ir_value *result = control->op->results[i];
    int64_t start = 0, stride = 0;
    bool counts = is_counter(e->plan, control, i, &start, &stride);
    lir_node *chunk = is_tiny(result)
                          ? lir_int(l, counts ? register_type(result->type->dtype) : LIR_I1, start)
                          : NULL;
    if (counts && !entering)
      chunk = shifted(l, state_of(e, control->op->regions[1]->arguments[i])->chunks[0], stride);
    for (int64_t c = 0; chunk && c < result->type->count; c++) PUSH(l->arena, chunks, chunk);
  }
  return chunks;
}

// From a loop or a branch itself: emit_host_block() sends what its regions give.
static nodes send_from_host(emitter *e, ir_value *const *values, int count) {
  (void)count;
  host *h = (host *)e;
  if (e->step->kind == STEP_CASE) return decide(h, values[0]);
  post_crossing(h, e->step, values);
  leave_run(h);
  return host_chunks(e, e->step, true);
}

static void copy_from_host(emitter *e, lir_node *to, lir_node *from, int64_t bytes) {
  if (bytes)
    call_context(e, offsetof(gpu_context, copy), (lir_node *[]){to, from, index_of(e->lir, bytes)},
                 3);
}

static void receive_on_host(emitter *e, const step *control, ir_value *const *values,
                            lir_node *const *chunks) {
  host *h = (host *)e;
  for (int i = 0, next = 0; i < control->op->result_count; i++) {
    const ir_value *value = values[i];
    lir_node *mailbox = in_workspace(e, h->mailboxes[control->op->results[i]->id]);
    h->known[value->id] = is_counter(e->plan, control, i, &(int64_t){0}, &(int64_t){0});
    if (h->known[value->id]) {
      set_chunks(e, value, chunks + next);
    } else if (plan_of(e->plan, value)->stored) {
      if (is_tiny(value))
        copy_from_host(e, value_address(e, value), mailbox, type_bytes(value->type));
      publish(e, value);
    } else {
      state_of(e, value)->pointer = lir_freeze(e->lir, mailbox);
    }
    if (is_tiny(value)) next += chunk_count(e, value);
  }
}

// ---- Blocks.

static void emit_broad_work(emitter *e, const step *s) {
  host *h = (host *)e;
  if (s->op->code != OP_CUSTOM_CALL) {
    emit_crew_work(e, s);
    return;
  }
  const batch *b = batch_called(h->batches, s->op);
  if (b) {
    emit_batch(&h->crew, b, s->op);
  } else {
    emit_custom_call(e, s->op);
  }
  for (int i = 0; i < s->op->result_count; i++) publish(e, s->op->results[i]);
}

static bool follows_from_counters(const host *h, const step *s) {
  if (s->kind != STEP_REGISTERS || s->op->region_count) return false;
  const ir_value *result = s->op->results[0];
  for (int i = 0; i < s->inputs.count; i++) {
    if (!h->known[s->inputs.at[i]->id]) return false;
  }
  return s->inputs.count && result->type->count == 1 &&
         dtype_is(result->type->dtype, KIND_INTEGER | KIND_BOOL) &&
         !plan_of(h->crew.e.plan, result)->stored;
}

static nodes finish_block(host *h, const step *end) {
  emitter *e = &h->crew.e;
  const step *owner = end->block->owner;
  begin_step(e, end);
  if (owner && owner->kind == STEP_WHILE && end->block == owner->regions[0])
    return decide(h, end->block->block->results[0]);
  if (owner) post_crossing(h, owner, end->block->block->results);
  if (is_broad(h, end)) {
    leave_run(h);
    mark_step(e, end);
  } else if (end->copies.count) {
    if (h->inputs + 2 * end->copies.count > MOST_INPUTS) leave_run(h);
    if (2 * end->copies.count <= MOST_INPUTS) enter_run(h, end);
  }
  e->backend = is_in_run(h) ? &kKernelBackend : &kHostBackend;
  emit_copies(e, end);
  e->backend = &kHostBackend;
  leave_run(h);
  return owner ? host_chunks(e, owner, false) : (nodes){0};
}

static nodes emit_host_block(emitter *e, const block_plan *block) {
  host *h = (host *)e;
  int last = block->steps.count - 1;
  for (int i = 0; i < last; i++) {
    const step *s = block->steps.at[i];
    if (!follows_from_counters(h, s)) continue;
    emit_step(e, s);
    h->known[s->op->results[0]->id] = true;
  }
  for (int i = 0; i < last; i++) {
    const step *s = block->steps.at[i];
    if (s->kind == STEP_REGISTERS && h->known[s->op->results[0]->id]) continue;
    if (s->kernel && s->kernel->stages.at[0] != s) continue;
    h->crew.temporaries->used = 0;
    if (!is_broad(h, s)) {
      add_to_run(h, s);
      continue;
    }
    if (!s->regions) {
      leave_run(h);
      mark_step(e, s);
    }
    emit_step(e, s);
  }
  return finish_block(h, block->steps.at[last]);
}

static const backend kHostBackend = {emit_host_block, send_from_host, receive_on_host,
                                     emit_broad_work, copy_from_host, .poll = poll_context};

void emit_host(lir *l, const plan *p, const batches *kept, const gpu_request *request,
               gpu_code *code) {
  temporaries spare = {0};
  host h = {{.kind = CREW_GRID, .temporaries = &spare},
            kept,
            request,
            .known = NEW_ARRAY(l->arena, bool, p->function->value_count),
            .mailboxes = NEW_ARRAY(l->arena, int64_t, p->function->value_count),
            .decision = p->workspace_bytes};
  emitter *e = &h.crew.e;
  begin_entry(e, l, p, &kHostBackend, &code->host);
  e->profile = request->profile;
  h.crew.stop = context_field(e, offsetof(gpu_context, stop));
  // The arrays of addresses are the host's, so no kernel may look one up for itself.
  for (int i = 0; i < p->buffers.count; i++) {
    if (p->buffers.at[i]->kind != BUFFER_WORKSPACE)
      e->addresses[i] = buffer_address(e, p->buffers.at[i]);
  }
  for (int i = 0; i < p->constants.count; i++)
    PUSH(l->arena, code->host.constants, p->constants.at[i]);
  int64_t end = h.decision + (int64_t)sizeof(int64_t);
  add_mailboxes(&h, p->body, &end);
  end = round_up(end, GPU_ALIGNMENT);
  spare.start = in_workspace(e, end);
  emit_host_block(e, p->body);
  lir_end_function(l);
  code->host.workspace_bytes = end + spare.most;
  code->calls_gemm = h.crew.calls_gemm;
}
