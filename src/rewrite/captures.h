// The values that a region uses from outside, and outlining: making a function of a region.
#ifndef HILO_REWRITE_CAPTURES_H
#define HILO_REWRITE_CAPTURES_H

#include "ir/append/builder.h"

// Calls `visit` on each list of values that the block uses, at any depth.
typedef void use_visitor(void *state, ir_value **values, int count);
void visit_uses(const ir_block *block, use_visitor *visit, void *state);

// The values that the regions use from outside, once each.
value_list captured_by(arena *a, ir_block *const *regions, int count);

// Those of an op's regions, and then its operands.
value_list inputs_of(arena *a, const ir_op *op);

// Adds a private function that does the work of a region. It takes the region's arguments and then
// `passed`. Any other value from outside must be a constant, and is copied in.
ir_function *outline_into(hilo_module *module, arena *scratch, const ir_block *region,
                          const char *name, value_list passed);

// A module that `owner` holds, with one public function that does the work of a region. It takes
// the region's arguments and then `*out_captured`, the values from outside that are not constants.
// It borrows from the builder's module, which must outlive it.
hilo_module *outline_region(arena *owner, const ir_builder *b, const ir_block *region,
                            const char *name, value_list *out_captured);

#endif
