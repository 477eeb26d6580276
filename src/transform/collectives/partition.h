// Running a program that Shardy's marks spread over a mesh, with a partition on each device.
#ifndef HILO_TRANSFORM_COLLECTIVES_PARTITION_H
#define HILO_TRANSFORM_COLLECTIVES_PARTITION_H

#include "ir/ir.h"

// A call of @InspectSharding, by which JAX asks how a value is spread. It is dropped from the
// module.
typedef struct inspection {
  const ir_attr *config;  // or NULL
  const char *sharding;
} inspection;

typedef LIST(inspection) inspection_list;

typedef struct partitioned {
  const hilo_module *module;  // whose entry takes and gives one partition's shards
  // How each argument and then each result is spread: a line each, as print_xla_sharding() has it.
  const char *shardings;
  inspection_list inspections;
} partitioned;

// The body of a `manual_computation` runs on shards. Any other op runs whole on every partition,
// after its operands are gathered. But a custom call with effects, or one that is marked for a
// device, runs once. A result that has no mark is spread as propagate_shardings() infers.
partitioned partition_module(arena *owner, const hilo_module *module, int partitions);

#endif
