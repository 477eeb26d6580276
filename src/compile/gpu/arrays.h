// Shorthand for the arrays that a step keeps for itself, in temporaries or in shared memory, and
// for sets of lanes.
#ifndef HILO_COMPILE_GPU_ARRAYS_H
#define HILO_COMPILE_GPU_ARRAYS_H

#include "compile/gpu/thread_group.h"

static inline int64_t bytes_of(lir_type type) { return lir_bits(type) / 8; }

// The fewest bits that can number `count` things.
static inline int bits_to_number(int64_t count) {
  int bits = 0;
  while (1LL << bits < count) bits++;
  return bits;
}

// `index`, which is not negative; or `limit` - 1, if that is less.
static inline affine clamped_below(lir *l, affine index, int64_t limit) {
  if (index.high < limit) return index;
  lir_node *x = affine_value(l, index, index.high <= INT32_MAX ? LIR_I32 : LIR_I64);
  return index_below(l, at_most(l, x, limit - 1), limit);
}

static inline lir_node *address_in(lir *l, lir_type type, lir_node *array, affine index) {
  return lir_offset(l, array, affine_value(l, index, LIR_I64), bytes_of(type));
}

static inline lir_node *load_from(lir *l, lir_type type, lir_node *array, affine index) {
  return lir_load(l, type, 1, array, affine_value(l, index, LIR_I64), NULL);
}

static inline void store_into(lir *l, lir_node *value, lir_node *array, affine index) {
  lir_store(l, value, array, affine_value(l, index, LIR_I64), NULL);
}

// Takes an array from the block's shared memory, of which `*used` bytes are taken already.
static inline lir_node *take_shared(lir *l, int64_t *used, lir_type type, int64_t count) {
  int64_t start = round_up(*used, bytes_of(type));
  *used = start + count * bytes_of(type);
  return lir_offset(l, lir_shared(l, *used), index_of(l, start), 1);
}

// Records with `count` fields, which are kept as an array for each field.
typedef struct records {
  int count;
  const lir_type *types;
  lir_node **arrays;
} records;

static inline int64_t record_bytes(records r) {
  int64_t bytes = 0;
  for (int i = 0; i < r.count; i++) bytes += bytes_of(r.types[i]);
  return bytes;
}

// These two make room for `length` records with the fields of `like`.
static inline records temporary_records(thread_group *g, records like, int64_t length) {
  like.arrays = NEW_ARRAY(g->e.lir->arena, lir_node *, like.count);
  for (int i = 0; i < like.count; i++)
    like.arrays[i] = take_temporary(g, length * bytes_of(like.types[i]));
  return like;
}

static inline records shared_records(lir *l, int64_t *used, records like, int64_t length) {
  like.arrays = NEW_ARRAY(l->arena, lir_node *, like.count);
  for (int i = 0; i < like.count; i++) like.arrays[i] = take_shared(l, used, like.types[i], length);
  return like;
}

static inline lir_node **load_record(lir *l, records r, affine index) {
  lir_node **fields = NEW_ARRAY(l->arena, lir_node *, r.count);
  for (int i = 0; i < r.count; i++) fields[i] = load_from(l, r.types[i], r.arrays[i], index);
  return fields;
}

static inline void store_record(lir *l, lir_node *const *fields, records r, affine index) {
  for (int i = 0; i < r.count; i++) store_into(l, fields[i], r.arrays[i], index);
}

// ---- Sets of a warp's lanes, as the bits of an i32.

// The lanes in which `vote` holds. Every lane of the warp must execute this.
static inline lir_node *ballot(lir *l, lir_node *vote) {
  return lir_call(l, LIR_I32, "llvm.nvvm.vote.ballot.sync",
                  (lir_node *[]){lir_int(l, LIR_I32, -1), vote}, 2);
}

// The lanes from 0 to `lane`.
static inline lir_node *lanes_through(lir *l, lir_node *lane) {
  return lir_not(l, lir_binary(l, LIR_SHL, lir_int(l, LIR_I32, -2), lane));
}

// `lanes` is not empty.
static inline lir_node *highest_lane(lir *l, lir_node *lanes) {
  return minus(l, lir_int(l, LIR_I32, WARP - 1), lir_unary(l, LIR_LEADING_ZEROS, lanes));
}

#endif
