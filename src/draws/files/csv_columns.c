// Gathering a table's columns into arrays: as the file declares them, or else by their names.
#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "draws/files/csv_layout.h"
#include "draws/files/files.h"

typedef struct gatherer {
  arena *arena;
  const csv_file *file;
  bool is_ours;
  bool *is_taken;  // for each column
  table stems;     // for each name that columns extend by indices, how many do
  array_list arrays;
} gatherer;

int64_t label_column(text *out_label, const char *name, dims shape, int64_t number) {
  dims strides = dims_strides(shape);
  int64_t element = 0;
  out_label->length = 0;
  text_put(out_label, name[strspn(name, " \t")] ? name : "_");  // a blank cell would be no column
  for (int d = 0; d < shape.count; number /= shape.at[d++]) {
    text_printf(out_label, ".%" PRId64, number % shape.at[d] + 1);
    element += number % shape.at[d] * strides.at[d];
  }
  return element;
}

static void add_scalar(gatherer *g, const char *name, int column, int row) {
  PUSH(g->arena, g->arrays,
       (array_columns){name, .columns = COPY_ARRAY(g->arena, int, &column, 1), .row = row});
}

// Declared arrays

// declaration := (size 'x')* type ' ' name, as in `2x3xf32 theta`. The name may be empty.
static array_columns parse_declaration(const gatherer *g, const char *declaration) {
  array_columns array = {0};
  const char *at = declaration;
  for (char *end = NULL; isdigit((unsigned char)*at); at = end + 1) {
    int64_t size = strtol(at, &end, 10);
    if (*end != 'x' || array.shape.count == HILO_MAX_RANK - 2) break;
    dims_push(&array.shape, size);
  }
  size_t length = strcspn(at, " ");
  array.dtype = dtype_named(arena_string(g->arena, at, length));
  if (!array.dtype) {
    fail(HILO_INVALID, "%s: the comment 'array = %.40s' is damaged", g->file->name, declaration);
  }
  array.name = at + length + (at[length] == ' ');
  return array;
}

// The columns that have one label, in order.
typedef struct label_columns {
  LIST(int) columns;
  int used;
} label_columns;

// Adds an empty list for a new label. Blanks do not count, since the reader of cells trims them.
static label_columns *columns_with_label(arena *a, table *labels, const char *label) {
  text key = {.arena = a};
  for (; *label; label++) text_append(&key, label, !isspace((unsigned char)*label));
  void **slot = table_slot(a, labels, text_string(&key), key.length);
  if (!*slot) *slot = NEW(a, label_columns);
  return *slot;
}

// Someone may have removed or renamed columns. The rest of such an array is found by name.
static void take_declared(gatherer *g, table *labels, array_columns array) {
  int64_t count = 0;
  hilo_shape shape = {array.dtype, array.shape.count, array.shape.at};
  fail_if(status_prefix(shape_count(shape, &count), "%s", g->file->name));
  if (count > g->file->header.count) return;
  int *columns = NEW_ARRAY(g->arena, int, count);
  text label = {.arena = g->arena};
  for (int64_t i = 0; i < count; i++) {
    int64_t element = label_column(&label, array.name, array.shape, i);
    label_columns *found = columns_with_label(g->arena, labels, label.data);
    if (found->used == found->columns.count) return;
    columns[element] = found->columns.at[found->used++];
  }
  for (int64_t i = 0; i < count; i++) g->is_taken[columns[i]] = true;
  array.columns = columns;
  PUSH(g->arena, g->arrays, array);
}

static void take_all_declared(gatherer *g) {
  const csv_file *file = g->file;
  table labels = {0};
  for (int i = 0; i < file->header.count; i++) {
    if (g->is_taken[i]) continue;
    label_columns *same = columns_with_label(g->arena, &labels, csv_text(file->header.cells[i]));
    PUSH(g->arena, same->columns, i);
  }
  for (int i = 0; i < file->comments.count; i++) {
    const char *declaration = note_value(g->arena, file->comments.at[i], "array");
    if (declaration) take_declared(g, &labels, parse_declaration(g, declaration));
  }
}

// Names in CmdStan's style

// Reads `.2.1` as the indices {1, 0}. False if `suffix` is anything else.
static bool parse_indices(const char *suffix, dims *out_indices) {
  *out_indices = NO_DIMS;
  for (char *end = NULL; *suffix; suffix = end) {
    if (*suffix != '.' || suffix[1] < '1' || suffix[1] > '9') return false;
    int64_t index = strtol(suffix + 1, &end, 10);
    if (index > INT32_MAX || out_indices->count == HILO_MAX_RANK - 2) return false;
    dims_push(out_indices, index - 1);
  }
  return true;
}

// A stem is the part of a name before its indices. Returns the length of the next longer candidate:
// for `a.1.b.2`, those are `a`, `a.1.b` and the whole name.
static size_t next_stem(const char *name, size_t length) {
  do length++;
  while (name[length] && (name[length] != '.' || !isdigit((unsigned char)name[length + 1])));
  return length;
}

static int *columns_with_stem(gatherer *g, const char *name, size_t length) {
  void **slot = table_slot(g->arena, &g->stems, name, length);
  if (!*slot) *slot = NEW(g->arena, int);
  return *slot;
}

