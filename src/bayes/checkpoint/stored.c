#include "bayes/checkpoint/stored.h"

#include <errno.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

void fail_on_checkpoint(const char *verb, const char *path) {
  fail(errno == ENOENT ? HILO_NOT_FOUND : HILO_FAILED, "cannot %s the checkpoint %s: %s", verb,
       path, strerror(errno));
}

void require_sound(const cursor *c, bool condition) {
  if (condition) return;
  if (!c->suspect) fail(HILO_INVALID, "%s: the checkpoint is damaged or cut short", c->path);
  fail(HILO_INVALID, "%s is the checkpoint of a run with %s, or is damaged or cut short", c->path,
       c->suspect);
}

static void transfer(cursor *c, bool writes, char *data, int64_t size) {
  while (size > 0) {
    ssize_t count = writes ? pwrite(c->descriptor, data, (size_t)size, c->at)
                           : pread(c->descriptor, data, (size_t)size, c->at);
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) fail_on_checkpoint(writes ? "write" : "read", c->path);
    require_sound(c, count > 0);
    c->check = (uint32_t)crc32_z(c->check, (const Bytef *)data, (size_t)count);
    c->at += count;
    data += count;
    size -= count;
  }
}

void cursor_read(cursor *c, void *out_data, int64_t size) { transfer(c, false, out_data, size); }
void cursor_write(cursor *c, const void *data, int64_t size) {
  transfer(c, true, (char *)data, size);
}

void *cursor_take(arena *owner, cursor *c, int64_t size) {
  struct stat facts;
  if (fstat(c->descriptor, &facts)) fail_on_checkpoint("read", c->path);
  require_sound(c, size >= 0 && size <= facts.st_size - c->at);
  void *data = NEW_ARRAY(owner, char, size + 1);  // so that text ends in a zero
  cursor_read(c, data, size);
  return data;
}

field record_find(record r, const char *name) {
  for (int i = 0; i < r.count; i++) {
    if (!strcmp(r.at[i].name, name)) return r.at[i];
  }
  return (field){name, NULL, -1};
}

void *record_numbers(record r, const char *name, int64_t count) {
  field found = record_find(r, name);
  return found.size == 8 * count ? found.data : NULL;
}

int64_t record_number(record r, const char *name) {
  const int64_t *found = record_numbers(r, name, 1);
  return found ? *found : 0;
}

bool have_same_field(record x, record y, const char *name) {
  field u = record_find(x, name), v = record_find(y, name);
  return u.data && v.data && u.size == v.size && !memcmp(u.data, v.data, (size_t)u.size);
}

bool record_copy(record from, record to) {
  for (int i = 0; i < to.count; i++) {
    field found = record_find(from, to.at[i].name);
    if (!found.data || found.size != to.at[i].size) return false;
    memcpy(to.at[i].data, found.data, (size_t)found.size);
  }
  return true;
}

// In a file, a record is the number of its fields, a label for each, and then the data of each.
typedef struct label {
  char name[24];
  int64_t size;
} label;

int64_t record_size(record r) {
  int64_t size = (int64_t)(sizeof(int64_t) + (size_t)r.count * sizeof(label));
  for (int i = 0; i < r.count; i++) size += r.at[i].size;
  return size;
}

void record_write(arena *scratch, cursor *c, record r) {
  int64_t count = r.count;
  label *labels = NEW_ARRAY(scratch, label, count);
  for (int i = 0; i < r.count; i++) {
    strncpy(labels[i].name, r.at[i].name, sizeof labels->name - 1);
    labels[i].size = r.at[i].size;
  }
  cursor_write(c, &count, sizeof count);
  cursor_write(c, labels, count * (int64_t)sizeof *labels);
  for (int i = 0; i < r.count; i++) cursor_write(c, r.at[i].data, r.at[i].size);
}

record record_read(arena *owner, cursor *c) {
  int64_t count = 0;
  cursor_read(c, &count, sizeof count);
  require_sound(c, count > 0 && count <= INT32_MAX);
  const label *labels = cursor_take(owner, c, count * (int64_t)sizeof *labels);
  record r = {0};
  for (const label *x = labels; x < labels + count; x++) {
    require_sound(c, !x->name[sizeof x->name - 1]);
    PUSH(owner, r, (field){x->name, cursor_take(owner, c, x->size), x->size});
  }
  return r;
}

int64_t stored_draw_size(record description) {
  field sizes = record_find(description, "value sizes"),
        names = record_find(description, "statistics");
  int64_t size = 0;
  for (int64_t i = 0; i < sizes.size / 8; i++) size += ((const int64_t *)sizes.data)[i];
  for (int64_t i = 0; i < names.size; i++) size += ((const char *)names.data)[i] == ' ' ? 8 : 0;
  return size;
}
