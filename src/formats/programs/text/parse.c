// From text to a module.
#include "formats/programs/text/parse.h"

#include <string.h>

#include "formats/programs/text/parser.h"

static void refuse_binary(const ir_source *source) {
  size_t length = strlen(source->data);
  if (length < source->size) {
    fail(HILO_INVALID,
         "%s: this is binary data or UTF-16, not StableHLO text in UTF-8 or bytecode: byte %zu is "
         "zero",
         source->name, length);
  }
}

static parser begin_parser(arena *scratch, hilo_module *module, const ir_source *source,
                           int first_line) {
  enum { EXPANSION_FACTOR = 32, EXPANSION_BASE = 4 << 20 };
  parser p = {.source = source,
              .arena = &module->arena,
              .scratch = scratch,
              .temporary = arena_child(scratch),
              .module = module,
              .counted_to = source->data,
              .line = first_line,
              .expansion_left = EXPANSION_BASE + EXPANSION_FACTOR * source->size};
  scan_from(&p, source->data);
  return p;
}

static const ir_source *new_source(arena *a, const char *name, span all) {
  ir_source source = {arena_string(a, name, strlen(name)), all.start, all.length};
  return COPY_ARRAY(a, ir_source, &source, 1);
}

void parse_text(arena *scratch, hilo_module *module, const char *name, span all, int first_line) {
  size_t mark = strncmp(all.start, "\xEF\xBB\xBF", 3) ? 0 : 3;  // a byte order mark
  const ir_source *source =
      new_source(&module->arena, name, (span){all.start + mark, all.length - mark});
  refuse_binary(source);
  parser p = begin_parser(scratch, module, source, first_line);
  parse_file(&p);
}

hilo_module *parse_decoded(arena *scratch, const char *name, const char *decoded,
                           const span *constants, int constant_count) {
  hilo_module *module = module_new(scratch, NULL);
  size_t length = strlen(decoded);
  span all = {arena_string(&module->arena, decoded, length), length};
  parser p = begin_parser(scratch, module, new_source(&module->arena, name, all), 1);
  for (int i = 0; i < constant_count; i++) {
    PUSH(scratch, p.constants, (raw_constant){.data = constants[i]});
  }
  parse_file(&p);
  return module;
}

void parse_draft(arena *scratch, hilo_module *module, const char *attributes,
                 const char *result_types, ir_draft *draft) {
  ir_source *source = NEW(&module->arena, ir_source);
  source->name = draft->name;
  source->data = arena_printf(&module->arena, "{%s} : (%s)", attributes ? attributes : "",
                              result_types ? result_types : "");
  source->size = strlen(source->data);
  parser p = begin_parser(scratch, module, source, 1);
  attr_list attrs = {0};
  parse_dictionary(&p, draft->code, &attrs);
  draft->attrs = finish_attributes(&p, attrs, source->data);
  scan_expect(&p, ":");
  ir_types types = parse_result_types(&p);
  if (*p.at) scan_fail_expecting(&p, "the end");
  draft->result_types = types.count ? types.at : NULL;
  draft->result_count = types.count;
}
