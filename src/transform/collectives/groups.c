// The grid, and the process groups that the specification makes of an op's attributes.
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/integers.h"
#include "ir/geometry.h"
#include "transform/collectives/collectives.h"

typedef enum strategy { CROSS_REPLICA, CROSS_PARTITION, CROSS_BOTH, FLATTENED } strategy;

static const char kReplicas[] = "mhlo.num_replicas", kPartitions[] = "mhlo.num_partitions";

// The parser keeps a channel as text: `#stablehlo.channel_handle<handle = 1, type = 0>`.
static bool has_channel(const ir_op *op) {
  const ir_attr *channel = attrs_find(op->attrs, "channel_handle");
  const char *fields =
      channel && channel->kind == ATTR_OPAQUE ? strchr(channel->string, '<') : NULL;
  const char *handle = fields ? strstr(fields, "handle") : NULL;
  return handle && strtoll(handle + strcspn(handle, "-0123456789"), NULL, 10) > 0;
}

static strategy strategy_of(const ir_op *op) {
  if (!has_channel(op)) return CROSS_REPLICA;
  if (attrs_find(op->attrs, "use_global_device_ids")) return FLATTENED;
  return op->code == OP_ALL_GATHER || op->region_count ? CROSS_BOTH : CROSS_PARTITION;
}

bool groups_depend_on_op(const ir_op *op) {
  return strategy_of(op) == CROSS_BOTH || strategy_of(op) == CROSS_PARTITION;
}

static const ir_attr *read_ids(const ir_op *op) {
  const char *name = op->code == OP_COLLECTIVE_PERMUTE ? "source_target_pairs" : "replica_groups";
  const ir_attr *ids = attrs_find(op->attrs, name);
  bool is_table = ids->kind == ATTR_TENSOR && ids->type->dtype == HILO_I64 &&
                  (!ids->type->count || ids->type->rank == 2);
  if (is_table && ids->type->count <= MOST_PROCESSES * MOST_PROCESSES &&
      (!ids->type->count || op->code != OP_COLLECTIVE_PERMUTE || ids->type->dims[1] == 2)) {
    return ids;
  }
  fail_at(op->location, HILO_UNSUPPORTED, "the %s of %s must be a matrix of i64", name, op->name);
}

static int64_t id_at(const ir_attr *ids, int64_t index) {
  return ((const int64_t *)ids->tensor->data)[ids->tensor->count == 1 ? 0 : index];
}

static bool is_collective(const ir_op *op) {
  return opcode_is(op->code, COLLECTIVE) || starts_collective(op);
}

bool module_has_collectives(const hilo_module *module) {
  return module_has_op(module, is_collective);
}

process_grid grid_of(const hilo_module *module, process_grid asked) {
  int64_t least[] = {1, 1, 1, 1};  // for each strategy
  for (op_walk w = {.module = module}; walk_next(&w);) {
    if (!opcode_is(w.op->code, COLLECTIVE) || !w.op->operand_count) continue;
    const ir_attr *ids = read_ids(w.op);
    int64_t *count = &least[strategy_of(w.op)];
    for (int64_t i = 0; i < ids->type->count; i++) {
      *count = max_i64(*count, min_i64(id_at(ids, i), MOST_PROCESSES) + 1);
    }
  }
  process_grid g = asked;
  if (!g.partitions) g.partitions = attrs_int(module->attrs, kPartitions, least[CROSS_PARTITION]);
  if (!g.replicas) {
    int64_t flattened = (least[FLATTENED] - 1) / max_i64(g.partitions, 1) + 1;
    int64_t named = max_i64(max_i64(least[CROSS_REPLICA], least[CROSS_BOTH]), flattened);
    g.replicas = attrs_int(module->attrs, kReplicas, named);
  }
  if (g.replicas < 1 || g.partitions < 1 || g.replicas > MOST_PROCESSES / g.partitions) {
    fail(HILO_UNSUPPORTED,
         "%" PRId64 " replicas of %" PRId64 " partitions are not from 1 to %d processes",
         g.replicas, g.partitions, MOST_PROCESSES);
  }
  return g;
}

