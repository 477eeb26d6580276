// Writing out stablehlo.rng, which draws afresh each time that it runs and takes no state.
//
// Each block has a seed, from which its ops derive theirs, and a loop carries one:
//
//   while (...) {                  %seed = the key, or a draw of one
//     %x = rng %a, %b      ->      while (..., %s = mix(%seed, 1)) {
//   }                                %x = %a + (%b - %a) * threefry(mix(%s, 2))
//                                    next %s = mix(%s, 3)
//                                  }

#include <math.h>

#include "base/splitmix.h"
#include "rewrite/edit.h"
#include "rewrite/formula.h"
#include "rewrite/rewrite.h"
#include "transform/decompose/decompose.h"
#include "transform/legalize/legalize.h"
#include "transform/simplify/simplify.h"

typedef struct seeder {
  const ir_block *block;  // the ops of deeper ones wait until their region is copied again
  ir_value *seed;         // a tensor<ui64>
  uint64_t sites;
} seeder;

static const ir_type *seed_type(arena *a) { return type_tensor(a, HILO_U64, NO_DIMS); }

static term word(ir_builder *b, uint64_t number) {
  return term_of(b, emit_splat(b, seed_type(b->arena), (scalar){.u = number}));
}

// The next number of the seed's sequence, as splitmix() gives it.
static ir_value *derive_seed(ir_builder *b, seeder *s) {
  term x = ADD(term_of(b, s->seed), word(b, ++s->sites * SPLITMIX_INCREMENT));
  for (int i = 0; i < SPLITMIX_ROUNDS; i++) {
    x = MUL(XOR(x, SHIFT_RIGHT(x, kSplitmixRounds[i].shift)), word(b, kSplitmixRounds[i].factor));
  }
  return x.value;
}

static ir_value *draw(ir_builder *b, const ir_op *op, ir_value *seed) {
  const ir_type *type = op->results[0]->type;
  ir_value *state = emit_broadcast(b, seed, DIMS(2), NO_DIMS);
  const ir_type *types[] = {state->type, type_tensor(b->arena, HILO_U64, type_dims(type))};
  ir_attrs attrs = ATTRS(attr_enum("rng_algorithm", "THREE_FRY"));
  term bits = term_of(b, emit_results(b, OP_RNG_BIT_GENERATOR, &state, 1, attrs, types, 2)[1]);
  term x = term_of(b, emit_broadcast(b, op->operands[0], type_dims(type), NO_DIMS));
  term y = term_of(b, emit_broadcast(b, op->operands[1], type_dims(type), NO_DIMS));
  if (dtype_is(type->dtype, KIND_BITS)) {
    term low = term_convert(x, HILO_U64), range = LARGER(SUB(term_convert(y, HILO_U64), low), 1);
    return term_convert(ADD(low, term_binary(OP_REMAINDER, bits, range)), type->dtype).value;
  }
  term unit = MUL(ADD(term_convert(SHIFT_RIGHT(bits, 12), HILO_F64), 0.5), 0x1p-52);
  term first = term_convert(x, HILO_F64), second = term_convert(y, HILO_F64);
  if (*attrs_string(op->attrs, "rng_distribution", "") == 'N') {
    term normal = MUL(term_unary(OP_ERF_INV, SUB(MUL(unit, 2), 1)), M_SQRT2);
    return term_convert(ADD(first, MUL(second, normal)), type->dtype).value;
  }
  term uniform = term_convert(ADD(first, MUL(SUB(second, first), unit)), type->dtype);
  return SELECT(LT(uniform, y), uniform, x).value;  // rounding may reach the upper end
}

static bool draws(const ir_op *op) {
  for (int r = 0; r < op->region_count; r++) {
    FOR_EACH_OP (inner, op->regions[r]) {
      if (draws(inner)) return true;
    }
  }
  return op->code == OP_RNG && type_is_concrete(op->results[0]->type);
}

// The regions of a loop or a map take their seed as one more argument, and a loop's body returns
// the next.
static ir_block *seed_region(ir_builder *b, const ir_op *op, int index, ir_value *seed) {
  const ir_block *region = op->regions[index];
  bool repeats = op->code == OP_WHILE || op->code == OP_MAP;
  int count = region->argument_count;
  const ir_type **types = NEW_ARRAY(b->arena, const ir_type *, count + 1);
  for (int i = 0; i <= count; i++) types[i] = i < count ? region->arguments[i]->type : seed->type;
  ir_block *copy = ir_begin_block(b, types, count + repeats);
  seeder *outer = b->state;
  seeder inner = {copy, repeats ? copy->arguments[count] : seed, outer->sites};
  b->state = &inner;
  value_list results = {0};
  push_values(b->arena, &results, inline_block(b, region, copy->arguments), region->result_count);
  if (op->code == OP_WHILE && index == 1) PUSH(b->arena, results, derive_seed(b, &inner));
  b->state = outer;
  outer->sites = inner.sites;
  return ir_end_block(b, results.at, results.count);
}

static ir_value *seed_for_each_element(ir_builder *b, ir_value *seed, dims shape) {
  ir_value *places = emit_reshape(b, emit_iota(b, HILO_U64, DIMS(dims_product(shape)), 0), shape);
  return emit_binary(b, OP_ADD, emit_broadcast(b, seed, shape, NO_DIMS), places);
}

