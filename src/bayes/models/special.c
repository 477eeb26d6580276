#include "bayes/models/special.h"

#include "base/arena.h"
#include "bayes/models/notation.h"
#include "hilo/grad.h"

// The logarithm is outside the select, so that for data it can be precomputed.
hilo_value x_log_y(hilo_builder *b, hilo_value x, hilo_value y) {
  return MUL(x, WHERE(AND(EQ(x, 0), EQ(y, 0)), 0, LOG(y)));
}

hilo_value x_log1p_y(hilo_builder *b, hilo_value x, hilo_value y) {
  return MUL(x, WHERE(AND(EQ(x, 0), EQ(y, -1)), 0, LOG1P(y)));
}

// From here up, the series below is exact to f64's precision.
enum { STIRLING_FROM = 16 };

// lgamma(x) - ((x - 1/2) log(x) - x + log(2 pi) / 2): Abramowitz and Stegun, 6.1.41.
static hilo_value stirling_remainder(hilo_builder *b, hilo_value x) {
  static const double kTerms[] = {1.0 / 1188, -1.0 / 1680, 1.0 / 1260, -1.0 / 360, 1.0 / 12};
  hilo_value inverse = DIV(1, x), squared = SQUARE(inverse), sum = hilo_scalar(b, kTerms[0]);
  for (int i = 1; i < COUNT_OF(kTerms); i++) sum = ADD(MUL(sum, squared), kTerms[i]);
  return MUL(sum, inverse);
}

hilo_value lgamma_excess(hilo_builder *b, hilo_value x, hilo_value d) {
  hilo_value y = ADD(x, d);
  hilo_value direct = SUB(SUB(LGAMMA(y), LGAMMA(x)), MUL(d, LOG(x)));
  hilo_value leading = SUB(MUL(SUB(y, 0.5), LOG1P(DIV(d, x))), d);
  hilo_value series = ADD(leading, SUB(stirling_remainder(b, y), stirling_remainder(b, x)));
  return WHERE(AND(GE(x, STIRLING_FROM), GE(y, STIRLING_FROM)), series, direct);
}

hilo_value log_softmax(hilo_builder *b, hilo_value x) {
  hilo_value shifted = SUB(x, hilo_stop_gradient(b, KEEP(hilo_max(b, x, LAST))));
  return SUB(shifted, KEEP(LOG(SUM(EXP(shifted)))));
}

hilo_value matrix_index(hilo_builder *b, hilo_value like, int axis) {
  int64_t size = hilo_value_dim(b, like, -1);
  return hilo_iota(b, hilo_value_dtype(b, like), HILO_DIMS(size, size), axis);
}

hilo_value matrix_diagonal(hilo_builder *b, hilo_value matrices) {
  hilo_value on_it = EQ(matrix_index(b, matrices, 0), matrix_index(b, matrices, 1));
  return SUM(WHERE(on_it, matrices, 0));
}
