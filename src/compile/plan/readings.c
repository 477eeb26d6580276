// How each op reads its operands, composed from a step down to the values that it loads.
#include "base/integers.h"
#include "compile/plan/phases.h"
#include "ir/axes.h"
#include "transform/cost.h"

bool is_free_to_inline(const ir_op *op) {
  if (op->code == OP_GATHER) return false;
  if (op->code == OP_DYNAMIC_SLICE) return op->results[0]->type->count > TINY;
  return opcode_is(op->code, VIEW) || op->code == OP_WINDOWS || op->code == OP_CONSTANT ||
         op->code == OP_IOTA;
}

int op_weight(const ir_op *op) {
  if (is_free_to_inline(op)) return 0;
  if (opcode_is(op->code, ELEMENTWISE)) return element_cost(op);
  if (op->code == OP_GATHER) return 8;
  int weight = op->region_count ? 1 : op->operand_count + 1;
  for (int r = 0; r < op->region_count; r++) {
    FOR_EACH_OP (inner, op->regions[r]) weight += op_weight(inner);
  }
  return weight;
}

step *step_within(step *s, const block_plan *block) {
  while (s && s->block != block) s = s->block->owner;
  return s;
}

static void record(plan *p, const ir_value *value, reading a) {
  enum { RECENT = 8 };  // the ways in which one step reads a value mostly arrive together
  value_plan *v = plan_of(p, value);
  for (int i = v->readings.count - 1; i >= 0 && i >= v->readings.count - RECENT; i--) {
    reading *known = &v->readings.at[i];
    if (known->step != a.step || known->path != a.path || known->fixed != a.fixed) continue;
    if (a.depth > known->depth) known->depth = a.depth;
    return;
  }
  PUSH(p->arena, v->readings, a);
}

static uint64_t other_path(uint64_t path, int64_t branch) {
  return hash_bytes(path, &branch, sizeof branch) | 1;
}

reading domain_reading(step *s) {
  bool fixed = s->kind != STEP_STAGE && s->kind != STEP_MATMUL;
  return (reading){
      .step = s, .rows = dims_product(s->domain), .repeats = 1, .copies = 1, .fixed = fixed};
}

void record_reading(plan *p, const ir_value *value, step *s, bool aligned, float repeats) {
  reading a = domain_reading(s);
  a.repeats = repeats;
  if (!aligned) {
    a.path = other_path(other_path(0, value->id), plan_of(p, value)->readings.count);
    a.rows = 1;
    s->indexed |= value->type->count > 1;
  }
  record(p, value, a);
}

void record_whole_reading(plan *p, const ir_value *value, step *s) {
  plan_of(p, value)->stored = true;
  record_reading(p, value, s, false, 1);
}

static void record_captures_of(plan *p, const ir_block *block, const ir_block *region, step *s) {
  FOR_EACH_OP (op, block) {
    for (int i = 0; i < op->operand_count; i++) {
      if (op->operands[i]->block->depth < region->depth)
        record_reading(p, op->operands[i], s, false, TINY);
    }
    for (int r = 0; r < op->region_count; r++) record_captures_of(p, op->regions[r], region, s);
  }
  for (int i = 0; i < block->result_count; i++) {
    if (block->results[i]->block->depth < region->depth)
      record_reading(p, block->results[i], s, false, TINY);
  }
}

void record_captures(plan *p, const ir_op *op, step *s) {
  if (op->region_count) record_captures_of(p, op->regions[0], op->regions[0], s);
}

// The number of independent row blocks between an op's result and its operand: the product of their
// leading axes, as far as those are parallel and in the same order.
static int64_t common_rows(const ir_op *op, int k) {
  // A pad and the like may load elements beyond their own rows, which a mask then drops.
  if (!has_axis_map(op) || is_pieced(op)) return 1;
  const ir_type *result = op->results[0]->type, *operand = op->operands[k]->type;
  dims sources = source_axes(op, k);
  int64_t rows = 1;
  for (int d = 0, next = 0; d < result->rank; d++) {
    if (result->dims[d] == 1) continue;
    while (next < operand->rank && operand->dims[next] == 1) next++;
    if (sources.at[d] != next || !is_parallel_axis(op, d)) break;
    rows *= operand->dims[next++];
  }
  return rows;
}

static reading through(const ir_op *op, int k, reading a) {
  int64_t count = op->results[0]->type->count, operand_count = op->operands[k]->type->count;
  a.depth++;
  if (opcode_is(op->code, ELEMENTWISE) || op->code == OP_RESHAPE ||
      op->code == OP_BITCAST_CONVERT || (op->code == OP_DYNAMIC_UPDATE_SLICE && k == 0))
    return a;
  int64_t rows = operand_count > 1 ? common_rows(op, k) : 1;
  if (rows == count && count == operand_count) return a;
  a.path = other_path(other_path(a.path, op->results[0]->id), k);
  a.rows = gcd_i64(a.rows, rows);
  a.step->indexed |= operand_count > 1;
  // A stage unrolls a short axis, and so computes what is broadcast along it just once.
  bool unrolled = op->code == OP_BROADCAST_IN_DIM && count <= SHORT_AXIS * operand_count &&
                  a.rows * SHORT_AXIS >= dims_product(a.step->domain);
  if (count > operand_count && !unrolled)
    a.repeats *= (float)count / (float)max_i64(operand_count, 1);
  if (op->code == OP_REDUCE && operand_count > count) a.copies *= (int)(operand_count / count);
  if (op->code == OP_GATHER && k == 1) a.copies *= indexing_of(op).index_map.count;
  bool moving = op->code == OP_DYNAMIC_UPDATE_SLICE
                    ? k == 1
                    : k == 0 && (op->code == OP_DYNAMIC_SLICE || op->code == OP_GATHER);
  if (moving) a.fixed = false;
  return a;
}

void record_operands(plan *p, const ir_op *op, reading reader) {
  reader.step->indexed |= op->code == OP_IOTA;
  reader.step->masked |= is_pieced(op);
  reader.step->windowed |= op->code == OP_WINDOWS;
  for (int k = 0; k < op->operand_count; k++) record(p, op->operands[k], through(op, k, reader));
  record_captures(p, op, reader.step);
}
