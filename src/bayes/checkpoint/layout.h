// Where things lie in a checkpoint of the current version, and how they are written and read. Each
// function may fail().
//
// All that a run will save has a place that is known at the start, so nothing is ever moved. A save
// adds the new draws and writes the chain's state to the one of two slots that is not in use. Once
// those are on the disk, it commits them by replacing the chain's entry, which is within a sector.
#ifndef HILO_BAYES_CHECKPOINT_LAYOUT_H
#define HILO_BAYES_CHECKPOINT_LAYOUT_H

#include "bayes/checkpoint/stored.h"

enum { CHECKPOINT_VERSION = 2 };

// The header is the same in every version. Reading it returns the version, or 0 for a file that
// holds no more than the header.
void write_checkpoint_header(cursor file, const run_identity *identity);
int read_checkpoint_header(cursor file, run_identity *out_identity);

// All zeros if nothing is saved.
typedef struct chain_entry {
  int64_t steps, draw_count;
  uint32_t state_check, draws_check;
  uint32_t slot, check;  // the check is of the rest
} chain_entry;

void write_chain_entry(cursor file, int chain, chain_entry e);

typedef struct file_layout {
  int64_t chains_at, slot_size, draws_size;  // the last two are of one chain
} file_layout;

// The draws follow the two slots.
enum { DRAWS_SLOT = 2 };
int64_t slot_place(const file_layout *l, int chain, uint32_t slot);

file_layout write_run_description(arena *scratch, cursor file, const stored_run *run);

// Fills in the rest of a run that has its identity, whose numbers of chains and draws are sound.
file_layout read_stored_run(arena *owner, cursor file, stored_run *run, chain_entry *out_entries);

// Reads a checkpoint of Hilo's first release, which does not describe its draws and states. It is
// assumed to belong to the current run, and its checks fail if it does not. That run has the
// description `own`, a position of `size` numbers, and a kernel with `memory_size` bytes of memory.
void read_version_1(arena *owner, cursor file, record own, int64_t size, int64_t memory_size,
                    stored_run *stored);

#endif
