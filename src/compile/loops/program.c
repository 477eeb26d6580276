// The entry function: the steps in order, with the program's loops and branches as machine ones.
#include <assert.h>
#include <stddef.h>

#include "base/integers.h"
#include "compile/library/library.h"
#include "compile/loops/emitter.h"
#include "rewrite/induction.h"

static void copy_bytes(emitter *e, lir_node *to, lir_node *from, int64_t bytes) {
  enum { INLINE_BYTES = 512 };
  lir *l = e->lir;
  if (bytes > INLINE_BYTES || bytes % 4) {
    lir_call(l, LIR_PTR, "memcpy", (lir_node *[]){to, from, lir_int(l, LIR_I64, bytes)}, 3);
    return;
  }
  for (int64_t words = bytes / 4, at = 0, lanes = l->target->vector_bytes / 4; at < words;
       at += lanes) {
    lir_node *offset = lir_int(l, LIR_I64, at);
    lir_store(l, lir_load(l, LIR_I32, (int)min_i64(lanes, words - at), from, offset, NULL), to,
              offset, NULL);
  }
}

static void copy_if_apart(emitter *e, lir_node *to, lir_node *from, int64_t bytes) {
  lir_begin_if(e->lir, lir_binary(e->lir, LIR_NE, to, from));
  e->backend->copy(e, to, from, bytes);
  lir_end_if(e->lir, NULL, 0);
}

void emit_copies(emitter *e, const step *s) {
  for (int i = 0; i < s->copies.count; i++) {
    const buffer_pair *c = &s->copies.at[i];
    lir_node *to = buffer_address(e, c->to), *from = buffer_address(e, c->from);
    (c->may_coincide ? copy_if_apart : e->backend->copy)(e, to, from, c->to->bytes);
  }
}

static void push_chunks(emitter *e, node_list *list, const ir_value *value, bool compute) {
  for (int c = 0; c < chunk_count(e, value); c++) {
    int lanes = 0;
    const affine *at = chunk_position(e, value, c, &lanes);
    lir_node *chunk = compute ? compute_element(e, value, at) : element(e, value, at);
    PUSH(e->lir->arena, *list, compute ? chunk : lir_spread(e->lir, chunk, lanes));
  }
}

static void emit_registers(emitter *e, const ir_op *op) {
  for (int r = 0; r < op->result_count; r++) {
    node_list chunks = {0};
    push_chunks(e, &chunks, op->results[r], true);
    set_chunks(e, op->results[r], chunks.at);
  }
}

node_list send_chunks(emitter *e, ir_value *const *values, int count) {
  node_list chunks = {0};
  for (int i = 0; i < count; i++) {
    if (is_tiny(e->plan, values[i])) push_chunks(e, &chunks, values[i], false);
  }
  return chunks;
}

void receive_chunks(emitter *e, const step *control, ir_value *const *values,
                    lir_node *const *chunks) {
  for (int i = 0, next = 0; i < control->op->result_count; i++) {
    if (!is_tiny(e->plan, values[i])) {
      publish(e, values[i]);
    } else if (values[i]->type->count) {
      set_chunks(e, values[i], chunks + next);
      next += chunk_count(e, values[i]);
    }
  }
}

// ---- Loops.

// Tells the body the range of each counter, from which most of its index checks follow.
static void bound_counters(emitter *e, const ir_op *loop, int64_t trips, lir_node **chunks) {
  for (int i = 0, next = 0; i < loop->operand_count && trips > 0; i++) {
    int64_t first = 0, stride = 0, last = 0;
    if (loop_induction(loop, i, &first, &stride) &&
        !__builtin_mul_overflow(stride, trips - 1, &last) &&
        !__builtin_add_overflow(first, last, &last) && min_i64(first, last) >= chunks[next]->low &&
        max_i64(first, last) <= chunks[next]->high) {
      chunks[next] = lir_bound(e->lir, chunks[next], min_i64(first, last), max_i64(first, last));
    }
    if (is_tiny(e->plan, loop->operands[i])) next += chunk_count(e, loop->operands[i]);
  }
}

// A short loop of small steps ends soon by itself.
static bool needs_polling(const step *loop, int64_t trips) {
  enum { SHORT_LOOP = 4096 };
  const block_plan *body = loop->regions[1];
  for (int i = 0; i < body->steps.count; i++) {
    const step *s = body->steps.at[i];
    if (s->kind != STEP_REGISTERS && s->kind != STEP_RETURN &&
        (s->kind != STEP_STAGE || s->group->outlined))
      return true;
  }
  return trips < 0 || trips > SHORT_LOOP;
}

