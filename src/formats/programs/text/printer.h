// The printer's state, and what its files offer each other.
#ifndef HILO_FORMATS_PROGRAMS_TEXT_PRINTER_H
#define HILO_FORMATS_PROGRAMS_TEXT_PRINTER_H

#include "formats/programs/text/syntax.h"

typedef struct printer {
  arena *arena;
  text out;
  int indent;

  int *numbers;  // of the function's values, by id
  int next_argument, next_result;

  table origin_names;  // ir_origin * -> "#loc1"
  text aliases;        // their definitions
} printer;

// print_attribute.c

void print_string(text *out, const char *bytes, size_t length);
void print_hex(text *out, const uint8_t *bytes, size_t size);  // as a string that starts with 0x
void print_symbol(text *out, const char *name);
void print_float(text *out, hilo_dtype dtype, double value);

// `name` tells an enumerator's enumeration, where the attribute does not.
void print_attribute(text *out, const ir_attr *attr, const char *name);
void print_dictionary(text *out, ir_attrs attrs);

// Items alone, with commas between them.
void print_integers(text *out, const int64_t *items, int64_t count, bool as_booleans);

// `[[low, high], ...]`
void print_rows(text *out, const ir_attr *padding);

// print_dimensions.c

// The attributes of an op that are still to be written.
typedef struct pending {
  ir_opcode code;
  attr_list attrs;
  bool misfit;  // one is absent or of a kind that the pretty form cannot hold
} pending;

// The op's attributes to print, including those that MLIR requires and the IR may leave out.
pending pending_attributes(arena *a, const ir_op *op);

// Removes and returns an attribute. An absent one is all zeros, which reads as 0 or an empty list.
ir_attr pending_take(pending *rest, const char *name, attr_kind kind);

// Like pending_take(), but sets `misfit` if the attribute is absent.
ir_attr pending_need(pending *rest, const char *name, attr_kind kind);

void print_list(text *out, ir_attr list, bool as_booleans);  // `[1, 2]`
void print_keywords(text *out, pending *rest, const char *first_separator);
void print_convolution_layouts(text *out, pending *rest);

// Replaces the fields of the op's group, if it has one, with the attribute that holds them.
void gather_group(arena *a, pending *rest);

// Writes an opaque attribute without `prefix`.
void print_stripped_attribute(text *out, pending *rest, ir_attr attr, const char *prefix);

// Writes ` {...}` after `word`, unless nothing is left.
void print_pending(text *out, pending *rest, const char *word);

// print_op.c

void print_op(printer *p, const ir_op *op);

// print.c

void print_function(printer *p, const ir_function *function);
void print_newline(printer *p);
void print_values(printer *p, ir_value *const *values, int count);
void print_location(printer *p, const ir_location *location);

// Names a block's argument, and writes `%arg0: T {attributes} loc(...)`.
void print_argument(printer *p, const ir_value *argument, ir_attrs attrs);

// A block's ops and then its return, unless `return_name` is NULL, each on a new line; then `}`.
void print_body(printer *p, const ir_block *block, const char *return_name);

#endif
