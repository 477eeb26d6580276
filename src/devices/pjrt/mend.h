// Rewriting the ops to which XLA would give another answer than Hilo does. Each choice looks at the
// op's types and constants, and keeps it if the two cannot differ.
#ifndef HILO_DEVICES_PJRT_MEND_H
#define HILO_DEVICES_PJRT_MEND_H

#include "rewrite/replace.h"

replacement_choice choose_for_reductions;  // reduce and reduce_window
replacement_choice choose_for_indexing;    // gather, scatter and dynamic slices
replacement_choice choose_for_integers;    // power and count_leading_zeros
replacement_choice choose_for_products;    // sums and differences of products

#endif
