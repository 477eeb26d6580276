// The pass `inline`: every call and composite is replaced by the body of its function, so the later
// passes see one function and need no analysis across calls.
//
//   func @twice(%a) { return add %a, %a }      ->   func @main(%x) {
//   func @main(%x) { return call @twice(%x) }         return add %x, %x }
//
// Inlining can grow a program exponentially, so the ops are counted first.
#include "rewrite/replace.h"
#include "rewrite/rewrite.h"
#include "transform/simplify/simplify.h"

typedef struct op_counter {
  arena *scratch;
  const hilo_module *module;
  table sizes;  // from a function's address to its number of ops, once inlined
} op_counter;

static int64_t count_ops(op_counter *c, const ir_block *block, int depth);

static int64_t count_callee(op_counter *c, const ir_function *callee, int depth) {
  int64_t *size = table_get(&c->sizes, callee);
  if (!size) {
    size = NEW(c->scratch, int64_t);
    *size = count_ops(c, callee->body, depth);
    table_put(c->scratch, &c->sizes, callee, size);
  }
  return *size;
}

static int64_t count_ops(op_counter *c, const ir_block *block, int depth) {
  int64_t count = 0;
  FOR_EACH_OP (op, block) {
    if (depth > MAX_NESTING) {
      fail_at(op->location, HILO_UNSUPPORTED, "calls and regions nest more than %d deep",
              MAX_NESTING);
    }
    const ir_function *callee = module_callee(c->module, op);
    count += 1 + (callee ? count_callee(c, callee, depth + 1) : 0);
    for (int r = 0; r < op->region_count; r++) count += count_ops(c, op->regions[r], depth + 1);
    if (count > MAX_INLINED_OPS) {
      fail_at(op->location, HILO_UNSUPPORTED,
              "with its calls inlined, the program has more than %d ops", MAX_INLINED_OPS);
    }
  }
  return count;
}

static bool inline_call(ir_builder *b, const ir_op *op, ir_value **out_results) {
  const ir_function *callee = module_callee(((const op_counter *)b->state)->module, op);
  return callee && replace_with(op, inline_block(b, callee->body, op->operands), out_results);
}

hilo_module *inline_calls(arena *owner, const hilo_module *module, const ir_function *entry) {
  op_counter c = {.scratch = owner, .module = module};
  count_ops(&c, entry->body, 0);
  hilo_module *inlined = module_new(owner, module);
  if (c.sizes.count) {
    rewrite_function(inlined, entry, inline_call, &c);
  } else {
    module_add_function(inlined, (ir_function *)entry);  // it calls nothing, and never changes
  }
  return inlined;
}
