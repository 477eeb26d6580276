#include "transform/collectives/sharding.h"

#include <inttypes.h>
#include <string.h>

#include "base/attempt.h"
#include "ir/mesh.h"

static void require(bool condition, const char *mark) {
  if (!condition) fail(HILO_UNSUPPORTED, "Hilo cannot spread an array as in `%.100s`", mark);
}

sharding sharding_whole(arena *a, int partitions, int rank) {
  sharding s = {partitions, dims_repeat(1, rank), NEW_ARRAY(a, int32_t, rank *partitions),
                NEW_ARRAY(a, int32_t, rank *partitions)};
  for (int i = 0; i < rank * partitions; i++) s.leader[i] = i % partitions;
  return s;
}

const char *mark_of(ir_attrs attrs, const char *name) {
  const ir_attr *mark = attrs_find(attrs, name);
  return mark && mark->kind == ATTR_OPAQUE ? mark->string : "";
}

static device_mesh find_mesh(arena *a, const hilo_module *module, const char *reference) {
  device_mesh mesh = module_mesh(a, module, reference);
  if (mesh.text) return mesh;
  fail(HILO_INVALID, "the module lacks sdy.mesh %.*s", (int)strcspn(reference, ", >"), reference);
}

// Cuts a dimension further, along the mesh's axis of this quoted name.
static void cut_along(sharding *s, int dimension, device_mesh mesh, const char *name) {
  mesh_axis axis = {.name = name};
  require(mesh.size == s->partitions && !mesh.device_ids.count && mesh_locate(&mesh, &axis) &&
              dims_product(s->parts) * axis.size <= mesh.size,
          mesh.text);
  int size = (int)axis.size, stride = (int)axis.stride;
  s->parts.at[dimension] *= size;
  for (int p = 0, i = dimension * s->partitions; p < s->partitions; p++, i++) {
    int coordinate = p / stride % size;
    s->index[i] = s->index[i] * size + coordinate;
    s->leader[i] -= coordinate * stride;
  }
}

sharding read_sharding(arena *a, const hilo_module *module, int partitions, int rank,
                       const char **at, const char *manual_axes) {
  const char *start = strchr(*at, '@');
  require(start, *at);
  const char *mark = arena_string(a, start, strcspn(start, ">"));
  *at = start + strlen(mark);
  require(!strstr(mark, "unreduced") && !strstr(mark, "\":("), mark);
  sharding s = sharding_whole(a, partitions, rank);
  text used = {.arena = a};
  int dimension = -1;
  for (const char *c = mark; *c && *c != ']'; c++) {
    dimension += *c == '{';
    if (*c != '"') continue;
    const char *end = strchr(c + 1, '"');
    require(end && dimension >= 0 && dimension < rank, mark);
    const char *axis = arena_string(a, c, (size_t)(end + 1 - c));
    require(!strstr(text_string(&used), axis), mark);
    text_put(&used, axis);
    if (!manual_axes || strstr(manual_axes, axis)) {
      cut_along(&s, dimension, find_mesh(a, module, mark), axis);
    }
    c = end;
  }
  return s;
}

int read_owner(arena *a, const hilo_module *module, int partitions, const char *mark) {
  const char *name = strchr(mark, '@');
  device_mesh mesh = name ? find_mesh(a, module, name) : (device_mesh){0};
  if (mesh.axes.count || !mesh.device_ids.count) return -1;
  int64_t owner = mesh.device_ids.at[0];
  require(owner >= 0 && owner < partitions, mesh.text);
  return (int)owner;
}

void sharding_adopt(sharding *s, int to, int64_t size, const sharding *other, int from) {
  int count = s->partitions;
  int64_t parts = other->parts.at[from];
  if (parts == 1 || s->parts.at[to] > 1 || size % parts) return;
  const int32_t *index = other->index + (ptrdiff_t)from * count;
  const int32_t *leader = other->leader + (ptrdiff_t)from * count;
  // A move along unrelated axes of the mesh leaves a partition's other parts as they are.
  for (int i = 0; i < s->parts.count * count; i++) {
    if (s->index[i] != s->index[i - i % count + leader[i % count]]) return;
  }
  s->parts.at[to] = parts;
  memcpy(s->index + (ptrdiff_t)to * count, index, (size_t)count * sizeof *index);
  memcpy(s->leader + (ptrdiff_t)to * count, leader, (size_t)count * sizeof *leader);
}

bool sharding_equal(const sharding *x, const sharding *y) {
  return dims_equal(x->parts, y->parts) &&
         !memcmp(x->index, y->index, (size_t)x->parts.count * x->partitions * sizeof *x->index);
}

static int64_t tile_of(const sharding *s, int partition) {
  int64_t tile = 0;
  for (int d = 0; d < s->parts.count; d++) {
    tile = tile * s->parts.at[d] + s->index[d * s->partitions + partition];
  }
  return tile;
}

void print_xla_sharding(text *out, const sharding *s) {
  int64_t tiles = dims_product(s->parts), copies = s->partitions / tiles;
  if (tiles == 1) {
    text_put(out, "{replicated}");
    return;
  }
  for (int d = 0; d < s->parts.count; d++) {
    text_printf(out, "%s%" PRId64, d ? "," : "{devices=[", s->parts.at[d]);
  }
  if (copies > 1) text_printf(out, ",%" PRId64, copies);
  const char *separator = "]";
  for (int64_t tile = 0; tile < tiles; tile++) {
    for (int p = 0; p < s->partitions; p++) {
      if (tile_of(s, p) != tile) continue;
      text_printf(out, "%s%d", separator, p);
      separator = ",";
    }
  }
  text_put(out, copies > 1 ? " last_tile_dim_replicate}" : "}");
}
