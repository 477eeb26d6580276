// The host function of a GPU program, and the choice of what goes into each kernel.
//
// A step with enough parallelism is launched on the whole grid. A loop or a branch that holds such
// a step runs on the host. All the small steps between two launches share one *serial kernel*, of
// one block or one thread, with their loops and branches inside it. A tiny value that is needed
// after its serial kernel is spilled to a slot in the workspace.
//
//   s = sum(x)         over 10^6      launches on the grid
//   t = newton(s)      a small loop   one serial kernel, which spills t
//   y = x * t          over 10^6      a launch on the grid
//
// The host itself knows only its loops' counters and what follows from them. Kernels get those as
// parameters, so a counted loop reads nothing back.
#include <stddef.h>

#include "compile/gpu/compiler.h"
#include "compile/math/arithmetic.h"
#include "rewrite/induction.h"

enum { MOST_INPUTS = 1000 };  // a serial kernel ends once it has so many

typedef struct host {
  thread_group threads;  // first, so that the two convert
  const gpu_compiler *compiler;
  bool profile;
  bool *known;           // by value id: whether the host has it
  int64_t *spill_slots;  // by value id: an offset in the workspace
  int64_t decision;      // the offset of what the host reads

  // These describe the serial kernel that is being built.
  LIST(const ir_value *) made;
  int end;     // the time of its last step
  int inputs;  // at least as many as its kernel has parameters
} host;

static const backend kHostBackend;

static bool needs_grid(const host *h, const step *s) {
  return step_parallelism(s) > h->compiler->options.block_work;
}

// ---- Spill slots.

static void add_spill_slots(host *h, const block_plan *block, int64_t *end) {
  for (int i = 0; i < block->steps.count; i++) {
    const step *s = block->steps.at[i];
    for (int r = 0; r < s->region_count && needs_grid(h, s); r++)
      add_spill_slots(h, s->regions[r], end);
    for (int r = 0; (s->regions || s->kind == STEP_REGISTERS) && r < s->op->result_count; r++) {
      if (!is_tiny(h->threads.e.plan, s->op->results[r])) continue;
      h->spill_slots[s->op->results[r]->id] = *end;
      *end += round_up(type_bytes(s->op->results[r]->type), sizeof(int64_t));
    }
  }
}

static lir_node *in_workspace(const emitter *e, int64_t offset) {
  return lir_offset(e->lir, e->workspace, index_of(e->lir, offset), 1);
}

static void spill(emitter *e, const ir_type *type, lir_node *const *elements, int64_t slot) {
  for (int64_t i = 0; i < type->count; i++)
    store_elements(e->lir, type->dtype, elements[i], in_workspace(e, slot), affine_constant(i),
                   NULL);
}

// ---- Serial kernels.

static bool is_in_serial_kernel(const host *h) { return h->threads.size != WHOLE_GRID; }

// Begins a serial kernel at step `s`, unless one is open. It gets a whole block if any of its steps
// has work for one.
static void enter_serial_kernel(host *h, const step *s) {
  enum { THREAD_WORK = 32 };
  h->end = s->regions && needs_grid(h, s) ? s->begin : s->end;
  h->inputs += 1 + s->inputs.count + s->sinks.count + 2 * s->copies.count;
  if (is_in_serial_kernel(h)) return;
  int64_t parallelism = 0;
  int first = s->block->steps.count - 1 - s->order,
      end = (int)min_i64(s->block->steps.count, first + MOST_INPUTS);
  for (int i = first;
       i < end && parallelism <= THREAD_WORK && !needs_grid(h, s->block->steps.at[i]); i++)
    parallelism = step_parallelism(s->block->steps.at[i]);
  mark_step(&h->threads.e, s);
  h->threads.e.profile = false;
  begin_thread_groups(&h->threads, parallelism > THREAD_WORK ? ONE_BLOCK : ONE_THREAD, 1, 0);
}

static bool outlives_kernel(const host *h, const value_plan *v) {
  for (int i = 0; i < v->readings.count; i++) {
    if (v->readings.at[i].step->begin > h->end) return true;
  }
  return false;
}

static void leave_serial_kernel(host *h) {
  if (!is_in_serial_kernel(h)) return;
  emitter *e = &h->threads.e;
  for (int i = 0; i < h->made.count; i++) {
    const ir_value *value = h->made.at[i];
    const value_plan *v = plan_of(e->plan, value);
    if (!v->stored && state_of(e, value)->chunks && outlives_kernel(h, v))
      spill(e, value->type, state_of(e, value)->chunks, h->spill_slots[value->id]);
  }
  end_thread_groups(&h->threads);
  for (int i = 0; i < h->made.count; i++) {
    const ir_value *value = h->made.at[i];
    *state_of(e, value) = (value_state){0};
    if (plan_of(e->plan, value)->stored) {
      publish(e, value);
    } else if (outlives_kernel(h, plan_of(e->plan, value))) {
      state_of(e, value)->pointer = lir_freeze(e->lir, in_workspace(e, h->spill_slots[value->id]));
    }
  }
  h->made.count = h->inputs = 0;
  e->profile = h->profile;
}

