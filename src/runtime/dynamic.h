// Executables of dynamic programs. One holds its module, and the static executables that its latest
// calls needed. It never runs itself.
#ifndef HILO_RUNTIME_DYNAMIC_H
#define HILO_RUNTIME_DYNAMIC_H

#include "ir/ir.h"
#include "runtime/executable.h"

// Makes a new executable a dynamic one. It may fail().
void make_dynamic(hilo_executable *executable, const hilo_module *module, const ir_function *entry,
                  hilo_compile_options options);

// The executable that runs these arguments, which have been checked; for a static one, itself. The
// caller releases it. Buffers that give sizes are waited for.
hilo_status *executable_for_tensors(hilo_executable *executable, hilo_tensor *const *arguments,
                                    hilo_executable **out_static);
hilo_status *executable_for_buffers(hilo_executable *executable, hilo_buffer *const *arguments,
                                    hilo_executable **out_static);

// An error for a dynamic executable, which cannot do this; NULL for a static one.
hilo_status *require_static(const hilo_executable *executable, const char *action);

#endif
