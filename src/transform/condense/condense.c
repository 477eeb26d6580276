#include "transform/condense/condense.h"

#include <string.h>

#include "ir/emit.h"
#include "rewrite/rewrite.h"
#include "transform/condense/survey.h"
#include "transform/simplify/simplify.h"

typedef struct condenser {
  arena *scratch;
  const ir_function *original;
  survey survey;
  ir_builder *builder;
  ir_value **copies;  // of the original's own values, by id
  int lifted;         // how many of the lifted values have been met

  // The sum that is being rewritten, or is next. Its values are shaped (row of R, flags, group
  // picked).
  int index;
  ir_value *factors;
  ir_value *(*shrunk)[3];  // by id and degree
} condenser;

static ir_value *like(ir_builder *b, const ir_op *op, ir_value *const *operands,
                      const ir_type *type) {
  return emit_op(b, op->code, operands, op->operand_count, op->attrs, type);
}

// The sums.

static ir_value *columns_of(const condenser *c, int first, int count) {
  return emit_slice_axis(c->builder, c->factors, 0, first, first + count);
}

static dims shrunk_shape(const condenser *c) { return dims_from(c->factors->type->dims + 1, 3); }

static ir_value *shrink_part(const condenser *c, const ir_value *x) {
  ir_builder *b = c->builder;
  const part *p = c->survey.sums.at[c->index].parts.at;
  while (p->value != x) p++;
  ir_value *columns = columns_of(c, p->first, p->count);
  if (c->survey.terms[x->id].kind == TERM_COLUMN) return emit_reshape(b, columns, shrunk_shape(c));
  ir_value *vector = c->copies[x->op->operands[!matrix_side(x->op)]->id];
  return emit_dot(b, vector, columns, &(dot_axes){.contracting = {DIMS(0), DIMS(0)}});
}

static ir_value *shrunk_ones(const condenser *c) {
  return emit_reshape(c->builder, columns_of(c, 0, 1), shrunk_shape(c));
}

static ir_value *shrink_flag(const condenser *c, const ir_value *x) {
  ir_builder *b = c->builder;
  int bit = 0;
  while (c->survey.sums.at[c->index].flags.at[bit] != x) bit++;
  ir_value *flags = emit_iota(b, HILO_I32, DIMS(shrunk_shape(c).at[1]), 0);
  flags = emit_binary(b, OP_AND, flags, emit_full(b, flags->type, 1 << bit));
  return emit_broadcast(b, emit_convert(b, flags, HILO_BOOL), shrunk_shape(c), DIMS(1));
}

// Zero wherever `gate` is, even if x is not finite.
static ir_value *gated(ir_builder *b, ir_value *x, ir_value *gate) {
  ir_value *zeros = emit_full(b, x->type, 0);
  return emit_select(b, emit_compare(b, COMPARE_EQ, gate, zeros), zeros, x);
}

static ir_value *shrink(condenser *c, const ir_value *x, int degree);

static ir_value *shrink_anew(condenser *c, const ir_value *x, int degree) {
  ir_builder *b = c->builder;
  term t = c->survey.terms[x->id];
  if (t.degree < degree) {
    ir_value *ones = shrunk_ones(c),
             *raised = emit_binary(b, OP_MULTIPLY, shrink(c, x, degree - 1), ones);
    return t.kind == TERM_UNIFORM && degree == 2 ? gated(b, raised, ones) : raised;
  }
  if (t.kind == TERM_FLAG) return shrink_flag(c, x);
  if (t.kind == TERM_COLUMN || t.kind == TERM_MATRIX) return shrink_part(c, x);
  const ir_type *type = type_tensor(b->arena, x->type->dtype, shrunk_shape(c));
  scalar element;
  if (t.kind != TERM_ELEMENTWISE) {
    if (value_is_splat(t.source, &element)) return emit_splat(b, type, element);
    ir_value *levels = emit_reshape(b, c->copies[t.source->id], DIMS(t.source->type->count));
    return emit_broadcast(b, levels, shrunk_shape(c), DIMS(2));
  }
  ir_value **operands = NEW_ARRAY(c->scratch, ir_value *, x->op->operand_count);
  for (int i = 0; i < x->op->operand_count; i++) {
    const ir_value *operand = x->op->operands[i];
    operands[i] =
        shrink(c, operand, is_additive(x->op, i) ? degree : c->survey.terms[operand->id].degree);
  }
  return like(b, x->op, operands, type);
}

