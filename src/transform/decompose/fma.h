// A fused multiply-add where there is no instruction for it.
#ifndef HILO_TRANSFORM_DECOMPOSE_FMA_H
#define HILO_TRANSFORM_DECOMPOSE_FMA_H

#include "rewrite/replace.h"

// Gives the same bits, in any type and over its whole range.
replacement expand_fma;

#endif