void set_grid(hilo_module *module, process_grid grid) {
  ir_attr counts[] = {{kPartitions, ATTR_INT, .integer = grid.partitions, .type_name = "i32"},
                      {kReplicas, ATTR_INT, .integer = grid.replicas, .type_name = "i32"}};
  module->attrs =
      changed_attrs(&module->arena, module->attrs, (ir_attrs){counts, COUNT_OF(counts)});
}

// The groups as the op writes them, of ids below `limit`, with padding moved to the rows' ends.
static process_groups written_groups(arena *a, const ir_op *op, int limit, const char *what) {
  const ir_attr *ids = read_ids(op);
  bool is_pairs = op->code == OP_COLLECTIVE_PERMUTE, is_all = !ids->type->count && !is_pairs;
  int rows = is_all ? 1 : ids->type->count ? (int)ids->type->dims[0] : 0;
  process_groups g = {.width = is_all ? limit : rows ? (int)ids->type->dims[1] : 2};
  int32_t *members = NEW_ARRAY(a, int32_t, rows *g.width);
  uint8_t *seen = NEW_ARRAY(a, uint8_t, limit);  // a bit for each role
  int named = 0;
  for (int row = 0; row < rows; row++) {
    int32_t *group = members + g.count * g.width;
    int size = 0;
    for (int i = 0; i < g.width; i++) {
      int64_t id = is_all ? i : id_at(ids, row * g.width + i);
      if (id == -1 && op->code == OP_ALL_REDUCE) continue;
      if (id < 0 || id >= limit) {
        fail_at(op->location, HILO_INVALID, "%s names %s %" PRId64 ", and the program has %d",
                op->name, what, id, limit);
      }
      uint8_t role = is_pairs && i ? 2 : 1;
      if (seen[id] & role) {
        fail_at(op->location, HILO_INVALID, "%s names %s %" PRId64 " twice", op->name, what, id);
      }
      seen[id] |= role;
      group[size++] = (int32_t)id;
    }
    named += size;
    g.count += size > 0;
    g.is_ragged |= size < g.width;
    while (size < g.width) group[size++] = -1;
  }
  if (named < limit && !is_pairs && !has_root(op)) {
    fail_at(op->location, HILO_INVALID, "the groups of %s leave out a %s: they name %d of %d",
            op->name, what, named, limit);
  }
  g.members = members;
  return g;
}

process_groups groups_of(arena *a, const ir_op *op, process_grid grid) {
  strategy s = strategy_of(op);
  if (s == FLATTENED) return written_groups(a, op, grid_size(grid), "process");
  bool names_partitions = s == CROSS_PARTITION;
  int partitions = (int)grid.partitions, replicas = (int)grid.replicas;
  process_groups g = names_partitions ? written_groups(a, op, partitions, "partition")
                                      : written_groups(a, op, replicas, "replica");
  // Each group is repeated along the grid's other axis. CROSS_BOTH joins the copies.
  int copies = names_partitions ? replicas : partitions, length = copies * g.width;
  int32_t *members = NEW_ARRAY(a, int32_t, g.count *length), *next = members;
  for (int row = 0; row < g.count; row++) {
    for (int copy = 0; copy < copies; copy++) {
      for (int i = 0; i < g.width; i++) {
        int32_t id = g.members[row * g.width + i];
        if (id < 0 && s == CROSS_BOTH) break;
        *next++ = id < 0 ? -1 : names_partitions ? copy * partitions + id : id * partitions + copy;
      }
    }
    while (next < members + (row + 1) * length) *next++ = -1;
  }
  return s == CROSS_BOTH ? (process_groups){g.count, length, members, g.is_ragged}
                         : (process_groups){g.count * copies, g.width, members, g.is_ragged};
}

ir_attr groups_attr(arena *a, const char *name, const int64_t *ids, int count, int width) {
  const ir_type *type = type_tensor(a, HILO_I64, DIMS(count, width));
  hilo_tensor *matrix = arena_tensor(a, type_shape(type));
  for (int i = 0; i < count * width; i++) ((int64_t *)matrix->data)[i] = ids ? ids[i] : i;
  return (ir_attr){name, ATTR_TENSOR, .tensor = matrix, .type = type};
}

ir_attr channel_attr(void) {
  static const char kChannel[] = "#stablehlo.channel_handle<handle = 1, type = 1>";
  return (ir_attr){"channel_handle", ATTR_OPAQUE, sizeof kChannel - 1, .string = kChannel};
}
