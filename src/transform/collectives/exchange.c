// The pass `collectives`: each collective becomes one primitive, an exchange of rows, with ordinary
// ops around it. On two replicas:
//
//   %y = all_reduce %x : tensor<4xf32>, add, replica_groups = [[0, 1]]
//
// becomes
//
//   %rows = custom_call @hilo.exchange(reshape(%x), [[0, 0, 1], [0, 0, 1]]) : tensor<2x4xf32>
//   %y = add %rows[0], %rows[1]
//
// Each replica's row of that table reads: take row 0, from replica 0 and from replica 1. The
// runtime only copies rows. So any region can reduce, and every device combines in the group's
// order.
#include <inttypes.h>
#include <string.h>

#include "base/table.h"
#include "base/text.h"
#include "ir/append/emit.h"
#include "ir/geometry.h"
#include "rewrite/rewrite.h"
#include "transform/collectives/collectives.h"
#include "transform/decompose/map.h"

// An all_reduce of fewer elements is not worth a second exchange to move less.
enum { LARGE_REDUCTION = 4096 };

typedef struct collective {
  ir_builder *b;
  const ir_op *op;
  process_grid grid;
  process_groups groups;
} collective;

static hilo_tensor *new_table(const collective *l, int width) {
  int64_t sizes[] = {grid_size(l->grid), width};
  return arena_tensor(l->b->arena, (hilo_shape){HILO_I32, 2, sizes});
}

static int32_t *row_of(const hilo_tensor *matrix, int process) {
  return (int32_t *)matrix->data + process * matrix->shape.dims[1];
}

static ir_value *emit_table(ir_builder *b, hilo_tensor *matrix) {
  return emit_constant(b, type_tensor(b->arena, HILO_I32, dims_from(matrix->shape.dims, 2)),
                       matrix);
}

// A table for EXCHANGE_TARGET in which every source is -1, so that all rows arrive as zeros.
static hilo_tensor *new_routes(const collective *l, int sources) {
  hilo_tensor *routes = new_table(l, 1 + sources);
  for (int p = 0; p < grid_size(l->grid); p++) {
    for (int i = 1; i <= sources; i++) row_of(routes, p)[i] = -1;
  }
  return routes;
}

static uint64_t hash_region(uint64_t hash, const ir_block *region) {
  for (op_walk w = {.block = region}; walk_next(&w);) {
    hash = attrs_hash(hash_bytes(hash, w.op->name, strlen(w.op->name)), w.op->attrs);
  }
  return hash;
}

// Text that is the same for two collectives only if they do the same, wherever they stand. It is
// empty for a table that a process reads by itself.
static const char *describe_collective(const collective *l, dims rows, const hilo_tensor *routes) {
  const ir_op *op = l->op;
  if (!op->operand_count) return "";
  arena *a = l->b->arena;
  uint64_t hash = hash_bytes(0, rows.at, (size_t)rows.count * sizeof *rows.at);
  hash = hash_bytes(hash, routes->data, hilo_tensor_size(routes));
  if (op->region_count) hash = hash_region(hash, op->regions[0]);
  return arena_printf(a, "%s %s %s %016" PRIx64, op->name, type_string(a, op->operands[0]->type),
                      type_string(a, op->results[0]->type), hash);
}

// The rows may have any shape.
static ir_value *exchange(const collective *l, ir_value *rows, hilo_tensor *routes) {
  ir_builder *b = l->b;
  if (grid_size(l->grid) == 1) return row_of(routes, 0)[1] < 0 ? emit_zeros(b, rows->type) : rows;
  dims shape = value_dims(rows);
  int64_t length = rows->type->count / shape.at[0];
  ir_value *operands[] = {emit_reshape(b, rows, DIMS(shape.at[0], length)), emit_table(b, routes)};
  shape.at[0] = routes->shape.dims[1] - 1;
  ir_attrs attrs =
      ATTRS(attr_string("call_target_name", EXCHANGE_TARGET),
            attr_string("backend_config", describe_collective(l, value_dims(rows), routes)),
            attr_bool("has_side_effect", l->op->operand_count > 0));
  const ir_type *type = type_tensor(b->arena, rows->type->dtype, DIMS(shape.at[0], length));
  return emit_reshape(b, emit_op(b, OP_CUSTOM_CALL, operands, 2, attrs, type), shape);
}

