// What Hilo itself may do with draws, beyond hilo/draws.h.
#ifndef HILO_DRAWS_DRAWS_H
#define HILO_DRAWS_DRAWS_H

#include "hilo/draws.h"
#include "ir/dtype.h"
#include "ir/tensor.h"

// Copies the message as one line, unless the draws have it already. It may fail().
void draws_add_warning(hilo_draws *draws, const char *message);

// Whether the name ends in "__".
bool is_statistic(const char *name);

// Of a complex number, the real part.
static inline double element_as_f64(const hilo_tensor *array, int64_t index) {
  hilo_dtype dtype = array->shape.dtype;
  if (dtype == HILO_F64) return ((const double *)array->data)[index];
  if (dtype == HILO_F32) return ((const float *)array->data)[index];
  return scalar_convert(dtype, HILO_F64, scalar_load(dtype, array->data, index)).re;
}

#endif
