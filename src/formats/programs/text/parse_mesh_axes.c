// Replica groups that are written as axes of a mesh, as JAX does. They are read as the matrix that
// they stand for, so no pass knows of the other form. On the mesh `<["a"=2, "b"=3]>`,
//   #stablehlo.replica_group_mesh_axes<mesh = @mesh, axes = [#stablehlo.axis_ref<name = "a">]>
// is dense<[[0, 3], [1, 4], [2, 5]]>: the processes of a group differ only along those axes.
#include <string.h>

#include "formats/programs/text/parser.h"
#include "ir/mesh.h"

// The offset of a group's member from its first. The last axis varies fastest.
static int64_t offset_of(const mesh_axes *along, int64_t member) {
  int64_t offset = 0;
  for (int i = along->count - 1; i >= 0; member /= along->at[i--].size) {
    offset += member % along->at[i].size * along->at[i].stride;
  }
  return offset;
}

ir_attr expand_mesh_axes(parser *p, ir_attr groups) {
  static const char kStart[] = "#stablehlo.replica_group_mesh_axes<";
  if (groups.kind != ATTR_OPAQUE || !after_prefix(groups.string, kStart)) return groups;
  const char *start = strchr(groups.string, '='), *end = groups.string + strlen(groups.string);
  const char *references = strstr(groups.string, "#stablehlo.axis_ref");
  if (!start) return groups;
  if (!references) references = end;
  start += 1 + strspn(start + 1, " ");  // at the mesh, which is named or written out
  device_mesh mesh = *start == '@' ? module_mesh(p->temporary, p->module, start)
                                   : read_mesh(p->temporary, start, references);
  mesh_axes along = read_mesh_axes(p->temporary, references, end);
  int64_t total = mesh.size, width = 1;
  for (int i = 0; total && i < along.count; i++) {
    if (!mesh_locate(&mesh, &along.at[i]) || total % (width *= along.at[i].size)) total = 0;
  }
  if (!total) return groups;

  const ir_type *type = type_tensor(p->arena, HILO_I64, DIMS(total / width, width));
  hilo_tensor *matrix = arena_tensor(p->arena, type_shape(type));
  bool *is_placed = NEW_ARRAY(p->temporary, bool, total);
  int64_t *next = matrix->data;
  for (int64_t first = 0; first < total; first++) {
    if (is_placed[first]) continue;
    for (int64_t member = 0; member < width; member++) {
      int64_t process = first + offset_of(&along, member);
      if (process >= total || is_placed[process]) return groups;  // the axes overlap
      is_placed[process] = true;
      *next++ = mesh.device_ids.count ? mesh.device_ids.at[process] : process;
    }
  }
  return (ir_attr){groups.name, ATTR_TENSOR, .tensor = matrix, .type = type};
}
