// Choosing a file's format, and draws as .npz archives.
#include "draws/files/files.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/release.h"
#include "draws/draws.h"
#include "draws/files/join.h"
#include "draws/files/notes.h"
#include "formats/arrays/arrays.h"
#include "formats/encoding.h"
#include "ir/dtype.h"
#include "ir/tensor.h"

// In a .npz, the version and the warnings go in the archive's comment, and partial draws are marked
// by an array shaped like a statistic. So every member is an array (chain, draw, ...).
static const char kVersion[] = "hilo_draws", kPartial[] = "partial__";

static void add_member(zip_writer *writer, const char *name, const hilo_tensor *array) {
  if (!npz_key_is_valid(writer->directory.arena, name)) {
    fail(HILO_INVALID, "%s: NumPy could not read an array named '%s'", writer->out->name, name);
  }
  npz_add(writer, name, array);
}

static const char *archive_comment(arena *a, const hilo_draws *draws) {
  text comment = {.arena = a};
  note_put(&comment, kVersion, arena_printf(a, "%d", DRAWS_FORMAT));
  const char *warning = NULL;
  for (size_t i = 0; (warning = hilo_draws_warning(draws, i)); i++) {
    text_put(&comment, "\n");
    note_put(&comment, WARNING_KEY, warning);
  }
  if (comment.length <= UINT16_MAX) return comment.data;
  return arena_printf(a, "%.*s...", UINT16_MAX - 3, comment.data);
}

static void write_npz(arena *a, output_file *out, const hilo_draws *draws) {
  zip_writer writer = {.out = out, .directory.arena = a, .comment = archive_comment(a, draws)};
  for (size_t i = 0; i < hilo_draws_count(draws); i++) {
    add_member(&writer, hilo_draws_name(draws, i), hilo_draws_array(draws, i));
  }
  if (hilo_draws_partial(draws)) {
    hilo_tensor *mark =
        arena_tensor(a, (hilo_shape){HILO_BOOL, 2, hilo_draws_array(draws, 0)->shape.dims});
    memset(mark->data, 1, (size_t)mark->count);
    add_member(&writer, kPartial, mark);
  }
  zip_finish(&writer);
}

void read_warning(arena *a, const char *note, draws_in_file *found) {
  const char *warning = note_value(a, note, WARNING_KEY);
  if (warning) PUSH(a, found->warnings, warning);
}

const char *describe_text(arena *a, const char *name) {
  return arena_printf(a, "'%s' holds no real numbers, and is left out.", name);
}

static _Noreturn void refuse_format(const input_stream *in) {
  fail(HILO_INVALID, "%s: draws are read from .npz, .csv and .nc files", in->name);
}

static draws_in_file read_npz(arena *a, input_stream *in) {
  zip_archive archive = zip_open(a, in);
  const char *comment = archive.comment;
  draws_in_file found = {0};
  for (char *rest = arena_string(a, comment, strlen(comment)); rest;) {
    const char *note = strsep(&rest, "\n"), *version = note_value(a, note, kVersion);
    if (version) found.version = strtol(version, NULL, 10);
    read_warning(a, note, &found);
  }
  for (int i = 0; i < archive.members.count; i++) {
    const zip_member *member = &archive.members.at[i];
    if (!has_extension(member->name, ".npy")) refuse_format(in);
    const char *name = arena_string(a, member->name, strlen(member->name) - strlen(".npy"));
    if (!strcmp(name, kPartial)) {
      found.partial = true;
      continue;
    }
    PUSH(a, found.names, name);
    PUSH(a, found.arrays, npz_read(a, &archive, i, HILO_F64, NULL));
  }
  return found;
}

// The first bytes tell the format. A netCDF file is HDF5, or else one of the classic formats.
static draws_in_file read_any_format(arena *a, input_stream *in) {
  char start[16] = "";
  ssize_t size = pread(fileno(in->file), start, sizeof start - 1, 0);
  if (size < 0) fail(HILO_FAILED, "cannot read %s: %m", in->name);
  if (!size) fail(HILO_INVALID, "%s: the file is empty", in->name);
  bool is_text = strlen(start) == (size_t)size || is_utf16(start, (size_t)size);
  if (!is_text && *start == ZIP_FIRST_BYTE) return read_npz(a, in);
  if (!strncmp(start, "\x89HDF", 4) || (!is_text && !strncmp(start, "CDF", 3))) {
    return draws_read_netcdf(a, in);
  }
  if (!is_text || *start == '{') refuse_format(in);
  refuse_lfs_pointer(in);
  if (fseek(in->file, 0, SEEK_SET)) fail(HILO_FAILED, "cannot read %s: %m", in->name);
  return draws_read_csv(a, in);
}

