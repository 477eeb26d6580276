// Choosing and naming the functions of a module.
#ifndef HILO_REWRITE_FUNCTIONS_H
#define HILO_REWRITE_FUNCTIONS_H

#include "ir/ir.h"

// A name that no function of the module has.
const char *unused_name(hilo_module *module, const char *stem);

// A derived module with the same functions, or all but one, to which more may be added.
hilo_module *module_without(arena *owner, const hilo_module *module, const ir_function *function);
hilo_module *module_to_extend(arena *owner, const hilo_module *module);

// A derived module with only `entry`, as a public function called `name`, and those that it needs.
hilo_module *keep_needed(arena *owner, const hilo_module *module, const ir_function *entry,
                         const char *name);

// Adds `function`, unless the module has one of its name, and the functions of `source` that it
// names, directly or not.
void add_with_callees(hilo_module *module, const hilo_module *source, ir_function *function);

// Adds, as private functions, those of `source` that the module's last function needs.
void add_callees(hilo_module *module, const hilo_module *source);

#endif
