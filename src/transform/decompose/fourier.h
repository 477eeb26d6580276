// Fourier transforms as elementwise ops and views.
#ifndef HILO_TRANSFORM_DECOMPOSE_FOURIER_H
#define HILO_TRANSFORM_DECOMPOSE_FOURIER_H

#include "rewrite/replace.h"

// Takes time n log n for any length n.
replacement expand_fft;

#endif