// This process's entry in a table of one column. All processes run the same code, so it picks its
// own row by an exchange with itself.
static ir_value *own_entry(const collective *l, hilo_tensor *matrix) {
  hilo_tensor *routes = new_routes(l, 1);
  for (int p = 0; p < grid_size(l->grid); p++) row_of(routes, p)[0] = row_of(routes, p)[1] = p;
  return emit_reshape(l->b, exchange(l, emit_table(l->b, matrix), routes), NO_DIMS);
}

// Each member gets a row from each of the first `sources` members of its group. If they send
// several rows, member i gets row i.
static ir_value *exchange_in_groups(const collective *l, ir_value *rows, int sources) {
  hilo_tensor *routes = new_routes(l, sources);
  for (int g = 0; g < l->groups.count; g++) {
    const int32_t *group = l->groups.members + g * l->groups.width;
    for (int i = 0; i < l->groups.width && group[i] >= 0; i++) {
      int32_t *route = row_of(routes, group[i]);
      route[0] = rows->type->dims[0] > 1 ? i : 0;
      for (int k = 0; k < sources; k++) route[1 + k] = group[k];
    }
  }
  return exchange(l, rows, routes);
}

static ir_value *as_one_row(ir_builder *b, ir_value *x) {
  return emit_reshape(b, x, dims_join(DIMS(1), value_dims(x)));
}

static ir_value *gather(const collective *l, ir_value *x) {
  return exchange_in_groups(l, as_one_row(l->b, x), l->groups.width);
}

// Cuts `x` along an axis, and gives the parts that the group's members cut for this one.
static ir_value *scatter(const collective *l, ir_value *x, int axis) {
  int parts = l->groups.width;
  if (x->type->dims[axis] % parts) {
    fail_at(l->op->location, HILO_INVALID, "%s cannot share %" PRId64 " elements in a group of %d",
            l->op->name, x->type->dims[axis], parts);
  }
  return exchange_in_groups(l, emit_move_axis(l->b, emit_split_axis(l->b, x, axis, parts), axis, 0),
                            parts);
}

static ir_value *join(ir_builder *b, ir_value *rows, int axis) {
  dims shape = dims_without(value_dims(rows), 0);
  shape.at[axis] *= rows->type->dims[0];
  return emit_reshape(b, emit_move_axis(b, rows, 0, axis), shape);
}

static ir_value *own_group_size(const collective *l) {
  hilo_tensor *sizes = new_table(l, 1);
  for (int g = 0; g < l->groups.count; g++) {
    const int32_t *group = l->groups.members + g * l->groups.width;
    int size = 0;
    while (size < l->groups.width && group[size] >= 0) size++;
    for (int i = 0; i < size; i++) *row_of(sizes, group[i]) = size;
  }
  return own_entry(l, sizes);
}

static ir_value *combine(const collective *l, ir_value *rows) {
  ir_builder *b = l->b;
  dims shape = dims_without(value_dims(rows), 0);
  ir_value *size = l->groups.is_ragged ? own_group_size(l) : NULL, *total = NULL;
  for (int i = 0; i < l->groups.width; i++) {
    ir_value *next = emit_slice_at(b, rows, 0, i);
    if (i) apply_to_elements(b, l->op->regions[0], (ir_value *[]){total, next}, &next);
    if (i && size) {
      ir_value *counts = emit_compare(b, COMPARE_LT, emit_full(b, size->type, i), size);
      next = emit_select(b, emit_broadcast(b, counts, shape, NO_DIMS), next, total);
    }
    total = next;
  }
  return total;
}

// A large array takes a reduce-scatter and then an all-gather, so that each member combines only
// its own part.
static ir_value *all_reduce(const collective *l, ir_value *x) {
  ir_builder *b = l->b;
  int64_t count = x->type->count, parts = l->groups.width;
  if (count < LARGE_REDUCTION || parts <= 2 || l->groups.is_ragged) {
    return combine(l, exchange_in_groups(l, as_one_row(b, x), (int)parts));
  }
  ir_value *padded = emit_pad(b, emit_reshape(b, x, DIMS(count)), emit_scalar_like(b, x, 0),
                              DIMS(0), DIMS((parts - count % parts) % parts), DIMS(0));
  ir_value *whole = join(b, gather(l, combine(l, scatter(l, padded, 0))), 0);
  return emit_reshape(b, emit_slice_axis(b, whole, 0, 0, count), value_dims(x));
}

