#include "bayes/splitmix.h"

#include <math.h>

enum { SPARE_BITS = 12 };

double splitmix_fraction(uint64_t seed, uint64_t index) {
  return ((double)(splitmix(seed, index) >> SPARE_BITS) + 0.5) * 0x1p-52;
}

static hilo_value word(hilo_builder *b, uint64_t number) {
  return hilo_constant(b, HILO_U64, HILO_NO_DIMS, &number, sizeof number);
}

static hilo_value bits(hilo_builder *b, hilo_value seed, hilo_value index) {
  hilo_value count = hilo_add(b, hilo_convert(b, index, HILO_U64), word(b, 1));
  hilo_value x = hilo_add(b, seed, hilo_multiply(b, count, word(b, SPLITMIX_INCREMENT)));
  for (int i = 0; i < SPLITMIX_ROUNDS; i++) {
    x = hilo_xor(b, x, hilo_shift_right(b, x, hilo_integer(b, kSplitmixRounds[i].shift)));
    x = hilo_multiply(b, x, word(b, kSplitmixRounds[i].factor));
  }
  return x;
}

hilo_value splitmix_seed(hilo_builder *b, hilo_value key) { return hilo_bitcast(b, key, HILO_U64); }

hilo_value splitmix_key(hilo_builder *b, hilo_value seed, hilo_value index) {
  return hilo_bitcast(b, bits(b, seed, index), HILO_U32);
}

// The bits fill the mantissa of 1.0. Taking away the float just below 1 is exact.
hilo_value splitmix_uniform(hilo_builder *b, hilo_value seed, hilo_value index) {
  hilo_value mantissa = hilo_shift_right(b, bits(b, seed, index), hilo_integer(b, SPARE_BITS));
  hilo_value x = hilo_bitcast(b, hilo_or(b, mantissa, word(b, 0x3FF0000000000000)), HILO_F64);
  return hilo_subtract(b, x, hilo_scalar(b, 1 - 0x1p-53));
}

hilo_value splitmix_normal(hilo_builder *b, hilo_value seed, hilo_dtype dtype, int64_t count) {
  hilo_value indices =
      hilo_add(b, hilo_iota(b, HILO_U64, HILO_DIMS(count), 0), word(b, 1ULL << 63));
  hilo_value centered = hilo_subtract(b, splitmix_uniform(b, seed, indices), hilo_scalar(b, 0.5));
  hilo_value x = hilo_erf_inv(b, hilo_add(b, centered, centered));
  return hilo_convert(b, hilo_multiply(b, x, hilo_scalar(b, M_SQRT2)), dtype);
}
