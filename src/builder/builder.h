// The public builder, as the library sees it: how a public function gets to build IR.
#ifndef HILO_BUILDER_BUILDER_H
#define HILO_BUILDER_BUILDER_H

#include "hilo/builder.h"
#include "ir/builder.h"

// Runs `work` under the first-error rule: not at all if `b` is NULL or has failed, and a fail()
// becomes its error, as "PLACE: NAME: message". Returns whether all is well.
//
// The functions below may be called only from such work, and may fail(). Inside it, the public
// functions fail() too instead of keeping the error. So the work need not check after each call,
// and the message names the function that the user called, not one that it is written with.
typedef void builder_work(hilo_builder *b, arena *scratch, void *state);
bool builder_attempt(hilo_builder *b, const char *name, builder_work *work, void *state);

// Like builder_attempt(), but an error's message also gives the types of these operands.
bool builder_attempt_on(hilo_builder *b, const char *name, const hilo_value *operands, size_t count,
                        builder_work *work, void *state);

// Like builder_attempt(), for work that fills `out_results`, which are zeroed if it fails or does
// not run. They may be inputs too, so it should fill them last.
void builder_attempt_results(hilo_builder *b, const char *name, builder_work *work, void *state,
                             hilo_value *out_results, size_t result_count);

// Lets the running work accept arrays of dynamic size, which are otherwise refused. The public
// functions that it calls still decide for themselves.
void builder_accept_any_size(hilo_builder *b);

// Where ops go now. The address stays the same while the builder lives.
ir_builder *builder_ir(hilo_builder *b);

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

// Appends a call of a function of this builder's module, with arguments of the right types.
ir_value **builder_call(hilo_builder *b, const ir_function *callee, ir_value *const *arguments);

#endif
