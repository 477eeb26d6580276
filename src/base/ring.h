// Doubly linked lists whose links live inside their items.
#ifndef HILO_BASE_RING_H
#define HILO_BASE_RING_H

#include <stdbool.h>
#include <stddef.h>

// A list's head, or an item's link. An empty list and an unlisted item both point to themselves.
typedef struct ring {
  struct ring *previous, *next;
} ring;

#define RING_ITEM(link, type, member) ((type *)((char *)(link) - offsetof(type, member)))

static inline void ring_initialize(ring *r) { r->previous = r->next = r; }
static inline bool ring_is_empty(const ring *head) { return head->next == head; }

static inline void ring_append(ring *head, ring *link) {
  *link = (ring){head->previous, head};
  head->previous->next = link;
  head->previous = link;
}

// Makes `to`, which is no list yet, the head of all the items of `from`, which has some.
static inline void ring_move(ring *from, ring *to) {
  *to = *from;
  to->previous->next = to->next->previous = to;
  ring_initialize(from);
}

// Does nothing to an unlisted item.
static inline void ring_remove(ring *link) {
  link->previous->next = link->next;
  link->next->previous = link->previous;
  ring_initialize(link);
}

#endif
