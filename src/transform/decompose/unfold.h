// Writing out the ops that combine elements with a region.
#ifndef HILO_TRANSFORM_DECOMPOSE_UNFOLD_H
#define HILO_TRANSFORM_DECOMPOSE_UNFOLD_H

#include "rewrite/replace.h"

// A region that is not elementwise ends up in a loop, which goes through the elements in order.
replacement unfold_reduce, unfold_windows, unfold_scatter;

#endif
