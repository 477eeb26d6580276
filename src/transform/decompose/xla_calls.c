// The custom calls that XLA and JAX themselves define: marks of sharding and placement, and ops
// that StableHLO lacks or once lacked.
//
//   custom_call @Sharding(%x)   ->   %x          custom_call @TopK(%x)   ->   chlo.top_k %x
#include <fnmatch.h>
#include <string.h>

#include "ir/append/emit.h"
#include "ir/custom_call.h"
#include "ir/rules/verify.h"
#include "rewrite/flatten.h"
#include "rewrite/formula.h"
#include "rewrite/rewrite.h"
#include "transform/decompose/decompose.h"
#include "transform/decompose/map.h"
#include "transform/linalg/routines.h"

static ir_attrs configuration_of(const ir_op *call) {
  static const char *const kNames[] = {"mhlo.backend_config", "mhlo.attributes", "backend_config"};
  for (int i = 0; i < COUNT_OF(kNames); i++) {
    const ir_attr *attr = attrs_find(call->attrs, kNames[i]);
    if (attr && attr->kind == ATTR_DICTIONARY) return attrs_dictionary(call->attrs, kNames[i]);
  }
  return (ir_attrs){0};
}

void drop_mark(ir_builder *b, const ir_op *call, ir_value **out_results) {
  bool alike = call->operand_count == call->result_count &&
               have_same_types(call->operands, call->results, call->result_count);
  require_of_call(call, alike, "results of the same types as its operands, as on one device");
  forward_operands(b, call, out_results);
}

// It only keeps its operand from being removed as dead code, which no result can show.
static void drop_sink(ir_builder *b, const ir_op *call, ir_value **out_results) {
  (void)b, (void)out_results;
  require_of_call(call, !call->result_count, "to have no results");
}

static void require_tensors(const ir_op *call, int least_operands, int result_count) {
  bool fits = call->operand_count >= least_operands && call->result_count == result_count;
  require_of_call(call, fits && op_is_concrete(call),
                  "other operands or results: their number or their kind is wrong");
}

static void allocate_buffer(ir_builder *b, const ir_op *call, ir_value **out_results) {
  require_tensors(call, 0, 1);
  out_results[0] = emit_full(b, call->results[0]->type, 0);
}

// @mhlo.NAME, for a function of one operand that CHLO has.
static ir_opcode function_of(const ir_op *call) {
  static const char kPrefix[] = "mhlo.";
  const char *target = call_target(call);
  if (strncmp(target, kPrefix, strlen(kPrefix)) != 0 || call->operand_count != 1) return OP_UNKNOWN;
  for (ir_opcode code = 0; code < OPCODE_COUNT; code++) {
    const char *name = opcode_name(code);
    if (opcode_is(code, ELEMENTWISE) && name[0] == 'c' && !strcmp(name + 1, target + 1))
      return code;
  }
  return OP_UNKNOWN;
}

static term apply_opcode(ir_builder *b, const ir_op *call, ir_opcode code) {
  require_tensors(call, 1, 1);
  require_of_call(call, call->operand_count == 1, "one operand");
  ir_value *result = NULL;
  replace_as(b, call, code, call->operands, 1, (ir_attrs){0}, &result);
  return term_of(b, result);
}

static void apply_function(ir_builder *b, const ir_op *call, ir_value **out_results) {
  out_results[0] = apply_opcode(b, call, function_of(call)).value;
}

static void apply_lgamma(ir_builder *b, const ir_op *call, ir_value **out_results) {
  out_results[0] = apply_opcode(b, call, OP_LGAMMA).value;
}

// At a zero, JAX's kernel gives the limit from that zero's side, and CHLO's op a NaN.
static void apply_digamma(ir_builder *b, const ir_op *call, ir_value **out_results) {
  term y = apply_opcode(b, call, OP_DIGAMMA), x = term_of(b, call->operands[0]);
  out_results[0] = SELECT(EQ(x, 0), DIV(-1, x), y).value;
}

