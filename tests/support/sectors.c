#include "support/sectors.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

#include "base/integers.h"
#include "base/splitmix.h"

enum { WARP = 32, SECTOR = 32, WORD = 4, MOST_THREADS = 1024, DEEPEST = 64 };
enum { SURE_LAUNCHES = 8, INNER_BLOCKS = 8, MOST_TOUCHES = 1 << 17 };

// Where a thread is. Lanes are at the same place if they have come there by the same trips.
typedef struct thread_path {
  struct {
    int line;       // of the loop that is, or was last, open at this depth
    uint64_t hash;  // of the warp, and of the trips of this loop and those around it
  } loops[DEEPEST];
  int line, piece;  // of its latest event: one line may be several instructions
  int64_t trips;
} thread_path;

// The bytes of one sector that one lane accesses.
typedef struct touch {
  uint64_t request;  // a hash
  uint64_t sector;
  uint32_t byte_mask;
  int line, bytes;
  bool is_local;
} touch;

typedef struct block_log {
  thread_path paths[MOST_THREADS];
  touch touches[MOST_TOUCHES];
  int count;
  int halvings;  // only one request in 2^halvings is kept, chosen by its hash
  int64_t elements;
} block_log;

// ---- One block.

static bool is_kept(const block_log *log, uint64_t request) {
  return request <= UINT64_MAX >> log->halvings;
}

static void add_touch(block_log *log, touch t) {
  while (log->count == MOST_TOUCHES) {
    log->halvings++;
    log->count = 0;
    for (int i = 0; i < MOST_TOUCHES; i++) {
      if (is_kept(log, log->touches[i].request)) log->touches[log->count++] = log->touches[i];
    }
  }
  if (is_kept(log, t.request)) log->touches[log->count++] = t;
}

// A loop is entered at most once in each trip of the loop around it.
static void begin_trip(thread_path *path, const grid_event *e) {
  assert(e->depth + 1 < DEEPEST);
  bool repeats = path->loops[e->depth].line == e->line;
  path->loops[e->depth].hash = splitmix(path->loops[e->depth - !repeats].hash, (uint64_t)e->line);
  path->loops[e->depth].line = e->line;
  path->loops[e->depth + 1].line = 0;
  path->trips += repeats;
}

static void observe(void *state, const grid_event *e) {
  block_log *log = state;
  thread_path *path = &log->paths[e->thread];
  path->piece = path->line == e->line ? path->piece + 1 : 0;
  path->line = e->line;
  if (!e->bytes) {
    begin_trip(path, e);
    return;
  }
  if (!e->is_local) log->elements += divide_up(e->bytes, e->element_bytes);
  uint64_t request =
      splitmix(path->loops[e->depth].hash, (uint64_t)e->line << 32 | (uint64_t)path->piece);
  if (!is_kept(log, request)) return;
  // An access is aligned, so it is within one sector, and within one word unless it is whole words.
  int step = e->is_local && e->bytes > WORD ? WORD : e->bytes;
  for (int done = 0; done < e->bytes; done += step) {
    uint64_t at = e->address + (uint64_t)done;
    if (e->is_local) at = (at / WORD * WARP + (uint64_t)e->thread % WARP) * WORD + at % WORD;
    add_touch(log, (touch){request, at / SECTOR, ((1U << step) - 1) << at % SECTOR, e->line,
                           e->bytes, e->is_local});
  }
}

static int by_request_and_sector(const void *left, const void *right) {
  const touch *x = left, *y = right;
  if (x->request != y->request) return x->request < y->request ? -1 : 1;
  return (x->sector > y->sector) - (x->sector < y->sector);
}

static instruction_count *instruction_of(arena *a, kernel_count *count, const touch *t) {
  instruction_count **known =
      (instruction_count **)table_slot(a, &count->by_line, &t->line, sizeof t->line);
  if (!*known) {
    *known = NEW(a, instruction_count);
    **known = (instruction_count){.line = t->line, t->bytes, t->is_local ? 0 : t->sector * SECTOR};
    PUSH(a, count->instructions, *known);
  }
  return *known;
}

