// Where an op came from, and errors that point there.
#ifndef HILO_IR_LOCATION_H
#define HILO_IR_LOCATION_H

#include "base/attempt.h"

// The text that a module was read from.
typedef struct ir_source {
  const char *name, *data;
  size_t size;
} ir_source;

// A `loc(...)` annotation: the place in the program that was exported. Nodes may be shared.
typedef struct ir_origin {
  enum { ORIGIN_UNKNOWN, ORIGIN_FILE, ORIGIN_NAME, ORIGIN_CALL_SITE, ORIGIN_FUSED } kind;
  const char *text;  // the file; the name; a fused location's metadata as written, or NULL
  int line, column, end_line, end_column;  // 0 where not given
  int child_count;                         // a name has at most one; a call site, callee and caller
  const struct ir_origin *const *children;
} ir_origin;

typedef struct ir_location {
  const ir_source *source;  // NULL if the op was not read from text
  size_t offset;
  int line;
  const ir_origin *origin;  // or NULL
} ir_location;

// An ORIGIN_FILE as "FILE:LINE:COLUMN", without a column of 0.
const char *origin_text(arena *a, const ir_origin *file);

// Consumes `status`, and returns it as "FILE:LINE:COLUMN: message", with the line and a caret.
// With no source, it names the origin if that is a place in a file, and else stays as it is.
hilo_status *status_at(const ir_location *location, hilo_status *status);

_Noreturn void fail_at(const ir_location *location, hilo_code code, const char *format, ...)
    PRINTF_LIKE(3);

// The innermost place in `location` that is not in an installed Python package; or NULL.
const ir_origin *user_frame(const ir_location *location);

// The prefix of a message about an op: "model.py:12: " for that frame; else "line 7: " for the
// program's own text; else "".
const char *location_prefix(arena *a, const ir_location *location);

#endif
