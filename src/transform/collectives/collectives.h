// Collectives: the grid of processes that a program runs on, and what becomes of the ops.
//
// A process is a replica of a partition. Its number is replica * partitions + partition.
#ifndef HILO_TRANSFORM_COLLECTIVES_COLLECTIVES_H
#define HILO_TRANSFORM_COLLECTIVES_COLLECTIVES_H

#include "rewrite/replace.h"

enum { MOST_PROCESSES = 1024 };

typedef struct process_grid {
  int64_t replicas, partitions;
} process_grid;

static inline int grid_size(process_grid grid) { return (int)(grid.replicas * grid.partitions); }

// groups.c

bool module_has_collectives(const hilo_module *module);

// Each count is that of `asked`; for 0, the module's attribute; or else the least that has all the
// processes that the ops name.
process_grid grid_of(const hilo_module *module, process_grid asked);
void set_grid(hilo_module *module, process_grid grid);

// A row of `width` processes for each group, of which a shorter one ends in -1. Those of a
// collective_permute are its pairs.
typedef struct process_groups {
  int count, width;
  const int32_t *members;
  bool is_ragged;
} process_groups;

process_groups groups_of(arena *a, const ir_op *op, process_grid grid);

// Whether the ids in its groups would mean other processes to another op: with a channel and no
// use_global_device_ids, they are replicas to a reduction, but partitions to a broadcast.
bool groups_depend_on_op(const ir_op *op);

// The attribute `name`, with rows of `width` numbers; for NULL, 0, 1, ...
ir_attr groups_attr(arena *a, const char *name, const int64_t *ids, int count, int width);

// A channel, with which the groups may name partitions or processes.
ir_attr channel_attr(void);

// async_calls.c

// Whether it is a custom call of JAX's that starts a collective.
bool starts_collective(const ir_op *op);

// Makes such a call the collective itself, and drops the call that waits for it.
replacement_choice choose_for_async_call;

// exchange.c

// The one custom call that collectives become. It takes a matrix and a table of i32, which has a
// row for each process: the number of a row of the matrix, then a process for each row of the
// result. That row is copied from that process's matrix, or is zero for -1. Its
// `backend_config` describes the collective, and must be the same for processes that exchange rows.
#define EXCHANGE_TARGET "hilo.exchange"

// Writes collectives as exchanges and ordinary ops; on a grid of one, as ordinary ops alone.
hilo_module *lower_collectives(arena *owner, const hilo_module *module);

// For the `resolve` pass: rewrites collectives so that each has one result, and an operand of the
// element type that its region takes.
replacement_choice choose_to_resolve_collective;

// The process's number, as a scalar of i32.
ir_value *emit_process_number(ir_builder *b, process_grid grid);

// Joins the `x` of a group along an axis. The groups are of processes' numbers, as in
// groups_attr().
ir_value *emit_gather_among(ir_builder *b, ir_value *x, int axis, const int64_t *members, int count,
                            int width);

// Emits a collective with a single result. `region` and `type` may be NULL.
ir_value *emit_collective(ir_builder *b, ir_opcode code, ir_value *const *operands, int count,
                          ir_block *region, ir_attrs attrs, const ir_type *type);

// A sum over `attrs`' groups, by `code`: OP_ALL_REDUCE or OP_REDUCE_SCATTER. `type` may be NULL.
ir_value *emit_collective_sum(ir_builder *b, ir_opcode code, ir_value *x, ir_attrs attrs,
                              const ir_type *type);

#endif
