// Self-checking programs as plain ones, which return what they would have compared.
#include <string.h>

#include "ir/append/emit.h"
#include "ir/custom_call.h"
#include "rewrite/rewrite.h"
#include "transform/collectives/collectives.h"
#include "transform/simplify/simplify.h"
#include "transform/specialize/specialize.h"

// The custom calls that JAX's exported tests hold. They have no attributes: a name fixes the
// bounds.
static const hilo_check kCustomCalls[] = {
    {.name = "check.expect_eq"},
    {.name = "check.expect_almost_eq", .tolerance = 1e-3},
    {.name = "check.expect_close", .in_ulps = true, .most_ulps = 3},
};

typedef struct extraction {
  const hilo_module *module;
  hilo_module *plain;
  LIST(const hilo_check *) checks;
  value_list values;
  process_grid grid;  // zero until a case needs one
} extraction;

static double tolerance_of(const ir_op *op) {
  const ir_attr *tolerance = attrs_find(op->attrs, "tolerance");
  if (!tolerance) return 1e-4;
  if (tolerance->kind == ATTR_INT) return (double)tolerance->integer;
  if (tolerance->kind == ATTR_FLOAT) return tolerance->real;
  fail_at(op->location, HILO_INVALID, "the tolerance of %s must be a number", op->name);
}

// Its name is NULL if the op is not a check.
static hilo_check describe_check(const ir_op *op) {
  switch (op->code) {
    case OP_EXPECT_EQ:
    case OP_EXPECT_EQ_CONST: return (hilo_check){.name = op->name};
    case OP_EXPECT_ALMOST_EQ:
    case OP_EXPECT_ALMOST_EQ_CONST:
      return (hilo_check){.name = op->name, .tolerance = tolerance_of(op)};
    case OP_EXPECT_CLOSE:
      return (hilo_check){.name = op->name,
                          .in_ulps = true,
                          .fewest_ulps = (uint64_t)attrs_int(op->attrs, "min_ulp_difference", 0),
                          .most_ulps = (uint64_t)attrs_int(op->attrs, "max_ulp_difference", 1)};
    case OP_CUSTOM_CALL:
      for (int i = 0; i < COUNT_OF(kCustomCalls); i++) {
        if (strcmp(call_target(op), kCustomCalls[i].name) != 0) continue;
        if (op->operand_count == 2 && !op->result_count) return kCustomCalls[i];
        fail_at(op->location, HILO_INVALID, "@%s takes two operands and has no result",
                kCustomCalls[i].name);
      }
      return (hilo_check){0};
    default: return (hilo_check){0};
  }
}

static void take_check(ir_builder *b, const ir_op *op, hilo_check check) {
  extraction *e = b->state;
  if (b->block->parent) {
    fail_at(op->location, HILO_UNSUPPORTED, "%s cannot stand inside a loop, a branch or any region",
            check.name);
  }
  ir_value *expected = op->operand_count == 2 ? op->operands[1] : NULL;
  if (!expected) {
    const ir_attr *value = attrs_find(op->attrs, "value");
    if (!value || value->kind != ATTR_TENSOR) {
      fail_at(op->location, HILO_UNSUPPORTED, "%s cannot compare a %s", check.name,
              type_string(b->arena, op->operands[0]->type));
    }
    expected = emit_constant(b, value->type, value->tensor);
  }
  check.line = op->location ? op->location->line : 0;
  PUSH(b->arena, e->checks, COPY_ARRAY(b->arena, hilo_check, &check, 1));
  PUSH(b->arena, e->values, op->operands[0]);
  PUSH(b->arena, e->values, expected);
}

// Behind a barrier, a test's inputs are data for the device and not for the constant folder.
static ir_value *hide_constant(ir_builder *b, const ir_op *op) {
  ir_builder plain = without_rewrite(b);
  return emit_unary(&plain, OP_OPTIMIZATION_BARRIER, emit_again(&plain, op, NULL));
}

// `programs` has a row for each replica, of a function for each partition.
static const ir_block **parallel_programs(extraction *e, const ir_op *op) {
  const ir_attr *rows = attrs_find(op->attrs, "programs");
  bool fits = rows && rows->kind == ATTR_LIST && rows->count;
  LIST(const ir_block *) bodies = {0};
  for (int64_t r = 0; fits && r < rows->count; r++) {
    const ir_attr *row = &rows->items[r];
    fits = row->kind == ATTR_LIST && row->count && row->count == rows->items[0].count;
    for (int64_t p = 0; fits && p < row->count; p++) {
      if (!(fits = row->items[p].kind == ATTR_SYMBOL)) break;
      const ir_function *program = module_entry(e->module, row->items[p].string);
      const hilo_module *inlined = inline_calls(&e->plain->arena, e->module, program);
      PUSH(&e->plain->arena, bodies, module_entry(inlined, program->name)->body);
    }
  }
  if (!fits) fail_at(op->location, HILO_INVALID, "%s needs a matrix of programs", op->name);
  process_grid grid = grid_of(e->module, (process_grid){rows->count, rows->items[0].count});
  if (e->grid.replicas && memcmp(&grid, &e->grid, sizeof grid) != 0) {
    fail_at(op->location, HILO_UNSUPPORTED, "each %s of a case must have the same grid", op->name);
  }
  e->grid = grid;
  return bodies.at;
}

