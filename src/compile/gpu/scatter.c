// Scatters on a GPU. Updates that cannot hit the same element get a thread each. If many can, a
// known combiner uses atomics, and an overwrite first finds the last update of each element with
// atomics. With any other region, one thread takes the colliding updates in order.
#include "compile/gpu/thread_group.h"
#include "compile/math/arithmetic.h"

static const ir_value *updates_of(const ir_op *op, int i) {
  return op->operands[op->result_count + 1 + i];
}

// A bit for each axis of the stage's domain along which two updates may go to one place.
static uint32_t meeting_axes(const ir_op *op, int64_t *out_length) {
  indexing x = indexing_of(op);
  dims shape = value_dims(updates_of(op, 0));
  dims windowed =
      dims_others(dims_join(x.collapsed_axes, x.operand_batching), op->operands[0]->type->rank);
  uint32_t axes = 0;
  int64_t windows = 1;
  *out_length = 1;
  for (int d = 0, kept = 0, batch = 0; d < shape.count; kept += shape.at[d++] > 1) {
    int w = dims_find(x.window_axes, d);
    bool meets = w >= 0 ? dims_find(x.index_map, windowed.at[w]) >= 0
                        : dims_find(x.indices_batching, batch + (batch >= x.index_vector_axis)) < 0;
    batch += w < 0;
    if (!meets || shape.at[d] == 1) continue;
    axes |= 1U << kept;
    *out_length *= shape.at[d];
    if (w < 0) windows *= shape.at[d];
  }
  if (windows > 1 && !attrs_int(op->attrs, "unique_indices", false)) return axes;
  *out_length = 1;
  return 0;
}

// One update, in a round that has a thread for each, and only if it lands within the operand.
typedef struct landing {
  strided_loop items;
  const affine *from;
  affine offset;
} landing;

static landing begin_landings(thread_group *g, const ir_op *op) {
  lir *l = g->e.lir;
  const ir_value *updates = updates_of(op, 0);
  landing u = {.items = begin_item_round(g, updates->type->count, 1)};
  u.from = position_at(l, u.items.at, value_dims(updates));
  const affine *to = indexed_position(&g->e, op, u.from);
  lir_begin_if(l, position_is_inside(l, to, value_dims(op->results[0])));
  u.offset = position_offset(l, to, value_dims(op->results[0]));
  return u;
}

static void end_landings(thread_group *g, const landing *u) {
  lir_end_if(g->e.lir, NULL, 0);
  end_item_round(g, &u->items);
}

static void combine_atomically(thread_group *g, const ir_op *op) {
  lir *l = g->e.lir;
  hilo_dtype dtype = op->results[0]->type->dtype;
  ir_opcode code = combiner_of(op->regions[0]);
  landing u = begin_landings(g, op);
  lir_node *update = element(&g->e, updates_of(op, 0), u.from);
  lir_node *address = lir_offset(l, value_address(&g->e, op->results[0]),
                                 affine_value(l, u.offset, LIR_I64), dtype_of(dtype)->size);
  if (code == OP_ADD) {
    lir_atomic(l, LIR_ADD, address, update, NULL);
  } else {
    lir_type bits = lir_integer_type(lir_bits(update->type));
    lir_node *expected = lir_int(l, bits, 0);
    lir_begin_loop(l, &expected, 1);
    lir_node *combined =
        element_binary(l, code, dtype, lir_cast(l, LIR_BITCAST, update->type, expected), update);
    lir_node *found =
        lir_atomic(l, LIR_EQ, address, lir_cast(l, LIR_BITCAST, bits, combined), expected);
    lir_while(l, lir_binary(l, LIR_NE, found, expected), &found);
    lir_end_loop(l, &found);
  }
  end_landings(g, &u);
}

static bool overwrites(const ir_block *region) {
  for (int i = 0; i < region->result_count; i++) {
    if (region->results[i] != region->arguments[region->result_count + i]) return false;
  }
  return true;
}

// The first round finds, for each element, the number of its last update. The second stores only
// that one.
static void keep_last(thread_group *g, const ir_op *op) {
  enum { CLEAR, CLAIM, STORE, ROUNDS };
  lir *l = g->e.lir;
  lir_node *claims = take_temporary(g, op->results[0]->type->count * (int64_t)sizeof(int32_t));
  for (int round = CLEAR; round < ROUNDS; round++) {
    landing u = begin_landings(g, op);
    lir_node *claim = lir_offset(l, claims, affine_value(l, u.offset, LIR_I64), sizeof(int32_t));
    lir_node *number = affine_value(l, u.items.at, LIR_I32), *here = lir_int(l, LIR_I64, 0);
    if (round == CLEAR) lir_store(l, lir_int(l, LIR_I32, 0), claim, here, NULL);
    if (round == CLAIM) lir_atomic(l, LIR_UMAX, claim, number, NULL);
    if (round == STORE) {
      lir_begin_if(l, lir_binary(l, LIR_EQ, lir_load(l, LIR_I32, 1, claim, here, NULL), number));
      for (int i = 0; i < op->result_count; i++) {
        store_elements(l, op->results[i]->type->dtype, element(&g->e, updates_of(op, i), u.from),
                       value_address(&g->e, op->results[i]), u.offset, NULL);
      }
      lir_end_if(l, NULL, 0);
    }
    end_landings(g, &u);
  }
}

void emit_gpu_scatter(thread_group *g, const step *s) {
  enum { SHORT_RUN = 32 };
  const ir_op *op = s->op;
  int64_t length = 0;
  uint32_t serial = meeting_axes(op, &length);
  bool crowded = g->level != ONE_THREAD && length > SHORT_RUN;
  if (crowded && combiner_of(op->regions[0]) != OP_UNKNOWN &&
      dtype_of(op->results[0]->type->dtype)->bits >= 32) {
    combine_atomically(g, op);
  } else if (crowded && overwrites(op->regions[0]) && dims_product(s->domain) <= INT32_MAX) {
    keep_last(g, op);
  } else {
    traverse_domain(g, serial);
  }
}