// A term, raised to a degree by products with the column of ones. At degree 0 it is each group's
// value, at 1 a column of R, and at 2 it adds up to the term's own sum.
static ir_value *shrink(condenser *c, const ir_value *x, int degree) {
  ir_value **known = &c->shrunk[x->id][degree];
  if (!*known) *known = shrink_anew(c, x, degree);
  return *known;
}

// A group without rows adds nothing, whatever its values are.
static ir_value *add_up(const condenser *c, ir_value *terms) {
  ir_builder *b = c->builder;
  if (c->survey.sums.at[c->index].size.groups > 1) {
    ir_value *roots = emit_slice_axis(b, shrunk_ones(c), 0, 0, 1);
    terms = gated(b, terms, emit_broadcast(b, roots, shrunk_shape(c), DIMS(0, 1, 2)));
  }
  return emit_reduce(b, OP_ADD, terms, DIMS(0, 1, 2));
}

static ir_value *condense_sum(condenser *c, const ir_op *op) {
  ir_builder *b = c->builder;
  memset(c->shrunk, 0, (size_t)c->original->value_count * sizeof *c->shrunk);
  const sum *s = &c->survey.sums.at[c->index];
  ir_value *factors =
      b->block->arguments[c->original->body->argument_count + c->survey.lifted.count + c->index];
  dims shape =
      DIMS(s->size.columns, s->size.columns, 1 << s->flags.count, s->size.groups >> s->flags.count);
  c->factors = emit_convert(b, emit_reshape(b, factors, shape), op->results[0]->type->dtype);
  const ir_value *x = op->operands[0], *y = op->operands[1];
  if (op->code == OP_REDUCE)
    return emit_binary(b, OP_ADD, c->copies[y->id], add_up(c, shrink(c, x, 2)));
  int degree = c->survey.terms[x->id].degree;
  ir_value *left = shrink(c, x, degree), *right = shrink(c, y, 2 - degree);
  return add_up(c, emit_binary(b, OP_MULTIPLY, left, right));
}

// The model.

// Quotients of data are spared, since they may be meant to be whole numbers.
static ir_value *multiply_by_reciprocal(const condenser *c, const ir_op *op) {
  enum { FEWEST_USES = 8 };
  const ir_op *spread =
      op->code == OP_DIVIDE ? defined_by(op->operands[1], OP_BROADCAST_IN_DIM) : NULL;
  if (!spread || c->survey.terms[op->results[0]->id].origin != OF_POSITION) return NULL;
  const ir_type *type = op->results[0]->type, *few = spread->operands[0]->type;
  if (type->dtype != HILO_F32 && type->dtype != HILO_F64) return NULL;
  if (few->count < 1 || type->count / few->count < FEWEST_USES) return NULL;
  ir_builder *b = c->builder;
  ir_value *reciprocal =
      emit_binary(b, OP_DIVIDE, emit_full(b, few, 1), c->copies[spread->operands[0]->id]);
  return emit_binary(b, OP_MULTIPLY, c->copies[op->operands[0]->id],
                     like(b, spread, &reciprocal, type));
}

static bool rewrite(ir_builder *b, const ir_op *op, ir_value **out_results) {
  condenser *c = b->state;
  const ir_op *original = b->original;
  if (b->block->depth || !op->result_count) return false;
  if (c->lifted < c->survey.lifted.count && c->survey.lifted.at[c->lifted]->op == original) {
    for (int i = 0; i < op->result_count; i++) {
      out_results[i] = b->block->arguments[c->original->body->argument_count + c->lifted++];
      c->copies[original->results[i]->id] = out_results[i];
    }
    return true;
  }
  b->rewrite = NULL;
  bool is_sum = c->index < c->survey.sums.count && c->survey.sums.at[c->index].op == original;
  *out_results = is_sum ? condense_sum(c, original) : multiply_by_reciprocal(c, original);
  c->index += is_sum;
  b->rewrite = rewrite;
  for (int i = 0; i < op->result_count; i++) {
    c->copies[original->results[i]->id] = *out_results ? *out_results : op->results[i];
  }
  return *out_results != NULL;
}

