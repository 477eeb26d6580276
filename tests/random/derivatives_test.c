// Holds first and second derivatives to finite differences on random programs. See
// support/random/harness.h for the options.
//
// Finite differences need digits, so each program is first widened to f64, and given new floats.
#include <math.h>

#include "ir/append/emit.h"
#include "support/derivatives.h"
#include "support/random/harness.h"

enum { QUICK_SEEDS = 40, MOST_ELEMENTS = 3000 };

static hilo_dtype wide_dtype(hilo_dtype dtype) {
  return dtype_is(dtype, KIND_FLOAT) ? HILO_F64 : dtype_is(dtype, KIND_COMPLEX) ? HILO_C128 : dtype;
}

static const ir_type *wide_type(arena *a, const ir_type *type) {
  if (type->kind == TYPE_TENSOR) return type_tensor(a, wide_dtype(type->dtype), type_dims(type));
  const ir_type **members = NEW_ARRAY(a, const ir_type *, type->member_count);
  for (int i = 0; i < type->member_count; i++) members[i] = wide_type(a, type->members[i]);
  return type_tuple(a, members, type->member_count);
}

static const ir_type **wide_types(arena *a, ir_value *const *values, int count) {
  const ir_type **types = NEW_ARRAY(a, const ir_type *, count);
  for (int i = 0; i < count; i++) types[i] = wide_type(a, values[i]->type);
  return types;
}

static ir_value **copies_in(arena *a, ir_value **copies, ir_value *const *values, int count) {
  ir_value **found = NEW_ARRAY(a, ir_value *, count);
  for (int i = 0; i < count; i++) found[i] = copies[values[i]->id];
  return found;
}

// The generator's infinities, NaNs and huge numbers would leave little that is smooth.
static ir_value *wide_constant(ir_builder *b, const ir_value *constant, const ir_type *type) {
  const hilo_tensor *data = value_constant(constant);
  hilo_tensor *wide =
      arena_tensor(b->arena, (hilo_shape){type->dtype, data->shape.rank, data->shape.dims});
  for (int64_t i = 0; i < data->count; i++) {
    scalar x = scalar_load(data->shape.dtype, data->data, i);
    bool tame = fabs(x.re) < 1e4 || (isinf(x.re) && !type->rank);
    if (dtype_is(type->dtype, KIND_FLOAT) && !tame) x.re = 0.75;
    scalar_store(type->dtype, wide->data, i, x);
  }
  return emit_constant(b, type, wide);
}

static ir_block *widen_block(ir_builder *b, ir_value **copies, const ir_block *block);

static ir_value **widen_op(ir_builder *b, ir_value **copies, const ir_op *op) {
  ir_draft draft = ir_draft_of(b->arena, op);
  draft.operands = copies_in(b->arena, copies, op->operands, op->operand_count);
  draft.result_types = wide_types(b->arena, op->results, op->result_count);
  ir_value *result = NULL;
  if (op->code == OP_SQRT) {  // in reverse, its infinite slope at x - x would give inf - inf
    ir_value *moved =
        emit_binary(b, OP_ADD, draft.operands[0], emit_full(b, draft.result_types[0], 0.1));
    result = emit_unary(b, OP_SQRT, moved);
  }
  if (op->code == OP_CONSTANT) result = wide_constant(b, op->results[0], draft.result_types[0]);
  if (op->code == OP_REDUCE_PRECISION) result = draft.operands[0];
  if (op->code == OP_BITCAST_CONVERT) result = emit_full(b, draft.result_types[0], 1);
  if (result) return COPY_ARRAY(b->arena, ir_value *, &result, 1);
  ir_block **regions = NEW_ARRAY(b->arena, ir_block *, op->region_count);
  for (int r = 0; r < op->region_count; r++) {
    int count = op->regions[r]->argument_count;
    ir_begin_block(b, wide_types(b->arena, op->regions[r]->arguments, count), count);
    regions[r] = widen_block(b, copies, op->regions[r]);
  }
  draft.regions = regions;
  return ir_append(b, &draft);
}

static ir_block *widen_block(ir_builder *b, ir_value **copies, const ir_block *block) {
  for (int i = 0; i < block->argument_count; i++) {
    copies[block->arguments[i]->id] = b->block->arguments[i];
  }
  FOR_EACH_OP (op, block) {
    ir_value **results = widen_op(b, copies, op);
    for (int i = 0; i < op->result_count; i++) copies[op->results[i]->id] = results[i];
  }
  int count = block->result_count;
  return ir_end_block(b, copies_in(b->arena, copies, block->results, count), count);
}

static hilo_module *widen(arena *owner, const hilo_module *module) {
  hilo_module *wide = module_new(owner, module);
  for (int i = 0; i < module->functions.count; i++) {
    const ir_function *function = module->functions.at[i];
    int count = function->body->argument_count;
    ir_builder b =
        ir_begin_function(wide, function->name, function->is_public,
                          wide_types(&wide->arena, function->body->arguments, count), count);
    widen_block(&b, NEW_ARRAY(owner, ir_value *, function->value_count), function->body);
  }
  return wide;
}

static bool is_small(const ir_block *block) {
  FOR_EACH_OP (op, block) {
    if (op->result_count && op->results[0]->type->count > MOST_ELEMENTS) return false;
  }
  return true;
}

static void check(arena *scratch, const random_program *program) {
  hilo_tensor **arguments = NEW_ARRAY(scratch, hilo_tensor *, program->arguments.count);
  for (int i = 0; i < program->arguments.count; i++) {
    hilo_tensor *given = program->arguments.at[i];
    if (!dtype_is(given->shape.dtype, KIND_INEXACT)) arguments[i] = given;
  }
  require_derivatives(scratch, widen(scratch, program->module), arguments,
                      is_small(program->main->body) ? 2 : 1);
}

int main(int argc, char **argv) { return run_random_programs(argc, argv, QUICK_SEEDS, check); }
