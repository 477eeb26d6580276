// Counter-based random numbers: Salmon, Moraes, Dror and Shaw, "Parallel random numbers: as easy as
// 1, 2, 3" (2011).
#include "rewrite/formula.h"
#include "transform/decompose/decompose.h"
#include "transform/linalg/matrices.h"

static term low_word(term x) { return term_convert(x, HILO_U32); }
static term high_word(term x) { return low_word(SHIFT_RIGHT(x, 32)); }

void encrypt_with_threefry(ir_builder *b, ir_value *const *key, ir_value **words) {
  static const int kRotations[] = {13, 15, 26, 6, 17, 29, 16, 24};
  enum { ROUNDS = 20, PARITY = 0x1BD11BDA };
  term schedule[3] = {term_of(b, key[0]), term_of(b, key[1])};
  schedule[2] = XOR(XOR(schedule[0], schedule[1]), PARITY);
  term x = term_of(b, words[0]), y = term_of(b, words[1]);
  for (int round = 0;; round++) {
    if (round % 4 == 0) {
      int s = round / 4;
      x = ADD(x, spread(schedule[s % 3], x));
      y = ADD(y, spread(ADD(schedule[(s + 1) % 3], s), y));
    }
    if (round == ROUNDS) break;
    int bits = kRotations[round % 8];
    x = ADD(x, y);
    y = XOR(OR(SHIFT_LEFT(y, bits), SHIFT_RIGHT(y, 32 - bits)), x);
  }
  words[0] = x.value;
  words[1] = y.value;
}

// Philox-4x32 with 10 rounds, in place.
static void encrypt_with_philox(term key, term *x) {
  enum { ROUNDS = 10 };
  term keys[] = {low_word(key), high_word(key)};
  for (int round = 0; round < ROUNDS; round++) {
    term first = MUL(term_convert(x[0], HILO_U64), 0xD2511F53);
    term second = MUL(term_convert(x[2], HILO_U64), 0xCD9E8D57);
    x[0] = XOR(XOR(high_word(second), x[1]), spread(keys[0], x[0]));
    x[1] = low_word(second);
    x[2] = XOR(XOR(high_word(first), x[3]), spread(keys[1], x[0]));
    x[3] = low_word(first);
    keys[0] = ADD(keys[0], 0x9E3779B9);
    keys[1] = ADD(keys[1], 0xBB67AE85);
  }
}

// `count` words from each counter, as numbers of 32 bits or, in pairs, of 64. They alternate along
// `axis` of the result, whose surplus is cut off.
static ir_value *interleave(term *words, int count, bool wide, dims shape, int axis) {
  ir_builder *b = words[0].builder;
  if (wide) count /= 2;
  int64_t size = shape.at[axis], rounds = (size + count - 1) / count;
  dims layer =
      DIMS(dims_product(dims_from(shape.at, axis)) * rounds, 1, dims_strides(shape).at[axis]);
  ir_value *parts[4];
  for (int i = 0; i < count; i++, words += 1 + wide) {
    term x = words[0];
    if (wide) x = OR(term_convert(x, HILO_U64), SHIFT_LEFT(term_convert(words[1], HILO_U64), 32));
    parts[i] = emit_reshape(b, x.value, layer);
  }
  shape.at[axis] = rounds * count;
  return emit_slice_axis(b, emit_reshape(b, emit_concatenate(b, parts, count, 1), shape), axis, 0,
                         size);
}

// The next `count` values of the counter, which moves past them.
static term advance(term *counter, int64_t count) {
  term steps = term_of(counter->builder, emit_iota(counter->builder, HILO_U64, DIMS(count), 0));
  term values = ADD(spread(*counter, steps), steps);
  *counter = ADD(*counter, (double)count);
  return values;
}

// The first axis of even size, or else the first of the longest.
static int axis_to_halve(dims shape) {
  int longest = 0;
  for (int d = 0; d < shape.count; d++) {
    if (shape.at[d] % 2 == 0) return d;
    if (shape.at[d] > shape.at[longest]) longest = d;
  }
  return longest;
}

static ir_value *threefry_bits(term *state, dims shape, bool wide) {
  ir_builder *b = state[0].builder;
  if (!shape.count) shape = DIMS(1);
  int axis = axis_to_halve(shape);
  dims blocks = shape;
  if (!wide) blocks.at[axis] = (shape.at[axis] + 1) / 2;
  term counters = advance(&state[1], dims_product(blocks));
  ir_value *key[] = {low_word(state[0]).value, high_word(state[0]).value};
  ir_value *words[] = {low_word(counters).value, high_word(counters).value};
  encrypt_with_threefry(b, key, words);
  return interleave((term[]){term_of(b, words[0]), term_of(b, words[1])}, 2, wide, shape, axis);
}

// The counter has 128 bits. In a state of two words, the key stands in for its upper half.
static ir_value *philox_bits(term *state, int size, int64_t count, bool wide) {
  term start = state[1], upper = state[size == 3 ? 2 : 0];
  term low = advance(&state[1], (count * (1 + wide) + 3) / 4);
  term high = ADD(spread(upper, low), term_convert(LT(low, spread(start, low)), HILO_U64));
  state[2] = ADD(upper, term_convert(LT(state[1], start), HILO_U64));
  term words[] = {low_word(low), high_word(low), low_word(high), high_word(high)};
  encrypt_with_philox(state[0], words);
  return interleave(words, 4, wide, DIMS(count), 0);
}

void expand_rng_bit_generator(ir_builder *b, const ir_op *op, ir_value **out_results) {
  const ir_type *given = op->operands[0]->type, *type = op->results[1]->type;
  bool threefry = *attrs_string(op->attrs, "rng_algorithm", "") == 'T';
  int word_bits = dtype_of(given->dtype)->bits, bits = dtype_of(type->dtype)->bits;
  int64_t size = given->count * word_bits / 64;
  if (word_bits < 8 || given->count * word_bits % 64 || size < 2 || size > 3) {
    fail_at(op->location, HILO_UNSUPPORTED, "the state of %s must have 128 or 192 bits", op->name);
  }
  dims grouped = word_bits == 64 ? DIMS(size) : DIMS(size, 64 / word_bits);
  ir_value *whole = emit_bitcast(b, emit_reshape(b, op->operands[0], grouped), HILO_U64), *parts[3];
  term state[3] = {0};
  for (int i = 0; i < 3; i++) state[i] = term_of(b, emit_slice_at(b, whole, 0, i % size));
  ir_value *x = threefry ? threefry_bits(state, type_dims(type), bits == 64)
                         : philox_bits(state, (int)size, type->count, bits == 64);
  for (int i = 0; i < size; i++) parts[i] = emit_reshape(b, state[i].value, DIMS(1));
  whole = emit_bitcast(b, emit_concatenate(b, parts, (int)size, 0), given->dtype);
  out_results[0] = emit_reshape(b, whole, type_dims(given));
  hilo_dtype plain = dtype_with(KIND_UNSIGNED, bits);
  if (!plain)
    fail_at(op->location, HILO_UNSUPPORTED, "%s cannot make %s", op->name,
            hilo_dtype_name(type->dtype));
  out_results[1] =
      emit_bitcast(b, emit_convert(b, emit_reshape(b, x, type_dims(type)), plain), type->dtype);
}
