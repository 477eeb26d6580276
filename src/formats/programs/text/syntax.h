// How ops are written, as far as tables can say it. The parser and the printer share these.
#ifndef HILO_FORMATS_PROGRAMS_TEXT_SYNTAX_H
#define HILO_FORMATS_PROGRAMS_TEXT_SYNTAX_H

#include "ir/append/builder.h"
#include "ir/rules/verify.h"

static inline bool is_digit(char c) { return c >= '0' && c <= '9'; }
static inline bool is_letter(char c) { return ((c | 32) >= 'a' && (c | 32) <= 'z') || c == '_'; }
static inline bool is_name_part(char c) {
  return is_letter(c) || is_digit(c) || c == '.' || c == '$';
}

// Whether a tensor has elements, all of them the same bits.
bool tensor_is_uniform(const hilo_tensor *tensor);

typedef LIST(ir_attr) attr_list;

// Sorts by name, which is the order that attributes are stored and printed in.
void sort_attributes(attr_list attrs);

// Returns the attribute, or all zeros if there is none of that name. The order of the rest changes.
ir_attr remove_attribute(attr_list *attrs, const char *name);

// The syntax that follows an op's name. Most kinds go on with `{attributes} : types`.
typedef enum op_syntax {
  SYNTAX_GENERIC,         // only the quoted form
  SYNTAX_PLAIN,           // %a, %b, dims = [0] : T      or (T, T) -> T
  SYNTAX_CONVOLUTION,     // (%a, %b) dim_numbers = ..., window = {...}
  SYNTAX_CHLO,            // %a, %b : T, T -> T
  SYNTAX_TOP_K,           // (%a, k = 2) : T -> (T, T)
  SYNTAX_COMPLEX,         // %a, %b : RESULT
  SYNTAX_SELECT,          // %p, %a, %b : PREDICATE, T
  SYNTAX_PAIRWISE,        // {attributes} %a, %b : A, B
  SYNTAX_TUPLE,           // %a, %b : tuple<A, B>
  SYNTAX_TUPLE_ELEMENT,   // %a[0]
  SYNTAX_COMPARE,         // LT, %a, %b, FLOAT
  SYNTAX_SLICE,           // %a [0:4, 1:9:2]
  SYNTAX_CONSTANT,        // {attributes} dense<1> : T
  SYNTAX_CALL,            // @f(%a, %b)
  SYNTAX_COMPOSITE,       // "name" %a, %b
  SYNTAX_SHARDING,        // %a <@mesh, [{}]>
  SYNTAX_CHECK,           // %a, %b : T
  SYNTAX_CONSTANT_CHECK,  // %a, dense<1> : T
  SYNTAX_REDUCE,          // (%a init: %b) applies stablehlo.add across dimensions = [0]
  SYNTAX_WHILE,           // (%i = %a) : T cond {...} do {...}
  // These are read, but written in the generic form.
  SYNTAX_SCAN,            // (%a) inits (%b) dimension=0 {...}
  SYNTAX_SHARDING_GROUP,  // %a group_id=0 : T
  SYNTAX_MANUAL,  // (%a) in_shardings=[...] out_shardings=[...] manual_axes={...} (%b: T) {...}
} op_syntax;

op_syntax syntax_of(ir_opcode code);

typedef enum keyword_kind {
  KEYWORD_INT,        // 1
  KEYWORD_UNSIGNED,   // 1, up to 2^64 - 1
  KEYWORD_BOOL,       // true
  KEYWORD_FLOAT,      // 1.0e-3
  KEYWORD_STRING,     // "ab->a"
  KEYWORD_ENUM,       // RFFT
  KEYWORD_ENUMS,      // [DEFAULT, HIGHEST]
  KEYWORD_INTS,       // [0, 1]
  KEYWORD_BOOLS,      // [true, false]
  KEYWORD_ROWS,       // [[0, 1], [2, 3]]
  KEYWORD_TWO_LISTS,  // [0] x [1], which is two attributes
  KEYWORD_FORMAT,     // e5m10, which is two attributes
  KEYWORD_ALGORITHM,  // <lhs_precision_type = f32, ...>
} keyword_kind;

// One `word = value` of a pretty form.
typedef struct keyword {
  ir_opcode code;
  const char *word;
  keyword_kind kind;
  bool required;
  const char *attribute, *second_attribute;
} keyword;

// The op's first keyword for NULL, else the one after `previous`; NULL at the end.
const keyword *next_keyword(ir_opcode code, const keyword *previous);

// An attribute that the text writes as `name = #MNEMONIC<field = ..., ...>` and the IR holds flat.
// A field whose name ends in `s`, or in `map`, is a list; any other is one integer.
typedef struct attribute_group {
  ir_opcode code;
  const char *name, *mnemonic;
  const char *fields[10];  // ends with NULL
} attribute_group;

// NULL if the op has none.
const attribute_group *group_of(ir_opcode code);
bool field_is_list(const char *field);

// Convolution's fields come in threes, for its input, kernel and output: two single dimensions,
// which these letters mark in `[b, 0, 1, f]`, then the spatial ones.
extern const char kLayoutLetters[3][3];

// Whether the op defines a list of integers or booleans of this name, outside its group.
bool attribute_is_list(ir_opcode code, const char *name);

// The enumeration that an attribute of this name draws on.
const char *enumeration_of(const char *attribute);

static inline ir_types types_of(arena *a, ir_value *const *values, int count) {
  return (ir_types){ir_types_of(a, values, count), count};
}

// Writes `T, T`, and `(T, T) -> T`.
void print_types(text *out, ir_types types);
void print_function_type(text *out, ir_types inputs, ir_types results);

// The prefixes that the pretty forms leave out before `<`.
#define ALGORITHM_PREFIX "#stablehlo.dot_algorithm"
#define SHARDING_PREFIX "#sdy.sharding"

#endif
