// Index sites, the places where a program reads or writes at an index that must be in range.
#ifndef HILO_CHECK_INDICES_SITES_H
#define HILO_CHECK_INDICES_SITES_H

#include "check/indices/indices.h"
#include "ir/ir.h"

// The indices that one op has for one axis: a[g, h] makes two sites. The indices of all sites are
// numbered consecutively.
typedef struct index_site {
  const ir_op *op;
  const ir_value *indices;
  int64_t first, count;  // the number of its first index, and how many it has
  int64_t size, width;   // the length of the axis, and of the slice at each index
} index_site;

// How far past the end a write may go in one component of its indices: see overruns.c.
typedef struct allowed_overrun {
  const ir_op *op;
  int component;
  int64_t overrun;
} allowed_overrun;

typedef struct index_sites {
  const ir_function *function;
  int varying_count;
  LIST(index_site) list;
  int64_t index_count;
  LIST(allowed_overrun) overruns;
} index_sites;

// The bits of a taint, from the top: TAINT_OF_DATA; LAST_INDEX_NUMBER less the index's number, so
// that the earliest index is the one reported; and in the low INDEX_BITS its value, saturated.
enum { INDEX_BITS = 32, LAST_INDEX_NUMBER = INT32_MAX };

// Inlines and normalizes `entry`, and marks its ops with the attributes that is_checked() and the
// three functions after it read. NULL if it has no op to check.
const hilo_module *mark_sites(arena *owner, const hilo_module *module, const ir_function *entry);

// False for an op that takes no indices, and for one that means to clip, fill or drop.
bool is_checked(const ir_op *op);

// Whether a checked op is a scatter in which a negative index means "write nothing".
bool drops_negative_indices(const ir_op *op);

// The name that messages use for a checked op.
const char *site_name(const ir_op *op);

// Whether a library added this select without being asked, as jnp.take() does to fill in NaN where
// an index is out of range. It does not count as a mask.
bool is_range_guard(const ir_op *select);

// The value that `x` only reshapes, broadcasts or converts.
const ir_value *before_views(const ir_value *x);

// Like before_views(), but also looks through select(i < 0, i + size, i), which counts a negative
// index from the end.
const ir_value *before_wrapping(const ir_value *x);

// Like before_wrapping(), but also looks through the max(0, i) of jnp.bincount().
const ir_value *before_counting(const ir_value *x);

// Whether any component of a gather's or a scatter's `indices` was counted from the end.
bool was_wrapped(const ir_value *indices);

// sources.c: the backward slice of `value`. By id, whether it is computed from each value.
const bool *find_sources(arena *a, const ir_function *function, const ir_value *value);

// overruns.c: fills in `sites->overruns`, and looks one up. That of most ops is 0.
void find_overruns(arena *a, index_sites *sites);
int64_t overrun_of(const index_sites *sites, const ir_op *op, int component);

#endif