static void rewrite_model(condenser *c, hilo_module *module) {
  const ir_block *body = c->original->body;
  LIST(const ir_type *) types = {0};
  for (int i = 0; i < body->argument_count; i++) PUSH(c->scratch, types, body->arguments[i]->type);
  for (int i = 0; i < c->survey.lifted.count; i++)
    PUSH(c->scratch, types, c->survey.lifted.at[i]->type);
  for (int i = 0; i < c->survey.sums.count; i++) {
    condensed_sum size = c->survey.sums.at[i].size;
    PUSH(c->scratch, types,
         type_tensor(&module->arena, HILO_F64, DIMS(size.columns, size.columns, size.groups)));
  }
  ir_builder b =
      ir_begin_function(module, c->original->name, c->original->is_public, types.at, types.count);
  b.rewrite = rewrite;
  b.state = c;
  c->builder = &b;
  for (int i = 0; i < body->argument_count; i++) {
    c->copies[body->arguments[i]->id] = b.block->arguments[i];
  }
  ir_end_block(&b, inline_block(&b, body, b.block->arguments), body->result_count);
  c->builder = NULL;
}

// A module with the other functions of `model`.
static hilo_module *without_entry(arena *owner, const hilo_module *model,
                                  const ir_function *entry) {
  hilo_module *module = module_new(owner, model);
  for (int i = 0; i < model->functions.count; i++) {
    if (model->functions.at[i] != entry)
      rewrite_function(module, model->functions.at[i], NULL, NULL);
  }
  return module;
}

// JAX writes `where` and its like as calls.
static bool inline_simple_call(ir_builder *b, const ir_op *op, ir_value **out_results) {
  enum { MOST_OPS = 16 };
  if (op->code != OP_CALL || b->block->depth) return false;
  const ir_block *body = module_callee(b->state, op)->body;
  int count = 0;
  FOR_EACH_OP (inner, body) {
    bool is_simple = opcode_is(inner->code, ELEMENTWISE) || inner->code == OP_BROADCAST_IN_DIM;
    if (!(is_simple || inner->code == OP_CONSTANT) || ++count > MOST_OPS) return false;
  }
  ir_value **results = inline_block(b, body, op->operands);
  for (int i = 0; i < op->result_count; i++) out_results[i] = results[i];
  return true;
}

condensed condense(arena *owner, const hilo_module *model) {
  model = rewrite_module(owner, model, inline_simple_call, (void *)model);
  condenser c = {arena_child(owner), .original = module_entry(model, NULL)};
  c.survey = find_sums(c.scratch, c.original);
  find_lifted(c.scratch, c.original, &c.survey);
  c.copies = NEW_ARRAY(c.scratch, ir_value *, c.original->value_count);
  c.shrunk = arena_allocate(c.scratch, (size_t)c.original->value_count, sizeof *c.shrunk);
  hilo_module *rewritten = without_entry(owner, model, c.original);
  rewrite_model(&c, rewritten);
  condensed result = {rewritten, .work = c.survey.work,
                      .lifted_count = (size_t)c.survey.lifted.count,
                      .sum_count = (size_t)c.survey.sums.count,
                      .sums = NEW_ARRAY(owner, condensed_sum, c.survey.sums.count)};
  for (size_t i = 0; i < result.sum_count; i++) result.sums[i] = c.survey.sums.at[i].size;
  if (result.lifted_count || result.sum_count) {
    hilo_module *preparation = without_entry(owner, model, c.original);
    build_preparation(c.scratch, c.original, &c.survey, preparation);
    result.preparation = preparation;
    result.model = remove_dead_code(owner, rewritten);
  }
  arena_clear(c.scratch);
  return result;
}
