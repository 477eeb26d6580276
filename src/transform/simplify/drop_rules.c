// A program that is only run needs none of its custom rules, so they may hold any op.
//
//   func.func private @relu(%x) {             func.func private @relu(%x) {
//     %y = call @primal(%x)                     %y = call @primal(%x)
//     %unused = call @rule(%x, %y, %x)   =>     return %y
//     return %y                               }
//   }
#include "ir/composites.h"
#include "rewrite/functions.h"
#include "rewrite/rewrite.h"
#include "transform/simplify/simplify.h"

// `calls` leads from the address of a decomposition to the call of its rule.
static void find_rule_calls(arena *a, const hilo_module *module, const ir_block *block,
                            table *calls) {
  FOR_EACH_OP (op, block) {
    for (int r = 0; r < op->region_count; r++) find_rule_calls(a, module, op->regions[r], calls);
    if (!is_composite_named(op, CUSTOM_JVP) && !is_composite_named(op, CUSTOM_VJP)) continue;
    const ir_function *decomposition = module_callee(module, op);
    const ir_op *call = find_rule_call(decomposition->body);
    if (call) *table_slot(a, calls, (const void *)&decomposition, sizeof(void *)) = (void *)call;
  }
}

static bool skip_call(ir_builder *b, const ir_op *op, ir_value **out_results) {
  if (b->original != b->state) return false;
  for (int i = 0; i < op->result_count; i++) out_results[i] = op->results[i];  // nothing uses them
  return true;
}

const hilo_module *drop_rules(arena *owner, const hilo_module *module, const ir_function *entry) {
  table calls = {0};
  for (int i = 0; i < module->functions.count; i++) {
    find_rule_calls(owner, module, module->functions.at[i]->body, &calls);
  }
  if (!calls.count) return module;
  hilo_module *plain = module_new(owner, module);
  for (int i = 0; i < module->functions.count; i++) {
    ir_function *function = module->functions.at[i];
    void *call = table_find(&calls, (const void *)&function, sizeof(void *));
    if (call) {
      rewrite_function(plain, function, skip_call, call);
    } else {
      module_add_function(plain, function);
    }
  }
  return keep_needed(owner, plain, module_find_function(plain, entry->name), entry->name);
}
