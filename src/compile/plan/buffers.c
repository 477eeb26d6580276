// Buffer assignment (bufferization): which values share memory, and where copies are needed.
//
// An update or a loop takes over its operand's buffer if nothing reads the operand afterwards. A
// block's result is built where it must end up, if what was there is no longer needed (copy
// coalescing). A large carry for which that fails has two buffers, which trade places after each
// trip. Everything else costs a copy.
//
//   %r = while (%t = %x) {                          copy argument 0 to result 0
//     %u = dynamic_update_slice %t, %row, ..   =>   while { write the row into result 0 }
//     return %u
//   }                                               %t, %u and %r are all in result 0
//   return %r
//
// The one copy is there because an argument may not be overwritten: but see aliases.c.
#include <string.h>

#include "base/integers.h"
#include "compile/library/library.h"
#include "compile/plan/phases.h"

// Above this, a loop trades two buffers after each trip rather than copy one to the other.
enum { SWAPPED_BYTES = 1024 };

static void assign_block(plan *p, block_plan *block);

static buffer *new_buffer(plan *p, buffer_kind kind, int64_t bytes, const block_plan *owner,
                          int first) {
  buffer *b = NEW(p->arena, buffer);
  *b = (buffer){.id = p->buffers.count,
                .kind = kind,
                .bytes = bytes,
                .owner = owner,
                .first = first,
                .last = first};
  PUSH(p->arena, p->buffers, b);
  return b;
}

static buffer *buffer_of(const plan *p, const ir_value *value) {
  return buffer_root(plan_of(p, without_aliases(p, value))->buffer);
}

static void keep_until(buffer *b, int time) { b->last = (int)max_i64(b->last, time); }

// Puts a value of `block` into `b`, which must then last until its last reader there has ended.
static void hold(plan *p, const block_plan *block, const ir_value *value, buffer *b) {
  value_plan *v = plan_of(p, value);
  v->buffer = b;
  b->holder = value;
  if (v->step) keep_until(b, v->step->end);
  for (int i = 0; i < v->readings.count; i++)
    keep_until(b, step_within(v->readings.at[i].step, block)->end);
}

static void hold_afresh(plan *p, const block_plan *block, const ir_value *value, int first) {
  hold(p, block, value, new_buffer(p, BUFFER_WORKSPACE, type_bytes(value->type), block, first));
}

static int count_readings(const plan *p, const ir_value *value, int from, int to) {
  const value_plan *v = plan_of(p, value);
  int count = 0;
  for (int i = 0; i < v->readings.count; i++) {
    count += v->readings.at[i].step->begin >= from && v->readings.at[i].step->begin <= to;
  }
  return count;
}

// A buffer with the contents of `value`, which `s` may overwrite.
static buffer *take(plan *p, step *s, const ir_value *value) {
  buffer *b = buffer_of(p, value);
  if (b->owner == s->block &&
      count_readings(p, without_aliases(p, value), s->begin, s->block->end) == 1)
    return b;
  buffer *fresh = new_buffer(p, BUFFER_WORKSPACE, type_bytes(value->type), s->block, s->begin);
  PUSH(p->arena, s->copies, (buffer_pair){.from = b, .to = fresh});
  return fresh;
}

// ---- Stages.

int64_t scratch_room(int64_t bytes) { return round_up(bytes, NATIVE_ALIGNMENT) + NATIVE_ALIGNMENT; }

bool stays_in_group(const plan *p, const ir_value *value) {
  const value_plan *v = plan_of(p, value);
  for (int i = 0; i < v->readings.count; i++) {
    if (v->readings.at[i].step->group != v->step->group) return false;
  }
  return v->readings.count > 0 && v->step->group->outlined;
}

static void assign_result(plan *p, step *s, const ir_value *value) {
  fusion_group *g = s->group;
  if (!g || !stays_in_group(p, value)) {
    hold_afresh(p, s->block, value, s->begin);
    return;
  }
  buffer *b =
      new_buffer(p, BUFFER_SCRATCH, type_bytes(value->type) / g->rows * g->block, NULL, s->begin);
  b->position = g->scratch_bytes;
  g->scratch_bytes += scratch_room(b->bytes);
  hold(p, s->block, value, b);
}

static void assign_sink(plan *p, step *s, const sink *out) {
  for (int i = 0; i < out->op->result_count; i++) {
    const ir_value *result = out->op->results[i];
    if (out->kind == SINK_UPDATE || out->kind == SINK_SCATTER) {
      hold(p, s->block, result, take(p, s, out->op->operands[i]));
    } else if (!plan_of(p, result)->buffer) {
      assign_result(p, s, result);
    }
    keep_until(buffer_of(p, result), s->end);
  }
  if (out->kind == SINK_REDUCE && leaves_partials(s)) {
    const ir_value *sum = out->op->results[0];
    int64_t bytes = divide_up(s->group->rows, s->group->block) * type_bytes(sum->type);
    plan_of(p, sum)->partials = new_buffer(p, BUFFER_WORKSPACE, bytes, NULL, s->begin);
  }
}

