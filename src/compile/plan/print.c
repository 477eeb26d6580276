// The plan as text. The first line of each step is also its label in a profile.
//
// Values have the names that they have in `hilo print --after lower`. Indented below a step are
// its row blocks, and for each stage what it reads, what is inlined into it and what it writes:
//
//   line 3: reduce over 1024x512, subtract over 1024x512
//     1024 rows, 8 in each task; 128 bytes of scratch
//     reduce over 1024x512
//       reads %arg0 in argument 0
//       writes %1 in scratch[0:32]
//     subtract over 1024x512
//       reads %arg0 in argument 0, %1 in scratch[0:32]
//       inlines %2 broadcast_in_dim
//       writes %3 in result 0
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
  if (file) text_printf(&out, out.length ? " (%s:%d)" : "%s:%d", file->text, file->line);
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
  const step **listed_for;  // by value id: the latest step for which the value was listed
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
  } else if (p->items % 5 == 1) {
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

static void print_place(plan_printer *p, const char *verb, const ir_value *value) {
  const value_plan *v = plan_of(p->plan, without_aliases(p->plan, value));
  bool in_registers = v->place == PLACE_REGISTERS;
  begin_item(p, verb);
  print_name(p, value);
  if (in_registers) text_put(&p->text.out, " in registers");
  if (v->buffer) print_buffer(&p->text.out, in_registers ? " and " : " in ", v->buffer);
}

static void print_results(plan_printer *p, const ir_op *op) {
  for (int i = 0; i < op->result_count; i++) print_place(p, "writes", op->results[i]);
}

static void print_op_item(plan_printer *p, const char *verb, const ir_value *value) {
  begin_item(p, verb);
  print_name(p, value);
  text_printf(&p->text.out, " %s", short_name(value->op));
}

static bool is_new(plan_printer *p, const step *s, const ir_value *value) {
  const step *latest = p->listed_for[value->id];
  p->listed_for[value->id] = s;
  return latest != s;
}

// Lists those of the values that `s` computes inline, each after its operands, but no constants.
static void print_inlined(plan_printer *p, const step *s, const char *verb, ir_value *const *values,
                          int count) {
  for (int i = 0; i < count; i++) {
    const ir_value *x = values[i];
    if (plan_of(p->plan, x)->place != PLACE_INLINE || value_constant(x) || !is_new(p, s, x))
      continue;
    print_inlined(p, s, verb, x->op->operands, x->op->operand_count);
    print_op_item(p, verb, x);
  }
}

static void print_pairs(plan_printer *p, const buffer_pairs *list, const char *verb,
                        const char *between) {
  for (int i = 0; i < list->count; i++) {
    begin_line(p, verb);
    print_buffer(&p->text.out, " ", list->at[i].from);
    print_buffer(&p->text.out, between, list->at[i].to);
    if (list->at[i].may_coincide) text_put(&p->text.out, ", unless it was donated");
  }
}

static void print_work(plan_printer *p, const step *s) {
  print_pairs(p, &s->copies, "copies", " to ");
  p->items = 0;
  for (int i = s->inputs.count - 1; i >= 0; i--) {
    const ir_value *input = s->inputs.at[i];
    if (plan_of(p->plan, input)->step != s && is_new(p, s, input)) print_place(p, "reads", input);
  }
  p->items = 0;
  const ir_block *block = s->block->block;
  if (!s->op) print_inlined(p, s, "inlines", block->results, block->result_count);
  if (s->op && !s->group) print_inlined(p, s, "inlines", s->op->operands, s->op->operand_count);
  for (int i = s->sinks.count - 1; i >= 0; i--) {
    const sink *k = &s->sinks.at[i];
    ir_value *const *sources = k->box ? (ir_value *const *)&k->box->source : k->op->operands;
    print_inlined(p, s, "inlines", sources, k->box ? 1 : k->op->operand_count);
  }
  p->items = 0;
  if (s->op && !s->sinks.count) print_results(p, s->op);
  for (int i = s->sinks.count - 1; i >= 0; i--) print_results(p, s->sinks.at[i].op);
}

// Consecutive steps in registers show as one, as they do in a profile. Returns how many there are.
static int print_registers(plan_printer *p, step *const *steps) {
  int count = p->items = 0;
  for (; steps[count]->kind == STEP_REGISTERS; count++) {
    const ir_op *op = steps[count]->op;
    print_inlined(p, steps[0], "computes", op->operands, op->operand_count);
    print_op_item(p, "computes", op->results[0]);
  }
  return count;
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
  for (int i = 0; block->owner && i < block->block->argument_count; i++)
    print_place(p, "takes", block->block->arguments[i]);
  for (int i = 0; i < block->steps.count; i++) {
    const step *s = block->steps.at[i];
    if (s->group && s->group->stages.at[0] != s) continue;
    begin_line(p, s->op || s->copies.count ? describe_step(p->plan->arena, s) : "return");
    p->text.indent++;
    if (s->group) {
      print_group(p, s->group);
    } else if (s->op && s->kind == STEP_REGISTERS) {
      i += print_registers(p, &block->steps.at[i]) - 1;
    } else {
      print_work(p, s);
    }
    for (int r = 0; r < s->region_count; r++) {
      const char *branch = arena_printf(p->plan->arena, "branch %d:", r);
      begin_line(p, s->kind == STEP_CASE ? branch : r ? "body:" : "condition:");
      print_steps(p, s->regions[r]);
    }
    p->text.indent--;
  }
  print_pairs(p, &block->swaps, "swaps", " with ");
  p->text.indent--;
}

const char *print_plan(const plan *planned) {
  arena *a = planned->arena;
  const ir_function *function = planned->function;
  plan_printer p = {{.arena = a, .out = {.arena = a}, .aliases = {.arena = a}},
                    planned,
                    .listed_for = NEW_ARRAY(a, const step *, function->value_count)};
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
