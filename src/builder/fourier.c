// Fourier transforms.
#include "builder/request.h"
#include "rewrite/replace.h"

static hilo_value fourier(hilo_builder *b, const op_request *r) {
  fft_kind kind = *(const fft_kind *)r->details;
  require_kind(b, r->operands[0], kind == FFT_REAL ? KIND_FLOAT : KIND_INEXACT,
               kind == FFT_REAL ? "floats" : "floats or complex numbers");
  ir_value *x = builder_unwrap_as(b, r->operands[0], HILO_F32);
  hilo_dtype part = working_dtype(dtype_of(x->type->dtype)->part);
  x = emit_convert(&b->ir, x, kind == FFT_REAL ? part : part == HILO_F32 ? HILO_C64 : HILO_C128);
  if (r->size < 1 || r->size > 3 || r->size > x->type->rank) {
    fail(HILO_INVALID, "it transforms the last one, two or three axes");
  }
  dims lengths = dims_from(x->type->dims + x->type->rank - r->size, r->size);
  if (kind == FFT_REAL_INVERSE) lengths = shape_from(r->shape);
  return builder_wrap(b, emit_fft(&b->ir, kind, x, lengths));
}

hilo_value hilo_fft(hilo_builder *b, hilo_value x, int axis_count) {
  return BUILD(b, fourier, OPERANDS(x), .size = axis_count, .details = &(fft_kind){FFT_FORWARD});
}

hilo_value hilo_ifft(hilo_builder *b, hilo_value x, int axis_count) {
  return BUILD(b, fourier, OPERANDS(x), .size = axis_count, .details = &(fft_kind){FFT_INVERSE});
}

hilo_value hilo_rfft(hilo_builder *b, hilo_value x, int axis_count) {
  return BUILD(b, fourier, OPERANDS(x), .size = axis_count, .details = &(fft_kind){FFT_REAL});
}

hilo_value hilo_irfft(hilo_builder *b, hilo_value x, hilo_dims lengths) {
  return BUILD(b, fourier, OPERANDS(x), .size = lengths.count, .shape = lengths,
               .details = &(fft_kind){FFT_REAL_INVERSE});
}
