#include "bayes/checkpoint/layout.h"

#include <inttypes.h>
#include <string.h>
#include <unistd.h>
#include <zlib.h>

#include "base/text.h"

enum { ENTRIES_AT = 128 };
static const char kMagic[8] = {'H', 'I', 'L', 'O', 'C', 'K', 'P', 'T'};
static const int64_t kLargestPart = (int64_t)1 << 42;  // of one chain; so that no place overflows

typedef struct checkpoint_header {
  char magic[sizeof kMagic];
  uint64_t version;
  run_identity identity;
  uint64_t check;  // of the rest
} checkpoint_header;

static uint32_t check_of(const void *data, size_t size) { return (uint32_t)crc32_z(0, data, size); }

void write_checkpoint_header(cursor file, const run_identity *identity) {
  checkpoint_header h = {.version = CHECKPOINT_VERSION, .identity = *identity};
  memcpy(h.magic, kMagic, sizeof kMagic);
  h.check = check_of(&h, offsetof(checkpoint_header, check));
  file.at = 0;
  cursor_write(&file, &h, sizeof h);
}

int read_checkpoint_header(cursor file, run_identity *out_identity) {
  struct {
    checkpoint_header h;
    char more;
  } start = {0};
  const checkpoint_header *h = &start.h;
  ssize_t size = pread(file.descriptor, &start, sizeof start, 0);
  if (size < 0) fail_on_checkpoint("read", file.path);
  if (!size) return 0;
  if (memcmp(h->magic, kMagic, sizeof kMagic) != 0) {
    fail(HILO_INVALID, "%s exists, and is not a checkpoint", file.path);
  }
  if (h->version > CHECKPOINT_VERSION) {
    fail(HILO_UNSUPPORTED, "%s: this checkpoint is in format %" PRIu64 ", which needs a newer Hilo",
         file.path, h->version);
  }
  require_sound(&file, h->version && h->check == check_of(h, offsetof(checkpoint_header, check)));
  *out_identity = h->identity;
  return size > (ssize_t)sizeof *h ? (int)h->version : 0;
}

static int64_t entry_place(int64_t chain) {
  return ENTRIES_AT + chain * (int64_t)sizeof(chain_entry);
}

void write_chain_entry(cursor file, int chain, chain_entry e) {
  e.check = check_of(&e, offsetof(chain_entry, check));
  file.at = entry_place(chain);
  cursor_write(&file, &e, sizeof e);
}

int64_t slot_place(const file_layout *l, int chain, uint32_t slot) {
  return l->chains_at + chain * (DRAWS_SLOT * l->slot_size + l->draws_size) + slot * l->slot_size;
}

// The description is a record after the entries, and then a check of that.

static cursor description_place(cursor file, const stored_run *run) {
  return cursor_at(file, entry_place((int64_t)run->identity.marks[MARK_CHAINS]));
}

static file_layout layout_of(const stored_run *run, int64_t chains_at, int64_t slot_size) {
  return (file_layout){chains_at, slot_size,
                       (int64_t)run->identity.marks[MARK_DRAWS] * draw_size(&run->description)};
}

file_layout write_run_description(arena *scratch, cursor file, const stored_run *run,
                                  int64_t slot_size) {
  run_description d = run->description;
  int64_t has_default = d.kernel.has_default_acceptance, needs_gradient = d.needs_gradient;
  text names = {.arena = scratch};
  for (int i = 0; i < d.statistic_count; i++) text_printf(&names, "%s ", d.statistics[i]);
  field fields[] = {{"kernel", (void *)d.kernel.name, (int64_t)strlen(d.kernel.name)},
                    numbers("default acceptance", &has_default, 1),
                    numbers("library", &d.kernel.library, 1),
                    numbers("needs gradient", &needs_gradient, 1),
                    numbers("value sizes", (void *)d.value_sizes, d.value_count),
                    {"statistics", names.data, (int64_t)names.length},
                    numbers("slot size", &slot_size, 1),
                    {"build", (void *)d.build.data, (int64_t)d.build.size}};
  cursor c = description_place(file, run);
  record_write(scratch, &c, (record){.at = fields, .count = COUNT_OF(fields)});
  cursor_write(&c, &(uint64_t){c.check}, sizeof(uint64_t));
  return layout_of(run, c.at, slot_size);
}

static int64_t number_in(const cursor *c, record r, const char *name) {
  const int64_t *number = record_numbers(r, name, 1);
  require_sound(c, number);
  return number ? *number : 0;
}

static file_layout read_description(arena *owner, cursor file, stored_run *run) {
  cursor c = description_place(file, run);
  record r = record_read(owner, &c);
  uint64_t check = c.check, stored_check = 0;
  cursor_read(&c, &stored_check, sizeof stored_check);
  field kernel = record_find(r, "kernel"), sizes = record_find(r, "value sizes");
  char *names = record_find(r, "statistics").data, *rest = NULL;
  require_sound(&c, check == stored_check && kernel.data && sizes.data && names);
  LIST(const char *) statistics = {0};
  for (char *name = strtok_r(names, " ", &rest); name; name = strtok_r(NULL, " ", &rest)) {
    PUSH(owner, statistics, name);
  }
  run->description = (run_description){{kernel.data, number_in(&c, r, "default acceptance") != 0,
                                        (uint64_t)number_in(&c, r, "library")},
                                       .needs_gradient = number_in(&c, r, "needs gradient") != 0,
                                       .value_count = (int)(sizes.size / 8),
                                       .statistic_count = statistics.count,
                                       .value_sizes = sizes.data,
                                       .statistics = statistics.at};
  field build = record_find(r, "build");
  if (build.data) run->description.build = (build_id){build.data, (size_t)build.size};
  int64_t room = kLargestPart / (int64_t)run->identity.marks[MARK_DRAWS];
  room -= statistics.count * (int64_t)sizeof(double);
  for (int i = 0; i < run->description.value_count; i++) {
    require_sound(&c,
                  run->description.value_sizes[i] >= 0 && run->description.value_sizes[i] <= room);
    room -= run->description.value_sizes[i];
  }
  int64_t slot_size = number_in(&c, r, "slot size");
  require_sound(&c, statistics.count && slot_size > 0 && slot_size <= kLargestPart / 4);
  return layout_of(run, c.at, slot_size);
}

file_layout read_stored_run(arena *owner, cursor file, stored_run *run, chain_entry *out_entries) {
  file_layout l = read_description(owner, file, run);
  int chains = (int)run->identity.marks[MARK_CHAINS];
  file.at = ENTRIES_AT;
  cursor_read(&file, out_entries, entry_place(chains) - ENTRIES_AT);
  for (int i = 0; i < chains; i++) {
    const chain_entry *e = &out_entries[i];
    if (!memcmp(e, &(chain_entry){0}, sizeof *e)) continue;
    require_sound(&file,
                  e->check == check_of(e, offsetof(chain_entry, check)) && e->slot < DRAWS_SLOT);
    cursor state = cursor_at(file, slot_place(&l, i, e->slot));
    run->chains[i] = (stored_chain){e->steps, e->draw_count, record_read(owner, &state),
                                    slot_place(&l, i, DRAWS_SLOT), e->draws_check};
    require_sound(&file, state.check == e->state_check);
  }
  return l;
}
