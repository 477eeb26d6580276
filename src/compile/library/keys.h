// Sorting by integer keys, for a comparator that only asks whether key(a) is below, or above,
// key(b). A key is a signed i32 or i64.
#ifndef HILO_COMPILE_LIBRARY_KEYS_H
#define HILO_COMPILE_LIBRARY_KEYS_H

#include "compile/vector/region.h"

// The type of the comparator's keys, or HILO_NO_DTYPE if it does not have that form.
hilo_dtype key_dtype(const ir_block *comparator);

// Keys that ascend in the comparator's order, from an element or a vector of each operand.
lir_node *compute_keys(lir *l, const ir_block *comparator, lir_node *const *elements,
                       const capture_reader *outside);

// Stores, as i32s, where a stable sort puts each key. It has no branch to mispredict, but takes
// quadratic time. Both arrays have room for twice `count`.
void emit_ranking(lir *l, lir_type type, lir_node *keys, lir_node *ranks, int64_t count);

// The memory that emit_radix_sort() needs for its counters, with up to `count` keys.
int64_t radix_counter_bytes(int64_t count);

// Keys, and a payload that moves with each.
typedef struct keyed_items {
  lir_type key_type, payload_type;
  lir_node *keys, *payloads;
} keyed_items;

keyed_items items_from(lir *l, keyed_items items, lir_node *first);

// Stably sorts `count` items, at least one. As many more, from item `spare` on, are overwritten.
void emit_radix_sort(lir *l, keyed_items items, lir_node *count, lir_node *spare,
                     lir_node *counters);

#endif