void poll_context(emitter *e) {
  lir *l = e->lir;
  lir_node *flag =
      lir_effect(l, LIR_POLL, context_field(e, offsetof(native_context, cancelled)), 0);
  lir_effect(l, LIR_FAIL, lir_with(l, LIR_NE, flag, 0), NATIVE_CANCELLED);
}

static void set_swapped(emitter *e, const buffer_pairs *swaps, lir_node *const *addresses) {
  for (int i = 0; i < swaps->count; i++, addresses += 2) {
    e->addresses[buffer_root(swaps->at[i].to)->id] = addresses[0];
    e->addresses[swaps->at[i].from->id] = addresses[1];
  }
}

static void push_swapped(emitter *e, const buffer_pairs *swaps, bool traded, node_list *list) {
  for (int i = 0; i < swaps->count; i++) {
    PUSH(e->lir->arena, *list, buffer_address(e, traded ? swaps->at[i].from : swaps->at[i].to));
    PUSH(e->lir->arena, *list, buffer_address(e, traded ? swaps->at[i].to : swaps->at[i].from));
  }
}

static void emit_while(emitter *e, const step *s) {
  lir *l = e->lir;
  const ir_op *op = s->op;
  const buffer_pairs *swaps = &s->regions[1]->swaps;
  int64_t trips = loop_trip_count(op);
  node_list carries = e->backend->send(e, op->operands, op->operand_count);
  int chunks = carries.count;
  push_swapped(e, swaps, false, &carries);
  lir_node **initial = COPY_ARRAY(l->arena, lir_node *, carries.at, carries.count);
  node_list outer = {0};
  for (int i = 0; i < swaps->count; i++) {
    PUSH(l->arena, outer, e->addresses[buffer_root(swaps->at[i].to)->id]);
    PUSH(l->arena, outer, NULL);
  }
  emit_copies(e, s);

  lir_begin_loop(l, carries.at, carries.count);
  e->loop_depth++;
  if (swaps->count) set_swapped(e, swaps, carries.at + chunks);
  e->backend->receive(e, s, op->regions[0]->arguments, carries.at);
  node_list condition = e->backend->block(e, s->regions[0]);
  assert(condition.at);
  lir_while(l, condition.at[0], carries.at);
  if (needs_polling(s, trips)) e->backend->poll(e);
  bound_counters(e, op, trips, carries.at);
  e->backend->receive(e, s, op->regions[1]->arguments, carries.at);
  carries = e->backend->block(e, s->regions[1]);
  push_swapped(e, swaps, true, &carries);
  e->loop_depth--;
  lir_end_loop(l, carries.at);

  set_swapped(e, swaps, outer.at);
  for (int i = 0; i < swaps->count; i++)  // after an odd number of trips, the result comes home
    copy_if_apart(e, initial[chunks + 2 * i], carries.at[chunks + 2 * i], swaps->at[i].to->bytes);
  e->backend->receive(e, s, op->results, carries.at);
}

// ---- Branches, as a binary search. An index out of range means the last.

static node_list emit_branch_range(emitter *e, const step *s, lir_node *index, int first, int end) {
  if (end - first == 1) return e->backend->block(e, s->regions[first]);
  int middle = (first + end) / 2;
  lir_begin_if(e->lir, lir_with(e->lir, LIR_ULT, index, middle));
  node_list results = emit_branch_range(e, s, index, first, middle);
  lir_else(e->lir, results.at, results.count);
  results = emit_branch_range(e, s, index, middle, end);
  lir_end_if(e->lir, results.at, results.count);
  return results;
}

static void emit_case(emitter *e, const step *s) {
  node_list index = e->backend->send(e, s->op->operands, 1);
  assert(index.at);
  node_list results = emit_branch_range(e, s, index.at[0], 0, s->op->region_count);
  e->backend->receive(e, s, s->op->results, results.at);
}

// ---- Library ops and custom calls.

lir_node *address_array(emitter *e, ir_value *const *values, int count) {
  lir *l = e->lir;
  lir_node **pointers = addresses_of(e, values, count);
  lir_node *array = lir_local(l, (int64_t)sizeof(void *) * (count + 1));
  for (int i = 0; i < count; i++) lir_store(l, pointers[i], array, lir_int(l, LIR_I64, i), NULL);
  return array;
}

void call_context(emitter *e, size_t offset, lir_node *const *arguments, int count) {
  lir *l = e->lir;
  node_list call = {0};
  PUSH(l->arena, call, context_field(e, offset));
  PUSH(l->arena, call, e->context);
  for (int i = 0; i < count; i++) PUSH(l->arena, call, arguments[i]);
  lir_node *outcome = lir_call(l, LIR_I32, NULL, call.at, call.count);
  lir_effect(l, LIR_FAIL, lir_with(l, LIR_NE, outcome, 0), NATIVE_CALL_FAILED);
}

