#include "compile/llvm/split.h"

#include "base/integers.h"

// Weights are roughly machine instructions.
enum { HEAVIEST_SCOPE = 1000, CALL_WEIGHT = 8 };

enum { SLOT_SIZES = 11 };  // powers of two, up to LIR_MAX_LANES doubles

typedef struct use {
  const lir_node *value, *user;
} use;

typedef struct segmenter {
  arena *arena;
  const target *target;
  const lir_scope *function;
  node_place *placements;
  LIST(const lir_node *) order;  // by position
  LIST(use) uses;
  int block;
  int *live;  // how many values are alive just after each position
} segmenter;

static node_place *place(const segmenter *s, const lir_node *node) {
  return &s->placements[node->id];
}

int64_t slot_bytes(const lir_node *node) {
  return max_i64(8, padded_lanes(node->lanes) * divide_up(lir_bits(node->type), 8));
}

static void add_uses(segmenter *s, lir_node *const *values, int count, const lir_node *user) {
  for (int i = 0; i < count; i++) {
    const lir_node *value = values[i];
    if (!value || !value->scope || value->scope->function != s->function) continue;
    if (value->op == LIR_LOOP || value->op == LIR_BRANCH) continue;
    PUSH(s->arena, s->uses, (use){value, user});
    if (place(s, value)->block != s->block) place(s, value)->leaves_block = true;
  }
}

// Counts each outside value that a parallel scope uses as a use by the node that launches it.
static void add_captures(segmenter *s, const lir_scope *scope, const lir_node *launch) {
  if (!scope) return;
  for (const lir_node *node = scope->first; node; node = node->next) {
    if (!node->live) continue;
    add_uses(s, node->operands, node->operand_count, launch);
    add_captures(s, node->body, launch);
    add_captures(s, node->otherwise, launch);
  }
  add_uses(s, scope->results, scope->result_count, launch);
}

static void add_position(segmenter *s, const lir_node *node) {
  int at = s->order.count;
  *place(s, node) = (node_place){.position = at, .end = at, .last_use = at, .block = s->block};
  PUSH(s->arena, s->order, node);
}

static void survey(segmenter *s, const lir_scope *scope) {
  if (!scope) return;
  for (int i = 0; i < scope->parameter_count; i++) add_position(s, scope->parameters[i]);
  for (const lir_node *node = scope->first; node; node = node->next) {
    if (!node->live) continue;
    if (node->body || node->op == LIR_WHILE || node->op == LIR_FAIL) s->block++;
    add_position(s, node);
    add_uses(s, node->operands, node->operand_count, node);
    if (node->op == LIR_PARALLEL) {
      add_captures(s, node->body, node);
    } else {
      survey(s, node->body);
      survey(s, node->otherwise);
    }
    place(s, node)->end = s->order.count - 1;
  }
  s->block++;
  add_uses(s, scope->results, scope->result_count, scope->owner);
}

static void find_lifetimes(segmenter *s) {
  for (const use *u = s->uses.at; u < s->uses.at + s->uses.count; u++) {
    const lir_node *user = u->user;
    while (user->scope->depth > u->value->scope->depth) user = user->scope->owner;
    node_place *value = place(s, u->value);
    value->last_use = (int)max_i64(value->last_use, place(s, user)->end);
  }
  s->live = NEW_ARRAY(s->arena, int, s->order.count);
  for (int i = 0, alive = 0; i < s->order.count; i++) {
    s->live[place(s, s->order.at[i])->last_use]--;
    s->live[i] = alive += 1 + s->live[i];
  }
}

static int64_t own_weight(const segmenter *s, const lir_node *node) {
  switch (node->op) {
    case LIR_FREEZE:
    case LIR_BOUND: return 0;
    case LIR_PARALLEL: return 2 * CALL_WEIGHT;
    case LIR_CALL:
    case LIR_MATH: return CALL_WEIGHT;
    case LIR_GATHER:
    case LIR_SCATTER: return 2 * node->lanes;
    case LIR_PICK: return node->operand_count;
    default: return divide_up(slot_bytes(node), s->target->vector_bytes);
  }
}

