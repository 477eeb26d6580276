#include "support/programs.h"

#include <stdlib.h>
#include <string.h>

#include "base/handles.h"
#include "formats/file.h"

hilo_module *parse_program(arena *a, const char *source) {
  hilo_module *module = NULL;
  fail_if(hilo_module_parse("test.mlir", source, strlen(source), &module));
  arena_defer(a, release_module, module);
  return module;
}

const char *print_program(arena *a, const hilo_module *module) {
  char *printed = NULL;
  fail_if(hilo_module_print(module, &printed));
  arena_defer(a, free, printed);
  return printed;
}

char *read_program_text(arena *a, const char *path) {
  input_stream *in = input_open(a, path);
  char *source = NEW_ARRAY(a, char, in->left + 1);
  input_read(in, source, in->left);
  return source;
}

hilo_module *parse_with(arena *a, const char *source, const char *const *words) {
  text filled = {.arena = a};
  for (const char *mark; (mark = strchr(source, '$')); source = mark + 2)
    text_printf(&filled, "%.*s%s", (int)(mark - source), source, words[mark[1] - '0']);
  text_put(&filled, source);
  return parse_program(a, filled.data);
}
