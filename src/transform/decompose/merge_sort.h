// Sorting in a loop, for a comparator that may compute anything.
#ifndef HILO_TRANSFORM_DECOMPOSE_MERGE_SORT_H
#define HILO_TRANSFORM_DECOMPOSE_MERGE_SORT_H

#include "rewrite/replace.h"

replacement sort_in_loop;

#endif