static bool seed_op(ir_builder *b, const ir_op *op, ir_value **out_results) {
  seeder *s = b->state;
  if (b->block != s->block || !draws(op)) return false;
  ir_value *seed = derive_seed(b, s);
  if (op->code == OP_RNG) {
    out_results[0] = draw(b, op, seed);
    return true;
  }
  if (!op_is_control(op) && op->code != OP_MAP) {
    fail_at(op->location, HILO_UNSUPPORTED,
            "stablehlo.rng cannot stand in the region of a %s; draw the numbers before that op",
            op->name);
  }
  ir_block **regions = NEW_ARRAY(b->arena, ir_block *, op->region_count);
  for (int r = 0; r < op->region_count; r++) regions[r] = seed_region(b, op, r, seed);
  value_list operands = {0};
  for (int i = 0; i < op->operand_count; i++) PUSH(b->arena, operands, op->operands[i]);
  ir_draft draft = ir_draft_of(b->arena, op);
  if (op->code == OP_WHILE) {
    PUSH(b->arena, operands, seed);
    draft.result_types = NULL;
  } else if (op->code == OP_MAP) {
    PUSH(b->arena, operands, seed_for_each_element(b, seed, value_dims(op->results[0])));
  }
  draft.operands = operands.at;
  draft.operand_count = operands.count;
  draft.regions = regions;
  replace_by(b, &draft, out_results);
  return true;
}

// Fills the builder's function with `body`, whose draws follow from `seed`.
static void copy_seeded(ir_builder *b, const ir_block *body, ir_value *seed) {
  seeder s = {b->block, seed, 0};
  b->state = &s;
  b->rewrite = seed_op;
  ir_end_block(b, inline_block(b, body, b->block->arguments), body->result_count);
  b->state = NULL;
}

static ir_value *draw_seed(ir_builder *b) {
  ir_value *operands[] = {word(b, 0).value, word(b, UINT64_MAX).value,
                          emit_full(b, type_tensor(b->arena, HILO_I64, DIMS(0)), 0)};
  return emit_op(b, OP_RNG, operands, COUNT_OF(operands),
                 ATTRS(attr_enum("rng_distribution", "UNIFORM")), seed_type(b->arena));
}

// A draw of integers outside any region has no derivative and is never repeated, so it may stay.
static bool needs_seed(const ir_block *body) {
  FOR_EACH_OP (op, body) {
    bool may_stay = op->code == OP_RNG && dtype_is(op->results[0]->type->dtype, KIND_INTEGER);
    if (!may_stay && draws(op)) return true;
  }
  return false;
}

const hilo_module *seed_random_ops(arena *owner, const hilo_module *module) {
  if (!hilo_module_has_rng(module)) return module;
  hilo_module *seeded = module_new(owner, module);
  for (int i = 0; i < module->functions.count; i++) {
    ir_function *function = module->functions.at[i];
    if (needs_seed(function->body)) {
      ir_builder b = begin_function_like(seeded, function);
      copy_seeded(&b, function->body, draw_seed(&b));
    } else {
      module_add_function(seeded, function);
    }
  }
  return expand_shorthand(owner, seeded);
}

// Opens a function like this one, but with a key after its arguments.
static ir_builder begin_keyed_function(hilo_module *module, const ir_function *function) {
  int count = function->body->argument_count;
  ir_builder b = begin_function_like(module, function);
  add_argument(begin_editing(b.arena, module, b.function), b.block, seed_type(b.arena));
  ir_attrs *attrs = NEW_ARRAY(b.arena, ir_attrs, count + 1);
  for (int i = 0; function->argument_attrs && i < count; i++)
    attrs[i] = function->argument_attrs[i];
  b.function->argument_attrs = attrs;
  return b;
}

bool add_key_argument(arena *owner, const hilo_module **module, const ir_function **entry) {
  if (!hilo_module_has_rng(*module)) return false;
  const hilo_module *flat = resolve(owner, inline_calls(owner, *module, *entry));
  if (!hilo_module_has_rng(flat)) return false;
  const ir_function *plain = module_entry(flat, (*entry)->name);
  hilo_module *keyed = module_new(owner, flat);
  ir_builder b = begin_keyed_function(keyed, plain);
  copy_seeded(&b, plain->body, b.block->arguments[plain->body->argument_count]);
  *module = expand_shorthand(owner, keyed);
  *entry = module_entry(*module, plain->name);
  return true;
}

static bool mark_composite(ir_builder *b, const ir_op *op, ir_value **out_results) {
  if (op->code != OP_COMPOSITE || attrs_find(op->attrs, "has_side_effect")) return false;
  const hilo_module *module = b->module->base;
  const ir_function *callee =
      module_find_function(module, attrs_string(op->attrs, "decomposition", ""));
  if (!callee) return false;  // vmap resolves each function on its own
  arena *scratch = arena_child(b->arena);
  bool is_random = hilo_module_has_rng(inline_calls(scratch, module, callee));
  arena_clear(scratch);
  if (!is_random) return false;
  ir_attrs attrs = attrs_with(b->arena, op->attrs, attr_bool("has_side_effect", true));
  replace_as(b, op, op->code, op->operands, op->operand_count, attrs, out_results);
  return true;
}

const hilo_module *mark_random_composites(arena *owner, const hilo_module *module) {
  return hilo_module_has_rng(module) ? rewrite_module(owner, module, mark_composite, NULL) : module;
}

bool hilo_module_has_rng(const hilo_module *module) { return module_has_opcode(module, OP_RNG); }