void emit_custom_call(emitter *e, const ir_op *op) {
  lir *l = e->lir;
  lir_node *call[] = {lir_int(l, LIR_I64, e->code->custom_calls.count),
                      address_array(e, op->operands, op->operand_count),
                      address_array(e, op->results, op->result_count)};
  PUSH(l->arena, e->code->custom_calls, op);
  call_context(e, offsetof(native_context, custom_call), call, COUNT_OF(call));
}

static void emit_call(emitter *e, const step *s) {
  lir *l = e->lir;
  const ir_op *op = s->op;
  lir_node **operands = addresses_of(e, op->operands, op->operand_count),
           **results = addresses_of(e, op->results, op->result_count);
  if (op->code == OP_CUSTOM_CALL) {
    emit_custom_call(e, op);
  } else {
    e->code->needs_lapack |= op->code == OP_LAPACK;
    library_call call = {
        l, e->context, op, operands, results, buffer_address(e, s->temporary), &e->captures};
    e->code->scratch_bytes =
        max_i64(e->code->scratch_bytes, round_up(emit_library_op(&call), NATIVE_ALIGNMENT));
  }
}

// ---- Steps.

static void emit_work(emitter *e, const step *s) {
  if (s->kind == STEP_CALL) {
    emit_call(e, s);
  } else {
    emit_loops(e, s);
  }
}

void mark_step(emitter *e, const step *s) {
  if (!e->profile) return;
  lir_node *call[] = {context_field(e, offsetof(native_context, mark)), e->context,
                      lir_int(e->lir, LIR_I64, e->code->steps.count)};
  PUSH(e->lir->arena, e->code->steps, describe_step(e->lir->arena, s));
  lir_call(e->lir, LIR_VOID, NULL, call, COUNT_OF(call));
}

node_list emit_step(emitter *e, const step *s) {
  node_list results = {0};
  begin_step(e, s);
  if (s->kind == STEP_RETURN && s->block->owner)
    results = e->backend->send(e, s->block->block->results, s->block->block->result_count);
  if (s->kind != STEP_WHILE) emit_copies(e, s);
  switch (s->kind) {
    case STEP_REGISTERS: emit_registers(e, s->op); break;
    case STEP_WHILE: emit_while(e, s); break;
    case STEP_CASE: emit_case(e, s); break;
    case STEP_RETURN: break;
    default: e->backend->work(e, s);
  }
  if (s->kind == STEP_CALL) publish_outputs(e, s);
  return results;
}

node_list emit_block(emitter *e, const block_plan *block) {
  node_list results = {0};
  for (int i = 0; i < block->steps.count; i++) {
    const step *s = block->steps.at[i];
    if (s->group && s->group->stages.at[0] != s) continue;
    // The profiler counts consecutive steps in registers as one step.
    bool goes_on = s->kind == STEP_REGISTERS && i && block->steps.at[i - 1]->kind == STEP_REGISTERS;
    if (s->kind == STEP_RETURN ? s->copies.count : !goes_on) mark_step(e, s);
    results = emit_step(e, s);
  }
  return results;
}

static lir_node *read_capture(void *state, const ir_value *value) {
  return scalar_element(state, value);
}

void begin_plan(emitter *e, lir *l, const plan *p, const backend *b) {
  *e = (emitter){.backend = b, .lir = l, .plan = p, .captures = {read_capture, e}};
  e->values = NEW_ARRAY(l->arena, value_state, p->function->value_count);
  e->addresses = NEW_ARRAY(l->arena, lir_node *, p->buffers.count);
}

void begin_entry(emitter *e, lir *l, const plan *p, const backend *b, compiled_code *code) {
  static const lir_type kTypes[] = {LIR_PTR, LIR_PTR, LIR_PTR, LIR_PTR};
  lir_node **parameters = lir_begin_function(l, NATIVE_ENTRY_SYMBOL, kTypes, COUNT_OF(kTypes));
  begin_plan(e, l, p, b);
  e->code = code;
  code->workspace_bytes = p->workspace_bytes;
  for (int i = 0; i < p->constants.count; i++) PUSH(l->arena, code->constants, p->constants.at[i]);
  for (int i = 0; i < p->aliases.count; i++) PUSH(l->arena, code->aliases, p->aliases.at[i]);
  e->arguments = parameters[0];
  e->results = parameters[1];
  e->workspace = parameters[2];
  e->context = parameters[3];
}

void emit_program(lir *l, const plan *p, bool profile, compiled_code *code) {
  static const backend kCpu = {emit_block, send_chunks, receive_chunks,
                               emit_work,  copy_bytes,  .poll = poll_context};
  emitter e;
  begin_entry(&e, l, p, &kCpu, code);
  e.profile = profile;
  find_repeats(&e);
  emit_block(&e, p->body);
  lir_end_function(l);
}
