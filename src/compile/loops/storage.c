// Values in registers and in memory.
#include <stddef.h>

#include "base/integers.h"
#include "compile/loops/emitter.h"
#include "compile/math/arithmetic.h"

static lir_node *load_pointer(lir *l, lir_node *array, int64_t index) {
  return lir_load(l, LIR_PTR, 1, lir_read_only(l, array), lir_int(l, LIR_I64, index), NULL);
}

lir_node *context_field(emitter *e, size_t offset) {
  return load_pointer(e->lir, e->context, (int64_t)(offset / sizeof(void *)));
}

lir_node *constant_address(emitter *e, int64_t number) {
  return load_pointer(e->lir, context_field(e, offsetof(native_context, constants)), number);
}

lir_node *buffer_address(emitter *e, buffer *b) {
  b = buffer_root(b);
  if (e->addresses[b->id]) return e->addresses[b->id];
  switch (b->kind) {
    case BUFFER_ARGUMENT: return load_pointer(e->lir, e->arguments, b->position);
    case BUFFER_RESULT: return load_pointer(e->lir, e->results, b->position);
    case BUFFER_CONSTANT: return constant_address(e, b->position);
    default: return lir_offset(e->lir, e->workspace, lir_int(e->lir, LIR_I64, b->position), 1);
  }
}

lir_node *value_address(emitter *e, const ir_value *value) {
  value = without_aliases(e->plan, value);
  lir_node *known = state_of(e, value)->address;
  return known ? known : buffer_address(e, plan_of(e->plan, value)->buffer);
}

lir_node **addresses_of(emitter *e, ir_value *const *values, int count) {
  lir_node **addresses = NEW_ARRAY(e->lir->arena, lir_node *, count);
  for (int i = 0; i < count; i++) addresses[i] = value_address(e, values[i]);
  return addresses;
}

void begin_step(emitter *e, const step *s) {
  e->step = s;
  e->elements = (table){0};
  for (int i = 0; i < s->inputs.count; i++) {
    buffer *b = plan_of(e->plan, s->inputs.at[i])->buffer;
    if (b && (b->kind == BUFFER_ARGUMENT || b->kind == BUFFER_CONSTANT)) {
      state_of(e, s->inputs.at[i])->pointer = lir_read_only(e->lir, buffer_address(e, b));
    }
  }
}

void publish(emitter *e, const ir_value *value) {
  state_of(e, value)->pointer = lir_freeze(e->lir, value_address(e, value));
}

void locate_outputs(emitter *e, const step *s) {
  for (int i = 0; i < s->outputs.count; i++) {
    const value_plan *v = plan_of(e->plan, s->outputs.at[i]);
    if (v->partials) e->addresses[v->partials->id] = buffer_address(e, v->partials);
    state_of(e, s->outputs.at[i])->address = buffer_address(e, v->buffer);
  }
}

void publish_outputs(emitter *e, const step *s) {
  for (int i = 0; i < s->outputs.count; i++) {
    if (lir_is_visible(e->lir, value_address(e, s->outputs.at[i]))) publish(e, s->outputs.at[i]);
  }
}

void locate_group(emitter *e, const fusion_group *group) {
  for (int i = 0; i < group->stages.count; i++) {
    begin_step(e, group->stages.at[i]);
    locate_outputs(e, group->stages.at[i]);
  }
}

void begin_stage_of_task(emitter *e, const step *s, lir_node *scratch, lir_node *task) {
  lir *l = e->lir;
  e->step = s;
  e->elements = (table){0};
  for (int i = 0; i < s->outputs.count; i++) {
    const buffer *b = plan_of(e->plan, s->outputs.at[i])->buffer;
    if (b->kind != BUFFER_SCRATCH) continue;
    lir_node *start = lir_offset(l, scratch, lir_int(l, LIR_I64, b->position), 1);
    state_of(e, s->outputs.at[i])->address =
        lir_offset(l, start, lir_unary(l, LIR_NEG, task), b->bytes);
  }
}

// ---- Registers.

