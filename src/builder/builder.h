// The builder's state, and the functions that its ops are written with. These may fail(), so they
// are called only under BUILD(): see builder/request.h.
#ifndef HILO_BUILDER_BUILDER_H
#define HILO_BUILDER_BUILDER_H

#include "hilo/builder.h"
#include "ir/append/builder.h"

typedef struct variable variable;
typedef struct scope scope;

// The value or literal behind a hilo_value handle.
typedef struct value_record {
  // NULL for a literal: a number that belongs to no block, and is emitted wherever it is used.
  ir_value *value;
  hilo_dtype dtype;  // of a literal: f64 or i64
  scalar number;
  bool is_weak;               // takes the element type of what it meets
  const char *name;           // as a result, or NULL
  const char *variable_name;  // if hilo_get() gave it; for messages
} value_record;

// Where the user's C called a function of the builder. It is zeroed if that is not known.
typedef struct call_site {
  const char *function, *file;
  int line;
} call_site;

struct hilo_builder {
  uint64_t identity;  // never 0
  hilo_status *status;
  arena arena;  // holds the module, and the builder's own bookkeeping
  ir_builder ir;
  ir_function *main;
  ir_builder *main_editor;  // adds its arguments
  LIST(value_record) values;
  LIST(variable *) variables;
  scope *scope, *outermost;  // the innermost that is open, and @main's
  table argument_names;
  table name_counts;      // from a function's name to how many names have been made from it
  table imports;          // from the address of another module's function to the name of its copy
  table declarations;     // those that came with such functions
  arena *scratch;         // of the op that is being built; NULL while the user's code is
  bool accepts_any_size;  // whether that op can deal with a `?`
  int callback_depth;
  const ir_block *isolated;  // the innermost open region that may use nothing from around it

  table files;            // the module's copies of the file names of locations
  call_site site;         // of the call that is running
  call_site waiting[32];  // of calls whose arguments are being computed
  int waiting_count;

  variable *rejection, *rejection_numbers;  // NULL until needed: see check/rejection.h
  LIST(ir_attr) rejection_messages;
};

// `count` as an int. Fails if it is above 2^24, or if it is not 0 and `items` is NULL.
int builder_count(const void *items, size_t count);

// The tensor of known size that `x` stands for. Fails on a value that is zeroed, another builder's
// or out of scope. A weak value comes as f64 or i64.
ir_value *builder_unwrap(hilo_builder *b, hilo_value x);
ir_value **builder_unwrap_all(hilo_builder *b, const hilo_value *values, size_t count);

// Like builder_unwrap(), but a weak value takes the element type asked for, and a weak scalar fills
// the shape of `type`. Any other value keeps its type, for the caller to check.
ir_value *builder_unwrap_as(hilo_builder *b, hilo_value x, hilo_dtype dtype);
ir_value *builder_unwrap_like(hilo_builder *b, hilo_value x, const ir_type *type);

// Like builder_unwrap(), for a value of any type, such as a token or a tuple.
ir_value *builder_unwrap_any(hilo_builder *b, hilo_value x);

hilo_value builder_wrap(hilo_builder *b, ir_value *value);
void builder_wrap_all(hilo_builder *b, ir_value *const *values, int count, hilo_value *out_values);

// `stem`, or else `stem_N`: a name that no function has, and that is not given out again.
const char *builder_fresh_name(hilo_builder *b, const char *stem);

// Such as "model.stan:4:3" or "main.c:12"; NULL if neither is known. A location comes first.
const char *place_text(arena *a, const ir_location *location, call_site site);

// Appends the op that check/rejection.h reads, if the program can reject.
void mark_rejections(hilo_builder *b);

// NULL if `x` is not this builder's.
const value_record *builder_find(const hilo_builder *b, hilo_value x);

// Fails unless `x` can be used here.
value_record builder_record(hilo_builder *b, hilo_value x);
hilo_value builder_wrap_record(hilo_builder *b, value_record record);

// The type of `x`; a literal's is that of a scalar. Fails on a dynamic size unless the op accepts
// it.
const ir_type *builder_type(hilo_builder *b, hilo_value x);

// The element type of `x`, whose size may be dynamic.
hilo_dtype builder_dtype(hilo_builder *b, hilo_value x);

// The element type that these values have in common: the one that all but the weak ones have.
hilo_dtype builder_common_dtype(hilo_builder *b, const hilo_value *values, int count);

// Both fail on a count out of range; `shape_from` also on a negative size.
dims dims_from_public(hilo_dims d);
dims shape_from(hilo_dims shape);
hilo_dims dims_to_public(dims d);

// A tensor type from what a user gave.
const ir_type *builder_tensor_type(hilo_builder *b, hilo_dtype dtype, hilo_dims shape);

// A copy of a user's array, which the arena holds. Fails unless `size` is its size in bytes.
hilo_tensor *tensor_from(arena *a, hilo_dtype dtype, hilo_dims shape, const void *data,
                         size_t size);

// `axis` from 0 to rank - 1. Fails if it is out of range.
int axis_from(int64_t axis, int rank);

// A user's callback, and how many values it takes and gives.
typedef struct traced {
  hilo_callback *callback;
  void *state;
  int argument_count, result_count;
} traced;

// Runs it in the current block. It cannot set the variables from around it. Its results are checked
// to be in scope, and may be weak.
hilo_value *builder_trace(hilo_builder *b, traced f, const hilo_value *arguments);

// Runs it in a new region of the current block, which may use the values around it.
ir_block *builder_trace_region(hilo_builder *b, traced f, const ir_type *const *argument_types);

// Traces a function of single elements, which may use no array from around it.
ir_block *builder_trace_isolated(hilo_builder *b, traced f, const ir_type *const *argument_types);

// Runs it in a new private function, named after `stem`.
ir_function *builder_trace_function(hilo_builder *b, const char *stem, traced f,
                                    const ir_type *const *argument_types);

// Copies a function of another module, and its callees, into this builder's, unless that was done
// before. Returns the copy. The other module is retained, since the copy shares its constants.
ir_function *builder_import(hilo_builder *b, const hilo_module *module, const ir_function *entry);

// Appends a call of `callee`; or, given a name, a composite whose decomposition it is.
ir_value **emit_function_call(ir_builder *ir, const ir_function *callee, ir_value *const *arguments,
                              const char *composite);

#endif
