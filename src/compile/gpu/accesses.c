#include "compile/gpu/accesses.h"

#include <stdlib.h>

#include "compile/math/arithmetic.h"
#include "compile/target/gpu_abi.h"

static int element_bytes(const ir_value *value) { return dtype_of(value->type->dtype)->size; }

// The lanes of the aligned vector that holds an element; 1 if there is none that is known.
static int lanes_at(const accesses *a, const ir_value *value, affine offset) {
  const plan *p = a->e->plan;
  if (a->lanes == 1 || is_tiny(p, value) || !offset.term_count) return 1;
  int size = element_bytes(value);
  // A buffer in scratch has only one task's rows, and the next task's address follows from its
  // size.
  int64_t lanes = gcd_i64(min_i64(a->lanes, GPU_VECTOR_BYTES / size),
                          plan_of(p, without_aliases(p, value))->buffer->bytes / size);
  for (int i = 0; i < offset.term_count; i++) lanes = gcd_i64(lanes, offset.terms[i].scale);
  return (int)lanes;
}

// A vector is made of *words*. Elements of under 32 bits are packed into them, since a GPU's
// registers are no narrower.
typedef struct word_layout {
  lir_type element, word;
  int per_word, words;
} word_layout;

static word_layout layout_of(lir_type type, int lanes) {
  int per_word = (int)clamp_i64(1, 32 / lir_bits(type), lanes);
  return (word_layout){type, per_word > 1 ? lir_integer_type(per_word * lir_bits(type)) : type,
                       per_word, lanes / per_word};
}

static lir_node *address_at(lir *l, const ir_value *value, lir_node *pointer, affine offset) {
  return lir_offset(l, pointer, affine_value(l, offset, LIR_I64), element_bytes(value));
}

static lir_node *load(accessor *self, const ir_value *value, lir_node *pointer, affine offset) {
  accesses *a = (accesses *)self;
  lir *l = a->e->lir;
  int lanes = lanes_at(a, value, offset), lane = (int)(offset.constant & (lanes - 1));
  word_layout w = layout_of(memory_type(value->type->dtype), lanes);
  lir_node *address = address_at(l, value, pointer, affine_scale(l, offset, 1, -lane));
  lir_node *vector = lir_load(l, w.word, w.words, address, index_of(l, 0), NULL);
  if (offset.term_count) table_put(l->arena, &a->instructions, vector, vector);
  PUSH(l->arena, a->loads, (element_access){value, offset, NULL});
  lir_node *x = lir_lanes(l, vector, lane / w.per_word, 1);
  if (w.per_word > 1) {
    x = lir_with(l, LIR_LSHR, x, (int64_t)(lane % w.per_word) * lir_bits(w.element));
    x = lir_cast(l, LIR_CAST, w.element, x);
  }
  return from_memory_type(l, value->type->dtype, x);
}

static void defer_store(accessor *self, const ir_value *value, affine offset, lir_node *element) {
  accesses *a = (accesses *)self;
  lir *l = a->e->lir;
  PUSH(l->arena, a->stores,
       (element_access){value, offset, to_memory_type(l, value->type->dtype, element)});
}

void begin_accesses(accesses *a, emitter *e, int lanes) {
  *a = (accesses){{load, defer_store}, e, .lanes = lanes};
  e->accessor = &a->accessor;
}

// Whether the two are to the same array at a known distance, and that distance in elements.
static bool find_distance(lir *l, const element_access *from, const element_access *to,
                          int64_t *out_distance) {
  if (from->value != to->value) return false;
  affine difference = affine_add(l, to->offset, from->offset, -1);
  *out_distance = difference.constant;
  return !difference.term_count;
}

// Finds the stores that fill a vector with number `first`. Returns its lanes; 1 if it has gaps.
static int find_vector(const accesses *a, int first, element_access **out_parts) {
  element_access *start = out_parts[0] = &a->stores.at[first];
  int lanes = lanes_at(a, start->value, start->offset), found = 1;
  if (start->offset.constant % lanes) return 1;
  for (int i = first + 1; i < a->stores.count && found < lanes; i++) {
    int64_t distance = 0;
    if (find_distance(a->e->lir, start, &a->stores.at[i], &distance) && distance == found)
      out_parts[found++] = &a->stores.at[i];
  }
  return found == lanes ? lanes : 1;
}

