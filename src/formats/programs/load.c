#include "formats/programs/load.h"

#include <stdio.h>
#include <string.h>

#include "formats/encoding.h"
#include "formats/programs/bytecode/bytecode.h"

typedef struct load_call {
  const char *name;
  const char *data;  // NULL to read the file `name`
  size_t size;
  int first_line;
  hilo_module **out_module;
} load_call;

// A pipe has no size, and is read until it ends or shows that it is not a program.
static span read_file(arena *scratch, arena *a, const char *path) {
  const input_stream *in = input_open(scratch, path);
  FILE *file = in->file;
  span read = {"", 0};
  for (size_t room = (in->left == UNKNOWN_SIZE ? 0 : in->left) + 4096;; room *= 2) {
    char *data = memcpy(NEW_ARRAY(a, char, room + 1), read.start, read.length);
    read = (span){data, read.length + fread(data + read.length, 1, room - read.length, file)};
    if (ferror(file)) fail(HILO_FAILED, "cannot read %s: %m", path);
    if (read.length < room) return read;
    if (strlen(data) < room && !is_bytecode(read) && !is_jax_export(read) &&
        !is_utf16(data, read.length))
      return read;
  }
}

// A module keeps its text, so a file is read straight into one.
static void read_module(arena *scratch, void *state) {
  const load_call *r = state;
  hilo_module *module = module_new(scratch, NULL);
  span all = r->data ? (span){r->data, r->size} : read_file(scratch, &module->arena, r->name);
  if (is_bytecode(all)) {
    module = read_bytecode(scratch, r->name, all, "");
  } else if (is_jax_export(all)) {
    module = read_jax_export(scratch, r->name, all);
  } else {
    if (is_utf16(all.start, all.length)) {
      text decoded = decode_utf16(&module->arena, r->name, all.start, all.length);
      all = (span){decoded.data, decoded.length};
    } else if (r->data) {
      all.start = arena_string(&module->arena, all.start, all.length);
    }
    parse_text(scratch, module, r->name, all, r->first_line);
  }
  *r->out_module = hilo_module_retain(module);
}

hilo_status *module_parse_section(const char *name, const void *data, size_t size, int first_line,
                                  hilo_module **out_module) {
  *out_module = NULL;
  if (!data && size) return status_new(HILO_INVALID, "the program's text is NULL");
  load_call r = {name ? name : "<text>", data ? data : "", size, first_line, out_module};
  return attempt(read_module, &r);
}

hilo_status *hilo_module_parse(const char *name, const void *data, size_t size,
                               hilo_module **out_module) {
  return module_parse_section(name, data, size, 1, out_module);
}

hilo_status *hilo_module_load(const char *path, hilo_module **out_module) {
  *out_module = NULL;
  if (!path) return status_new(HILO_INVALID, "the program's path is NULL");
  return attempt(read_module, &(load_call){path, NULL, 0, 1, out_module});
}