// Makes a segment of the nodes from `first` on, and returns the node after it. Of the places that
// give a good length it takes the one where fewest values are alive, which also tends to cut
// repeated code into equal segments.
static const lir_node *cut_segment(segmenter *s, const lir_node *first, const int64_t *weights) {
  const lir_node *end = NULL;
  int64_t weight = 0, fewest = INT64_MAX;
  int previous = 0;
  for (const lir_node *node = first;; node = node->next) {
    if (!node || node->op == LIR_WHILE) {
      end = node;
      break;
    }
    if (!node->live) continue;
    bool may_end = node->op != LIR_RESULT && node != first;
    weight += weights[place(s, node)->position];
    if (may_end && weight >= HEAVIEST_SCOPE / 2 && s->live[previous] <= fewest) {
      fewest = s->live[previous];
      end = node;
    }
    if (end && weight > HEAVIEST_SCOPE) break;
    previous = place(s, node)->end;
  }
  for (const lir_node *node = first; node != end; node = node->next) {
    place(s, node)->segment = first;
  }
  return end;
}

// Returns the weight of what stays in the scope's own function.
static int64_t cut_scope(segmenter *s, const lir_scope *scope, int64_t *weights) {
  if (!scope || scope->function != s->function) return 0;
  int64_t total = 0;
  for (const lir_node *node = scope->first; node; node = node->next) {
    if (!node->live) continue;
    int64_t inside = cut_scope(s, node->body, weights) + cut_scope(s, node->otherwise, weights);
    total += weights[place(s, node)->position] = own_weight(s, node) + inside;
  }
  if (total <= HEAVIEST_SCOPE) return total;
  total = scope->parameter_count + scope->result_count;
  for (const lir_node *node = scope->first; node;) {
    bool stays = !node->live || node->op == LIR_WHILE;
    node = stays ? node->next : cut_segment(s, node, weights);
    if (!stays) total += CALL_WEIGHT;
  }
  return total;
}

static void find_crossings(segmenter *s) {
  for (int i = 0; i < s->order.count; i++) {
    const lir_node *node = s->order.at[i];
    if (place(s, node)->segment || node->scope == s->function) continue;
    place(s, node)->segment = place(s, node->scope->owner)->segment;
  }
  for (const use *u = s->uses.at; u < s->uses.at + s->uses.count; u++) {
    node_place *value = place(s, u->value);
    if (value->segment != place(s, u->user)->segment) value->leaves_segment = true;
  }
}

static int64_t take_room(int64_t *frame_bytes, int64_t bytes, int64_t alignment) {
  int64_t offset = round_up(*frame_bytes, alignment);
  *frame_bytes = offset + bytes;
  return offset;
}

// A slot is used again once its value is dead, so the frame does not grow with the program.
static int64_t assign_slots(segmenter *s) {
  typedef struct slot {
    int64_t offset;
    struct slot *next, **home;
  } slot;
  slot *free_slots[SLOT_SIZES] = {0}, **expiring = NEW_ARRAY(s->arena, slot *, s->order.count);
  int64_t frame_bytes = 0;
  for (int i = 0; i < s->order.count; i++) {
    const lir_node *node = s->order.at[i];
    node_place *p = place(s, node);
    if (node->op == LIR_LOCAL && p->segment) {
      p->storage = take_room(&frame_bytes, node->immediate, 64);
    }
    if (p->leaves_segment) {
      int64_t bytes = slot_bytes(node);
      slot **home = &free_slots[__builtin_ctzll((uint64_t)bytes)], *taken = *home;
      if (taken) {
        *home = taken->next;
      } else {
        taken = NEW(s->arena, slot);
        *taken = (slot){take_room(&frame_bytes, bytes, min_i64(bytes, 64)), NULL, home};
      }
      p->slot = taken->offset;
      taken->next = expiring[p->last_use];
      expiring[p->last_use] = taken;
    }
    for (slot *dead = expiring[i], *next; dead; dead = next) {
      next = dead->next;
      dead->next = *dead->home;
      *dead->home = dead;
    }
  }
  return frame_bytes;
}

int64_t split_function(arena *a, const target *t, const lir_scope *function,
                       node_place *placements) {
  segmenter s = {
      .arena = arena_child(a), .target = t, .function = function, .placements = placements};
  survey(&s, function);
  find_lifetimes(&s);
  // A GPU has registers for far more, and a frame there is slow.
  if (!t->is_gpu) cut_scope(&s, function, NEW_ARRAY(s.arena, int64_t, s.order.count));
  find_crossings(&s);
  int64_t frame_bytes = assign_slots(&s);
  arena_clear(s.arena);
  return frame_bytes;
}
