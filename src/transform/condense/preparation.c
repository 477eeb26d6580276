// The program that runs once, on a model's data.
#include "ir/emit.h"
#include "rewrite/rewrite.h"
#include "transform/condense/survey.h"

typedef struct preparer {
  arena *scratch;
  const ir_function *original;
  const survey *survey;
  ir_value **copies;  // of the original's own values, by id
} preparer;

// Copies the ops that the results come from.
static void copy_data(const preparer *c, ir_builder *b) {
  bool *needed = NEW_ARRAY(c->scratch, bool, c->original->value_count);
  for (int i = 0; i < c->survey->lifted.count; i++) needed[c->survey->lifted.at[i]->id] = true;
  for (const sum *s = c->survey->sums.at; s < c->survey->sums.at + c->survey->sums.count; s++) {
    if (s->grouping && s->grouping->code == OP_GATHER) needed[s->grouping->operands[1]->id] = true;
    for (int i = 0; i < s->flags.count; i++) needed[s->flags.at[i]->id] = true;
    for (int i = 0; i < s->parts.count; i++) {
      needed[c->survey->terms[s->parts.at[i].value->id].source->id] = true;
    }
  }
  LIST(const ir_op *) ops = {0}, kept = {0};
  FOR_EACH_OP (op, c->original->body) PUSH(c->scratch, ops, op);
  while (ops.count) {
    const ir_op *op = ops.at[--ops.count];
    bool is_needed = false;
    for (int i = 0; i < op->result_count; i++) is_needed |= needed[op->results[i]->id];
    for (int i = 0; is_needed && i < op->operand_count; i++) needed[op->operands[i]->id] = true;
    if (is_needed) PUSH(c->scratch, kept, op);
  }
  while (kept.count) {
    const ir_op *op = kept.at[--kept.count];
    ir_value **operands = NEW_ARRAY(c->scratch, ir_value *, op->operand_count);
    ir_block **regions = NEW_ARRAY(c->scratch, ir_block *, op->region_count);
    for (int i = 0; i < op->operand_count; i++) operands[i] = c->copies[op->operands[i]->id];
    for (int r = 0; r < op->region_count; r++) regions[r] = copy_region(b, op->regions[r]);
    ir_draft draft = ir_draft_of(c->scratch, op);
    draft.operands = operands;
    draft.regions = regions;
    b->location = op->location;
    ir_value **results = ir_append(b, &draft);
    for (int i = 0; i < op->result_count; i++) c->copies[op->results[i]->id] = results[i];
  }
}

// What the grouping op makes of the groups' own numbers.
static ir_value *picks(const preparer *c, ir_builder *b, const ir_op *op) {
  ir_value *numbers = emit_iota(b, HILO_I64, DIMS(op->operands[0]->type->count), 0);
  ir_value *operands[] = {emit_reshape(b, numbers, value_dims(op->operands[0])),
                          op->code == OP_GATHER ? c->copies[op->operands[1]->id] : NULL};
  return emit_op(b, op->code, operands, op->operand_count, op->attrs,
                 type_tensor(b->arena, HILO_I64, value_dims(op->results[0])));
}

static ir_value *groups_of_rows(const preparer *c, ir_builder *b, const sum *s) {
  const ir_type *type = type_tensor(b->arena, HILO_I64, value_dims(s->op->operands[0]));
  ir_value *groups = s->grouping ? picks(c, b, s->grouping) : emit_full(b, type, 0);
  for (int bit = 0; bit < s->flags.count; bit++) {
    ir_value *step = emit_full(b, type, (double)(s->size.groups >> (s->flags.count - bit)));
    groups = emit_select(b, c->copies[s->flags.at[bit]->id], emit_binary(b, OP_ADD, groups, step),
                         groups);
  }
  return groups;
}

static ir_value *matrix_of_part(const preparer *c, ir_builder *b, const ir_value *x) {
  term t = c->survey->terms[x->id];
  ir_value *data = emit_convert(b, c->copies[t.source->id], HILO_F64);
  if (t.kind == TERM_COLUMN) return data;
  return emit_move_axis(b, data, (int)dot_axes_of(x->op).contracting[matrix_side(x->op)].at[0], 1);
}

void build_preparation(arena *scratch, const ir_function *model, const survey *found,
                       hilo_module *module) {
  const preparer *c =
      &(preparer){scratch, model, found, NEW_ARRAY(scratch, ir_value *, model->value_count)};
  const ir_block *body = c->original->body;
  int count = body->argument_count - 1;
  ir_builder b = ir_begin_function(module, c->original->name, c->original->is_public,
                                   ir_types_of(c->scratch, body->arguments + 1, count), count);
  for (int i = 0; i < count; i++) c->copies[body->arguments[1 + i]->id] = b.block->arguments[i];
  copy_data(c, &b);
  LIST(ir_value *) results = {0};
  for (int i = 0; i < found->lifted.count; i++)
    PUSH(scratch, results, c->copies[found->lifted.at[i]->id]);
  for (const sum *s = c->survey->sums.at; s < c->survey->sums.at + c->survey->sums.count; s++) {
    PUSH(c->scratch, results, groups_of_rows(c, &b, s));
    for (int i = 0; i < s->parts.count; i++) {
      PUSH(c->scratch, results, matrix_of_part(c, &b, s->parts.at[i].value));
    }
  }
  ir_end_block(&b, results.at, results.count);
}