static ir_value *permute(const collective *l, ir_value *x) {
  hilo_tensor *routes = new_routes(l, 1);
  for (int g = 0; g < l->groups.count; g++) {
    row_of(routes, l->groups.members[2 * g + 1])[1] = l->groups.members[2 * g];
  }
  return emit_reshape(l->b, exchange(l, as_one_row(l->b, x), routes), value_dims(x));
}

// The root's place in its group, as a scalar of i32.
static ir_value *root_place(const collective *l) {
  ir_builder *b = l->b;
  const ir_type *type = type_tensor(b->arena, HILO_I32, NO_DIMS);
  if (!has_dynamic_root(l->op)) return emit_full(b, type, 0);
  ir_value *given = emit_reshape(b, l->op->operands[1], NO_DIMS);
  return emit_binary(b, OP_MINIMUM, emit_binary(b, OP_MAXIMUM, given, emit_full(b, type, 0)),
                     emit_full(b, type, l->groups.width - 1));
}

static ir_value *broadcast(const collective *l, ir_value *x) {
  ir_builder *b = l->b;
  if (!has_dynamic_root(l->op)) {
    return emit_reshape(b, exchange_in_groups(l, as_one_row(b, x), 1), value_dims(x));
  }
  return emit_read_row(b, gather(l, x), emit_convert(b, root_place(l), HILO_I64));
}

// This process's place in its group, or -1 if it is in none.
static ir_value *own_place(const collective *l) {
  hilo_tensor *places = new_table(l, 1);
  for (int p = 0; p < grid_size(l->grid); p++) *row_of(places, p) = -1;
  for (int i = 0; i < l->groups.count * l->groups.width; i++) {
    *row_of(places, l->groups.members[i]) = i % l->groups.width;
  }
  return own_entry(l, places);
}

// All but the root get zeros.
static ir_value *reduce_to_root(const collective *l, ir_value *x) {
  ir_builder *b = l->b;
  ir_value *total = all_reduce(l, x),
           *is_root = emit_compare(b, COMPARE_EQ, own_place(l), root_place(l));
  return emit_select(b, emit_broadcast(b, is_root, value_dims(x), NO_DIMS), total,
                     emit_zeros(b, x->type));
}

static ir_value *process_id(const collective *l) {
  hilo_tensor *ids = new_table(l, 1);
  int partitions = (int)l->grid.partitions;
  for (int p = 0; p < grid_size(l->grid); p++) {
    *row_of(ids, p) = l->op->code == OP_REPLICA_ID ? p / partitions : p % partitions;
  }
  return emit_convert(l->b, own_entry(l, ids), HILO_U32);
}

static int axis_of(const collective *l, const char *name) {
  return (int)attrs_int(l->op->attrs, name, 0);
}

static ir_value *lower_result(const collective *l) {
  if (!l->op->operand_count) return process_id(l);
  ir_value *x = l->op->operands[0];
  switch (l->op->code) {
    case OP_ALL_REDUCE: return all_reduce(l, x);
    case OP_ALL_GATHER: return join(l->b, gather(l, x), axis_of(l, "all_gather_dim"));
    case OP_REDUCE_SCATTER: return combine(l, scatter(l, x, axis_of(l, "scatter_dimension")));
    case OP_ALL_TO_ALL:
      return join(l->b, scatter(l, x, axis_of(l, "split_dimension")),
                  axis_of(l, "concat_dimension"));
    case OP_COLLECTIVE_PERMUTE: return permute(l, x);
    case OP_COLLECTIVE_REDUCE: return reduce_to_root(l, x);
    default: return broadcast(l, x);
  }
}

static bool is_concrete_collective(const ir_op *op) {
  return opcode_is(op->code, COLLECTIVE) && op_is_concrete(op);
}

