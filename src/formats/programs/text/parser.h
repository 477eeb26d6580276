// The parser's state, and what its files offer each other. It descends recursively, straight over
// the characters: between calls, the cursor stands on the start of a token or on the final zero.
#ifndef HILO_FORMATS_PROGRAMS_TEXT_PARSER_H
#define HILO_FORMATS_PROGRAMS_TEXT_PARSER_H

#include "formats/programs/text/parse.h"
#include "formats/programs/text/syntax.h"
#include "ir/append/builder.h"
#include "ir/rules/verify.h"

// The bytes of a constant that stand beside the text, and what was made of them.
typedef struct raw_constant {
  span data;
  const ir_type *type;
  hilo_tensor *tensor;
} raw_constant;

typedef struct parser {
  const char *at;
  const ir_source *source;
  arena *arena;      // the module's
  arena *scratch;    // lasts until the module is read
  arena *temporary;  // lasts until the function is read
  hilo_module *module;

  const char *counted_to;  // lines are counted on demand: this place is on `line`
  int line;
  int depth;  // of the attributes, types and locations that are open

  table aliases;          // "#name" or "!name" -> span
  size_t expansion_left;  // bytes that aliases and blobs may still stand for
  table tensor_types;     // text -> ir_type

  table origin_aliases;  // "#name" -> origin_node
  LIST(struct origin_node *) origins;

  bool resources_found;
  LIST(struct resource *) resources;
  table blobs;  // name -> resource
  LIST(raw_constant) constants;
  span last_hex;  // the digits of the latest dense<"0x...">

  ir_builder builder;
  table values;  // "%name" -> binding
  const ir_block *open_blocks[MAX_NESTING + 1];
  bool *has_left;  // set at the end of the shape.assuming that is open, if any is
} parser;

// scan.c: tokens and errors. A scan_ function that returns bool moves only if it returns true.

_Noreturn void scan_fail(parser *p, const char *at, const char *format, ...) PRINTF_LIKE(3);
_Noreturn void scan_fail_expecting(parser *p, const char *what);
ir_location *scan_location(parser *p, const char *at);

// Puts the cursor on the first token from `at` on.
void scan_from(parser *p, const char *at);

// A token is punctuation, or a whole word.
bool scan_sees(const parser *p, const char *token);
bool scan_takes(parser *p, const char *token);
void scan_expect(parser *p, const char *token);

// Drives `for (int i = 0; scan_item(p, i, "]"); i++)` over a list whose opener has been taken.
bool scan_item(parser *p, int index, const char *closer);

span scan_word(parser *p, const char *what);
span scan_sigil_name(parser *p);  // such as %0, #loc or ^bb0, with its first character
span scan_quoted(parser *p);      // what stands between the quotes, escapes and all
span scan_string(parser *p);      // its value, zero-terminated, in the module's arena
const char *scan_name(parser *p, const char *what);  // a word, or a string without zeros
const char *scan_symbol(parser *p);                  // @name

// A decimal or hexadecimal integer.
uint64_t scan_magnitude(parser *p);
int64_t scan_integer(parser *p);

// Passes the bracket at the cursor, all that it holds, and its match.
void scan_brackets(parser *p);

// The text from `start` to the cursor, on one line, with aliases written out.
const char *scan_spelling(parser *p, const char *start);

// Call these around each level of nesting, so that its depth is limited.
void scan_enter(parser *p);
void scan_leave(parser *p);

// If an alias is at the cursor, enters its definition and returns where to go on afterwards.
const char *scan_enter_alias(parser *p);
void scan_leave_alias(parser *p, const char *resume);

// Counts text that is read again, such as an alias's definition, against `expansion_left`. The
// limit stops a short file from expanding exponentially.
void scan_charge(parser *p, size_t size);

// parse_type.c

const ir_type *opaque_type(parser *p, const char *spelling);
const ir_type *parse_type(parser *p);
ir_types parse_types(parser *p);         // T, T
ir_types parse_result_types(parser *p);  // T or (T, T)
void parse_function_type(parser *p, ir_types *out_inputs, ir_types *out_results);

// parse_mesh_axes.c

// Replica groups as a matrix, if they name axes of a mesh that has been read. Anything else stays
// as it is, for whatever needs the groups to refuse.
ir_attr expand_mesh_axes(parser *p, ir_attr groups);

// parse_dense.c

