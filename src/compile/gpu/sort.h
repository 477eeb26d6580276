// Stable sorting on a GPU, for the sort ops and for scatters.
#ifndef HILO_COMPILE_GPU_SORT_H
#define HILO_COMPILE_GPU_SORT_H

#include "compile/gpu/arrays.h"

// Finds the order of the elements in each row. What an element is, only the functions know.
typedef struct gpu_sort gpu_sort;
struct gpu_sort {
  thread_group *threads;
  int64_t rows, length;  // a row has fewer than 2^31 elements
  int64_t kept;          // how many of each sorted row are wanted
  bool interleaved;      // whether neighbours in memory are in different rows

  // What decides an element's position; it has no arrays. Unless `key_bits` is 0, that is one
  // unsigned key below 2^key_bits, in an i32 or an i64, and `precedes` is not used.
  records fields;
  int key_bits;
  lir_node **(*read)(const gpu_sort *s, affine row, affine index);
  lir_node *(*precedes)(const gpu_sort *s, lir_node *const *x, lir_node *const *y);

  // Is told that element `index` of the row belongs at `position`.
  void (*write)(const gpu_sort *s, affine row, affine position, affine index);
};

// sort.c: chooses between the two methods below.
void sort_rows(const gpu_sort *s);

// bitonic.c
void bitonic_sort(const gpu_sort *s);

// Whether bitonic_sort() drops unwanted elements early, and so takes time in proportion to the
// length of a row.
bool bitonic_sort_prunes(const gpu_sort *s);

// radix.c: sorts rows of records into `to`, on the whole grid. `from` is only read. `key` gives a
// record's unsigned key, which is below 2^key_bits.
typedef lir_node *key_function(const gpu_sort *s, lir_node *const *record);
void radix_sort(const gpu_sort *s, records from, records to, key_function *key);

#endif