// Every process runs the whole case. Here each takes the branch that holds its own program, and
// then they share their results.
static void run_parallel(ir_builder *b, const ir_op *op, ir_value **out_results) {
  extraction *e = b->state;
  const ir_block **programs = parallel_programs(e, op);
  int count = grid_size(e->grid), operands = 0, results = 0;
  ir_block **branches = NEW_ARRAY(b->arena, ir_block *, count);
  int *owners = NEW_ARRAY(b->arena, int, op->result_count);
  for (int p = 0; p < count; p++) {
    operands += programs[p]->argument_count;
    results += programs[p]->result_count;
  }
  if (operands != op->operand_count || results != op->result_count) {
    fail_at(op->location, HILO_INVALID, "the programs of %s take %d operands and give %d results",
            op->name, operands, results);
  }
  operands = results = 0;
  for (int p = 0; p < count; p++) {
    ir_begin_block(b, NULL, 0);
    ir_value **own = inline_block(b, programs[p], op->operands + operands);
    for (int i = 0; i < op->result_count; i++) {
      bool is_own = i >= results && i < results + programs[p]->result_count;
      if (!type_is_concrete(op->results[i]->type) ||
          (is_own && !type_equal(own[i - results]->type, op->results[i]->type))) {
        fail_at(op->location, HILO_INVALID,
                "result %d of %s is not the tensor that its program gives", i, op->name);
      }
      if (is_own) owners[i] = p;
      out_results[i] = is_own ? own[i - results] : emit_zeros(b, op->results[i]->type);
    }
    branches[p] = ir_end_block(b, out_results, op->result_count);
    operands += programs[p]->argument_count;
    results += programs[p]->result_count;
  }
  ir_value *process = emit_process_number(b, e->grid);
  ir_value **partial = emit_branches(b, OP_CASE, process, branches, count);
  for (int i = 0; i < op->result_count; i++) {
    ir_value *row = emit_reshape(b, partial[i], dims_join(DIMS(1), value_dims(partial[i])));
    ir_value *all = emit_gather_among(b, row, 0, NULL, 1, count);
    out_results[i] = emit_read_row(b, all, emit_index(b, owners[i]));
  }
}

static bool rewrite_op(ir_builder *b, const ir_op *op, ir_value **out_results) {
  const hilo_tensor *data = op->code == OP_CONSTANT ? value_constant(op->results[0]) : NULL;
  if (data && data->count > 1) {
    out_results[0] = hide_constant(b, op);
    return true;
  }
  if (!strcmp(op->name, "interpreter.run_parallel")) {
    run_parallel(b, op, out_results);
    return true;
  }
  hilo_check check = describe_check(op);
  if (check.name) take_check(b, op, check);
  return check.name != NULL;
}

static bool is_entry(const ir_function *function, const ir_function *main_function) {
  if (!main_function) return function->is_public && !function->body->argument_count;
  if (main_function->body->argument_count) {
    fail_at(main_function->location, HILO_INVALID, "a self-checking @main takes no arguments");
  }
  return function == main_function;
}

static void extract_checks(arena *scratch, void *state) {
  extraction *e = state;
  const ir_function *main_function = module_find_function(e->module, "main");
  hilo_module *plain = e->plain = module_new(scratch, e->module);
  ir_builder b = ir_begin_function(plain, "main", true, NULL, 0);
  b.rewrite = rewrite_op;
  b.state = e;
  for (int i = 0; i < e->module->functions.count; i++) {
    const ir_function *function = e->module->functions.at[i];
    if (!is_entry(function, main_function)) continue;
    // Types and attributes of the copy may live in the inlined module.
    const hilo_module *module = static_module(&plain->arena, e->module, &function);
    const hilo_module *inlined = inline_calls(&plain->arena, module, function);
    inline_block(&b, module_entry(inlined, function->name)->body, NULL);
  }
  ir_end_block(&b, e->values.at, e->values.count);
  PUSH(b.arena, e->checks, NULL);
  if (e->grid.replicas) set_grid(plain, e->grid);
  hilo_module_retain(plain);
}

hilo_status *hilo_module_extract_checks(const hilo_module *module, hilo_module **out_module,
                                        const hilo_check *const **out_checks) {
  extraction e = {.module = module};
  hilo_status *status = attempt(extract_checks, &e);
  *out_module = status ? NULL : e.plain;
  *out_checks = status ? NULL : e.checks.at;
  return status;
}