static void add_to_serial_kernel(host *h, const step *s) {
  emitter *e = &h->threads.e;
  if (h->inputs >= MOST_INPUTS) leave_serial_kernel(h);
  enter_serial_kernel(h, s);
  e->backend = &kKernelBackend;
  emit_step(e, s);
  e->backend = &kHostBackend;
  for (int i = 0; i < s->outputs.count; i++) PUSH(e->lir->arena, h->made, s->outputs.at[i]);
}

// ---- Control flow. A tiny carry or result passes through the spill slot of the op's result. The
// host's loop still has a carry in its place, which is a constant that nothing reads.

static bool is_counter(const plan *p, const step *control, int i, int64_t *out_start,
                       int64_t *out_step) {
  const ir_op *op = control->op;
  return control->kind == STEP_WHILE && loop_induction(op, i, out_start, out_step) &&
         !plan_of(p, op->results[i])->stored && !plan_of(p, op->regions[0]->arguments[i])->stored &&
         !plan_of(p, op->regions[1]->arguments[i])->stored;
}

static lir_node *read_back(host *h, const ir_value *value) {
  emitter *e = &h->threads.e;
  lir *l = e->lir;
  enter_serial_kernel(h, e->step);
  lir_node *x = scalar_element(e, value);
  spill(e, value->type, &x, h->decision);
  leave_serial_kernel(h);
  lir_node *call[] = {lir_local(l, sizeof(int64_t)), in_workspace(e, h->decision),
                      index_of(l, type_bytes(value->type))};
  call_context(e, offsetof(gpu_context, read), call, COUNT_OF(call));
  return load_elements(l, value->type->dtype, call[0], affine_constant(0), NULL);
}

// Gives the host a loop's condition or a branch's index.
static node_list decide(host *h, const ir_value *value) {
  emitter *e = &h->threads.e;
  bool asks = defined_by(value, OP_HAS_ROUTINE), is_known = h->known[value->id];
  lir_node *x = asks ? NULL : is_known ? state_of(e, value)->chunks[0] : read_back(h, value);
  leave_serial_kernel(h);
  if (asks) x = ask_for_routine(e, value->op);
  return (node_list){COPY_ARRAY(e->lir->arena, lir_node *, &x, 1), 1, 1};
}

// Spills the tiny values that enter or leave a region. All are read before any is written, since
// they may come from the same slots.
static void spill_crossing(host *h, const step *control, ir_value *const *values) {
  emitter *e = &h->threads.e;
  int count = control->op->result_count;
  node_list *chunks = NEW_ARRAY(e->lir->arena, node_list, count);
  for (int i = 0; i < count; i++) {
    if (!is_tiny(e->plan, values[i]) ||
        is_counter(e->plan, control, i, &(int64_t){0}, &(int64_t){0}))
      continue;
    enter_serial_kernel(h, e->step);
    chunks[i] = send_chunks(e, &values[i], 1);
  }
  if (is_in_serial_kernel(h)) synchronize(&h->threads);
  for (int i = 0; i < count; i++) {
    if (chunks[i].count)
      spill(e, values[i]->type, chunks[i].at, h->spill_slots[control->op->results[i]->id]);
  }
}

// The host's values for the small results of a loop or branch: before the first trip if `entering`,
// and otherwise at the end of a region. The host tracks only counters; the rest are placeholders.
static node_list host_chunks(emitter *e, const step *control, bool entering) {
  lir *l = e->lir;
  node_list chunks = {0};
  for (int i = 0; i < control->op->result_count; i++) {
    const ir_value *result = control->op->results[i];
    int64_t start = 0, stride = 0;
    bool counts = is_counter(e->plan, control, i, &start, &stride);
    lir_node *chunk = is_tiny(e->plan, result)
                          ? lir_int(l, counts ? register_type(result->type->dtype) : LIR_I1, start)
                          : NULL;
    if (counts && !entering)
      chunk = shifted(l, state_of(e, control->op->regions[1]->arguments[i])->chunks[0], stride);
    for (int64_t c = 0; chunk && c < result->type->count; c++) PUSH(l->arena, chunks, chunk);
  }
  return chunks;
}

// Sends the operands of a loop or a branch. What its regions return is sent by finish_block().
static node_list send_from_host(emitter *e, ir_value *const *values, int count) {
  (void)count;
  host *h = (host *)e;
  if (e->step->kind == STEP_CASE) return decide(h, values[0]);
  spill_crossing(h, e->step, values);
  leave_serial_kernel(h);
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
    lir_node *slot = in_workspace(e, h->spill_slots[control->op->results[i]->id]);
    h->known[value->id] = is_counter(e->plan, control, i, &(int64_t){0}, &(int64_t){0});
    if (h->known[value->id]) {
      set_chunks(e, value, chunks + next);
    } else if (plan_of(e->plan, value)->stored) {
      if (is_tiny(e->plan, value))
        copy_from_host(e, value_address(e, value), slot, type_bytes(value->type));
      publish(e, value);
    } else {
      state_of(e, value)->pointer = lir_freeze(e->lir, slot);
    }
    if (is_tiny(e->plan, value)) next += chunk_count(e, value);
  }
}

