// Addresses, reads, writes and calls.
#include <assert.h>

#include "compile/lir/nodes.h"

lir_node *lir_data(lir *l, const void *data, int64_t bytes) {
  lir_node draft = {.op = LIR_DATA, .type = LIR_PTR, .lanes = 1, .immediate = bytes};
  draft.constants = arena_copy(l->arena, data, (size_t)bytes, 1);
  return node_new(l, &draft);
}

lir_node *lir_local(lir *l, int64_t bytes) {
  return node_emit(l, (lir_node){LIR_LOCAL, LIR_PTR, .immediate = bytes});
}

lir_node *lir_shared(lir *l, int64_t bytes) {
  return node_emit(l, (lir_node){LIR_SHARED, LIR_PTR, .immediate = bytes});
}

lir_node *lir_offset(lir *l, lir_node *pointer, lir_node *index, int64_t scale) {
  assert(pointer->type == LIR_PTR && index->type == LIR_I64 && index->lanes == 1);
  if (index->low == 0 && index->high == 0) return pointer;
  // A constant goes last, where it becomes the displacement of an instruction.
  if (index->op == LIR_ADD && index->operands[1]->op == LIR_CONSTANT) {
    return lir_offset(l, lir_offset(l, pointer, index->operands[0], scale), index->operands[1],
                      scale);
  }
  lir_node draft = {
      .op = LIR_OFFSET, .type = LIR_PTR, .lanes = 1, .immediate = scale, OPERANDS(pointer, index)};
  return node_share(l, &draft, 0, bounds_of_type(LIR_PTR));
}

lir_node *lir_freeze(lir *l, lir_node *pointer) {
  return node_emit(l, (lir_node){LIR_FREEZE, LIR_PTR, OPERANDS(pointer)});
}

lir_node *lir_read_only(lir *l, lir_node *pointer) {
  lir_node draft = {.op = LIR_FREEZE, .type = LIR_PTR, .lanes = 1, OPERANDS(pointer)};
  return node_share(l, &draft, 0, bounds_of_type(LIR_PTR));
}

static bool is_frozen(const lir_node *pointer) {
  while (pointer->op == LIR_OFFSET) pointer = pointer->operands[0];
  return pointer->op == LIR_FREEZE || pointer->op == LIR_DATA;
}

// Fills in the address and mask of a load or a store. False if the mask lets no lane through.
static bool address(lir *l, lir_node *access, lir_type type, lir_node *pointer, lir_node *offset,
                    lir_node *mask) {
  if (mask && mask->high == 0) return false;
  if (offset->lanes > 1) {
    access->op = access->op == LIR_LOAD ? LIR_GATHER : LIR_SCATTER;
    access->operands[access->operand_count++] = pointer;
    access->operands[access->operand_count++] = offset;
  } else {
    access->operands[access->operand_count++] = lir_offset(l, pointer, offset, lir_bits(type) / 8);
  }
  access->operands[access->operand_count++] = mask && mask->low == 0 ? mask : NULL;
  return true;
}

lir_node *lir_load(lir *l, lir_type type, int lanes, lir_node *pointer, lir_node *offset,
                   lir_node *mask) {
  assert(type != LIR_I1 && (offset->lanes == 1 || offset->lanes == lanes));
  lir_node *operands[3],
      draft = {.op = LIR_LOAD, .type = type, .lanes = lanes, .operands = operands};
  if (!address(l, &draft, type, pointer, offset, mask))
    return lir_spread(l, lir_int(l, type, 0), lanes);
  if (is_frozen(pointer)) return node_share(l, &draft, 0, bounds_of_type(type));
  return node_emit(l, draft);
}

void lir_store(lir *l, lir_node *value, lir_node *pointer, lir_node *offset, lir_node *mask) {
  assert(value->type != LIR_I1);
  if (offset->lanes > 1) value = lir_spread(l, value, offset->lanes);
  lir_node *operands[4], draft = {.op = LIR_STORE, .lanes = value->lanes, .operands = operands};
  if (!address(l, &draft, value->type, pointer, offset, mask)) return;
  operands[draft.operand_count++] = value;
  node_emit(l, draft);
}

lir_node *lir_atomic(lir *l, lir_op op, lir_node *pointer, lir_node *value) {
  return node_emit(l,
                   (lir_node){LIR_ATOMIC, value->type, .immediate = op, OPERANDS(pointer, value)});
}

lir_node *lir_effect(lir *l, lir_op op, lir_node *operand, int64_t immediate) {
  lir_type type = op == LIR_POLL ? LIR_I32 : LIR_VOID;
  return node_emit(l, (lir_node){op, type, .immediate = immediate, OPERANDS(operand)});
}

lir_node *lir_call(lir *l, lir_type type, const char *symbol, lir_node *const *arguments,
                   int count) {
  return node_emit(l, (lir_node){LIR_CALL, type, .symbol = symbol,
                                 .operands = (lir_node **)arguments, .operand_count = count});
}
