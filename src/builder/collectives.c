// Collectives over all of a program's replicas.
#include "hilo/collectives.h"

#include "builder/request.h"
#include "transform/collectives/collectives.h"

static int replica_count(hilo_builder *b) {
  return (int)attrs_int(b->ir.module->attrs, "mhlo.num_replicas", 1);
}

static hilo_value set_replicas(hilo_builder *b, const op_request *r) {
  int count = (int)r->size;
  if (count < 1 || count > MOST_PROCESSES) {
    fail(HILO_INVALID, "a program has from 1 to %d replicas, not %d", MOST_PROCESSES, count);
  }
  set_grid(b->ir.module, (process_grid){count, 1});
  return kNothing;
}

void hilo_builder_set_replicas(hilo_builder *b, int count) {
  BUILD(b, set_replicas, .size = count);
}

static hilo_value replica_id(hilo_builder *b, const op_request *r) {
  return builder_wrap(b, emit_op(&b->ir, r->code, NULL, 0, (ir_attrs){0}, NULL));
}

hilo_value hilo_replica_id(hilo_builder *b) { return BUILD(b, replica_id, .code = OP_REPLICA_ID); }

static ir_attr axis_attr(const char *name, const op_request *r, int index, const ir_value *x) {
  return attr_int(name, axis_from(r->axes.at[index], x->type->rank));
}

static hilo_value among_all(hilo_builder *b, const op_request *r) {
  ir_value *x = builder_unwrap(b, r->operands[0]);
  ir_attr all = groups_attr(b->ir.arena, "replica_groups", NULL, 1, replica_count(b));
  ir_attr attrs[] = {all, all, all, all};
  int count = 1;
  if (r->code == OP_ALL_GATHER) attrs[count++] = axis_attr("all_gather_dim", r, 0, x);
  if (r->code == OP_REDUCE_SCATTER) attrs[count++] = axis_attr("scatter_dimension", r, 0, x);
  if (r->code == OP_ALL_TO_ALL) {
    attrs[count++] = axis_attr("split_dimension", r, 0, x);
    attrs[count++] = axis_attr("concat_dimension", r, 1, x);
    attrs[count++] = attr_int("split_count", replica_count(b));
  }
  bool sums = r->code == OP_ALL_REDUCE || r->code == OP_REDUCE_SCATTER;
  ir_attrs given = {attrs, count};
  return builder_wrap(b, sums ? emit_collective_sum(&b->ir, r->code, x, given, NULL)
                              : emit_op(&b->ir, r->code, &x, 1, given, NULL));
}

hilo_value hilo_all_sum(hilo_builder *b, hilo_value x) {
  return BUILD(b, among_all, OPERANDS(x), .code = OP_ALL_REDUCE);
}

hilo_value hilo_all_gather(hilo_builder *b, hilo_value x, int axis) {
  return BUILD(b, among_all, OPERANDS(x), .code = OP_ALL_GATHER, .axes = HILO_DIMS(axis));
}

hilo_value hilo_sum_scatter(hilo_builder *b, hilo_value x, int axis) {
  return BUILD(b, among_all, OPERANDS(x), .code = OP_REDUCE_SCATTER, .axes = HILO_DIMS(axis));
}

hilo_value hilo_all_to_all(hilo_builder *b, hilo_value x, int split_axis, int join_axis) {
  return BUILD(b, among_all, OPERANDS(x), .code = OP_ALL_TO_ALL,
               .axes = HILO_DIMS(split_axis, join_axis));
}

static hilo_value permute(hilo_builder *b, const op_request *r) {
  const int *sources = r->details;
  int replicas = builder_count(sources, (size_t)replica_count(b)), count = 0;
  int64_t *pairs = NEW_ARRAY(b->ir.arena, int64_t, 2 * replicas);
  for (int target = 0; target < replicas; target++) {
    if (sources[target] == -1) continue;
    pairs[2 * count] = sources[target];
    pairs[2 * count++ + 1] = target;
  }
  ir_value *x = builder_unwrap(b, r->operands[0]);
  ir_attr attr = groups_attr(b->ir.arena, "source_target_pairs", pairs, count, 2);
  ir_value *y = emit_op(&b->ir, OP_COLLECTIVE_PERMUTE, &x, 1, ATTRS(attr), NULL);
  groups_of(b->ir.arena, y->op, (process_grid){replicas, 1});  // to fail now rather than later
  return builder_wrap(b, y);
}

hilo_value hilo_permute_replicas(hilo_builder *b, hilo_value x, const int *sources) {
  return BUILD(b, permute, OPERANDS(x), .details = sources);
}
