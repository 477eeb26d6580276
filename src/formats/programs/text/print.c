// Writing modules, functions, blocks and locations.
#include <string.h>

#include "formats/programs/text/print.h"
#include "formats/programs/text/printer.h"

void print_newline(printer *p) { text_printf(&p->out, "\n%*s", 2 * p->indent, ""); }

void print_values(printer *p, ir_value *const *values, int count) {
  for (int i = 0; i < count; i++) {
    const ir_value *value = values[i];
    text_printf(&p->out, "%s%%%s%d", i ? ", " : "", value->op ? "" : "arg", p->numbers[value->id]);
    if (value->op && value->op->result_count > 1) text_printf(&p->out, "#%d", value->index);
  }
}

static const char *origin_name(printer *p, const ir_origin *origin);

static void print_origin(printer *p, text *out, const ir_origin *origin) {
  const char **children = NEW_ARRAY(p->arena, const char *, origin->child_count);
  for (int i = 0; i < origin->child_count; i++) children[i] = origin_name(p, origin->children[i]);
  switch (origin->kind) {
    case ORIGIN_UNKNOWN: text_put(out, "unknown"); break;
    case ORIGIN_FILE:
      print_string(out, origin->text, strlen(origin->text));
      text_printf(out, ":%d:%d", origin->line, origin->column);
      if (origin->end_line) {
        text_printf(out, " to %d:%d", origin->end_line, origin->end_column);
      } else if (origin->end_column) {
        text_printf(out, " to :%d", origin->end_column);
      }
      break;
    case ORIGIN_NAME:
      print_string(out, origin->text, strlen(origin->text));
      if (origin->child_count) text_printf(out, "(%s)", children[0]);
      break;
    case ORIGIN_CALL_SITE: text_printf(out, "callsite(%s at %s)", children[0], children[1]); break;
    case ORIGIN_FUSED:
      text_put(out, "fused");
      if (origin->text) text_printf(out, "<%s>", origin->text);
      text_put(out, "[");
      for (int i = 0; i < origin->child_count; i++) {
        text_printf(out, "%s%s", i ? ", " : "", children[i]);
      }
      text_put(out, "]");
      break;
  }
}

// The alias of an origin, which is defined when it is first asked for, after those it mentions.
static const char *origin_name(printer *p, const ir_origin *origin) {
  const char *name = table_get(&p->origin_names, origin);
  if (name) return name;
  text definition = {.arena = p->arena};
  print_origin(p, &definition, origin);
  name = arena_printf(p->arena, "#loc%zu", p->origin_names.count);
  text_printf(&p->aliases, "%s = loc(%s)\n", name, definition.data);
  table_put(p->arena, &p->origin_names, origin, name);
  return name;
}

void print_location(printer *p, const ir_location *location) {
  const ir_origin *origin = location ? location->origin : NULL;
  if (origin && origin->kind != ORIGIN_UNKNOWN) {
    text_printf(&p->out, " loc(%s)", origin_name(p, origin));
  }
}

static void print_any_dictionary(text *out, const char *before, ir_attrs attrs) {
  if (!attrs.count) return;
  text_put(out, before);
  print_dictionary(out, attrs);
}

// An argument's name is written in place, where a reader looks for it.
void print_argument(printer *p, const ir_value *argument, ir_attrs attrs) {
  text *out = &p->out;
  p->numbers[argument->id] = p->next_argument++;
  text_printf(out, "%%arg%d: ", p->numbers[argument->id]);
  type_print(out, argument->type);
  print_any_dictionary(out, " ", attrs);
  const ir_origin *origin = argument->location ? argument->location->origin : NULL;
  if (origin && origin->kind == ORIGIN_NAME && !origin->child_count && !argument->block->parent) {
    text_put(out, " loc(");
    print_origin(p, out, origin);
    text_put(out, ")");
  } else {
    print_location(p, argument->location);
  }
}

void print_body(printer *p, const ir_block *block, const char *return_name) {
  text *out = &p->out;
  p->indent++;
  FOR_EACH_OP (op, block) {
    print_newline(p);
    print_op(p, op);
  }
  if (return_name) {
    print_newline(p);
    text_put(out, return_name);
    if (block->result_count) {
      text_put(out, " ");
      print_values(p, block->results, block->result_count);
      text_put(out, " : ");
      print_types(out, types_of(p->arena, block->results, block->result_count));
    }
    print_location(p, block->return_location);
  }
  p->indent--;
  print_newline(p);
  text_put(out, "}");
}

static ir_attrs attrs_at(const ir_attrs *each, int index) {
  return each ? each[index] : (ir_attrs){0};
}

static void print_function_results(text *out, const ir_function *function) {
  const ir_block *body = function->body;
  if (!body->result_count) return;
  bool bare = body->result_count == 1 && body->results[0]->type->kind != TYPE_OPAQUE &&
              !attrs_at(function->result_attrs, 0).count;
  text_put(out, bare ? " -> " : " -> (");
  for (int i = 0; i < body->result_count; i++) {
    if (i) text_put(out, ", ");
    type_print(out, body->results[i]->type);
    print_any_dictionary(out, " ", attrs_at(function->result_attrs, i));
  }
  if (!bare) text_put(out, ")");
}

void print_function(printer *p, const ir_function *function) {
  text *out = &p->out;
  const ir_block *body = function->body;
  p->numbers = NEW_ARRAY(p->arena, int, function->value_count);
  p->next_argument = p->next_result = 0;
  text_put(out, function->is_public ? "func.func public " : "func.func private ");
  print_symbol(out, function->name);
  text_put(out, "(");
  for (int i = 0; i < body->argument_count; i++) {
    if (i) text_put(out, ", ");
    print_argument(p, body->arguments[i], attrs_at(function->argument_attrs, i));
  }
  text_put(out, ")");
  print_function_results(out, function);
  print_any_dictionary(out, " attributes ", function->attrs);
  text_put(out, " {");
  print_body(p, body, "return");
  print_location(p, function->location);
}

char *module_to_text(arena *scratch, const hilo_module *module) {
  printer p = {
      .arena = scratch, .out = {.arena = scratch}, .aliases = {.arena = scratch}, .indent = 1};
  text *out = &p.out;
  text_put(out, module->name ? "module " : "module");
  if (module->name) print_symbol(out, module->name);
  print_any_dictionary(out, " attributes ", module->attrs);
  text_put(out, " {");
  for (int i = 0; i < module->declarations.count; i++) {
    print_newline(&p);
    text_put(out, module->declarations.at[i]);
  }
  for (int i = 0; i < module->functions.count; i++) {
    print_newline(&p);
    print_function(&p, module->functions.at[i]);
  }
  text_put(out, "\n}");
  print_location(&p, module->location);
  text_put(out, "\n");
  text_put(out, text_string(&p.aliases));
  if (module->metadata) {
    text_put(out, "{-#\n");
    text_put(out, module->metadata);
    text_put(out, "\n#-}\n");
  }
  return text_release(out);
}
