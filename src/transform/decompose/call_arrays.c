// Making a custom call take and give row-major arrays alone. Both replacements note what they did:
// see ir/custom_call.h.
#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "ir/append/emit.h"
#include "ir/custom_call.h"
#include "rewrite/flatten.h"
#include "transform/decompose/decompose.h"

enum { OPERANDS, RESULTS };

static const char *const kLayouts[] = {"operand_layouts", "result_layouts"};

static int count_on(const ir_op *call, int side) {
  return side == OPERANDS ? call->operand_count : call->result_count;
}

static const ir_type *type_on(const ir_op *call, int side, int index) {
  return (side == OPERANDS ? call->operands : call->results)[index]->type;
}

// NULL if the call gives none.
static const ir_attr *layouts_on(const ir_op *call, int side) {
  const ir_attr *layouts = attrs_find(call->attrs, kLayouts[side]);
  return layouts && layouts->kind == ATTR_LIST && layouts->count ? layouts : NULL;
}

typedef struct token_search {
  int64_t position;  // among the members of all tuples
  LIST(int64_t) found;
} token_search;

static void find_tokens(arena *a, const ir_type *type, token_search *s) {
  if (type->kind == TYPE_TOKEN) PUSH(a, s->found, s->position);
  if (type->kind != TYPE_TUPLE) s->position++;
  for (int i = 0; i < type->member_count; i++) find_tokens(a, type->members[i], s);
}

// Notes the tokens of one side, and drops their layouts.
static ir_attrs note_tokens(arena *a, const ir_op *call, int side) {
  token_search s = {0};
  for (int i = 0; i < count_on(call, side); i++) find_tokens(a, type_on(call, side, i), &s);
  if (!s.found.count) return call->attrs;
  ir_attrs attrs = attrs_with(
      a, call->attrs, (ir_attr){kTokenNotes[side], ATTR_INTS, s.found.count, .ints = s.found.at});
  const ir_attr *layouts = layouts_on(call, side);
  if (!layouts) return attrs;
  LIST(ir_attr) kept = {0};
  for (int i = 0, token = 0; i < layouts->count; i++) {
    if (token < s.found.count && s.found.at[token] == i) {
      token++;
    } else {
      PUSH(a, kept, layouts->items[i]);
    }
  }
  return attrs_with(a, attrs, (ir_attr){kLayouts[side], ATTR_LIST, kept.count, .items = kept.at});
}

void pass_members(ir_builder *b, const ir_op *call, ir_value **out_results) {
  ir_op noted = *call;
  noted.attrs = note_tokens(b->arena, &noted, OPERANDS);
  noted.attrs = note_tokens(b->arena, &noted, RESULTS);
  if (attrs_find(noted.attrs, kTokenNotes[RESULTS])) {  // which would otherwise be dead code
    noted.attrs = attrs_with(b->arena, noted.attrs, attr_bool("has_side_effect", true));
  }
  pass_tuple_members(b, &noted, out_results);
}

// An array's axes from major to minor. Its layout lists them the other way round, as in
// `dense<[1, 0]> : tensor<2xindex>`.
static dims axes_in_memory(const ir_op *call, int side, int index) {
  const ir_attr *layouts = layouts_on(call, side);
  int rank = type_on(call, side, index)->rank;
  if (!layouts || rank < 2) return dims_range(0, rank);
  bool is_valid =
      layouts->count == count_on(call, side) && layouts->items[index].kind == ATTR_OPAQUE;
  const char *at = is_valid ? layouts->items[index].string : "";
  dims axes = NO_DIMS;
  for (char *end = NULL; isdigit((unsigned char)*(at += strcspn(at, "0123456789>"))); at = end) {
    long axis = strtol(at, &end, 10);
    is_valid &= axis < rank && dims_find(axes, axis) < 0;
    if (is_valid) axes = dims_join(DIMS(axis), axes);
  }
  if (!is_valid || axes.count != rank) {
    fail_at(call->location, HILO_INVALID,
            "the %s of custom call @%s must list each array's axes, once each", kLayouts[side],
            call_target(call));
  }
  return axes;
}

bool has_other_layouts(const ir_op *call) {
  for (int side = OPERANDS; side <= RESULTS; side++) {
    for (int i = 0; i < count_on(call, side); i++) {
      dims axes = axes_in_memory(call, side, i);
      if (!dims_equal(axes, dims_range(0, axes.count))) return true;
    }
  }
  return false;
}

static ir_attrs note_transpositions(arena *a, const ir_op *call, int side, ir_attrs attrs) {
  int count = count_on(call, side);
  ir_attr *each = NEW_ARRAY(a, ir_attr, count);
  for (int i = 0; i < count; i++) each[i] = attr_dims(a, NULL, axes_in_memory(call, side, i));
  return attrs_with(a, attrs_without(a, attrs, kLayouts[side]),
                    (ir_attr){kTranspositionNotes[side], ATTR_LIST, count, .items = each});
}

void transpose_to_layouts(ir_builder *b, const ir_op *call, ir_value **out_results) {
  arena *a = b->arena;
  ir_value **operands = NEW_ARRAY(a, ir_value *, call->operand_count);
  for (int i = 0; i < call->operand_count; i++) {
    operands[i] = emit_transpose(b, call->operands[i], axes_in_memory(call, OPERANDS, i));
  }
  const ir_type **types = ir_types_of(a, call->results, call->result_count);
  for (int i = 0; i < call->result_count; i++) {
    dims shape = dims_take(type_dims(types[i]), axes_in_memory(call, RESULTS, i));
    types[i] = type_with_shape(a, types[i], shape);
  }
  ir_draft draft = ir_draft_of(a, call);
  draft.operands = operands;
  draft.result_types = types;
  draft.attrs = note_transpositions(a, call, OPERANDS, draft.attrs);
  draft.attrs = note_transpositions(a, call, RESULTS, draft.attrs);
  ir_value **results = ir_append(b, &draft);
  for (int i = 0; i < call->result_count; i++) {
    out_results[i] = emit_transpose(b, results[i], dims_inverse(axes_in_memory(call, RESULTS, i)));
  }
}
