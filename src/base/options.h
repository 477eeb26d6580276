// Checking what users pass to public functions.
#ifndef HILO_BASE_OPTIONS_H
#define HILO_BASE_OPTIONS_H

#include <stddef.h>

#include "base/status.h"

// Copies a user's options, which may be NULL, older or newer, over a zeroed struct of `size` bytes.
hilo_status *read_options(const void *given, void *out_options, size_t size);

// Copies as much of `value` as the user's struct, which starts with its size, has room for.
void write_sized(void *out, const void *value, size_t size);

// A status for a required argument that is NULL.
#define REQUIRE_ARGUMENT(name)                                                         \
  do {                                                                                 \
    if (!(name)) return status_new(HILO_INVALID, "%s: `%s` is NULL", __func__, #name); \
  } while (0)

// A user's option, or else the environment's value; NULL if that is unset or empty.
const char *option_or_variable(const char *option, const char *variable);

#endif
