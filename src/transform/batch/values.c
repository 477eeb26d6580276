// Small operations on batched values.
#include "transform/batch/batcher.h"

const ir_type *batched_type(const batching *s, const ir_type *type) {
  arena *a = s->b->arena;
  if (type->kind == TYPE_TOKEN) return type;
  if (type_is_concrete(type)) return type_of_rows(a, type, s->job->size);
  if (type->kind != TYPE_TUPLE) {
    fail_at(s->b->location, HILO_UNSUPPORTED, "cannot batch a value of type %s",
            type_string(a, type));
  }
  const ir_type **members = NEW_ARRAY(a, const ir_type *, type->member_count);
  for (int i = 0; i < type->member_count; i++) members[i] = batched_type(s, type->members[i]);
  return type_tuple(a, members, type->member_count);
}

type_list batched_types(const batching *s, const analysis *a, ir_value *const *values, int count) {
  const ir_type **types = ir_types_of(s->job->scratch, values, count);
  for (int i = 0; i < count; i++) {
    if (!a || is_batched(a, values[i])) types[i] = batched_type(s, types[i]);
  }
  return (type_list){types, count, count};
}

// `x` and `y` are tensors; `y` and `control`, a mask or an index, may be NULL.
typedef ir_value *tensor_work(const batching *s, ir_value *control, ir_value *x, ir_value *y);

static ir_value *for_each_tensor(const batching *s, tensor_work *work, ir_value *control,
                                 ir_value *x, ir_value *y) {
  if (x->type->kind == TYPE_TOKEN) return x;
  if (x->type->kind != TYPE_TUPLE) return work(s, control, x, y);
  int count = x->type->member_count;
  ir_value **members = NEW_ARRAY(s->b->arena, ir_value *, count);
  for (int i = 0; i < count; i++) {
    ir_value *member = emit_member(s->b, x, i);
    members[i] = for_each_tensor(s, work, control, member, y ? emit_member(s->b, y, i) : NULL);
  }
  return emit_op(s->b, OP_TUPLE, members, count, (ir_attrs){0}, NULL);
}

static ir_value *repeat_tensor(const batching *s, ir_value *control, ir_value *x, ir_value *y) {
  (void)control, (void)y;
  dims shape = type_dims(batched_type(s, x->type));
  return emit_broadcast(s->b, x, shape, dims_range(1, shape.count));
}

ir_value *repeat_for_batch(const batching *s, ir_value *x) {
  return for_each_tensor(s, repeat_tensor, NULL, x, NULL);
}

static ir_value *select_tensor(const batching *s, ir_value *mask, ir_value *x, ir_value *y) {
  return emit_select(s->b, emit_broadcast(s->b, mask, value_dims(x), DIMS(0)), x, y);
}

ir_value *select_elements(const batching *s, ir_value *mask, ir_value *on_true,
                          ir_value *on_false) {
  return for_each_tensor(s, select_tensor, mask, on_true, on_false);
}

// Reads the element at `index`, or writes it if one is given.
static ir_value *access_row(const batching *s, ir_value *index, ir_value *batch,
                            ir_value *element) {
  return element ? emit_write_row(s->b, batch, index, element) : emit_read_row(s->b, batch, index);
}

ir_value *get_element(const batching *s, ir_value *batch, ir_value *index) {
  return for_each_tensor(s, access_row, index, batch, NULL);
}

ir_value *set_element(const batching *s, ir_value *batch, ir_value *index, ir_value *element) {
  return for_each_tensor(s, access_row, index, batch, element);
}

ir_value *mimic_active(const batching *s, ir_value *batch) {
  ir_builder *b = s->b;
  ir_value *positions = emit_iota(b, HILO_I64, DIMS(s->job->size), 0);
  ir_value *beyond = emit_splat(b, positions->type, (scalar){.i = s->job->size});
  ir_value *first =
      emit_reduce(b, OP_MINIMUM, emit_select(b, s->active, positions, beyond), DIMS(0));
  return select_elements(s, s->active, batch, repeat_for_batch(s, get_element(s, batch, first)));
}
