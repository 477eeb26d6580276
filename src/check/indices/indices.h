// Finding indices that are out of range and that matter.
//
// StableHLO clamps such an index, or drops the write. That is harmless if the program masks what it
// read, so this tracks taint: a copy of the program computes, beside each element, which bad index
// it depends on. A select takes the taint of the side that it chooses, and a product with zero has
// none. An index matters if its taint reaches a result.
//
// The first arguments of the program vary, as a model's position does, and the others are data. One
// run stands for all values of the former: where they choose a branch, an index that comes from
// data alone counts in every branch.
#ifndef HILO_CHECK_INDICES_INDICES_H
#define HILO_CHECK_INDICES_INDICES_H

#include <stdbool.h>
#include <stdint.h>

#include "base/arena.h"
#include "hilo/module.h"

typedef enum index_question {
  // One bool: is any index out of range? It computes only what the indices depend on.
  ANY_BAD_INDEX,
  // The results below.
  WHICH_BAD_INDEX,
  // The same, of a function that returns a density and then values to record. These may hold what
  // the density masks.
  WHICH_BAD_INDEX_OF_MODEL,
} index_question;

enum {
  REACHING_TAINT,   // u64: the worst that reaches a result
  ANY_TAINT,        // u64: the worst that arose at all
  FIRST_IS_FINITE,  // bool: false if the first result is a float that is infinite or NaN
  TAINT_RESULT_COUNT
};

typedef struct index_program {
  // Takes the arguments of the entry. NULL if the answer is no for all arguments.
  const hilo_module *module;
  double work;  // roughly the elements that it computes; infinite if a loop's trips are unknown
  bool varies;  // whether it reads an argument that varies
  const struct index_sites *sites;
} index_program;

// `owner` holds the result. It may fail().
index_program build_index_program(arena *owner, const hilo_module *module, const char *entry,
                                  int varying_count, index_question question);

// Taints are ordered, and the greater of two is the one to report. All but the first two name an
// index.
#define TAINT_NONE ((uint64_t)0)           // the element comes from data alone
#define TAINT_VARIES ((uint64_t)1)         // it depends on an argument that varies
#define TAINT_OF_DATA ((uint64_t)1 << 63)  // from here on, the bad index comes from data alone

// Says which index a taint names, where it came from, and what to do about it. `arguments` are
// those of the run that gave the taint, and `names` names them.
const char *describe_bad_index(arena *a, const index_program *program, uint64_t taint,
                               const hilo_signature *names, hilo_tensor *const *arguments);

#endif
