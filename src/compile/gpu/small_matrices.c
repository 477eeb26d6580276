// A batch of small factorizations as one GPU kernel. They become short loops of plain ops, which
// `simplify` would unroll into some launches for each column.
//
//   before   %l = cholesky %a : f32[10000,8,8]
//   after    %l = "hilo.vmap"(%a) {function = @matrix_0, size = 10000}, where @matrix_0 is
//              cholesky %a : f32[8,8]
//
// An op inside a loop is left for `unbatch`, which may make one kernel of the whole loop.
#include "compile/gpu/compiler.h"
#include "rewrite/rewrite.h"
#include "transform/linalg/linalg.h"

static dims batch_of(const ir_op *op) {
  const ir_type *matrices = op->operands[0]->type;
  return dims_from(matrices->dims, matrices->rank - 2);
}

// Up to 4 x 4, all but a QR is elementwise work on the batch, which fuses with its neighbours.
static bool is_small_batch(const ir_op *op, int64_t block_work) {
  enum { LEAST_SIZE = 32, MOST_UNROLLED = 4 };
  routine r = lapack_call_of(op).routine;
  bool is_qr = r == GEQRF || r == ORGQR;
  if (!(is_qr || r == GETRF || op->code == OP_CHOLESKY || op->code == OP_TRIANGULAR_SOLVE) ||
      !op_is_concrete(op))
    return false;
  const ir_type *a = op->operands[0]->type;
  int64_t side = max_i64(a->dims[a->rank - 1], a->dims[a->rank - 2]);
  int64_t size = dims_product(batch_of(op)), count = op->results[0]->type->count;
  return side <= SMALL_MATRIX && (is_qr || side > MOST_UNROLLED) && size >= LEAST_SIZE &&
         a->count > block_work && count && count / size <= SMALL_MATRIX * SMALL_MATRIX;
}

static dims one_shape(const ir_op *op, const ir_value *value) {
  int batch_rank = batch_of(op).count;
  return dims_from(value->type->dims + batch_rank, value->type->rank - batch_rank);
}

static const ir_type **one_types(arena *a, const ir_op *op, ir_value *const *values, int count) {
  const ir_type **types = NEW_ARRAY(a, const ir_type *, count);
  for (int i = 0; i < count; i++)
    types[i] = type_with_shape(a, values[i]->type, one_shape(op, values[i]));
  return types;
}

static const plan *plan_one_problem(const pipeline *p, const ir_op *op) {
  const gpu_compiler *c = p->state;
  const char *name = arena_printf(p->arena, "matrix_%d", c->elements.count);
  hilo_module *module = module_new(p->arena, p->module);
  arena *a = &module->arena;
  ir_builder b = ir_begin_function(
      module, name, true, one_types(a, op, op->operands, op->operand_count), op->operand_count);
  b.location = op->location;
  ir_value *const *operands = b.block->arguments;
  ir_value **results =
      op->code == OP_CUSTOM_CALL
          ? emit_lapack_call(&b, lapack_call_of(op), operands)
          : emit_results(&b, op->code, operands, op->operand_count, op->attrs,
                         one_types(a, op, op->results, op->result_count), op->result_count);
  ir_end_block(&b, results, op->result_count);
  return plan_element(p->arena, module, name);
}

static bool batch_matrices(ir_builder *b, const ir_op *op, ir_value **out_results) {
  const pipeline *p = b->state;
  gpu_compiler *c = p->state;
  if (b->block != b->function->body || !is_small_batch(op, c->options.block_work)) return false;
  int64_t size = dims_product(batch_of(op));
  ir_value **operands = NEW_ARRAY(b->arena, ir_value *, op->operand_count);
  for (int i = 0; i < op->operand_count; i++)
    operands[i] =
        emit_reshape(b, op->operands[i], dims_join(DIMS(size), one_shape(op, op->operands[i])));
  ir_value **results = append_batch(b, c, plan_one_problem(p, op), size, operands);
  for (int i = 0; i < op->result_count; i++)
    out_results[i] = emit_reshape(b, results[i], value_dims(op->results[i]));
  return true;
}

void batch_small_matrices(pipeline *p) {
  const gpu_compiler *c = p->state;
  FOR_EACH_OP (op, pipeline_entry(p)->body) {
    if (!is_small_batch(op, c->options.block_work)) continue;
    p->module = rewrite_module(p->arena, p->module, batch_matrices, p);
    return;
  }
}
