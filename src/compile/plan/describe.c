// Steps in words, for profiles.
#include <inttypes.h>
#include <string.h>

#include "compile/plan/plan.h"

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
