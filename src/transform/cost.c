#include "transform/cost.h"

#include <math.h>

#include "ir/geometry.h"

static double elements_of(const ir_value *x) { return (double)x->type->count; }

static double last_size(const ir_value *x) { return (double)x->type->dims[x->type->rank - 1]; }

static double flops_of(const ir_op *op) {
  if (!op->operand_count || !op->result_count) return 0;
  const ir_value *x = op->operands[0];
  double elements = elements_of(op->results[0]);
  switch (op->code) {
    case OP_FMA: return 2 * elements;
    case OP_DOT_GENERAL:
      return 2 * elements *
             (double)dims_product(dims_take(value_dims(x), dot_axes_of(op).contracting[0]));
    case OP_CONVOLUTION: {
      const ir_value *kernel = op->operands[1];
      double outputs = (double)kernel->type->dims[convolution_axes_of(op).kernel_output];
      return 2 * elements * elements_of(kernel) / fmax(outputs, 1);
    }
    case OP_CHOLESKY: return elements * last_size(x) / 3;
    case OP_TRIANGULAR_SOLVE: return elements * last_size(x);
    default: return opcode_is(op->code, ELEMENTWISE) ? elements : 0;
  }
}

// How often an op applies its regions.
static double applications_of(const ir_op *op) {
  if (op_is_control(op) || !op->result_count) return 1;
  double elements = elements_of(op->results[0]);
  int axis = 0;
  bool is_reversed = false;
  switch (op->code) {
    case OP_REDUCE: return fmax(elements_of(op->operands[0]) - elements, 0);
    case OP_REDUCE_WINDOW:
      if (is_cumulative(op, &axis, &is_reversed)) return elements;
      return elements * (double)(dims_product(window_of(op).sizes) - 1);
    case OP_SCATTER: return elements_of(op->operands[op->operand_count - 1]);
    case OP_SORT: return elements * ceil(log2(fmax(elements, 1)));
    default: return elements;
  }
}

static op_counts count_block(const ir_block *block) {
  op_counts total = {0};
  FOR_EACH_OP (op, block) {
    *(opcode_is(op->code, TRANSCENDENTAL) ? &total.transcendentals : &total.flops) += flops_of(op);
    op_counts regions = {0};
    for (int r = 0; r < op->region_count; r++) {
      op_counts one = count_block(op->regions[r]);
      if (op->code != OP_CASE) {
        regions.flops += one.flops;
        regions.transcendentals += one.transcendentals;
      } else {
        regions.flops = fmax(regions.flops, one.flops);
        regions.transcendentals = fmax(regions.transcendentals, one.transcendentals);
      }
    }
    total.flops += regions.flops * applications_of(op);
    total.transcendentals += regions.transcendentals * applications_of(op);
  }
  return total;
}

op_counts count_operations(const hilo_module *module) {
  return count_block(module_entry(module, NULL)->body);
}
