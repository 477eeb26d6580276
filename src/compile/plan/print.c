// The plan as text. The first line of each step is also its label in a profile.
//
// Values have the names that they have in `hilo print --after lower`. Indented below a step are
// its row blocks, and for each stage what it reads, what is inlined into it and what it writes:
//
//   line 7 (f.py:3): reduce over 1024x512, divide over 1024x512
//     1024 rows, 16 in each task; 128 bytes of scratch
//     reduce over 1024x512
//       reads %arg0 in argument 0
//       inlines %1 abs
//       writes %2 in scratch[0:64]
//     ...
#include <inttypes.h>
#include <string.h>

#include "compile/plan/plan.h"
#include "formats/programs/text/printer.h"

// The innermost place in the exporting program that a location names, or NULL.
static const ir_origin *file_of(const ir_origin *origin) {
  while (origin && origin->kind != ORIGIN_FILE)
    origin = origin->child_count ? origin->children[0] : NULL;
  return origin;
}

static const char *short_name(const ir_op *op) { return strchr(op->name, '.') + 1; }

static void describe_stage(text *out, const step *s) {
  for (int i = s->sinks.count - 1; i >= 0; i--)
    text_printf(out, "%s ", short_name(s->sinks.at[i].op));
  text_put(out, "over ");
  for (int d = 0; d < s->domain.count; d++)
    text_printf(out, "%s%" PRId64, d ? "x" : "", s->domain.at[d]);
  if (!s->domain.count) text_put(out, "1");
}

const char *describe_step(arena *a, const step *s) {
  text out = {.arena = a};
  const ir_location *location = s->op ? s->op->location : s->block->block->return_location;
  const ir_origin *file = location ? file_of(location->origin) : NULL;
  if (location && location->source) text_printf(&out, "line %d", location->line);
  if (file) text_printf(&out, " (%s:%d)", file->text, file->line);
  if (out.length) text_put(&out, ": ");
  if (s->group) {
    for (int i = 0; i < s->group->stages.count; i++) {
      if (i) text_put(&out, ", ");
      describe_stage(&out, s->group->stages.at[i]);
    }
  } else if (s->kind == STEP_REGISTERS) {
    text_put(&out, "small tensors in registers");
  } else if (!s->op) {
    text_put(&out, "copies of results");
  } else {
    text_put(&out, short_name(s->op));
    if (s->kind == STEP_MATMUL)
      text_printf(&out, " to %s", type_string(a, s->op->results[0]->type));
  }
  if (s->op && s->copies.count) text_put(&out, ", after a copy");
  return out.data;
}

typedef struct plan_printer {
  printer text;  // knows the values' names
  const plan *plan;
  const step **inlined_in;  // by value id: the latest step that listed the value
  int items;                // on the current line
} plan_printer;

static void begin_line(plan_printer *p, const char *words) {
  print_newline(&p->text);
  text_put(&p->text.out, words);
}

// The first item of a list begins a line with the `verb`.
static void begin_item(plan_printer *p, const char *verb) {
  if (!p->items++) {
    begin_line(p, verb);
  } else if (p->items % 8 == 1) {
    text_put(&p->text.out, ",");
    begin_line(p, " ");
  } else {
    text_put(&p->text.out, ",");
  }
  text_put(&p->text.out, " ");
}

static void print_name(plan_printer *p, const ir_value *value) {
  print_values(&p->text, (ir_value *const *)&value, 1);
}

static void print_buffer(text *out, const char *before, buffer *b) {
  static const char *const kNames[] = {[BUFFER_WORKSPACE] = "workspace",
                                       [BUFFER_SCRATCH] = "scratch",
                                       [BUFFER_ARGUMENT] = "argument",
                                       [BUFFER_RESULT] = "result",
                                       [BUFFER_CONSTANT] = "constant"};
  b = buffer_root(b);
  text_printf(out, "%s%s", before, kNames[b->kind]);
  if (b->kind == BUFFER_WORKSPACE || b->kind == BUFFER_SCRATCH) {
    text_printf(out, "[%" PRId64 ":%" PRId64 "]", b->position, b->position + b->bytes);
  } else {
    text_printf(out, " %" PRId64, b->position);
  }
}

// Continues the list `verb` with each value and where it is kept.
static void print_places(plan_printer *p, const char *verb, const ir_value *const *values,
                         int count) {
  for (int i = 0; i < count; i++) {
    const value_plan *v = plan_of(p->plan, without_aliases(p->plan, values[i]));
    begin_item(p, verb);
    print_name(p, values[i]);
    if (v->place == PLACE_REGISTERS) text_put(&p->text.out, " in registers");
    if (v->buffer)
      print_buffer(&p->text.out, v->place == PLACE_REGISTERS ? " and " : " in ", v->buffer);
  }
}