// ---- Results of blocks.

// Whether `result`, which is in `source`, can be built in `destination` instead. Every read of the
// destination's old value must come earlier, or be made by the very loop that writes, element for
// element.
static bool can_replace(const plan *p, const block_plan *block, const buffer *destination,
                        const buffer *source, const ir_value *result) {
  if (!destination->holder) return true;
  const value_plan *old = plan_of(p, destination->holder), *next = plan_of(p, result);
  if (old->step && old->step->block == block && old->step->end >= source->first) return false;
  const step *writer = next->step && next->step->begin == source->first ? next->step : NULL;
  bool elementwise = false;
  for (int i = 0; writer && i < writer->sinks.count; i++) {
    elementwise |= writer->sinks.at[i].op == result->op && writer->sinks.at[i].kind == SINK_MAP;
  }
  for (int i = 0; i < old->readings.count; i++) {
    const reading *a = &old->readings.at[i];
    if (a->step->begin < source->first || a->step->begin > block->end) continue;
    if (!elementwise || a->step != writer || a->path) return false;
  }
  return true;
}

static bool is_local(const block_plan *block, const buffer *b) {
  return b->owner == block && !b->is_destination;
}

// Makes each result of `block` end up in its destination, if it has one: by coalescing the two
// buffers, by swapping them, or by a copy.
static void deliver(plan *p, block_plan *block, buffer **destinations, bool may_swap) {
  step *end = block->steps.at[block->steps.count - 1];
  buffer_pairs moves = {0};
  for (int i = 0; i < block->block->result_count; i++) {
    if (!destinations[i]) continue;
    const ir_value *result = without_aliases(p, block->block->results[i]);
    buffer *from = buffer_of(p, result), *to = destinations[i];
    if (from == to) continue;
    if (is_local(block, from) && can_replace(p, block, to, from, result)) {
      from->merged = to;
    } else if (is_local(block, from) && may_swap && to->bytes > SWAPPED_BYTES) {
      from->owner = NULL;
      from->first = block->owner->begin;
      keep_until(from, block->owner->end);
      PUSH(p->arena, block->swaps, (buffer_pair){.from = from, .to = to});
    } else {
      PUSH(p->arena, moves, (buffer_pair){.from = from, .to = to});
    }
  }
  // This is a parallel copy, so a source that an earlier move overwrites is saved first.
  for (int i = 0; i < moves.count; i++) {
    for (int j = 0; j < i; j++) {
      if (moves.at[j].to != buffer_root(moves.at[i].from)) continue;
      buffer *saved = new_buffer(p, BUFFER_WORKSPACE, moves.at[i].to->bytes, NULL, end->begin);
      PUSH(p->arena, end->copies, (buffer_pair){.from = moves.at[i].from, .to = saved});
      moves.at[i].from = saved;
    }
  }
  for (int i = 0; i < moves.count; i++) PUSH(p->arena, end->copies, moves.at[i]);
}

// ---- Control flow.

// Plans a region that may overwrite `homes`, and must leave its results there.
static void assign_region(plan *p, block_plan *region, buffer **homes, const ir_value **holders) {
  int count = region->block->result_count;
  bool *were_destinations = NEW_ARRAY(p->arena, bool, count);
  for (int i = 0; i < count; i++) {
    if (!homes[i]) continue;
    were_destinations[i] = homes[i]->is_destination;
    homes[i]->is_destination = true;
    homes[i]->owner = region;
    homes[i]->holder = holders[i];
  }
  assign_block(p, region);
  deliver(p, region, homes, region->owner->kind == STEP_WHILE);
  for (int i = 0; i < count; i++) {
    if (!homes[i]) continue;
    homes[i]->is_destination = were_destinations[i];
    homes[i]->owner = region->owner->block;
  }
}

static void hold_results(plan *p, const step *s, buffer **homes) {
  for (int i = 0; i < s->op->result_count; i++) {
    if (homes && homes[i]) {
      hold(p, s->block, s->op->results[i], homes[i]);
    } else if (plan_of(p, s->op->results[i])->stored) {
      hold_afresh(p, s->block, s->op->results[i], s->begin);
    }
  }
}

static void assign_while(plan *p, step *s) {
  const ir_op *op = s->op;
  buffer **homes = NEW_ARRAY(p->arena, buffer *, op->result_count);
  for (int i = 0; i < op->result_count; i++) {
    if (is_tiny(p, op->results[i])) continue;
    homes[i] = take(p, s, op->operands[i]);
    for (int r = 0; r < 2; r++) plan_of(p, op->regions[r]->arguments[i])->buffer = homes[i];
  }
  assign_block(p, s->regions[0]);
  assign_region(p, s->regions[1], homes, (const ir_value **)op->regions[1]->arguments);
  hold_results(p, s, homes);
}