lir_node *vector_of(lir *l, lir_node *const *elements, int lanes) {
  word_layout w = layout_of(elements[0]->type, lanes);
  lir_node *words[GPU_VECTOR_BYTES] = {0};
  for (int i = 0; i < lanes; i++) {
    lir_node *x = elements[i], **word = &words[i / w.per_word];
    if (w.per_word > 1) {
      x = lir_with(l, LIR_SHL, lir_cast(l, LIR_UNSIGNED_CAST, w.word, x),
                   (int64_t)(i % w.per_word) * lir_bits(w.element));
    }
    *word = *word ? lir_binary(l, LIR_OR, *word, x) : x;
  }
  return lir_pick(l, words, (int[GPU_VECTOR_BYTES]){0}, w.words);
}

static void store_vector(emitter *e, element_access *const *parts, int lanes) {
  lir *l = e->lir;
  const ir_value *value = parts[0]->value;
  lir_node *elements[GPU_VECTOR_BYTES] = {parts[0]->element};
  for (int i = 0; i < lanes; i++) {
    elements[i] = parts[i]->element;
    parts[i]->value = NULL;
  }
  lir_store(l, vector_of(l, elements, lanes),
            address_at(l, value, value_address(e, value), parts[0]->offset), index_of(l, 0), NULL);
}

int64_t end_accesses(accesses *a) {
  a->e->accessor = NULL;
  int64_t instructions = (int64_t)a->instructions.count;
  for (int i = 0; i < a->stores.count; i++) {
    if (!a->stores.at[i].value) continue;
    element_access *parts[GPU_VECTOR_BYTES];
    store_vector(a->e, parts, find_vector(a, i, parts));
    instructions++;
  }
  return instructions;
}

int widest_vector(const thread_group *g, int64_t most) {
  enum { LARGE_SHARE = 8 };  // an array is large if the domain has at most so many times its size
  const step *s = g->e.step;
  int size = 1;
  for (int i = 0; i < s->inputs.count + s->outputs.count; i++) {
    const ir_value *x = i < s->inputs.count ? s->inputs.at[i] : s->outputs.at[i - s->inputs.count];
    if (x->type->count * LARGE_SHARE >= dims_product(s->domain))
      size = (int)max_i64(size, element_bytes(x));
  }
  return g->is_in_batch ? 1 : (int)min_i64(power_of_two_below(most), GPU_VECTOR_BYTES / size);
}

// The accesses for one element, with constants for its position.
static access_list accesses_at(emitter *e, const affine *at) {
  const step *s = e->step;
  lir_node **sums = NEW_ARRAY(e->lir->arena, lir_node *, s->sums.count);
  for (int i = 0; i < s->sums.count; i++) sums[i] = init_of_sum(e, s->sums.at[i]);
  accesses a;
  e->elements = (table){0};
  begin_accesses(&a, e, 1);
  run_sinks(e, at, s->domain, sums);
  e->accessor = NULL;
  for (int i = 0; i < a.stores.count; i++) PUSH(e->lir->arena, a.loads, a.stores.at[i]);
  return a.loads;
}

// It compares two neighbours in the middle of the domain, where no padding is.
int64_t bytes_per_thread(emitter *e, int axis) {
  dims domain = e->step->domain;
  affine at[HILO_MAX_RANK];
  for (int d = 0; d < domain.count; d++) at[d] = affine_constant((domain.at[d] - 1) / 2);
  lir_begin_trial(e->lir);
  access_list here = accesses_at(e, at);
  at[axis] = affine_constant(at[axis].constant + 1);
  access_list next = accesses_at(e, at);
  int64_t bytes = 0;
  for (int i = 0; i < here.count; i++) {
    int64_t distance = 0;
    bool is_known = i < next.count && find_distance(e->lir, &here.at[i], &next.at[i], &distance);
    bytes += is_known ? min_i64(llabs(distance) * element_bytes(here.at[i].value), SECTOR_BYTES)
                      : SECTOR_BYTES;
  }
  lir_end_trial(e->lir);
  return bytes;
}
