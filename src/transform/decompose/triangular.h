// Cholesky factorizations and triangular solves, as loops or straight-line code.
#ifndef HILO_TRANSFORM_DECOMPOSE_TRIANGULAR_H
#define HILO_TRANSFORM_DECOMPOSE_TRIANGULAR_H

#include "rewrite/replace.h"

replacement expand_cholesky, expand_triangular_solve;

#endif
