// Whether Hilo's own devices can run a function.
#include "base/integers.h"
#include "ir/rules/rule.h"

enum { VISITING = -1 };

typedef struct nesting_check {
  arena *scratch;
  const hilo_module *module;
  table heights;  // from a function's address to how deep its calls and regions nest, or VISITING
} nesting_check;

static void check_type(nesting_check *s, const ir_location *location, const ir_type *t) {
  if (type_is_concrete(t) || t->kind == TYPE_TOKEN) return;
  if (t->kind != TYPE_TUPLE) {
    const char *reason = t->dtype                 ? "its shape is dynamic"
                         : t->kind == TYPE_TENSOR ? "its element type is not supported"
                                                  : "it is not a ranked tensor";
    fail_at(location, HILO_UNSUPPORTED, "cannot compute with %s: %s", type_string(s->scratch, t),
            reason);
  }
  for (int i = 0; i < t->member_count; i++) check_type(s, location, t->members[i]);
}

static void check_values(nesting_check *s, ir_value *const *values, int count) {
  for (int i = 0; i < count; i++) check_type(s, values[i]->location, values[i]->type);
}

static void check_supported(nesting_check *s, const ir_op *op) {
  if (opcode_is(op->code, NOT_RUN)) {
    fail_at(op->location, HILO_UNSUPPORTED, "the op %s is not supported", op->name);
  }
  check_op_runs(s->scratch, op);
  check_values(s, op->results, op->result_count);
  bool has_literal = op->code == OP_CONSTANT || op->code == OP_CHLO_CONSTANT ||
                     op->code == OP_EXPECT_EQ_CONST || op->code == OP_EXPECT_ALMOST_EQ_CONST;
  if (has_literal && attrs_find(op->attrs, "value")->kind != ATTR_TENSOR) {
    fail_at(op->location, HILO_UNSUPPORTED, "the data of this %s is missing or cannot be read",
            op->name);
  }
}

static void check_depth(const ir_op *op, int64_t depth) {
  if (depth <= MAX_NESTING) return;
  fail_at(op->location, HILO_UNSUPPORTED, "calls and regions nest more than %d deep", MAX_NESTING);
}

static int64_t survey_block(nesting_check *s, const ir_block *block, int depth);

static int64_t survey_callee(nesting_check *s, const ir_op *call, const ir_function *callee,
                             int depth) {
  void **slot = table_slot(s->scratch, &s->heights, (const void *)&callee, sizeof(void *));
  int64_t *height = *slot;
  if (!height) {
    *slot = height = NEW(s->scratch, int64_t);
    *height = VISITING;
    *height = survey_block(s, callee->body, depth);
  }
  if (*height == VISITING) {
    fail_at(call->location, HILO_UNSUPPORTED, "@%s calls itself, and recursion is not supported",
            callee->name);
  }
  return *height;
}

// Returns how deep calls and regions nest inside the block, which itself lies `depth` deep.
static int64_t survey_block(nesting_check *s, const ir_block *block, int depth) {
  check_values(s, block->arguments, block->argument_count);
  int64_t height = 0;
  FOR_EACH_OP (op, block) {
    check_supported(s, op);
    const ir_function *callee = module_callee(s->module, op);
    if (!callee && !op->region_count) continue;
    check_depth(op, depth + 1);
    if (callee) height = max_i64(height, 1 + survey_callee(s, op, callee, depth + 1));
    for (int r = 0; r < op->region_count; r++) {
      height = max_i64(height, 1 + survey_block(s, op->regions[r], depth + 1));
    }
    check_depth(op, depth + height);
  }
  return height;
}

void check_runnable(arena *scratch, const hilo_module *module, const ir_function *entry) {
  survey_block(&(nesting_check){.scratch = scratch, .module = module}, entry->body, 0);
}
