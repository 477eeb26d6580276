// From text to a module.
#include "formats/programs/text/parse.h"

#include <string.h>

#include "formats/programs/text/parser.h"

// The module's arena holds `all`, which is followed by a zero.
static parser begin_parser(arena *scratch, hilo_module *module, const char *name, span all,
                           int first_line) {
  enum { EXPANSION_FACTOR = 32, EXPANSION_BASE = 4 << 20 };
  ir_source *source = NEW(&module->arena, ir_source);
  *source = (ir_source){arena_string(&module->arena, name, strlen(name)), all.start, all.length};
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

void parse_text(arena *scratch, hilo_module *module, const char *name, span all, int first_line) {
  size_t mark = strncmp(all.start, "\xEF\xBB\xBF", 3) ? 0 : 3;  // a byte order mark
  all = (span){all.start + mark, all.length - mark};
  if (strlen(all.start) < all.length) {
    fail(HILO_INVALID,
         "%s: this is binary data or UTF-16, not StableHLO text in UTF-8 or bytecode: byte %zu is "
         "zero",
         name, strlen(all.start));
  }
  parser p = begin_parser(scratch, module, name, all, first_line);
  parse_file(&p);
}

hilo_module *parse_decoded(arena *scratch, const char *name, const char *decoded,
                           const span *constants, int constant_count) {
  hilo_module *module = module_new(scratch, NULL);
  size_t length = strlen(decoded);
  span all = {arena_string(&module->arena, decoded, length), length};
  parser p = begin_parser(scratch, module, name, all, 1);
  for (int i = 0; i < constant_count; i++) {
    PUSH(scratch, p.constants, (raw_constant){.data = constants[i]});
  }
  parse_file(&p);
  return module;
}

void parse_draft(arena *scratch, hilo_module *module, const char *attributes,
                 const char *result_types, ir_draft *draft) {
  const char *all = arena_printf(&module->arena, "{%s} : (%s)", attributes ? attributes : "",
                                 result_types ? result_types : "");
  parser p = begin_parser(scratch, module, draft->name, (span){all, strlen(all)}, 1);
  attr_list attrs = {0};
  parse_dictionary(&p, draft->code, &attrs);
  draft->attrs = finish_attributes(&p, attrs, all);
  scan_expect(&p, ":");
  ir_types types = parse_result_types(&p);
  if (*p.at) scan_fail_expecting(&p, "the end");
  draft->result_types = types.count ? types.at : NULL;
  draft->result_count = types.count;
}
