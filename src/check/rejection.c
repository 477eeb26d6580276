#include "check/rejection.h"

#include <string.h>

#include "base/text.h"
#include "rewrite/functions.h"
#include "rewrite/rewrite.h"

static bool has_type(const ir_value *x, hilo_dtype dtype, int rank) {
  return type_is_concrete(x->type) && x->type->dtype == dtype && x->type->rank == rank;
}

static const ir_op *find_mark(const ir_function *function) {
  FOR_EACH_OP (op, function->body) {
    const ir_attr *messages = attrs_find(op->attrs, REJECTIONS);
    if (messages && messages->kind == ATTR_LIST && op->operand_count == 2 &&
        has_type(op->operands[0], HILO_I32, 0) && has_type(op->operands[1], HILO_F64, 1)) {
      return op;
    }
  }
  return NULL;
}

const hilo_module *build_rejection_program(arena *owner, const hilo_module *module) {
  ir_function function = *module_entry(module, NULL);
  const ir_op *mark = find_mark(&function);
  if (!mark) return NULL;
  ir_block body = *function.body;
  body.results = mark->operands;
  body.result_count = mark->operand_count;
  function.body = &body;
  function.result_attrs = NULL;
  hilo_module *program = module_new(owner, module);
  rewrite_function(program, &function, NULL, NULL);
  add_callees(program, module);
  return program;
}

const char *describe_rejection(arena *a, const hilo_module *module, hilo_tensor *const *results) {
  const ir_attr *messages = attrs_find(find_mark(module_entry(module, NULL))->attrs, REJECTIONS);
  int32_t which = *(const int32_t *)results[0]->data;
  if (which < 1 || which > messages->count || messages->items[which - 1].kind != ATTR_STRING) {
    return NULL;
  }
  const char *rest = messages->items[which - 1].string, *gap;
  const double *numbers = results[1]->data;
  text out = {.arena = a};
  for (int64_t i = 0; i < results[1]->count && (gap = strstr(rest, "{}")); i++, rest = gap + 2) {
    text_printf(&out, "%.*s%.10g", (int)(gap - rest), rest, numbers[i]);
  }
  text_put(&out, rest);
  return text_string(&out);
}
