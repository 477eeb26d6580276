// Recorded values that include rows which the density masks.
//
//   mu = a[g]
//   return sum(where(is_real, log_density(y, mu), 0)), exp(mu), mean(mu)
//
// The density has masked the padded rows of `mu`, so they may be recorded, as they are or as in
// exp(mu). They may not be mixed with the other rows, as in mean(mu).
#include "base/table.h"
#include "check/indices/tracker.h"
#include "ir/tensor.h"

static uint64_t mix(uint64_t hash, uint64_t word) { return hash_bytes(hash, &word, sizeof word); }

static void number_loop(const ir_op *loop, uint64_t *hashes);

// Value numbering: values that are computed alike get the same hash. A NumPyro model is traced once
// for its density and again for what it records, so the two share no op.
static void number_ops(const ir_block *block, uint64_t *hashes) {
  FOR_EACH_OP (op, block) {
    if (op->code == OP_WHILE && !block->depth) {
      number_loop(op, hashes);
      continue;
    }
    uint64_t hash = attrs_hash(op->code, op->attrs);
    if (op->code == OP_CONSTANT) {  // of which attrs_hash() reads only the beginning
      const hilo_tensor *data = value_constant(op->results[0]);
      hash = hash_bytes(hash, data->data, hilo_tensor_size(data));
    }
    for (int i = 0; i < op->operand_count; i++) hash = mix(hash, hashes[op->operands[i]->id]);
    for (int r = 0; r < op->region_count; r++) {
      const ir_block *region = op->regions[r];
      for (int i = 0; i < region->argument_count; i++) {
        hashes[region->arguments[i]->id] = mix(hash, (uint64_t)i);
      }
      number_ops(region, hashes);
      for (int i = 0; i < region->result_count; i++)
        hash = mix(hash, hashes[region->results[i]->id]);
    }
    for (int i = 0; i < op->result_count; i++) {
      const ir_type *type = op->results[i]->type;
      hash = hash_bytes(mix(hash, type->dtype), type->dims, (size_t)type->rank * sizeof(int64_t));
      hashes[op->results[i]->id] = hash;
    }
  }
}

// The two traces may keep different carries of a loop, so the loops cannot be compared whole. Each
// carry is numbered as if the loop were unrolled a few times.
static void number_loop(const ir_op *loop, uint64_t *hashes) {
  enum { TRIPS = 8 };
  int count = loop->result_count;
  for (int i = 0; i < count; i++) hashes[loop->results[i]->id] = hashes[loop->operands[i]->id];
  for (int trip = 0; trip < TRIPS; trip++) {
    for (int r = 0; r < 2; r++) {
      for (int i = 0; i < count; i++) {
        hashes[loop->regions[r]->arguments[i]->id] = hashes[loop->results[i]->id];
      }
      number_ops(loop->regions[r], hashes);
    }
    uint64_t goes_on = hashes[loop->regions[0]->results[0]->id];
    for (int i = 0; i < count; i++) {
      hashes[loop->results[i]->id] = mix(goes_on, hashes[loop->regions[1]->results[i]->id]);
    }
  }
}

// A value is masked if the density has one with the same key. A gather's key is only its indices
// and their range: if the density masks rows of a[g], the same rows of b[g] are padding.
static uint64_t key_of(const ir_value *x, const uint64_t *hashes) {
  if (!defined_by(x, OP_GATHER) || !is_checked(x->op)) return hashes[x->id];
  dims sizes = dims_take(value_dims(x->op->operands[0]), indexing_of(x->op).index_map);
  return hash_bytes(hashes[x->op->operands[1]->id], sizes.at,
                    (size_t)sizes.count * sizeof(int64_t));
}

// A scalar: whether an op such as mu[:count] discards a row with a bad index. That is not masking,
// since the rows that the density merely leaves out may be recorded as forecasts.
static ir_value *leaves_out_index(const tracker *t, const ir_op *op) {
  ir_builder *b = t->b;
  ir_value *kept = worse_taint(b, worst_taint(b, taint_of(t, op->results[0])),
                               uniform_taint(b, NO_DIMS, TAINT_VARIES));
  return emit_compare(b, COMPARE_GT, worst_taint(b, whole_taint(t, op->operands[0])), kept);
}

// A reduction within one row, as in a softmax, has a bad index in all of its terms or in none. If
// only some terms have one, it mixes masked rows with real ones, and keeps its original taint.
static ir_value *mixed_rows(const tracker *before, const ir_op *op, int result) {
  ir_builder *b = before->b;
  ir_value *least = emit_reduce(b, OP_MINIMUM, whole_taint(before, op->operands[0]),
                                attrs_dims(op->attrs, "dimensions"));
  ir_value *varies = uniform_taint(b, value_dims(least), TAINT_VARIES);
  return taint_where(b, emit_compare(b, COMPARE_LE, least, varies),
                     taint_of(before, op->results[result]));
}

void untaint_masked_rows(tracker *t) {
  ir_builder *b = t->b;
  const ir_function *function = t->sites->function;
  const ir_block *body = function->body;
  uint64_t *hashes = NEW_ARRAY(b->arena, uint64_t, function->value_count);
  for (int i = 0; i < body->argument_count; i++)
    hashes[body->arguments[i]->id] = mix(0, (uint64_t)i);
  number_ops(body, hashes);

  const bool *is_source = find_sources(b->arena, function, body->results[0]);
  table of_density = {0};
  ir_value *leaves_out = emit_full(b, type_tensor(b->arena, HILO_BOOL, NO_DIMS), 0);
  FOR_EACH_OP (op, body) {
    for (int i = 0; i < op->result_count; i++) {
      if (!is_source[op->results[i]->id]) continue;
      uint64_t key = key_of(op->results[i], hashes);
      *table_slot(b->arena, &of_density, &key, sizeof key) = op;
      if (op->code == OP_SLICE || op->code == OP_DYNAMIC_SLICE || op->code == OP_GATHER) {
        leaves_out = emit_binary(b, OP_OR, leaves_out, leaves_out_index(t, op));
      }
    }
  }

  tracker cleared = *t;
  cleared.taints = COPY_ARRAY(b->arena, ir_value *, t->taints, function->value_count);
  FOR_EACH_OP (op, body) {
    for (int i = 0; i < op->result_count; i++) {
      ir_value **taint = &cleared.taints[op->results[i]->id];
      if (!*taint) continue;
      uint64_t key = key_of(op->results[i], hashes);
      if (table_find(&of_density, &key, sizeof key)) {
        *taint = without_indices(b, *taint);
      } else if (opcode_is(op->code, ELEMENTWISE) || moves_elements(op)) {
        *taint = result_taint(&cleared, op, i);
      } else if (op->code == OP_REDUCE) {
        *taint = worse_taint(b, result_taint(&cleared, op, i), mixed_rows(t, op, i));
      }
    }
  }
  for (int i = 1; i < body->result_count; i++) {
    const ir_value *x = body->results[i];
    if (x == body->results[0]) continue;
    t->taints[x->id] = emit_select(b, spread_taint(b, leaves_out, value_dims(x)), whole_taint(t, x),
                                   whole_taint(&cleared, x));
  }
}
