// Writing StableHLO text.
#ifndef HILO_FORMATS_PROGRAMS_TEXT_PRINT_H
#define HILO_FORMATS_PROGRAMS_TEXT_PRINT_H

#include "ir/ir.h"

// The module's ops exactly as they are. The caller frees the text with free().
char *module_to_text(arena *scratch, const hilo_module *module);

#endif
