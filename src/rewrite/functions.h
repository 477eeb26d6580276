// Choosing and naming the functions of a module.
#ifndef HILO_REWRITE_FUNCTIONS_H
#define HILO_REWRITE_FUNCTIONS_H

#include "ir/ir.h"

// A name that no function of the module has.
const char *unused_name(hilo_module *module, const char *stem);

// A derived module with the same functions, to which more may be added.
hilo_module *module_to_extend(arena *owner, const hilo_module *module);

// A derived module with only `entry`, as a public function called `name`, and those that it needs.
hilo_module *keep_needed(arena *owner, const hilo_module *module, const ir_function *entry,
                         const char *name);

// Adds the functions of `source` that the block calls, directly or not, as private ones.
void add_callees(hilo_module *module, const hilo_module *source, const ir_block *block);

#endif
