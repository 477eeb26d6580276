#include "bayes/checkpoint/layout.h"

#include <inttypes.h>
#include <unistd.h>
#include <zlib.h>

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

static file_layout layout_of(const stored_run *run, int64_t chains_at) {
  return (file_layout){
      chains_at, record_number(run->description, "slot size"),
      (int64_t)run->identity.marks[MARK_DRAWS] * stored_draw_size(run->description)};
}

file_layout write_run_description(arena *scratch, cursor file, const stored_run *run) {
  cursor c = description_place(file, run);
  record_write(scratch, &c, run->description);
  cursor_write(&c, &(uint64_t){c.check}, sizeof(uint64_t));
  return layout_of(run, c.at);
}

static file_layout read_description(arena *owner, cursor file, stored_run *run) {
  cursor c = description_place(file, run);
  record r = run->description = record_read(owner, &c);
  uint64_t check = c.check, stored_check = 0;
  cursor_read(&c, &stored_check, sizeof stored_check);
  field sizes = record_find(r, "value sizes"), names = record_find(r, "statistics");
  require_sound(&c, check == stored_check && names.data && strchr(names.data, ' '));
  int64_t room = kLargestPart / (int64_t)run->identity.marks[MARK_DRAWS], left = room;
  for (int64_t i = 0; i < sizes.size / 8; i++) {
    int64_t size = ((const int64_t *)sizes.data)[i];
    require_sound(&c, size >= 0 && size <= left);
    left -= size;
  }
  int64_t slot_size = record_number(r, "slot size");
  require_sound(&c, stored_draw_size(r) <= room && slot_size > 0 && slot_size <= kLargestPart / 4);
  return layout_of(run, c.at);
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
