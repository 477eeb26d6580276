// Rejecting a run. Two variables of @main hold which rejection came first, and its numbers.
#include <string.h>

#include "builder/scopes.h"
#include "check/rejection.h"

enum { MOST_NUMBERS = 8 };

static void declare_rejection(hilo_builder *b) {
  if (is_sealed_off(b)) {
    fail(HILO_INVALID, "it cannot stand in a callback other than a loop's or a branch's");
  }
  if (b->rejection) return;
  const ir_type *which = type_tensor(b->ir.arena, HILO_I32, NO_DIMS);
  const ir_type *numbers = type_tensor(b->ir.arena, HILO_F64, DIMS(MOST_NUMBERS));
  b->rejection = declare_filled(b, b->outermost, "the rejection", which, 0);
  b->rejection_numbers = declare_filled(b, b->outermost, "the rejection", numbers, 0);
}

static hilo_value rejected(hilo_builder *b, const op_request *r) {
  (void)r;
  declare_rejection(b);
  return hilo_not_equal(b, builder_wrap(b, read_variable(b, b->rejection)), hilo_integer(b, 0));
}

hilo_value hilo_rejected(hilo_builder *b) { return BUILD(b, rejected, 0); }

static void set_where(hilo_builder *b, hilo_value condition, variable *v, hilo_value x) {
  hilo_value old = builder_wrap(b, read_variable(b, v));
  write_variable(b, v, builder_unwrap(b, hilo_where(b, condition, x, old)));
}

static hilo_value gather_numbers(hilo_builder *b, const op_request *r) {
  hilo_value numbers[MOST_NUMBERS], zero = hilo_scalar(b, 0);
  for (size_t i = 0; i < MOST_NUMBERS; i++) {
    numbers[i] = i < r->argument_count ? hilo_convert(b, r->arguments[i], HILO_F64) : zero;
    if (builder_type(b, numbers[i])->rank) fail(HILO_INVALID, "number %zu is not a scalar", i);
  }
  return hilo_stack(b, numbers, MOST_NUMBERS, 0);
}

static hilo_value reject_if(hilo_builder *b, const op_request *r) {
  const char *message = r->details;
  if (!message) fail(HILO_INVALID, "the message is NULL");
  int count = (int)r->argument_count, gaps = 0;
  for (const char *at = message; (at = strstr(at, "{}")); at += 2) gaps++;
  if (gaps != count) fail(HILO_INVALID, "the message has %d {} for %d numbers", gaps, count);
  if (count > MOST_NUMBERS) fail(HILO_UNSUPPORTED, "it takes at most %d numbers", MOST_NUMBERS);
  require_kind(b, r->operands[0], KIND_BOOL, "booleans");

  const char *place = place_text(b->scratch, b->ir.location, b->site);
  const char *placed =
      arena_printf(b->ir.arena, "%s%s%s", place ? place : "", place ? ": " : "", message);
  PUSH(b->ir.arena, b->rejection_messages, attr_string(NULL, placed));
  hilo_value holds = hilo_any(b, r->operands[0], HILO_ALL_AXES);
  hilo_value is_first = hilo_and(b, holds, hilo_not(b, hilo_rejected(b)));
  set_where(b, is_first, b->rejection, hilo_integer(b, b->rejection_messages.count));
  if (count) set_where(b, is_first, b->rejection_numbers, gather_numbers(b, r));
  return holds;
}

void hilo_reject_if(hilo_builder *b, hilo_value condition, const char *message,
                    const hilo_value *numbers, size_t count) {
  BUILD_ANY_SIZE(b, reject_if, OPERANDS(condition), ARGUMENTS(numbers, count), .details = message);
}

void mark_rejections(hilo_builder *b) {
  if (!b->rejection_messages.count) return;
  ir_value *state[] = {read_variable(b, b->rejection), read_variable(b, b->rejection_numbers)};
  ir_attr messages = {REJECTIONS, ATTR_LIST, b->rejection_messages.count,
                      .items = b->rejection_messages.at};
  ir_append(&b->ir, &(ir_draft){.code = OP_OPTIMIZATION_BARRIER,
                                .operands = state,
                                .operand_count = COUNT_OF(state),
                                .attrs = ATTRS(messages)});
}