static void add_request(sector_count *to, int sectors, int bytes, double weight) {
  to->requests += weight;
  to->sectors += weight * sectors;
  to->ideal += weight * (double)divide_up(bytes, SECTOR);
}

static void add_requests(arena *a, kernel_count *count, block_log *log, double weight) {
  qsort(log->touches, (size_t)log->count, sizeof(touch), by_request_and_sector);
  weight *= (double)((uint64_t)1 << log->halvings);
  for (const touch *t = log->touches, *end = t + log->count; t < end;) {
    const touch *first = t;
    int sectors = 0, bytes = 0;
    for (; t < end && t->request == first->request; sectors++) {
      uint32_t mask = 0;
      for (const touch *same = t; t < end && !by_request_and_sector(t, same); t++)
        mask |= t->byte_mask;
      bytes += __builtin_popcount(mask);
    }
    add_request(&count->count, sectors, bytes, weight);
    add_request(&instruction_of(a, count, first)->count, sectors, bytes, weight);
  }
}

// Leaves the block's elements in the log.
static const char *count_block(arena *a, kernel_count *count, grid_launch launch, int64_t block,
                               double weight, block_log *log) {
  uint64_t seed = splitmix((uint64_t)count->launches, (uint64_t)block);
  log->elements = log->count = log->halvings = 0;
  for (int i = 0; i < launch.threads && i < MOST_THREADS; i++)
    log->paths[i] = (thread_path){.loops[0].hash = splitmix(seed, (uint64_t)i / WARP)};
  launch.observe = observe;
  launch.state = log;
  const char *fault = grid_run_blocks(&launch, block, block + 1);
  if (fault) return fault;
  add_requests(a, count, log, weight);
  count->elements += weight * (double)log->elements;
  count->most_in_block = max_i64(count->most_in_block, log->elements);
  for (int i = 0; i < launch.threads; i++)
    count->most_trips = max_i64(count->most_trips, log->paths[i].trips);
  return NULL;
}

// ---- Launches.

// The blocks are cut into strata, and one of each stratum counts. The first and the last block are
// strata of their own, since they are often unlike the rest.
static int64_t first_of_stratum(int64_t stratum, int64_t strata, int64_t blocks) {
  if (strata == blocks || !stratum) return stratum;
  return stratum == strata ? blocks : 1 + (stratum - 1) * (blocks - 2) / INNER_BLOCKS;
}

const char *count_launch(arena *a, kernel_count *count, const grid_launch *launch, bool skips) {
  static block_log log;
  uint64_t number = (uint64_t)++count->launches;
  if (splitmix(0, number) % number >= SURE_LAUNCHES)
    return skips ? NULL : grid_run_blocks(launch, 0, launch->blocks);
  double weight = number > SURE_LAUNCHES ? (double)number / SURE_LAUNCHES : 1;
  int64_t strata = min_i64(launch->blocks, INNER_BLOCKS + 2), busiest = 0;
  const char *fault = NULL;
  for (int64_t s = 0; s < strata && !fault; s++) {
    int64_t first = first_of_stratum(s, strata, launch->blocks),
            end = first_of_stratum(s + 1, strata, launch->blocks);
    int64_t chosen = first + (int64_t)(splitmix(number, (uint64_t)s) % (uint64_t)(end - first));
    fault = count_block(a, count, *launch, chosen, weight * (double)(end - first), &log);
    busiest = max_i64(busiest, log.elements);
    if (!skips && !fault) fault = grid_run_blocks(launch, first, chosen);
    if (!skips && !fault) fault = grid_run_blocks(launch, chosen + 1, end);
  }
  count->in_busiest_blocks += weight * (double)busiest;
  return fault;
}