// The columns of one stem are an array if they are neighbours and fill it, counting from 1. So
// `s.0 s.1` stay scalars. Hilo's own arrays also have the first index varying fastest.
static bool take_array(gatherer *g, int first, size_t stem) {
  char *const *names = g->file->header.cells + first;
  int count = *columns_with_stem(g, *names, stem);
  dims shape, index;
  if (count > g->file->header.count - first || strncmp(names[count - 1], *names, stem) != 0 ||
      !parse_indices(names[count - 1] + stem, &shape)) {
    return false;
  }
  int64_t size = 1;
  for (int d = 0; d < shape.count && size <= count; d++) size *= ++shape.at[d];
  if (size != count) return false;
  int *columns = memset(NEW_ARRAY(g->arena, int, count), -1, (size_t)count * sizeof(int));
  for (int i = 0; i < count; i++) {
    if (g->is_taken[first + i] || strncmp(names[i], *names, stem) != 0 ||
        !parse_indices(names[i] + stem, &index) || index.count != shape.count) {
      return false;
    }
    int64_t element = 0;
    for (int64_t d = 0, rest = i; d < shape.count; rest /= shape.at[d++]) {
      if (index.at[d] >= shape.at[d] || (g->is_ours && index.at[d] != rest % shape.at[d]))
        return false;
      element = element * shape.at[d] + index.at[d];
    }
    if (columns[element] >= 0) return false;
    columns[element] = first + i;
  }
  memset(g->is_taken + first, true, (size_t)count);
  const char *name = csv_text(arena_string(g->arena, *names, stem));
  PUSH(g->arena, g->arrays, (array_columns){name, HILO_NO_DTYPE, shape, .columns = columns});
  return true;
}

// Names from ArviZ 0

typedef LIST(const char *) item_list;

// The items of a Python tuple of strings and numbers, without their quotes. None if it is not one.
static item_list parse_tuple(arena *a, const char *at) {
  item_list items = {0};
  if (strncmp(at, "('", 2) != 0) return items;
  for (at++;; at += 2) {
    bool is_quoted = *at == '\'' || *at == '"';
    const char *end = is_quoted ? strchr(at + 1, *at) : strpbrk(at, ",)");
    if (!end) return (item_list){0};
    PUSH(a, items, arena_string(a, at + is_quoted, (size_t)(end - at - is_quoted)));
    at = end + is_quoted;
    if (!strcmp(at, ")")) return items;
    if (strncmp(at, ", ", 2) != 0) return (item_list){0};
  }
}

// to_dataframe() heads a column ('posterior', 'theta[1]', 'label'), with the group only if there
// are several, and without the index or the labels if asked. NULL for a column of no use here.
static const char *name_of_tuple(arena *a, item_list items, bool has_groups) {
  if (has_groups && items.count == 2 && !strcmp(items.at[0], "sample_stats")) {
    return known_statistic(items.at[1]);
  }
  if (has_groups && (items.count < 2 || strcmp(items.at[0], "posterior") != 0)) return NULL;
  text name = {.arena = a};
  text_put(&name, items.at[has_groups]);
  int first_label = has_groups + 1;
  for (int i = first_label; !strchr(items.at[has_groups], '[') && i < items.count; i++) {
    text_printf(&name, "%s%s%s", i == first_label ? "[" : ",", items.at[i],
                i == items.count - 1 ? "]" : "");
  }
  return text_string(&name);
}

static void take_by_name(gatherer *g, int column, bool has_groups) {
  const char *name = g->file->header.cells[column];
  item_list items = g->is_ours ? (item_list){0} : parse_tuple(g->arena, name);
  if (items.count) {
    name = name_of_tuple(g->arena, items, has_groups);
    if (name) add_scalar(g, name, column, 0);
    return;
  }
  for (size_t stem = next_stem(name, 0); name[stem]; stem = next_stem(name, stem)) {
    if (take_array(g, column, stem)) return;
  }
  add_scalar(g, csv_text(name), column, 0);
}

static void take_all_by_name(gatherer *g) {
  const csv_row *header = &g->file->header;
  bool has_groups = false;
  for (int i = 0; i < header->count; i++) {
    const char *name = header->cells[i];
    g->is_taken[i] |= !*name;
    if (!strcmp(name, ".log_weight") && !g->is_ours) {
      fail(HILO_UNSUPPORTED, "%s: these draws have weights; resample them first", g->file->name);
    }
    has_groups |= after_prefix(name, "('posterior', ") != NULL;
    for (size_t stem = 0; name[stem];) ++*columns_with_stem(g, name, stem = next_stem(name, stem));
  }
  for (int i = 0; i < header->count; i++) {
    if (!g->is_taken[i]) take_by_name(g, i, has_groups);
  }
}

array_list find_arrays(arena *a, const csv_file *file, const chain_rows *rows, bool is_ours) {
  gatherer g = {a, file, is_ours,
                .is_taken = COPY_ARRAY(a, bool, rows->is_index, file->header.count)};
  if (rows->name_column >= 0) {
    for (int k = 0; k < rows->rows_per_draw; k++) {
      add_scalar(&g, csv_cell(file, rows->rows[k], rows->name_column), rows->value_column, k);
    }
    return g.arrays;
  }
  if (is_ours) take_all_declared(&g);
  take_all_by_name(&g);
  return g.arrays;
}
