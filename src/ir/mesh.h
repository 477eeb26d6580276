// Shardy's meshes, which the IR keeps as text. `<["a"=2, "b"=3]>` arranges six devices in two rows
// of three: axis "a" has size 2 and stride 3, and "b" has size 3 and stride 1.
#ifndef HILO_IR_MESH_H
#define HILO_IR_MESH_H

#include "ir/ir.h"

typedef struct mesh_axis {
  const char *name;  // in its quotes
  // The numbers after the name. A mesh gives the size. A reference to an axis gives none, or two
  // for a sub-axis such as `"b":(1)3`.
  int number_count;
  int64_t numbers[2];
  int64_t size, stride;
} mesh_axis;

typedef LIST(mesh_axis) mesh_axes;

typedef struct device_mesh {
  const char *text;  // for messages; NULL if there is no such mesh
  mesh_axes axes;
  LIST(int64_t) device_ids;  // none stands for 0, 1, ...
  int64_t size;              // the number of devices; 0 if the mesh is not valid
} device_mesh;

// These read the text from `at` to `end`: a mesh in Shardy's spelling or StableHLO's, and a list of
// references to axes.
device_mesh read_mesh(arena *a, const char *at, const char *end);
mesh_axes read_mesh_axes(arena *a, const char *at, const char *end);

// The `sdy.mesh` whose symbol, such as `@mesh`, starts `reference`.
device_mesh module_mesh(arena *a, const hilo_module *module, const char *reference);

// Sets the size and stride of a reference. False if the mesh has no such axis or sub-axis.
bool mesh_locate(const device_mesh *mesh, mesh_axis *wanted);

#endif
