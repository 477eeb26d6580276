// The pass `expand`: it writes the ops that the back ends have no code for in terms of those that
// they have. The gradient of a max-pool, for one, becomes an argmax of each window and a scatter:
//
//   %y = select_and_scatter %x, %g, %zero, select = GE, scatter = add
//
// becomes
//
//   %best, %at = reduce_window (%x, iota), keeping the pair whose element `select` prefers
//   %y = scatter broadcast_in_dim(%zero), %at, %g, add
//
// This file chooses the replacement for each op. The others are in decompose/ and linalg/.
#include "rewrite/formula.h"
#include "rewrite/pairing.h"
#include "rewrite/rewrite.h"
#include "transform/decompose/decompose.h"
#include "transform/decompose/map.h"
#include "transform/legalize/legalize.h"
#include "transform/linalg/linalg.h"
#include "transform/simplify/simplify.h"

// The region that picks one of two (element, position) candidates as `select` would, showing it the
// earlier one first. Padding has a negative position, and loses to anything.
static ir_block *emit_selecting_region(ir_builder *b, const ir_block *select,
                                       const ir_type *position_type) {
  const ir_type *element_type = select->arguments[0]->type;
  const ir_type *types[] = {element_type, position_type, element_type, position_type};
  ir_value **arguments = ir_begin_block(b, types, 4)->arguments;
  ir_value *in_order = emit_compare(b, COMPARE_LT, arguments[1], arguments[3]);
  ir_value *earlier[2], *later[2], *winner[2];
  for (int i = 0; i < 2; i++) {
    earlier[i] = emit_select(b, in_order, arguments[i], arguments[2 + i]);
    later[i] = emit_select(b, in_order, arguments[2 + i], arguments[i]);
  }
  ir_value *selected = inline_block(b, select, (ir_value *[]){earlier[0], later[0]})[0];
  term stays = AND(term_of(b, selected), GE(term_of(b, earlier[1]), 0));
  for (int i = 0; i < 2; i++) winner[i] = emit_select(b, stays.value, earlier[i], later[i]);
  return ir_end_block(b, winner, 2);
}

// The row-major position of the element that each window selects, or -1 if it holds only padding.
static ir_value *selected_positions(ir_builder *b, const ir_op *op) {
  ir_value *operand = op->operands[0];
  ir_value *positions = emit_positions(b, value_dims(operand));
  ir_value *nothing = emit_full(b, op->regions[0]->arguments[0]->type, 0);
  ir_value *nowhere = emit_scalar_like(b, positions, -1);
  ir_block *selecting = emit_selecting_region(b, op->regions[0], nowhere->type);
  return emit_with_region(b, OP_REDUCE_WINDOW, (ir_value *[]){operand, positions, nothing, nowhere},
                          4, selecting, op->attrs)[1];
}

// A scatter skips the positions that are out of bounds.
static void expand_select_and_scatter(ir_builder *b, const ir_op *op, ir_value **out_results) {
  const ir_type *type = op->results[0]->type;
  ir_value *source = emit_convert(b, op->operands[1], type->dtype);
  ir_value *initial = emit_convert(b, op->operands[2], type->dtype);
  ir_value *flat = emit_broadcast(b, initial, DIMS(type->count), NO_DIMS);
  if (type->count && source->type->count) {
    indexing axes = indexing_along(0, 1, type->rank);
    flat = emit_scatter_along(b, flat, selected_positions(b, op), source, &axes, false,
                              op->regions[1]);
  }
  out_results[0] = emit_reshape(b, flat, type_dims(type));
}

static replacement *choose_for_matrices(const ir_op *op, replacement *expansion) {
  const ir_type *matrix = op->operands[0]->type;
  if (working_dtype(matrix->dtype) != matrix->dtype) return compute_in_working_dtype;
  bool is_library_op =
      dtype_is(matrix->dtype, KIND_FLOAT) && matrix->dims[matrix->rank - 1] > SMALL_MATRIX;
  return is_library_op ? NULL : expansion;
}

// Whether the regions hold only what a back end can apply to the lanes of a vector.
static bool works_on_elements(const ir_op *holder) {
  for (int r = 0; r < holder->region_count; r++) {
    FOR_EACH_OP (op, holder->regions[r]) {
      if (op->code == OP_OPTIMIZATION_BARRIER) continue;
      if (!(op_is_control(op) ? works_on_elements(op) : keeps_to_elements(op))) return false;
      for (int i = 0; i < op->operand_count + op->result_count; i++) {
        const ir_value *x =
            i < op->operand_count ? op->operands[i] : op->results[i - op->operand_count];
        if (x->type->count != 1) return false;
      }
    }
  }
  return true;
}

static replacement *choose(const ir_op *op) {
  switch (op->code) {
    case OP_REDUCE: return works_on_elements(op) ? NULL : unfold_reduce;
    case OP_REDUCE_WINDOW: return works_on_elements(op) ? NULL : unfold_windows;
    case OP_SCATTER: return works_on_elements(op) ? NULL : unfold_scatter;
    case OP_SORT: return works_on_elements(op) ? NULL : sort_in_loop;
    case OP_FFT: return expand_fft;
    case OP_SELECT_AND_SCATTER: return expand_select_and_scatter;
    case OP_CHOLESKY: return choose_for_matrices(op, expand_cholesky);
    case OP_TRIANGULAR_SOLVE: return choose_for_matrices(op, expand_triangular_solve);
    case OP_CUSTOM_CALL: return choose_to_expand_linalg(op);
    default: return NULL;
  }
}

hilo_module *expand(arena *owner, const hilo_module *module) {
  return replace_ops(owner, module, choose);
}

static replacement *choose_fft_for_gpu(const ir_op *op) {
  return op->code == OP_FFT ? expand_fft_for_gpu : NULL;
}

hilo_module *expand_ffts_for_gpu(arena *owner, const hilo_module *module) {
  return replace_ops(owner, module, choose_fft_for_gpu);
}

static replacement *choose_for_derivatives(const ir_op *op) {
  routine r = lapack_call_of(op).routine;
  return (r == GEQRF || r == ORGQR) && op->results[0]->type->count ? NULL : choose(op);
}

// A running reduction other than a sum. The derivative of a running sum is a running sum in the
// other direction, so that one is never cut up.
static bool runs_without_rule(const ir_op *op) {
  return is_cumulative(op) && combiner_of(op->regions[0]) != OP_ADD;
}

static replacement *choose_running(const ir_op *op) {
  return runs_without_rule(op) ? choose_regrouping(op) : NULL;
}

hilo_module *expand_for_derivatives(arena *owner, const hilo_module *module) {
  hilo_module *expanded = replace_ops(owner, module, choose_for_derivatives);
  if (!module_has_op(expanded, runs_without_rule)) return expanded;
  // Only simplifying shows the inits as constants, and puts a region's constants inside it.
  return replace_ops(owner, simplify(owner, expanded), choose_running);
}
