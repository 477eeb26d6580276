// How the builder's ops are written. The public function packs its arguments into an op_request,
// and BUILD() runs a static function on them:
//
//   static hilo_value twice(hilo_builder *b, const op_request *r) {
//     return hilo_add(b, r->operands[0], r->operands[0]);
//   }
//
//   hilo_value hilo_twice(hilo_builder *b, hilo_value x) { return BUILD(b, twice, OPERANDS(x)); }
#ifndef HILO_BUILDER_REQUEST_H
#define HILO_BUILDER_REQUEST_H

#include "builder/builder.h"
#include "hilo/ops.h"
#include "ir/append/emit.h"

// A public function's arguments. Each op sets the members that it needs.
typedef struct op_request {
  const hilo_value *operands;  // an error lists their types
  size_t count;
  const hilo_value *arguments;  // other values, such as those that go to a callback
  size_t argument_count;
  hilo_callback *callback;
  void *state;
  const char *name;
  ir_opcode code;
  hilo_dtype dtype;
  hilo_dims shape, axes;
  int axis;
  int64_t size;
  const void *details;  // whatever else it has
  hilo_value *results;  // zeroed if it fails; they may be inputs too, so fill them last
  size_t result_count;
  void *out;          // for an answer that is not a hilo_value
  bool any_size;      // the op accepts dynamic sizes; the ops that it calls decide for themselves
  const char *label;  // what an error calls the op, if not by its function's name
} op_request;

#define OPERANDS(...)                      \
  .operands = (hilo_value[]){__VA_ARGS__}, \
  .count = sizeof((hilo_value[]){__VA_ARGS__}) / sizeof(hilo_value)
#define ARGUMENTS(array, length) .arguments = (array), .argument_count = (length)
#define RESULTS(array, length) .results = (array), .result_count = (length)

typedef hilo_value op_builder(hilo_builder *b, const op_request *r);
static const hilo_value kNothing = {0};  // what an op with no single result returns

// Checks the request's arrays and runs `build`, unless `b` is NULL or has failed. A fail() becomes
// the builder's error, as "PLACE: FUNCTION of TYPE, TYPE: message".
//
// Inside `build`, the public functions fail() too instead of keeping the error. So it need not
// check after each call, and the message names the function that the user called.
hilo_value build_op(hilo_builder *b, const char *function, op_builder *build, const op_request *r);

#define BUILD(b, build, ...) build_op(b, __func__, build, &(op_request){__VA_ARGS__})
#define BUILD_ANY_SIZE(b, build, ...) BUILD(b, build, __VA_ARGS__, .any_size = true)

static inline traced callback_of(const op_request *r) {
  return (traced){r->callback, r->state, (int)r->argument_count, (int)r->result_count};
}

// The shape that two broadcast to. Fails if there is none. A dynamic size is not taken to be 1.
dims broadcast_shapes(hilo_builder *b, dims x, dims y);

// Stretches `x` to `shape`, with their last axes aligned. Fails if it does not fit.
ir_value *broadcast_value(hilo_builder *b, ir_value *x, dims shape);
void require_broadcasts(hilo_builder *b, const ir_value *x, dims shape);

// The operands, in their common element type.
ir_value **unwrap_alike(hilo_builder *b, const hilo_value *operands, size_t count);

// Distinct axes from 0 to rank - 1, in the order given. HILO_ALL_AXES is understood.
dims axes_from(hilo_dims axes, int rank);

// Fails unless the elements of `x` are of these kinds, which `wanted` puts in words.
void require_kind(hilo_builder *b, hilo_value x, unsigned kinds, const char *wanted);

// Fails unless `a` holds square matrices of floats or complex numbers.
void require_square(hilo_builder *b, hilo_value a);

// f32 for 16-bit floats, in which a sum soon stalls or overflows; any other type as it is.
hilo_dtype summing_dtype(hilo_dtype dtype);

// `x` in that type; and `x` in the element type of the request's first operand.
hilo_value widened(hilo_builder *b, hilo_value x);
hilo_value narrowed(hilo_builder *b, hilo_value x, const op_request *r);

// Such as "(2, 3)".
const char *shape_text(hilo_builder *b, dims shape);

#endif
