// Offsets in the workspace, by linear scan with first fit. Buffers are taken in the order in which
// they come into use, and each gets the lowest gap among those that are still live.
#include <stdlib.h>
#include <string.h>

#include "base/integers.h"
#include "compile/plan/phases.h"

// Keeps large buffers from all starting in the same cache sets.
static int64_t padded_size(const buffer *b) {
  enum { PAGE = 4096, STAGGER = 5 * NATIVE_ALIGNMENT };
  int64_t bytes = round_up(b->bytes, NATIVE_ALIGNMENT);
  return bytes + (bytes >= PAGE ? STAGGER : bytes % (PAGE / 8) ? 0 : NATIVE_ALIGNMENT);
}

static int by_first_use(const void *a, const void *b) {
  const buffer *x = *(buffer *const *)a, *y = *(buffer *const *)b;
  return x->first != y->first ? x->first - y->first : x->id - y->id;
}

static int64_t packed_size(const buffer *b) { return round_up(b->bytes, sizeof(double)); }

static bool takes_room(const buffer *b, int64_t most_bytes) {
  return b->kind == BUFFER_WORKSPACE && !b->merged && b->bytes && b->bytes <= most_bytes;
}

// Gives a position to each buffer of the workspace that has at most `most_bytes`. Returns their
// end.
static int64_t lay_out(plan *p, int64_t most_bytes, int64_t (*size_of)(const buffer *)) {
  LIST(buffer *) buffers = {0};
  for (int i = 0; i < p->buffers.count; i++) {
    if (takes_room(p->buffers.at[i], most_bytes)) PUSH(p->arena, buffers, p->buffers.at[i]);
  }
  if (buffers.count)
    qsort((void *)buffers.at, (size_t)buffers.count, sizeof *buffers.at, by_first_use);

  buffer **live = NEW_ARRAY(p->arena, buffer *, buffers.count);  // by offset
  int live_count = 0;
  int64_t end = 0;
  for (int i = 0; i < buffers.count; i++) {
    buffer *b = buffers.at[i];
    int kept = 0, slot = -1;
    int64_t size = size_of(b), offset = 0;
    for (int j = 0; j < live_count; j++) {
      if (live[j]->last < b->first) continue;
      if (slot < 0 && live[j]->position - offset >= size) slot = kept;
      if (slot < 0) offset = live[j]->position + size_of(live[j]);
      live[kept++] = live[j];
    }
    if (slot < 0) slot = kept;
    memmove((void *)(live + slot + 1), (void *)(live + slot), (size_t)(kept - slot) * sizeof *live);
    live[slot] = b;
    live_count = kept + 1;
    b->position = offset;
    end = max_i64(end, offset + size);
    if (end > MAX_ELEMENTS)
      fail(HILO_OUT_OF_MEMORY, "the program needs a workspace of more than 2^48 bytes");
  }
  return end;
}

void lay_out_workspace(plan *p) { p->workspace_bytes = lay_out(p, INT64_MAX, padded_size); }

void lay_out_scratch(plan *p, int64_t most_bytes) {
  int64_t largest = most_bytes;
  while ((p->scratch_bytes = lay_out(p, largest, packed_size)) > most_bytes) {
    int64_t taken = 0;
    for (int i = 0; i < p->buffers.count; i++) {
      if (takes_room(p->buffers.at[i], largest)) taken = max_i64(taken, p->buffers.at[i]->bytes);
    }
    largest = taken - 1;
  }
  for (int i = 0; i < p->buffers.count; i++) {
    if (takes_room(p->buffers.at[i], largest)) p->buffers.at[i]->kind = BUFFER_SCRATCH;
  }
}
