// How an array is spread over the partitions: reading Shardy's marks, and writing XLA's.
#ifndef HILO_TRANSFORM_COLLECTIVES_SHARDING_H
#define HILO_TRANSFORM_COLLECTIVES_SHARDING_H

#include "ir/ir.h"

typedef struct sharding {
  int partitions;
  dims parts;  // into how many each dimension is cut
  // At [d * partitions + p]: which part of dimension d partition p holds; and the first partition
  // of the group that p would gather that dimension with.
  int32_t *index, *leader;
} sharding;

sharding sharding_whole(arena *a, int partitions, int rank);

// The text of the mark of this name; "" if there is none.
const char *mark_of(ir_attrs attrs, const char *name);

// Reads the next `<@mesh, [{"a"}, {}]>` in a mark's text, and moves past it. Unless `manual_axes`
// is NULL, only the axes that it quotes count.
sharding read_sharding(arena *a, const hilo_module *module, int partitions, int rank,
                       const char **at, const char *manual_axes);

// The one partition that a mark such as `<@maximal_mesh_1, []>` names; -1 for any other mark.
int read_owner(arena *a, const hilo_module *module, int partitions, const char *mark);

// Cuts dimension `to` of `s`, which has this size, as `other` cuts its dimension `from`. It does
// nothing if `to` is already cut, if the parts would be unequal, or if another dimension of `s` is
// cut along the same axes of the mesh.
void sharding_adopt(sharding *s, int to, int64_t size, const sharding *other, int from);

bool sharding_equal(const sharding *x, const sharding *y);

// Such as `{devices=[2,1]0,1}`.
void print_xla_sharding(text *out, const sharding *s);

// propagate.c
// The sharding of each value of a function without calls, by its id; NULL for one that nothing is
// known of. `module` declares the meshes.
const sharding **propagate_shardings(arena *a, const hilo_module *module, int partitions,
                                     const ir_function *function, const sharding *arguments);

#endif