static void take_top(ir_builder *b, const ir_op *call, ir_value **out_results) {
  require_tensors(call, 1, 2);
  const ir_type *type = call->results[0]->type;
  require_of_call(call, type->rank && attrs_int(configuration_of(call), "largest", true),
                  "to take the largest along an axis");
  replace_as(b, call, OP_TOP_K, call->operands, 1, ATTRS(attr_int("k", type->dims[type->rank - 1])),
             out_results);
}

// No call refers to the function, so it may be left only in a module that this one derives from.
ir_block *called_region(ir_builder *b, const ir_op *call) {
  const hilo_module *module = b->module;
  const ir_attr *called = attrs_find(call->attrs, "called_computations");
  bool named = called && called->kind == ATTR_LIST && called->count == 1 &&
               called->items[0].kind == ATTR_SYMBOL;
  for (; named && module; module = module->base) {
    const ir_function *function = module_find_function(module, called->items[0].string);
    if (!function || !is_elementwise_on_scalars(function->body)) continue;
    check_runnable(b->arena, module, function);
    return copy_region(b, function->body);
  }
  fail_at(call->location, HILO_INVALID,
          "custom call @%s needs an elementwise comparator or reducer in its called_computations",
          call_target(call));
}

// The operands are the tensors to sort, then values that an approximation would start from.
static void take_top_exactly(ir_builder *b, const ir_op *call, ir_value **out_results) {
  int count = call->result_count;
  require_tensors(call, 2 * count, count ? count : 1);
  ir_block *order = called_region(b, call);
  int64_t axis = attrs_int(configuration_of(call), "reduction_dim", -1);
  require_of_call(call, axis >= 0 && axis < call->results[0]->type->rank,
                  "an axis as its reduction_dim");
  ir_value **sorted =
      emit_with_region(b, OP_SORT, call->operands, count, order,
                       ATTRS(attr_int("dimension", axis), attr_bool("is_stable", true)));
  for (int i = 0; i < count; i++) {
    out_results[i] =
        emit_slice_axis(b, sorted[i], (int)axis, 0, call->results[0]->type->dims[axis]);
    require_of_call(call, type_equal(out_results[i]->type, call->results[i]->type),
                    "results like its operands");
  }
}

// The operands are the two words of the key, and then those of the counter.
static void apply_threefry(ir_builder *b, const ir_op *call, ir_value **out_results) {
  require_tensors(call, 4, 2);
  require_of_call(call,
                  call->operand_count == 4 && call->results[0]->type->dtype == HILO_U32 &&
                      have_same_types(call->operands, call->operands + 1, 3) &&
                      have_same_types(call->operands, call->results, 2),
                  "four operands and two results of ui32, all of one shape");
  replace_with(call, call->operands + 2, out_results);
  encrypt_with_threefry(b, call->operands, out_results);
}

static const struct {
  const char *pattern;
  replacement *resolve;
} kCalls[] = {
    {"Sharding", drop_mark},
    {"SPMDFullToShardShape", drop_mark},
    {"SPMDShardToFullShape", drop_mark},
    {"xla.sdy.GlobalToLocalShape", drop_mark},
    {"xla.sdy.LocalToGlobalShape", drop_mark},
    {"xla.sdy.FuncResultSharding", drop_mark},
    {"xla.sdy.PropagationBarrier", drop_mark},
    {"LayoutConstraint", drop_mark},
    {"annotate_device_placement", drop_mark},
    {"dce_sink", drop_sink},
    {"AllocateBuffer", allocate_buffer},
    {"*_lgamma_ffi", apply_lgamma},
    {"*_digamma_ffi", apply_digamma},
    {"cu_threefry2x32_ffi", apply_threefry},
    {"TopK", take_top},
    {"mhlo.topk", take_top},
    {"ApproxTopK", take_top_exactly},
};

replacement *choose_for_xla_calls(const ir_op *op) {
  if (op_touches(op, COMPOUND_TUPLE)) return pass_members;
  for (int i = 0; i < COUNT_OF(kCalls); i++) {
    if (!fnmatch(kCalls[i].pattern, call_target(op), 0)) return kCalls[i].resolve;
  }
  if (function_of(op) != OP_UNKNOWN) return apply_function;
  return has_other_layouts(op) && !lapack_call_of(op).routine ? transpose_to_layouts : NULL;
}
