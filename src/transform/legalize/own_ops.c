// Hilo's own functions, which neither StableHLO nor CHLO has: the rows of the op table that are
// named "hilo.*" and have a FORMULA.
//
// In memory they are ops like any other. In text they are composites, which any other compiler can
// run. So this op
//
//   %y = hilo.f %x : tensor<4xf32> -> tensor<4xf32>
//
// is printed as
//
//   %y = stablehlo.composite "hilo.f" %x {decomposition = @hilo.f_0} : ...
//   func.func private @hilo.f_0(%x: tensor<4xf32>) -> tensor<4xf32> { its formula }
//
// and the `resolve` pass makes the op of it again, so that its derivative follows its own rule.
#include "transform/legalize/legalize.h"

#include <string.h>

#include "base/text.h"
#include "rewrite/rewrite.h"
#include "transform/decompose/functions.h"

static bool is_own(ir_opcode code, const ir_type *type) {
  return opcode_is(code, ELEMENTWISE) && !strncmp(opcode_name(code), "hilo.", strlen("hilo.")) &&
         dtype_is(type->dtype, KIND_FLOAT);
}

static bool is_own_op(const ir_op *op) {
  return op->result_count == 1 && is_own(op->code, op->results[0]->type);
}

// A formula's constants need a static shape, so for a dynamic one it is mapped over scalars.
static ir_value *emit_formula(ir_builder *b, ir_opcode code, ir_value *x) {
  ir_value *y = NULL;
  if (!type_is_dynamic(x->type)) {
    expand_function(b, &(ir_op){.code = code, .operands = &x, .operand_count = 1}, &y);
    return y;
  }
  const ir_type *element = type_with_shape(b->arena, x->type, NO_DIMS);
  ir_block *region = ir_begin_block(b, &element, 1);
  y = emit_formula(b, code, region->arguments[0]);
  ir_end_block(b, &y, 1);
  ir_attr axes = attr_dims(b->arena, "dimensions", dims_range(0, x->type->rank));
  return emit_with_region(b, OP_MAP, &x, 1, region, ATTRS(axes))[0];
}

// The name of the function that holds the op's formula. Ops of one type share it.
static const char *decomposition_of(const ir_builder *caller, const ir_op *op) {
  const hilo_module *source = caller->state;
  const ir_type *type = op->results[0]->type;
  for (int n = 0;; n++) {
    const char *name = arena_printf(caller->arena, "%s_%d", op->name, n);
    if (module_find_function(source, name)) continue;
    const ir_function *made = module_find_function(caller->module, name);
    if (made && !type_equal(made->body->arguments[0]->type, type)) continue;
    if (made) return name;
    ir_builder b = ir_begin_function(caller->module, name, false, &type, 1);
    b.rewrite = caller->rewrite;  // one formula may use another's op
    b.state = caller->state;
    ir_value *y = emit_formula(&b, op->code, b.block->arguments[0]);
    ir_end_block(&b, &y, 1);
    return name;
  }
}

static bool wrap(ir_builder *b, const ir_op *op, ir_value **out_results) {
  if (!is_own_op(op)) return false;
  ir_attrs attrs =
      ATTRS(attr_string("name", op->name), attr_symbol("decomposition", decomposition_of(b, op)));
  out_results[0] = emit_op(b, OP_COMPOSITE, op->operands, 1, attrs, op->results[0]->type);
  return true;
}

const hilo_module *wrap_own_ops(arena *owner, const hilo_module *module) {
  if (!module_has_op(module, is_own_op)) return module;
  return rewrite_module(owner, module, wrap, (void *)module);
}

static ir_opcode wrapped_opcode(const ir_op *composite) {
  const char *name = attrs_string(composite->attrs, "name", "");
  return opcode_named(name, strlen(name));
}

static void unwrap(ir_builder *b, const ir_op *op, ir_value **out_results) {
  out_results[0] = emit_unary(b, wrapped_opcode(op), op->operands[0]);
}

replacement *choose_to_unwrap(const ir_op *op) {
  if (op->code != OP_COMPOSITE || op->operand_count != 1 || op->result_count != 1) return NULL;
  const ir_type *type = op->results[0]->type;
  return is_own(wrapped_opcode(op), type) && type_equal(type, op->operands[0]->type) ? unwrap
                                                                                     : NULL;
}
