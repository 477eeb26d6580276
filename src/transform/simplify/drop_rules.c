// A program that is only run needs none of its custom rules, so they may hold any op.
//
//   func.func private @relu(%x) {             func.func private @relu(%x) {
//     %y = call @primal(%x)                     %y = call @primal(%x)
//     %unused = call @rule(%x, %y, %x)   =>     return %y
//     return %y                               }
//   }
#include "ir/composites.h"
#include "rewrite/functions.h"
#include "rewrite/replace.h"
#include "rewrite/rewrite.h"
#include "transform/simplify/simplify.h"

static bool skip_call(ir_builder *b, const ir_op *op, ir_value **out_results) {
  // Nothing uses its results.
  return table_get(b->state, b->original) && replace_with(op, op->results, out_results);
}

const hilo_module *drop_rules(arena *owner, const hilo_module *module, const ir_function *entry) {
  table calls = {0};  // the calls of rules
  for (op_walk w = {.module = module}; walk_next(&w);) {
    if (!is_composite_named(w.op, CUSTOM_JVP) && !is_composite_named(w.op, CUSTOM_VJP)) continue;
    const ir_op *call = find_rule_call(module_callee(module, w.op)->body);
    if (call) table_put(owner, &calls, call, call);
  }
  if (!calls.count) return module;
  hilo_module *plain = rewrite_module(owner, module, skip_call, &calls);
  return keep_needed(owner, plain, module_find_function(plain, entry->name), entry->name);
}