// ---- Blocks.

static void emit_grid_work(emitter *e, const step *s) {
  host *h = (host *)e;
  if (s->op->code == OP_VMAP) {
    emit_batch(&h->threads, h->compiler, s->op);
  } else if (s->op->code == OP_LAPACK) {
    emit_gpu_lapack(&h->threads, s->op);
  } else if (op_calls_out(s->op)) {
    emit_custom_call(e, s->op);
  } else {
    emit_gpu_work(e, s);
  }
}

static bool follows_from_counters(const host *h, const step *s) {
  if (s->kind != STEP_REGISTERS || s->op->region_count) return false;
  const ir_value *result = s->op->results[0];
  for (int i = 0; i < s->inputs.count; i++) {
    if (!h->known[s->inputs.at[i]->id]) return false;
  }
  return s->inputs.count && result->type->count == 1 &&
         dtype_is(result->type->dtype, KIND_INTEGER | KIND_BOOL) &&
         !plan_of(h->threads.e.plan, result)->stored;
}

static node_list finish_block(host *h, const step *end) {
  emitter *e = &h->threads.e;
  const step *owner = end->block->owner;
  begin_step(e, end);
  if (owner && owner->kind == STEP_WHILE && end->block == owner->regions[0])
    return decide(h, end->block->block->results[0]);
  if (owner) spill_crossing(h, owner, end->block->block->results);
  if (needs_grid(h, end)) {
    leave_serial_kernel(h);
    mark_step(e, end);
  } else if (end->copies.count) {
    if (h->inputs + 2 * end->copies.count > MOST_INPUTS) leave_serial_kernel(h);
    if (2 * end->copies.count <= MOST_INPUTS) enter_serial_kernel(h, end);
  }
  e->backend = is_in_serial_kernel(h) ? &kKernelBackend : &kHostBackend;
  emit_copies(e, end);
  e->backend = &kHostBackend;
  leave_serial_kernel(h);
  return owner ? host_chunks(e, owner, false) : (node_list){0};
}

// The carries of a small loop may be large, and so their copies. Returns the step without those.
static const step *make_large_copies(host *h, const step *s) {
  emitter *e = &h->threads.e;
  int64_t bytes = 0;
  for (int i = 0; s->kind == STEP_WHILE && i < s->copies.count; i++)
    bytes += s->copies.at[i].to->bytes;
  if (bytes / (int64_t)sizeof(int64_t) <= max_i64(h->compiler->options.block_work, BLOCK_THREADS))
    return s;
  leave_serial_kernel(h);
  mark_step(e, s);
  emit_copies(e, s);
  step *rest = COPY_ARRAY(e->lir->arena, step, s, 1);
  rest->copies.count = 0;
  return rest;
}

static node_list emit_host_block(emitter *e, const block_plan *block) {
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
    if (s->kind == STEP_CALL && s->op->code == OP_HAS_ROUTINE) continue;  // see decide()
    if (s->group && s->group->stages.at[0] != s) continue;
    h->threads.temporaries->used = 0;
    if (!needs_grid(h, s)) {
      add_to_serial_kernel(h, make_large_copies(h, s));
      continue;
    }
    if (!s->regions) {
      leave_serial_kernel(h);
      mark_step(e, s);
    }
    emit_step(e, s);
  }
  return finish_block(h, block->steps.at[last]);
}

static const backend kHostBackend = {emit_host_block, send_from_host, receive_on_host,
                                     emit_grid_work,  copy_from_host, .poll = poll_context};

void emit_host(pipeline *passes) {
  gpu_compiler *c = passes->state;
  c->loops = (lir){.arena = passes->arena, .target = &c->gpu};
  lir *l = &c->loops;
  const plan *p = c->plan;
  temporaries spare = {0};
  host h = {{.size = WHOLE_GRID, .temporaries = &spare},
            c,
            passes->options.profile,
            .known = NEW_ARRAY(l->arena, bool, p->function->value_count),
            .spill_slots = NEW_ARRAY(l->arena, int64_t, p->function->value_count),
            .decision = p->workspace_bytes};
  emitter *e = &h.threads.e;
  begin_entry(e, l, p, &kHostBackend, &c->code.host);
  e->profile = h.profile;
  h.threads.stop = context_field(e, offsetof(gpu_context, stop));
  // The arrays of addresses are in the host's memory, so kernels must get each address as a
  // parameter.
  for (int i = 0; i < p->buffers.count; i++) {
    if (p->buffers.at[i]->kind != BUFFER_WORKSPACE)
      e->addresses[i] = buffer_address(e, p->buffers.at[i]);
  }
  int64_t end = h.decision + (int64_t)sizeof(int64_t);
  add_spill_slots(&h, p->body, &end);
  end = round_up(end, GPU_ALIGNMENT);
  spare.start = in_workspace(e, end);
  emit_host_block(e, p->body);
  lir_end_function(l);
  c->code.host.workspace_bytes = end + spare.most;
  c->code.calls_gemm = h.threads.calls_gemm;
}
