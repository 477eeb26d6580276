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

void lay_out_workspace(plan *p) {
  LIST(buffer *) buffers = {0};
  for (int i = 0; i < p->buffers.count; i++) {
    buffer *b = p->buffers.at[i];
    if (b->kind == BUFFER_WORKSPACE && !b->merged && b->bytes) PUSH(p->arena, buffers, b);
  }
  if (buffers.count)
    qsort((void *)buffers.at, (size_t)buffers.count, sizeof *buffers.at, by_first_use);

  buffer **live = NEW_ARRAY(p->arena, buffer *, buffers.count);  // by offset
  int live_count = 0;
  for (int i = 0; i < buffers.count; i++) {
    buffer *b = buffers.at[i];
    int kept = 0, slot = -1;
    int64_t size = padded_size(b), offset = 0;
    for (int j = 0; j < live_count; j++) {
      if (live[j]->last < b->first) continue;
      if (slot < 0 && live[j]->position - offset >= size) slot = kept;
      if (slot < 0) offset = live[j]->position + padded_size(live[j]);
      live[kept++] = live[j];
    }
    if (slot < 0) slot = kept;
    memmove((void *)(live + slot + 1), (void *)(live + slot), (size_t)(kept - slot) * sizeof *live);
    live[slot] = b;
    live_count = kept + 1;
    b->position = offset;
    p->workspace_bytes = max_i64(p->workspace_bytes, offset + size);
    if (p->workspace_bytes > MAX_ELEMENTS)
      fail(HILO_OUT_OF_MEMORY, "the program needs a workspace of more than 2^48 bytes");
  }
}
