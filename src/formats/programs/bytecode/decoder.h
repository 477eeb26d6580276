// The decoder's state, and what its files offer each other. The container is described at
// https://mlir.llvm.org/docs/BytecodeFormat/.
#ifndef HILO_FORMATS_PROGRAMS_BYTECODE_DECODER_H
#define HILO_FORMATS_PROGRAMS_BYTECODE_DECODER_H

#include "formats/programs/bytecode/bytecode.h"
#include "formats/programs/text/printer.h"

// The versions of the container that changed it.
enum {
  WITH_DIALECT_VERSIONS = 1,
  WITH_REGION_SECTIONS = 2,
  WITH_USE_ORDERS = 3,
  WITH_OPTIONAL_LOCATIONS = 4,
  WITH_PROPERTIES = 5,
  NEWEST_CONTAINER = 6,
};

typedef struct decoder decoder;

// Bytes that are still to be read.
typedef struct cursor {
  decoder *decoder;
  const uint8_t *at, *end;
} cursor;

// An attribute or a type. All but its first three members are filled in when it is first used.
typedef struct entry {
  const char *dialect;
  cursor bytes;
  bool is_encoded;  // otherwise its bytes are its text

  const char *text;            // NULL for a tensor of data until entry_text() is asked
  const char *plain;           // the value alone, or the one that all items have; "" if it is empty
  const char *alias;           // of a location
  LIST(struct entry *) items;  // the attributes that it mentions
  const struct entry *type;    // the last type that it mentions
  int rank;                    // of a tensor type
  int64_t count;               // likewise; negative if unknown
  span data;                   // of a tensor
  int constant;                // its place among the decoder's, counted from 1; or 0
  const char *list;            // the items of a short vector of integers, or NULL
} entry;

typedef struct op_name {
  const char *full;  // as in text: "stablehlo.add" for "vhlo.add_v1"
  bool is_versioned, is_registered;
  const char *row;  // its properties, once it has been used: see properties.c
} op_name;

// A value that is in scope. It is `%number` in the text.
typedef struct slot {
  int number;
  const entry *type;  // NULL until it is defined
} slot;

typedef struct blob {
  const char *key;  // quoted
  span data;        // NULL if it was left out
} blob;

struct decoder {
  arena *arena;
  const char *name, *prefix;
  const uint8_t *start;
  uint64_t version;
  const char *stablehlo_version;  // of a portable artifact, or NULL
  const char *op;                 // the name of the op whose attributes or types are being read

  LIST(span) strings;
  LIST(const char *) dialects;
  LIST(op_name) op_names;
  LIST(entry) attributes, types;
  LIST(cursor) properties;
  LIST(blob) blobs;

  text out, trailer;  // the ops; and the locations and resources, which follow them
  size_t room;        // bytes of text still allowed, which stops decompression bombs
  int depth;          // of the entries that are open
  LIST(span) constants;
  LIST(slot) slots;
  int value_count;
};

// cursor.c

_Noreturn void cursor_fail(const cursor *c, const char *what);

// Says that Hilo does not know something of the current op.
_Noreturn void decoder_refuse(const decoder *d, const char *format, ...) PRINTF_LIKE(2);

cursor cursor_bytes(cursor *c, uint64_t size);
uint8_t cursor_byte(cursor *c);
uint64_t cursor_varint(cursor *c);
int64_t cursor_signed(cursor *c);
uint64_t cursor_flagged(cursor *c, bool *out_flag);
int cursor_count(cursor *c);  // of things that follow, and take at least a byte each
int cursor_check(const cursor *c, uint64_t index, int count);
int cursor_index(cursor *c, int count);  // a varint, which must be below `count`
const char *cursor_terminated(cursor *c);
span cursor_string(cursor *c);
void cursor_padding(cursor *c, uint64_t alignment);
cursor cursor_section(cursor *c, int *out_id);

static inline span span_of(cursor c) { return (span){(const char *)c.at, (size_t)(c.end - c.at)}; }

// These count their output against the decoder's `room`, and fail when it runs out.
void decoder_spend(decoder *d, size_t size);
void put_span(decoder *d, text *out, span piece);
void put_text(decoder *d, text *out, const char *const *pieces);  // which end with NULL
#define PUT(d, out, ...) put_text(d, out, (const char *[]){__VA_ARGS__, NULL})
void put_hex(decoder *d, text *out, span bytes);
const char *quoted_text(decoder *d, span string);

// spellings.c

// How an attribute or a type is encoded, and how it is written: see spellings.c.
typedef struct spelling {
  const char *fields, *form;
} spelling;

// NULL if Hilo does not know it.
const spelling *spelling_of(const char *dialect, bool is_type, uint64_t code);

// Dimension numbers, or a dot's algorithm, by the name of the first field; or NULL.
const attribute_group *group_starting_with(const char *field);
char field_letter(const char *field);

// Takes the plain value of each field, a list without its brackets, or NULL to leave it out.
const char *spell_group(decoder *d, const attribute_group *group, const char *const *values);

// entries.c

entry *attribute_at(cursor *c, uint64_t index);
entry *type_at(cursor *c, uint64_t index);
const char *entry_text(decoder *d, entry *e);
const char *cursor_location(cursor *c);  // an alias, or "unknown"

// A string without its quotes, where MLIR would write it so.
const char *bare_name(const cursor *c, const entry *name);

// properties.c

typedef struct named_entry {
  const char *name;  // as in text; NULL once it is removed
  entry *value;
  const char *text;  // in place of the value's own, or NULL
} named_entry;

typedef LIST(named_entry) entry_list;

// Whether Hilo knows VHLO's op NAME_vVERSION, if it knows NAME at all.
bool is_known_version(const char *name, long version);

// Reads an op's attribute dictionary and its properties, as one list in StableHLO's spelling.
entry_list read_op_attributes(cursor *c, op_name *op, bool has_dictionary, bool has_properties);

// NULL if there is none of that name.
named_entry *entry_named(entry_list list, const char *name);

// ops.c

void decode_ops(cursor c);

#endif