// One number, `true` or `false`, stored as element `index`.
void parse_element(parser *p, hilo_dtype dtype, void *data, int64_t index);
span scan_number(parser *p);
ir_attr parse_dense(parser *p);

// The constant of this type whose bytes these hexadecimal digits give.
hilo_tensor *decode_hex_tensor(parser *p, span digits, const ir_type *type);

// Gives the memory of a long stretch of the source back to the system, so that a model's weights
// are not held twice. Returns whether it did; the stretch then reads as zeros.
bool discard_text(span digits);

// parse_resource.c

ir_attr parse_dense_resource(parser *p);
void parse_metadata(parser *p);
const char *remaining_metadata(parser *p);  // all but the blobs that became tensors, or NULL

// parse_attribute.c

ir_attr parse_attribute(parser *p);

// All from `start` to the cursor, as written. `type` is that after its colon, or NULL.
ir_attr parse_opaque_rest(parser *p, const char *start, const ir_type *type);

// Adds the entries of a dictionary, if one is at the cursor, as an op of this code holds them.
// Returns whether the op's attribute group was among them.
bool parse_dictionary(parser *p, ir_opcode code, attr_list *attrs);

// Moves the list to the module's arena, sorted by name. Fails at `at` if a name is repeated.
ir_attrs finish_attributes(parser *p, attr_list attrs, const char *at);

// parse_dimensions.c

ir_attr parse_integer_list(parser *p, const char *name);
void parse_group(parser *p, const attribute_group *group, attr_list *attrs);
void parse_convolution_layouts(parser *p, attr_list *attrs);
void parse_keywords(parser *p, ir_opcode code, bool comma_first, attr_list *attrs);
ir_attr parse_enumerator(parser *p, const char *name);

// `<...>`, kept as written after `prefix`.
ir_attr parse_stripped_attribute(parser *p, const char *name, const char *prefix);

// Makes ATTR_INTS of the older `dense<[1, 2]> : tensor<2xi64>`, which was read at `at`.
ir_attr flatten_list(parser *p, ir_attr attr, const char *at);

// parse_location.c

const ir_origin *parse_optional_origin(parser *p);
void parse_origin_alias(parser *p, span name);
void check_origins(parser *p);

// parse_block.c

// An op while it is read.
typedef struct op_text {
  ir_opcode code;
  const char *name;
  ir_location *location;
  LIST(ir_value *) operands;
  LIST(const char *) operand_places;
  LIST(ir_block *) regions;
  attr_list attrs;
  attr_list overrides;   // see parse_overrides()
  bool overrides_group;  // as a whole, though its empty fields are not among the overrides
  ir_types results;
} op_text;

typedef struct block_argument {
  span name;
  const ir_type *type;
  ir_location *location;
} block_argument;

typedef LIST(block_argument) argument_list;

// `%name: T`, then `{attributes}` if `attrs` is not NULL, then a location.
block_argument parse_block_argument(parser *p, attr_list *attrs);
argument_list parse_block_arguments(parser *p);  // `(%a: T, %b: T)`

// `{ ops }`, with these arguments or else those of its label. Only an unknown op's region may lack
// a return.
ir_block *parse_region(parser *p, argument_list arguments, bool needs_return);

span scan_value_name(parser *p);
void parse_parenthesized_operands(parser *p, op_text *op);
void parse_regions(parser *p, op_text *op);  // `({...}, ...)`, if it is there
void parse_operand(parser *p, op_text *op);
void parse_operands(parser *p, op_text *op);  // none or more, up to a comma that no value follows

// A dictionary, if one is at the cursor, whose entries replace those that the op gives elsewhere.
// As in MLIR, `@f(%x) {call_target_name = "g"}` calls g, and `<{k = 1}> {k = 2}` has k = 1.
void parse_overrides(parser *p, op_text *op);

// Fails at `at`, or at an operand, unless the operands have these types.
void check_operand_types(parser *p, const op_text *op, ir_types types, const char *at);

// `(T, T) -> T`
void parse_op_function_type(parser *p, op_text *op);
void parse_generic_op(parser *p, op_text *op);

// parse_module.c

void parse_file(parser *p);

// parse_pretty.c

// Parses everything between an op's name and its location.
void parse_pretty_op(parser *p, op_text *op);

// Returns false, having read nothing, unless the op is one of ir/shape_ops.h.
bool parse_shape_op(parser *p, op_text *op);

#endif
