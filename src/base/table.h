// A hash table in an arena, from byte strings to pointers.
#ifndef HILO_BASE_TABLE_H
#define HILO_BASE_TABLE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/arena.h"

// All zeros is an empty table.
typedef struct table {
  struct table_entry *entries;
  size_t count, capacity;
} table;

// The place of the key's value, which is NULL if the key is new. The key is copied; a struct used
// as a key must have no padding. The place is valid until the next call on this table.
void **table_slot(arena *a, table *t, const void *key, size_t size);

// The key's value, or NULL.
void *table_find(const table *t, const void *key, size_t size);

// For a table that is a set of strings: adds one, and returns whether it is new.
bool table_add_name(arena *a, table *t, const char *name);

// Finding and setting a value, for a table whose keys are addresses.
void *table_get(const table *t, const void *address);
void table_put(arena *a, table *t, const void *address, const void *value);

// Mixes bytes into `seed`. Quick, and not meant to resist an adversary.
uint64_t hash_bytes(uint64_t seed, const void *data, size_t size);

#endif
