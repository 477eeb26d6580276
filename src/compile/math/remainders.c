// fmod, and the range reduction of large angles, for GPUs. Other targets call libm for these.
#include "compile/math/coefficients.h"
#include "compile/math/elementary.h"

// Long division. Each subtraction takes at least half of what is left, and so is exact.
expr exact_remainder(expr x, expr y) {
  lir *l = x.l;
  expr divisor = magnitude(y), is_defined = both(below(magnitude(x), INFINITY), above(divisor, 0));
  expr rest = choose(is_defined, magnitude(x), like(x, NAN)), multiple = divisor;
  lir_begin_loop(l, &multiple.node, 1);
  expr twice = scaled(multiple, 2);
  lir_while(l, binary(LIR_LE, twice, rest).node, &multiple.node);
  lir_end_loop(l, &twice.node);

  lir_node *carries[] = {rest.node, twice.node};
  lir_begin_loop(l, carries, 2);
  rest.node = carries[0];
  multiple.node = carries[1];
  lir_while(l, binary(LIR_LE, divisor, rest).node, carries);
  carries[0] = choose(binary(LIR_LE, multiple, rest), minus(rest, multiple), rest).node;
  carries[1] = scaled(multiple, 0.5).node;
  lir_end_loop(l, carries);
  return with_sign_of((expr){l, carries[0]}, x);
}

// 2 / pi in base 2^32, from two digits before the point.
static const uint32_t kTwoOverPi[] = {
    0,          0,          0xA2F9836E, 0x4E441529, 0xFC2757D1, 0xF534DDC0, 0xDB629599, 0x3C439041,
    0xFE5163AB, 0xDEBBC561, 0xB7246E3A, 0x424DD2E0, 0x06492EEA, 0x09D1921C, 0xFE1DEB1C, 0xB129A73E,
    0xE88235F5, 0x2EBB4484, 0xE99C7026, 0xB45F7E41, 0x3991D639, 0x835339F4, 0x9C845F8B, 0xBDF9283B,
    0x1FF897FF, 0xDE05980F, 0xEF2F118B, 0x5A0A6D1F, 0x6D367ECF, 0x27CB09B7, 0x4F463F66, 0x9E5FEA2D,
    0x7527BAC7, 0xEBE5F17B, 0x3D0739F7, 0x8A5292EA, 0x6BFB5FB1, 0x1F8D5D08, 0x56033046, 0xFC7B6BAB};

static expr low_half(expr x) { return with(LIR_AND, x, UINT32_MAX); }
static expr high_half(expr x) { return with(LIR_LSHR, x, 32); }
static expr joined(expr high, expr low) { return either(with(LIR_SHL, high, 32), low_half(low)); }

// The 32 bits that start `skipped` bits into digit number `first`.
static expr digit_at(lir_node *digits, expr first, expr skipped) {
  expr pair[2];
  for (int i = 0; i < 2; i++) {
    lir_node *digit = lir_load(first.l, LIR_I32, 1, digits, with(LIR_ADD, first, i).node, NULL);
    pair[i] = cast(LIR_UNSIGNED_CAST, LIR_I64, (expr){first.l, digit});
  }
  return high_half(binary(LIR_SHL, joined(pair[0], pair[1]), skipped));
}

// After Payne and Hanek, "Radian reduction for trigonometric functions" (1983): of 2 / pi, the
// earlier bits only add whole turns, and 192 bits from there on are enough for any double.
expr rest_of_quarter_turns(expr x, expr *out_turns) {
  enum { DIGITS = 6, MANTISSA_BITS = 52, FIRST_EXPONENT = 1023 + MANTISSA_BITS + 2 - 64 };
  expr wide = cast(LIR_CAST, LIR_F64, x), bits = bits_of(wide);
  expr mantissa =
      with(LIR_OR, with(LIR_AND, bits, (1LL << MANTISSA_BITS) - 1), 1LL << MANTISSA_BITS);
  expr start =
      with(LIR_MAX, with(LIR_ADD, with(LIR_LSHR, bits, MANTISSA_BITS), -FIRST_EXPONENT), 0);
  lir_node *digits = lir_data(x.l, kTwoOverPi, sizeof kTwoOverPi);
  expr product[DIGITS], carry = integer_like(bits, 0);
  for (int i = DIGITS - 1; i >= 0; i--) {
    expr digit =
        digit_at(digits, with(LIR_ADD, with(LIR_LSHR, start, 5), i), with(LIR_AND, start, 31));
    product[i] = plus(times(digit, low_half(mantissa)), low_half(carry));
    carry = plus(plus(times(digit, high_half(mantissa)), high_half(carry)), high_half(product[i]));
  }

  // Two bits of turns, then 53 of the fraction, then more. Each part is rounded to the nearest by
  // reading the next as signed.
  expr top = joined(product[0], product[1]), fraction = with(LIR_SHL, top, 2);
  expr fine = either(with(LIR_SHL, top, 55), with(LIR_LSHR, joined(product[2], product[3]), 9));
  expr coarse = plus(with(LIR_ASHR, fraction, 11), with(LIR_LSHR, fine, 63));
  expr turns = plus(with(LIR_LSHR, top, 62), with(LIR_LSHR, fraction, 63));
  *out_turns = cast(LIR_CAST, bits_of(x).node->type, turns);
  coarse = scaled(cast(LIR_CAST, LIR_F64, coarse), 0x1p-53);
  fine = scaled(cast(LIR_CAST, LIR_F64, fine), 0x1p-117 * part(kHalfPi, wide, 0));
  expr rest = mad(coarse, like(wide, part(kHalfPi, wide, 0)),
                  mad(coarse, like(wide, part(kHalfPi, wide, 1)), fine));
  return choose(below(x, INFINITY), cast(LIR_CAST, x.node->type, rest), like(x, NAN));
}