static bool lower_op(ir_builder *b, const ir_op *op, ir_value **out_results) {
  if (!is_concrete_collective(op)) return false;
  collective l = {b, op, .grid = *(const process_grid *)b->state};
  if (op->operand_count) l.groups = groups_of(b->arena, op, l.grid);
  out_results[0] = lower_result(&l);
  if (type_equal(out_results[0]->type, op->results[0]->type)) return true;
  fail_at(op->location, HILO_INVALID, "in groups of %d, %s gives a %s, not a %s", l.groups.width,
          op->name, type_string(b->arena, out_results[0]->type),
          type_string(b->arena, op->results[0]->type));
}

hilo_module *lower_collectives(arena *owner, const hilo_module *module) {
  hilo_module *resolved = replace_ops(owner, module, choose_to_resolve_collective);
  if (!module_has_collectives(resolved)) return resolved;
  process_grid grid = grid_of(resolved, (process_grid){0});
  return rewrite_module(owner, resolved, lower_op, &grid);
}

ir_value *emit_collective(ir_builder *b, ir_opcode code, ir_value *const *operands, int count,
                          ir_block *region, ir_attrs attrs, const ir_type *type) {
  return ir_append(b, &(ir_draft){.code = code,
                                  .operands = operands,
                                  .operand_count = count,
                                  .regions = &region,
                                  .region_count = region != NULL,
                                  .attrs = attrs,
                                  .result_types = type ? &type : NULL,
                                  .result_count = type != NULL})[0];
}

ir_value *emit_collective_sum(ir_builder *b, ir_opcode code, ir_value *x, ir_attrs attrs,
                              const ir_type *type) {
  return emit_collective(b, code, &x, 1, emit_combiner(b, OP_ADD, x->type->dtype), attrs, type);
}

static void resolve_sum(ir_builder *b, const ir_op *op, ir_value **out_results) {
  out_results[0] = emit_collective_sum(b, OP_ALL_REDUCE, op->operands[0], op->attrs, NULL);
}

static void resolve_each(ir_builder *b, const ir_op *op, ir_value **out_results) {
  for (int i = 0; i < op->result_count; i++) {
    const ir_type *type = op->results[i]->type;
    ir_value *operands[2] = {emit_convert(b, op->operands[i], type->dtype)};
    if (has_dynamic_root(op)) {
      operands[1] = emit_slice_axis(b, op->operands[op->result_count], 0, i, i + 1);
    }
    out_results[i] =
        emit_collective(b, op->code, operands, operands[1] ? 2 : 1,
                        op->region_count ? copy_region(b, op->regions[0]) : NULL, op->attrs, type);
  }
}

replacement *choose_to_resolve_collective(const ir_op *op) {
  if (op->code == OP_CUSTOM_CALL) return choose_for_async_call(op);
  if (!is_concrete_collective(op) || !op->operand_count) return NULL;
  if (op->code == OP_CROSS_REPLICA_SUM) return resolve_sum;
  bool is_plain =
      op->result_count == 1 && op->operands[0]->type->dtype == op->results[0]->type->dtype;
  return is_plain ? NULL : resolve_each;
}

ir_value *emit_process_number(ir_builder *b, process_grid grid) {
  ir_value *replica = emit_op(b, OP_REPLICA_ID, NULL, 0, (ir_attrs){0}, NULL);
  ir_value *partition = emit_op(b, OP_PARTITION_ID, NULL, 0, (ir_attrs){0}, NULL);
  ir_value *stride = emit_full(b, replica->type, (double)grid.partitions);
  ir_value *number =
      emit_binary(b, OP_ADD, emit_binary(b, OP_MULTIPLY, replica, stride), partition);
  return emit_convert(b, number, HILO_I32);
}

ir_value *emit_gather_among(ir_builder *b, ir_value *x, int axis, const int64_t *members, int count,
                            int width) {
  ir_attrs attrs = ATTRS(attr_int("all_gather_dim", axis), channel_attr(),
                         groups_attr(b->arena, "replica_groups", members, count, width),
                         {.name = "use_global_device_ids"});
  return emit_collective(b, OP_ALL_GATHER, &x, 1, NULL, attrs, NULL);
}
