// Holds the axis map to the evaluator. An op must give the same results if it is cut in two along a
// parallel axis, with its operands cut along their source axes. See support/random/harness.h for
// the options.
#include "ir/axes.h"

#include "ir/append/emit.h"
#include "rewrite/rewrite.h"
#include "support/random/harness.h"

enum { QUICK_SEEDS = 80, CHOICES = 3 };

static ir_value **append_part(ir_builder *b, const ir_op *op, int axis, int64_t start,
                              int64_t end) {
  ir_value **operands = NEW_ARRAY(b->arena, ir_value *, op->operand_count);
  for (int k = 0; k < op->operand_count; k++) {
    int source = (int)source_axes(op, k).at[axis];
    operands[k] =
        source < 0 ? op->operands[k] : emit_slice_axis(b, op->operands[k], source, start, end);
  }
  ir_block **regions = NEW_ARRAY(b->arena, ir_block *, op->region_count);
  for (int r = 0; r < op->region_count; r++) regions[r] = copy_region(b, op->regions[r]);
  const ir_type **types = ir_types_of(b->arena, op->results, op->result_count);
  for (int i = 0; i < op->result_count; i++) {
    dims shape = type_dims(types[i]);
    shape.at[axis] = end - start;
    types[i] = type_with_shape(b->arena, types[i], shape);
  }
  ir_draft draft = ir_draft_of(b->arena, op);
  draft.operands = operands;
  draft.regions = regions;
  draft.result_types = types;
  draft.attrs = attrs_with_axis_length(b->arena, op, axis, end - start);
  return ir_append(b, &draft);
}

static bool cut_op(ir_builder *b, const ir_op *op, ir_value **out_results) {
  if (!has_axis_map(op) || op->code == OP_CONSTANT) return false;
  dims shape = value_dims(op->results[0]), parallel = NO_DIMS;
  for (int d = 0; d < shape.count; d++) {
    if (shape.at[d] > 1 && is_parallel_axis(op, d)) dims_push(&parallel, d);
  }
  if (!parallel.count) return false;
  int axis = (int)parallel.at[*(int *)b->state % parallel.count];
  ir_builder plain = *b;
  plain.rewrite = NULL;
  ir_value **first = append_part(&plain, op, axis, 0, 1);
  ir_value **rest = append_part(&plain, op, axis, 1, shape.at[axis]);
  for (int i = 0; i < op->result_count; i++)
    out_results[i] = emit_concatenate(&plain, (ir_value *[]){first[i], rest[i]}, 2, axis);
  return true;
}

static void check(arena *scratch, const random_program *program) {
  hilo_tensor **expected = evaluate_program(scratch, program, program->module);
  for (int choice = 0; choice < CHOICES; choice++) {
    const hilo_module *cut = rewrite_module(scratch, program->module, cut_op, &choice);
    require_same_results(scratch, program, "cut", expected, evaluate_program(scratch, program, cut),
                         0);
  }
}

int main(int argc, char **argv) { return run_random_programs(argc, argv, QUICK_SEEDS, check); }
