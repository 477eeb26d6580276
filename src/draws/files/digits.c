#include "draws/files/digits.h"

#include <math.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

enum { LOWEST = -4, HIGHEST = 8 };  // the decimal exponents that are handled here
enum { MOST_DIGITS = 18 };

// Each of the first four is the least double above the true power, so comparisons are exact.
static const double kPowers[] = {1e-4, 1e-3, 1e-2, 1e-1, 1e0,  1e1,  1e2,  1e3,
                                 1e4,  1e5,  1e6,  1e7,  1e8,  1e9,  1e10, 1e11,
                                 1e12, 1e13, 1e14, 1e15, 1e16, 1e17, 1e18};

static double power_of_ten(int exponent) { return kPowers[exponent - LOWEST]; }

// x times 10^places, rounded to the nearest, with ties to even. The product fits in 120 bits.
static uint64_t scale_exactly(double x, int places) {
  uint64_t bits = 0, one = UINT64_C(1) << 52;
  memcpy(&bits, &x, sizeof bits);
  int shift = 1075 - (int)(bits >> 52);
  __uint128_t product = (__uint128_t)(bits % one + one) *
                        (uint64_t)(int64_t)power_of_ten(places / 2) *
                        (uint64_t)(int64_t)power_of_ten(places - places / 2);
  product += ((__uint128_t)1 << (shift - 1)) - 1 + (product >> shift & 1);
  return (uint64_t)(product >> shift);
}

// With leading zeros. The two halves are independent, so the processor divides them together.
static void write_digits(char *to, uint64_t n) {
  uint32_t high = (uint32_t)(n / 1000000000), low = (uint32_t)(n % 1000000000);
#pragma GCC unroll 9
  for (int i = MOST_DIGITS / 2 - 1; i >= 0; i--, high /= 10, low /= 10) {
    to[i] = (char)('0' + high % 10);
    to[i + MOST_DIGITS / 2] = (char)('0' + low % 10);
  }
}

char *write_float(char *to, double x, int digits) {
  double size = fabs(x);
  int exponent = LOWEST - 1;
  for (int i = LOWEST; i <= HIGHEST + 1; i++) exponent += size >= power_of_ten(i);
  uint64_t n = exponent < LOWEST || exponent > HIGHEST ? UINT64_MAX
                                                       : scale_exactly(size, digits - 1 - exponent);
  if (n >= (uint64_t)(int64_t)power_of_ten(digits))
    return to + snprintf(to, FLOAT_ROOM, "%.*g", digits, x);

  // Zeros for a fraction such as 0.00012 come first.
  char all[MOST_DIGITS - LOWEST] = "0000", *end = all + sizeof all;
  write_digits(all - LOWEST, n);
  const char *point = end - digits + exponent + 1, *first = exponent < 0 ? point - 1 : end - digits;
  while (end > point && end[-1] == '0') end--;
  *to = '-';
  to = mempcpy(to + (x < 0), first, (size_t)(point - first));
  *to = '.';
  return mempcpy(to + (end > point), point, (size_t)(end - point));
}
