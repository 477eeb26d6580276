// The ops whose indices are checked, and how a taint names one of their indices.
#ifndef HILO_CHECK_INDICES_SITES_H
#define HILO_CHECK_INDICES_SITES_H

#include "check/indices/indices.h"
#include "ir/ir.h"

// The indices that one op has for one axis. Those of all sites are numbered in a row.
typedef struct index_site {
  const ir_op *op;
  const ir_value *indices;
  int64_t first, count;  // of their numbers
  int64_t size, width;   // of the axis, and of the window that starts at each index
} index_site;

// How far past the end a write may go in one component of its indices: see leads.c.
typedef struct index_lead {
  const ir_op *op;
  int component;
  int64_t lead;
} index_lead;

typedef struct index_sites {
  const ir_function *function;
  int varying_count;
  LIST(index_site) list;
  int64_t index_count;
  LIST(index_lead) leads;
} index_sites;

// Below its top bit, a taint holds LAST_INDEX_NUMBER less the index's number, so that the earliest
// is the greatest. The low INDEX_BITS hold the index itself, saturated.
enum { INDEX_BITS = 32, LAST_INDEX_NUMBER = INT32_MAX };

// A module with `entry` alone, inlined and normalized, in which the next two functions work. NULL
// if it has no op to check.
const hilo_module *mark_sites(arena *owner, const hilo_module *module, const ir_function *entry);

bool takes_indices(const ir_op *op);

// False for an op that takes no indices, and for one that means to clip, fill or drop.
bool is_checked(const ir_op *op);

// Whether a checked op is a scatter in which a negative index means "write nothing".
bool drops_negative_indices(const ir_op *op);

// What to call a checked op in a message.
const char *site_name(const ir_op *op);

// Whether a select is one with which a library replaces what is out of range, though the program
// did not ask for that. It masks nothing.
bool is_range_guard(const ir_op *select);

// The value that `x` only reshapes, broadcasts or converts.
const ir_value *before_views(const ir_value *x);

// The same, and before select(i < 0, i + size, i), which counts a negative index from the end.
const ir_value *before_wrapping(const ir_value *x);

// The same, and before the max(0, i) of jnp.bincount().
const ir_value *before_counting(const ir_value *x);

// Whether any component of a gather's or a scatter's `indices` was counted from the end.
bool was_wrapped(const ir_value *indices);

// sources.c: by id, whether `value` is computed from each value of `function`.
const bool *find_sources(arena *a, const ir_function *function, const ir_value *value);

// leads.c: fills in `sites->leads`, and looks one up. Most ops have a lead of 0.
void find_leads(arena *a, index_sites *sites);
int64_t lead_of(const index_sites *sites, const ir_op *op, int component);

#endif
