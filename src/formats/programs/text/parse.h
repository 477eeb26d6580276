// Reading StableHLO text.
#ifndef HILO_FORMATS_PROGRAMS_TEXT_PARSE_H
#define HILO_FORMATS_PROGRAMS_TEXT_PARSE_H

#include "ir/append/builder.h"

// Some bytes, such as a piece of the source.
typedef struct span {
  const char *start;
  size_t length;
} span;

bool span_is(span s, const char *word);

// Fills an empty module. Its arena holds `all`, which is followed by a zero.
void parse_text(arena *scratch, hilo_module *module, const char *name, span all, int first_line);

// Reads text that was decoded from bytecode, in which `dense<@0>` has the bytes of `constants[0]`.
// `scratch` holds the module, which has copies of both.
hilo_module *parse_decoded(arena *scratch, const char *name, const char *decoded,
                           const span *constants, int constant_count);

// Gives a draft the attributes that would stand between braces in its generic form, and the result
// types of a list. Either text may be NULL. What is read goes in the module's arena.
void parse_draft(arena *scratch, hilo_module *module, const char *attributes,
                 const char *result_types, ir_draft *draft);

#endif
