// Replica groups that are written as axes of a mesh, as JAX does. They are read as the matrix that
// they stand for, so no pass knows of the other form. On the mesh `<["a"=2, "b"=3]>`,
//   #stablehlo.replica_group_mesh_axes<mesh = @mesh, axes = [#stablehlo.axis_ref<name = "a">]>
// is dense<[[0, 3], [1, 4], [2, 5]]>: the processes of a group differ only along those axes.
#include <stdlib.h>
#include <string.h>

#include "formats/programs/text/parser.h"

enum { LARGEST_MESH = 1 << 16 };

// A named axis, and the numbers that follow its name: in a mesh its size; in a reference to it
// nothing, or the `(major)size` of a part of it.
typedef struct axis {
  span name;
  int number_count;
  int64_t numbers[2];
  int64_t size, stride;
} axis;

typedef struct axis_list {
  LIST(axis) axes;
  LIST(int64_t) device_ids;
} axis_list;

// Both spellings of a mesh, and a list of references, are quoted names with numbers after them.
static axis_list read_axes(arena *a, const char *at, const char *end) {
  axis_list list = {0};
  for (bool is_in_ids = false; at < end && *at != '{';) {
    char *next = (char *)at + 1;
    if (*at == '"') {
      while (next < end && *next != '"') next += *next == '\\' ? 2 : 1;
      PUSH(a, list.axes, (axis){.name = {at, (size_t)(next++ - at)}});
    } else if (is_digit(*at)) {
      int64_t number = strtoll(at, &next, 10);
      axis *last = list.axes.count ? &list.axes.at[list.axes.count - 1] : NULL;
      if (is_in_ids) PUSH(a, list.device_ids, number);
      if (!is_in_ids && last && last->number_count < 2)
        last->numbers[last->number_count++] = number;
    } else if (is_in_ids && *at == ']') {
      break;
    }
    is_in_ids |= !strncmp(at, "device_ids", strlen("device_ids"));
    at = next;
  }
  return list;
}

// `at` is after `mesh =`, and `end` after the mesh. There are no axes if the mesh is not declared.
static axis_list read_mesh(parser *p, const char *at, const char *end) {
  at += strspn(at, " ");
  if (*at != '@') return read_axes(p->temporary, at, end);
  const char *mesh = module_find_mesh(p->temporary, p->module, at);
  return mesh ? read_axes(p->temporary, mesh, mesh + strlen(mesh)) : (axis_list){0};
}

// Sets each axis's size and stride, and returns the number of processes; 0 if that is not valid.
static int64_t measure_mesh(axis_list *mesh) {
  int64_t total = 1;
  for (int i = mesh->axes.count - 1; i >= 0; i--) {
    axis *x = &mesh->axes.at[i];
    x->size = x->numbers[0];
    x->stride = total;
    if (x->size < 1 || x->size > LARGEST_MESH / total) return 0;
    total *= x->size;
  }
  if (mesh->device_ids.count) return mesh->device_ids.count >= total ? total : 0;
  return mesh->axes.count ? total : 0;
}

// Sets the size and stride of a reference. False if the mesh has no such axis, or part of one.
static bool locate(axis *wanted, const axis_list *mesh) {
  for (int i = 0; i < mesh->axes.count; i++) {
    const axis *x = &mesh->axes.at[i];
    if (x->name.length != wanted->name.length ||
        memcmp(x->name.start, wanted->name.start, x->name.length) != 0) {
      continue;
    }
    int64_t major = wanted->number_count ? wanted->numbers[0] : 1;
    wanted->size = wanted->number_count ? wanted->numbers[1] : x->size;
    if (major < 1 || wanted->size < 1 || x->size % major || x->size / major % wanted->size)
      return false;
    wanted->stride = x->stride * (x->size / major / wanted->size);
    return true;
  }
  return false;
}

// The offset of a group's member from its first. The last axis varies fastest.
static int64_t offset_of(const axis_list *along, int64_t member) {
  int64_t offset = 0;
  for (int i = along->axes.count - 1; i >= 0; member /= along->axes.at[i--].size) {
    offset += member % along->axes.at[i].size * along->axes.at[i].stride;
  }
  return offset;
}

ir_attr expand_mesh_axes(parser *p, ir_attr groups) {
  static const char kStart[] = "#stablehlo.replica_group_mesh_axes<";
  if (groups.kind != ATTR_OPAQUE || strncmp(groups.string, kStart, strlen(kStart)) != 0)
    return groups;
  const char *start = strchr(groups.string, '='), *end = groups.string + strlen(groups.string);
  const char *references = strstr(groups.string, "#stablehlo.axis_ref");
  if (!start) return groups;
  axis_list mesh = read_mesh(p, start + 1, references ? references : end);
  axis_list along = read_axes(p->temporary, references ? references : end, end);
  int64_t total = measure_mesh(&mesh), width = 1;
  for (int i = 0; total && i < along.axes.count; i++) {
    if (!locate(&along.axes.at[i], &mesh) || total % (width *= along.axes.at[i].size)) total = 0;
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
