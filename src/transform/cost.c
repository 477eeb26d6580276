#include "transform/cost.h"

#include <math.h>

#include "ir/geometry.h"
#include "rewrite/induction.h"

static double elements_of(const ir_value *x) { return (double)x->type->count; }

static double last_size(const ir_value *x) { return (double)x->type->dims[x->type->rank - 1]; }

static double flops_of(const ir_op *op) {
  if (!op->operand_count || !op->result_count) return 0;
  const ir_value *x = op->operands[0];
  double elements = elements_of(op->results[0]);
  switch (op->code) {
    case OP_FMA: return 2 * elements;
    case OP_DOT_GENERAL:
      return 2 * elements * (double)length_along(x, dot_axes_of(op).contracting[0]);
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
  switch (op->code) {
    case OP_REDUCE: return fmax(elements_of(op->operands[0]) - elements, 0);
    case OP_REDUCE_WINDOW:
      if (is_cumulative(op)) return elements;
      return elements * (double)(dims_product(window_of(op).sizes) - 1);
    case OP_SCATTER: return elements_of(op->operands[op->operand_count - 1]);
    case OP_SORT: return elements * ceil(log2(fmax(elements, 1)));
    default: return elements;
  }
}

static double count_block(const ir_block *block, bool transcendentals) {
  double total = 0;
  FOR_EACH_OP (op, block) {
    if (opcode_is(op->code, TRANSCENDENTAL) == transcendentals) total += flops_of(op);
    double regions = 0;
    for (int r = 0; r < op->region_count; r++) {
      double one = count_block(op->regions[r], transcendentals);
      regions = op->code == OP_CASE ? fmax(regions, one) : regions + one;
    }
    total += regions * applications_of(op);
  }
  return total;
}

op_counts count_operations(const hilo_module *module) {
  const ir_block *body = module_entry(module, NULL)->body;
  return (op_counts){.flops = count_block(body, false), .transcendentals = count_block(body, true)};
}

// For these, multiplications, a division and a square root give x^y in at most three roundings.
bool is_simple_exponent(double y) {
  return y == trunc(y) ? y >= -3 && y <= 4 : 2 * y == trunc(2 * y) && y >= -1.5 && y <= 2.5;
}

// The op table's cost, adjusted for other types and for a constant second operand.
static int cost_before_rounding(const ir_op *op, hilo_dtype dtype) {
  enum { INTEGER_DIVISION = 40, SATURATING_CONVERSION = 6 };
  bool is_float = dtype_is(dtype, KIND_FLOAT);
  scalar y;
  bool by_constant = op->operand_count == 2 && value_is_splat(op->operands[1], &y);
  bool is_function = op->operand_count == 1 && opcode_is(op->code, TRANSCENDENTAL);
  int cost = opcode_cost(op->code);
  switch (op->code) {
    case OP_DIVIDE: return is_float || by_constant ? cost : INTEGER_DIVISION;
    case OP_REMAINDER: return is_float ? cost : by_constant ? 8 : INTEGER_DIVISION;
    case OP_POWER: return by_constant && (!is_float || is_simple_exponent(y.re)) ? 4 : cost;
    case OP_MAXIMUM:
    case OP_MINIMUM: return is_float && !by_constant ? cost : 1;
    case OP_CONVERT:
      return is_float && dtype_is(op->results[0]->type->dtype, KIND_INTEGER) ? SATURATING_CONVERSION
                                                                             : cost;
    default: return is_function && dtype == HILO_F64 ? cost * 4 / 3 : cost;
  }
}

int element_cost(const ir_op *op) {
  enum { ROUNDING_COST = 8 };
  return cost_before_rounding(op, op->operands[0]->type->dtype) +
         (is_narrow_float(op->results[0]->type->dtype) ? ROUNDING_COST : 0);
}

static double block_cost(const ir_block *block) {
  enum { GUESSED_TRIPS = 100 };
  double cost = 0;
  FOR_EACH_OP (op, block) {
    for (int r = 0; op_is_control(op) && r < op->region_count; r++) {
      cost += block_cost(op->regions[r]) * (op->code == OP_WHILE ? GUESSED_TRIPS : 1);
    }
    if (opcode_is(op->code, ELEMENTWISE)) cost += elements_of(op->results[0]) * element_cost(op);
    if (op->code == OP_REDUCE || op->code == OP_DOT_GENERAL) {
      cost += fmax(elements_of(op->operands[0]), elements_of(op->operands[1]));
    }
  }
  return cost;
}

double estimate_cost(const hilo_module *module) {
  return block_cost(module_entry(module, NULL)->body);
}

// The evaluator sums each term of a Fourier transform, and each element of each window.
static double block_work(const ir_block *block) {
  enum { OVERHEAD = 4, CUSTOM_PASSES = 30 };
  double work = 0;
  FOR_EACH_OP (op, block) {
    double made = op->result_count ? elements_of(op->results[0]) : 0;
    double passes = op->code == OP_CUSTOM_CALL ? CUSTOM_PASSES : 1;
    if (op->code == OP_FFT || op->code == OP_REDUCE_WINDOW) passes = elements_of(op->operands[0]);
    work += OVERHEAD + fmax(made * passes, fmax(flops_of(op), applications_of(op)));
    int64_t trips = op->code == OP_WHILE ? loop_trip_count(op) : 1;
    if (trips < 0) return INFINITY;
    for (int r = 0; trips && r < op->region_count; r++) {
      work += (double)trips * block_work(op->regions[r]);
    }
  }
  return work;
}

double evaluator_work(const hilo_module *module) {
  return block_work(module_entry(module, NULL)->body);
}