// Lists the inline values that `s` computes for the sake of `value`, each after its operands.
static void print_inlined(plan_printer *p, const step *s, const ir_value *value) {
  if (plan_of(p->plan, value)->place != PLACE_INLINE || !value->op || p->inlined_in[value->id] == s)
    return;
  p->inlined_in[value->id] = s;
  for (int k = 0; k < value->op->operand_count; k++) print_inlined(p, s, value->op->operands[k]);
  begin_item(p, "inlines");
  print_name(p, value);
  text_printf(&p->text.out, " %s", short_name(value->op));
}

static void print_transfers(plan_printer *p, const transfers *list, const char *verb,
                            const char *between) {
  for (int i = 0; i < list->count; i++) {
    begin_line(p, verb);
    print_buffer(&p->text.out, " ", list->at[i].from);
    print_buffer(&p->text.out, between, list->at[i].to);
    if (list->at[i].may_coincide) text_put(&p->text.out, ", unless it was donated");
  }
}

static void print_work(plan_printer *p, const step *s) {
  print_transfers(p, &s->copies, "copies", " to ");
  p->items = 0;
  print_places(p, "reads", s->inputs.at, s->inputs.count);
  p->items = 0;
  const ir_block *block = s->block->block;
  for (int i = 0; !s->op && i < block->result_count; i++) print_inlined(p, s, block->results[i]);
  for (int k = 0; s->op && s->kind != STEP_STAGE && k < s->op->operand_count; k++)
    print_inlined(p, s, s->op->operands[k]);
  for (const sink *k = s->sinks.at; k && k < s->sinks.at + s->sinks.count; k++) {
    if (k->box) print_inlined(p, s, k->box->source);
    for (int i = 0; !k->box && i < k->op->operand_count; i++)
      print_inlined(p, s, k->op->operands[i]);
  }
  p->items = 0;
  for (int i = s->sinks.count - 1; i >= (s->op && !s->sinks.count ? -1 : 0); i--) {
    const ir_op *op = i < 0 ? s->op : s->sinks.at[i].op;
    print_places(p, "writes", (const ir_value *const *)op->results, op->result_count);
  }
}

static void print_group(plan_printer *p, const fusion_group *g) {
  if (g->outlined) {
    begin_line(p, "");
    text_printf(&p->text.out, "%" PRId64 " rows, %" PRId64 " in each task", g->rows, g->block);
    if (g->scratch_bytes)
      text_printf(&p->text.out, "; %" PRId64 " bytes of scratch", g->scratch_bytes);
  }
  bool has_several = g->stages.count > 1;
  for (int i = 0; i < g->stages.count; i++) {
    if (has_several) {
      begin_line(p, "");
      describe_stage(&p->text.out, g->stages.at[i]);
    }
    p->text.indent += has_several;
    print_work(p, g->stages.at[i]);
    p->text.indent -= has_several;
  }
}

static void print_steps(plan_printer *p, const block_plan *block) {
  p->text.indent++;
  p->items = 0;
  if (block->owner) {
    print_places(p, "takes", (const ir_value *const *)block->block->arguments,
                 block->block->argument_count);
  }
  for (int i = 0; i < block->steps.count; i++) {
    const step *s = block->steps.at[i];
    if (s->group && s->group->stages.at[0] != s) continue;
    begin_line(p, s->op || s->copies.count ? describe_step(p->plan->arena, s) : "return");
    p->text.indent++;
    if (s->group) {
      print_group(p, s->group);
    } else {
      print_work(p, s);
    }
    for (int r = 0; s->regions && r < s->op->region_count; r++) {
      const char *branch = arena_printf(p->plan->arena, "branch %d:", r);
      begin_line(p, s->kind == STEP_CASE ? branch : r ? "body:" : "condition:");
      print_steps(p, s->regions[r]);
    }
    p->text.indent--;
  }
  print_transfers(p, &block->swaps, "swaps", " with ");
  p->text.indent--;
}

const char *print_plan(const plan *planned) {
  arena *a = planned->arena;
  const ir_function *function = planned->function;
  plan_printer p = {{.arena = a, .out = {.arena = a}, .aliases = {.arena = a}},
                    planned,
                    .inlined_in = NEW_ARRAY(a, const step *, function->value_count)};
  print_function(&p.text, function);  // only to name the values
  text *out = &p.text.out;
  *out = (text){.arena = a};
  text_printf(out, "@%s, with %" PRId64 " bytes of workspace", function->name,
              planned->workspace_bytes);
  print_steps(&p, planned->body);
  for (int i = 0; i < planned->aliases.count; i++) {
    text_printf(out, "\nresult %d may take the memory of argument %d",
                planned->aliases.at[i].result, planned->aliases.at[i].argument);
  }
  text_put(out, "\n");
  return out->data;
}