// The value from outside `block` that `value` is, or is an update of; or NULL.
static const ir_value *updated_capture(const plan *p, const ir_block *block,
                                       const ir_value *value) {
  value = without_aliases(p, value);
  return value->block == block ? plan_of(p, value)->origin : value;
}

static const ir_value *origin_of(const plan *p, const step *s, int result) {
  const ir_block *block = s->block->block;
  if (s->kind == STEP_WHILE || writes_in_place(s))
    return updated_capture(p, block, s->op->operands[result]);
  const ir_value *origin = NULL;
  for (int r = 0; s->kind == STEP_CASE && r < s->op->region_count && !origin; r++) {
    const ir_block *branch = s->op->regions[r];
    origin = updated_capture(p, branch, branch->results[result]);
    if (origin) origin = updated_capture(p, block, origin);
  }
  return origin;
}

static void find_origins(plan *p, const block_plan *block) {
  for (int i = 0; i < block->steps.count - 1; i++) {
    const step *s = block->steps.at[i];
    for (int r = 0; r < s->region_count; r++) find_origins(p, s->regions[r]);
    for (int r = 0; r < s->op->result_count; r++)
      plan_of(p, s->op->results[r])->origin = origin_of(p, s, r);
  }
}

static void assign_case(plan *p, step *s) {
  const ir_op *op = s->op;
  buffer **homes = NEW_ARRAY(p->arena, buffer *, op->result_count);
  const ir_value **holders = NEW_ARRAY(p->arena, const ir_value *, op->result_count);
  for (int i = 0; i < op->result_count; i++) {
    if (is_tiny(p, op->results[i])) continue;
    for (int r = 0; r < op->region_count && !homes[i]; r++) {
      const ir_value *old = updated_capture(p, op->regions[r], op->regions[r]->results[i]);
      if (!old || buffer_of(p, old)->owner != s->block ||
          count_readings(p, old, s->end + 1, s->block->end))
        continue;
      holders[i] = old;
      homes[i] = buffer_of(p, old);
    }
    if (!homes[i])
      homes[i] = new_buffer(p, BUFFER_WORKSPACE, type_bytes(op->results[i]->type), NULL, s->begin);
    homes[i]->owner = NULL;
  }
  for (int r = 0; r < op->region_count; r++) assign_region(p, s->regions[r], homes, holders);
  hold_results(p, s, homes);
}

static void assign_constant(plan *p, const ir_value *value) {
  hilo_tensor *data = (hilo_tensor *)value_constant(value);
  if (data->count < value->type->count) {  // a complex splat
    size_t size = hilo_tensor_size(data);
    hilo_tensor *whole = arena_tensor(p->arena, type_shape(value->type));
    for (int64_t i = 0; i < whole->count; i++)
      memcpy((char *)whole->data + (size_t)i * size, data->data, size);
    data = whole;
  }
  buffer *b = plan_of(p, value)->buffer =
      new_buffer(p, BUFFER_CONSTANT, type_bytes(value->type), NULL, 0);
  b->position = p->constants.count;
  PUSH(p->arena, p->constants, data);
}

static void assign_block(plan *p, block_plan *block) {
  for (int i = 0; i < block->block->argument_count; i++) {
    const ir_value *argument = block->block->arguments[i];
    if (plan_of(p, argument)->stored && !plan_of(p, argument)->buffer)
      hold_afresh(p, block, argument, block->begin);
  }
  FOR_EACH_OP (op, block->block) {
    if (op->code == OP_CONSTANT && plan_of(p, op->results[0])->stored &&
        !plan_of(p, op->results[0])->step) {
      assign_constant(p, op->results[0]);
    }
  }
  for (int i = 0; i < block->steps.count; i++) {
    step *s = block->steps.at[i];
    for (int j = 0; j < s->sinks.count; j++) assign_sink(p, s, &s->sinks.at[j]);
    if (s->kind == STEP_WHILE) assign_while(p, s);
    if (s->kind == STEP_CASE) assign_case(p, s);
    if (s->kind == STEP_REGISTERS || s->kind == STEP_CALL) hold_results(p, s, NULL);
    if (s->kind == STEP_CALL && !p->for_gpu)
      s->temporary =
          new_buffer(p, BUFFER_WORKSPACE, library_temporary_bytes(s->op), NULL, s->begin);
  }
}

void assign_buffers(plan *p) {
  const ir_block *body = p->function->body;
  for (int i = 0; i < body->argument_count; i++) {
    buffer *b = new_buffer(p, BUFFER_ARGUMENT, type_bytes(body->arguments[i]->type), NULL, 0);
    b->position = i;
    plan_of(p, body->arguments[i])->buffer = b;
  }
  buffer **results = NEW_ARRAY(p->arena, buffer *, body->result_count);
  for (int i = 0; i < body->result_count; i++) {
    results[i] = new_buffer(p, BUFFER_RESULT, type_bytes(body->results[i]->type), NULL, 0);
    results[i]->position = i;
  }
  find_origins(p, p->body);
  assign_block(p, p->body);
  deliver(p, p->body, results, false);
}
