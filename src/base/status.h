// Making statuses inside the library. None of these fails: with no memory for a message, they
// return a static out-of-memory status.
#ifndef HILO_BASE_STATUS_H
#define HILO_BASE_STATUS_H

#include <stdarg.h>

#include "hilo/status.h"

#define PRINTF_LIKE(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))

#define RETURN_IF_ERROR(call)      \
  do {                             \
    hilo_status *status_ = (call); \
    if (status_) return status_;   \
  } while (0)

hilo_status *status_new(hilo_code code, const char *format, ...) PRINTF_LIKE(2)
    __attribute__((returns_nonnull));
hilo_status *status_new_v(hilo_code code, const char *format, va_list arguments);
hilo_status *status_out_of_memory(void) __attribute__((returns_nonnull));

// Consumes `status` and returns it with "PREFIX: " before its message. NULL stays NULL.
hilo_status *status_prefix(hilo_status *status, const char *format, ...) PRINTF_LIKE(2);

hilo_status *status_copy(const hilo_status *status);

#endif
