#include "base/table.h"

#include <string.h>

typedef struct table_entry {
  uint64_t hash;
  const void *key;  // NULL in a free entry
  size_t size;
  void *value;
} table_entry;

static uint64_t mix(uint64_t state, uint64_t word) {
  state = (state ^ word) * 0x9E3779B97F4A7C15U;
  return state ^ (state >> 32);
}

uint64_t hash_bytes(uint64_t seed, const void *data, size_t size) {
  const char *bytes = data;
  uint64_t state = mix(seed, size), word;
  for (; size >= sizeof word; size -= sizeof word, bytes += sizeof word) {
    memcpy(&word, bytes, sizeof word);
    state = mix(state, word);
  }
  word = 0;
  if (size) memcpy(&word, bytes, size);
  return mix(mix(state, word), 0);
}

static table_entry *probe(const table *t, uint64_t hash, const void *key, size_t size) {
  for (size_t i = hash;; i++) {
    table_entry *entry = &t->entries[i & (t->capacity - 1)];
    if (!entry->key) return entry;
    if (entry->hash == hash && entry->size == size && (!size || !memcmp(entry->key, key, size))) {
      return entry;
    }
  }
}

static void grow(arena *a, table *t) {
  table grown = {.count = t->count, .capacity = t->capacity ? t->capacity * 4 : 16};
  grown.entries = NEW_ARRAY(a, table_entry, grown.capacity);
  for (size_t i = 0; i < t->capacity; i++) {
    const table_entry *entry = &t->entries[i];
    if (entry->key) *probe(&grown, entry->hash, entry->key, entry->size) = *entry;
  }
  *t = grown;
}

void **table_slot(arena *a, table *t, const void *key, size_t size) {
  if (t->count * 4 >= t->capacity * 3) grow(a, t);
  uint64_t hash = hash_bytes(0, key, size);
  table_entry *entry = probe(t, hash, key, size);
  if (!entry->key) {
    *entry = (table_entry){hash, arena_copy(a, key, size, 1), size, NULL};
    t->count++;
  }
  return &entry->value;
}

void *table_find(const table *t, const void *key, size_t size) {
  return t->count ? probe(t, hash_bytes(0, key, size), key, size)->value : NULL;
}

bool table_add_name(arena *a, table *t, const char *name) {
  void **slot = table_slot(a, t, name, strlen(name));
  if (*slot) return false;
  *slot = t;
  return true;
}

void *table_get(const table *t, const void *address) {
  return table_find(t, (const void *)&address, sizeof address);
}

void table_put(arena *a, table *t, const void *address, const void *value) {
  *table_slot(a, t, (const void *)&address, sizeof address) = (void *)value;
}
