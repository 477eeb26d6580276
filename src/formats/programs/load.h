// Reading a program in any of its formats.
#ifndef HILO_FORMATS_PROGRAMS_LOAD_H
#define HILO_FORMATS_PROGRAMS_LOAD_H

#include "hilo/module.h"

// As hilo_module_parse(), for a part of the file `name` that starts on its line `first_line`,
// counted from 1.
hilo_status *module_parse_section(const char *name, const void *data, size_t size, int first_line,
                                  hilo_module **out_module);

#endif