static void check_type_fits(const output_file *out, const char *name, hilo_dtype dtype) {
  bool is_for_reals = has_extension(out->name, ".csv") || has_extension(out->name, ".nc");
  if (!is_for_reals || !dtype || !dtype_is(dtype, KIND_COMPLEX)) return;
  fail(HILO_UNSUPPORTED, "%s: '%s' is complex, and needs a .npz file", out->name, name);
}

void draws_check_format(const output_file *out, const hilo_signature *model) {
  if (has_extension(out->name, ".nc")) netcdf_prepare();
  const hilo_parameter *value = NULL;
  for (size_t i = 1; (value = hilo_signature_result(model, i)); i++) {
    check_type_fits(out, value->name ? value->name : value->type, value->shape.dtype);
  }
}

void draws_write(arena *scratch, output_file *out, const hilo_draws *draws) {
  for (size_t i = 0; i < hilo_draws_count(draws); i++) {
    check_type_fits(out, hilo_draws_name(draws, i), hilo_draws_array(draws, i)->shape.dtype);
  }
  if (has_extension(out->name, ".csv")) {
    draws_write_csv(scratch, out, draws);
  } else if (has_extension(out->name, ".nc")) {
    draws_write_netcdf(scratch, out, draws);
  } else {
    write_npz(scratch, out, draws);
  }
  output_commit(out);
}

hilo_draws *draws_from_file(arena *a, const draws_in_file *found, const char *name) {
  hilo_draws *draws = NULL;
  hilo_status *status = hilo_draws_create(found->names.at, found->arrays.at,
                                          (size_t)found->names.count, found->partial, &draws);
  fail_if(status_prefix(status, "%s", name));
  arena_defer(a, release_draws, draws);
  for (int i = 0; i < found->warnings.count; i++) draws_add_warning(draws, found->warnings.at[i]);
  return draws;
}

// `a` holds the draws.
static hilo_draws *read_draws(arena *a, const char *path) {
  arena *reading = arena_child(a);
  draws_in_file found = read_any_format(reading, input_open_seekable(reading, path));
  if (found.version > DRAWS_FORMAT) {
    fail(HILO_UNSUPPORTED, "%s: these draws are in format %ld, which needs a newer Hilo", path,
         found.version);
  }
  if (!found.names.count) {
    text causes = {.arena = reading};
    for (int i = 0; i < found.warnings.count; i++)
      text_printf(&causes, "\n%s", found.warnings.at[i]);
    fail(HILO_INVALID, "%s holds no draws of any parameter%s", path, text_string(&causes));
  }
  hilo_draws *draws = draws_from_file(a, &found, path);
  arena_clear(reading);
  return draws;
}

typedef struct loading {
  const char *const *paths;
  size_t count;
  hilo_draws **out_draws;
} loading;

static void load(arena *a, void *state) {
  const loading *l = state;
  if (!l->count) fail(HILO_INVALID, "no file of draws is named");
  hilo_draws **files = NEW_ARRAY(a, hilo_draws *, l->count);
  for (size_t i = 0; i < l->count; i++) files[i] = read_draws(a, l->paths[i]);
  *l->out_draws =
      hilo_draws_retain(l->count == 1 ? files[0] : draws_join(a, files, l->paths, l->count));
}

hilo_status *hilo_draws_load(const char *const *paths, size_t count, hilo_draws **out_draws) {
  *out_draws = NULL;
  return attempt(load, &(loading){.paths = paths, .count = count, .out_draws = out_draws});
}

typedef struct draws_saving {
  const hilo_draws *draws;
  const char *path;
} draws_saving;

static void save(arena *a, void *state) {
  const draws_saving *s = state;
  if (!s->draws || !s->path) fail(HILO_INVALID, "the draws to save, or their path, are NULL");
  draws_write(a, output_prepare(a, s->path), s->draws);
}

hilo_status *hilo_draws_save(const hilo_draws *draws, const char *path) {
  return attempt(save, &(draws_saving){draws, path});
}