// The lanes of each *chunk*, which is one vector of a tiny value. A chunk holds whole rows where
// they fit, so that broadcasts and products of small matrices shuffle little. A value of two or
// three elements is kept as scalars, since it is mostly taken apart again.
static int chunk_lanes(const emitter *e, const ir_value *value) {
  const ir_type *type = value->type;
  if (type->count < SHORT_AXIS || e->lir->target->is_gpu) return 1;
  int lanes = e->lir->target->vector_bytes / (int)max_i64(dtype_of(type->dtype)->size, 4),
      d = type_last_long_axis(type);
  return type->dims[d] < lanes ? lanes - lanes % (int)type->dims[d] : lanes;
}

int chunk_count(const emitter *e, const ir_value *value) {
  return (int)divide_up(value->type->count, chunk_lanes(e, value));
}

static affine chunk_offset(emitter *e, const ir_value *value, int chunk) {
  int64_t lanes = chunk_lanes(e, value), first = chunk * lanes;
  return affine_ramp(e->lir, first, (int)min_i64(lanes, value->type->count - first));
}

affine *chunk_position(emitter *e, const ir_value *value, int chunk, int *out_lanes) {
  affine offset = chunk_offset(e, value, chunk);
  *out_lanes = affine_width(offset);
  return position_at(e->lir, offset, value_dims(value));
}

void set_chunks(emitter *e, const ir_value *value, lir_node *const *chunks) {
  int count = chunk_count(e, value);
  state_of(e, value)->chunks = COPY_ARRAY(e->lir->arena, lir_node *, chunks, count);
  if (!plan_of(e->plan, value)->stored) return;
  if (e->backend->synchronize) e->backend->synchronize(e);
  for (int c = 0; c < count; c++) {
    store_elements(e->lir, value->type->dtype, chunks[c], value_address(e, value),
                   chunk_offset(e, value, c), NULL);
  }
  publish(e, value);
}

lir_node *constant_element(lir *l, const hilo_tensor *data, int64_t index) {
  hilo_dtype dtype = data->shape.dtype;
  scalar bits =
      scalar_load(dtype_with(KIND_UNSIGNED, 8 * dtype_of(dtype)->size), data->data, index);
  return from_memory_type(l, dtype, lir_int(l, memory_type(dtype), bits.i));
}

// The lanes at constant offsets, from a value's chunks or from a constant's data.
static lir_node *pick_elements(emitter *e, const ir_value *value, affine offset) {
  const hilo_tensor *data = value_constant(value);
  lir_node *sources[LIR_MAX_LANES];
  int lanes[LIR_MAX_LANES] = {0}, width = affine_width(offset), per_chunk = chunk_lanes(e, value);
  bool same = true;
  for (int i = 0; i < width; i++) {
    int64_t at =
        clamp_i64(0, affine_lane(offset, i), (data ? data->count : value->type->count) - 1);
    if (data) {
      sources[i] = constant_element(e->lir, data, at);
    } else {
      sources[i] = state_of(e, value)->chunks[at / per_chunk];
      lanes[i] = (int)(at % per_chunk);
    }
    same = same && sources[i] == sources[0] && (sources[i]->lanes == 1 || lanes[i] == lanes[0]);
  }
  return lir_pick(e->lir, sources, lanes, same ? 1 : width);
}

lir_node *read_stored(emitter *e, const ir_value *value, affine offset) {
  const value_state *state = state_of(e, value);
  bool in_task = e->lir->scope->function->kind == SCOPE_PARALLEL && !e->lir->target->is_gpu;
  if (value->type->count == 1) offset = affine_constant(0);
  bool known = is_tiny(e->plan, value) && value_constant(value);
  if (!offset.term_count &&
      (known || (state->chunks && !(in_task && plan_of(e->plan, value)->stored)))) {
    return pick_elements(e, value, offset);
  }
  lir_node *pointer = state_of(e, without_aliases(e->plan, value))->pointer;
  if (offset.low < 0 || offset.high >= value->type->count)
    return load_guarded(e->lir, value->type, pointer, offset);
  if (e->accessor) return e->accessor->load(e->accessor, value, pointer, offset);
  return load_elements(e->lir, value->type->dtype, pointer, offset, NULL);
}
