#include "ir/mesh.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

enum { LARGEST_MESH = 1 << 16 };

// Both spellings of a mesh, and a list of references, are quoted names with numbers after them.
static device_mesh scan_axes(arena *a, const char *at, const char *end) {
  device_mesh mesh = {.text = arena_string(a, at, (size_t)(end - at))};
  for (bool is_in_ids = false; at < end && *at != '{';) {
    char *next = (char *)at + 1;
    if (*at == '"') {
      while (next < end && *next != '"') next += *next == '\\' ? 2 : 1;
      if (next++ >= end) break;
      PUSH(a, mesh.axes, (mesh_axis){.name = arena_string(a, at, (size_t)(next - at))});
    } else if (isdigit((unsigned char)at[*at == '-'])) {
      int64_t number = strtoll(at, &next, 10);
      mesh_axis *last = mesh.axes.count ? &mesh.axes.at[mesh.axes.count - 1] : NULL;
      if (is_in_ids) PUSH(a, mesh.device_ids, number);
      if (!is_in_ids && last && last->number_count < 2)
        last->numbers[last->number_count++] = number;
    } else if (is_in_ids && *at == ']') {
      break;
    }
    is_in_ids |= !strncmp(at, "device_ids", strlen("device_ids"));
    at = next;
  }
  return mesh;
}

mesh_axes read_mesh_axes(arena *a, const char *at, const char *end) {
  return scan_axes(a, at, end).axes;
}

device_mesh read_mesh(arena *a, const char *at, const char *end) {
  device_mesh mesh = scan_axes(a, at, end);
  int64_t total = 1;
  for (int i = mesh.axes.count - 1; i >= 0; i--) {
    mesh_axis *x = &mesh.axes.at[i];
    x->size = x->numbers[0];
    x->stride = total;
    if (x->size < 1 || x->size > LARGEST_MESH / total) return mesh;
    total *= x->size;
  }
  if (mesh.device_ids.count ? mesh.device_ids.count >= total : mesh.axes.count) mesh.size = total;
  return mesh;
}

device_mesh module_mesh(arena *a, const hilo_module *module, const char *reference) {
  const char *name = arena_string(a, reference + 1, strcspn(reference + 1, ", >"));
  const char *head = arena_printf(a, "sdy.mesh @%s", name);
  const char *generic_name = arena_printf(a, "sym_name = \"%s\"", name);
  for (int i = 0; i < module->declarations.count; i++) {
    const char *line = module->declarations.at[i], *mesh = strstr(line, "<[");
    bool is_named = strstr(line, "#sdy.mesh<")
                        ? strstr(line, generic_name) != NULL
                        : !strncmp(line, head, strlen(head)) && strchr(" =", line[strlen(head)]);
    if (mesh && is_named) return read_mesh(a, mesh, mesh + strcspn(mesh, ">"));
  }
  return (device_mesh){0};
}

bool mesh_locate(const device_mesh *mesh, mesh_axis *wanted) {
  for (int i = 0; i < mesh->axes.count; i++) {
    const mesh_axis *x = &mesh->axes.at[i];
    if (strcmp(x->name, wanted->name) != 0) continue;
    int64_t major = wanted->number_count ? wanted->numbers[0] : 1;
    wanted->size = wanted->number_count ? wanted->numbers[1] : x->size;
    if (major < 1 || wanted->size < 1 || x->size % major || x->size / major % wanted->size)
      return false;
    wanted->stride = x->stride * (x->size / major / wanted->size);
    return true;
  }
  return false;
}
