// The pass `interleave`: a choice of layout for complex arguments that are updated.
//
// The pass `complex` keeps real and imaginary parts in separate tensors. To update one row of a
// complex argument, the program would then split all of it, and join it again for the result. So an
// argument that reaches a result through updates alone becomes a real tensor of the same bytes,
// with a last axis for the two parts, which `complex` leaves alone:
//
//   (%x: c64[100,8], %row: c64[1,8])            (%x: f32[100,8,2], %row: c64[1,8])
//   dynamic_update_slice %x, %row, %i, %j   =>  %pairs = concatenate (real %row), (imag %row)
//                                               dynamic_update_slice %x, %pairs, %i, %j, %zero
#include "compile/lower/lower.h"
#include "compile/plan/plan.h"

typedef struct interleaver {
  arena *arena;
  ir_builder *b;
  bool *interleaved;  // by the original value's id
  ir_value **copies;  // likewise
} interleaver;

// ---- Which values stay interleaved.

static bool may_interleave(const ir_value *x) {
  return type_is_concrete(x->type) && dtype_is(x->type->dtype, KIND_COMPLEX) &&
         x->type->count > TINY && x->type->rank < HILO_MAX_RANK;
}

// Whether a scatter's region does the same to each part: it sets, adds or subtracts.
static bool acts_on_parts(const ir_op *scatter) {
  const ir_block *region = scatter->regions[0];
  const ir_value *result = region->results[0];
  if (result->type->dtype != scatter->operands[0]->type->dtype) return false;
  if (!result->op) return result == region->arguments[1];
  return (result->op->code == OP_ADD || result->op->code == OP_SUBTRACT) &&
         result->op->operands[0] == region->arguments[0] &&
         result->op->operands[1] == region->arguments[1];
}

static bool keeps_interleaving(const ir_op *op) {
  if (op->code == OP_SCATTER)
    return op->result_count == 1 && op->operands[2]->type->rank < HILO_MAX_RANK &&
           acts_on_parts(op);
  return op->code == OP_DYNAMIC_UPDATE_SLICE ||
         (op->code == OP_RESHAPE && may_interleave(op->results[0]));
}

static void mark_block(bool *interleaved, const ir_block *block);

// A carry is interleaved if it comes so both into the loop and out of its body.
static void mark_loop(bool *interleaved, const ir_op *loop) {
  for (int i = 0; i < loop->operand_count; i++)
    interleaved[loop->results[i]->id] = interleaved[loop->operands[i]->id];
  for (bool changed = true; changed;) {
    changed = false;
    for (int r = 0; r < 2; r++) {
      for (int i = 0; i < loop->operand_count; i++)
        interleaved[loop->regions[r]->arguments[i]->id] = interleaved[loop->results[i]->id];
      mark_block(interleaved, loop->regions[r]);
    }
    for (int i = 0; i < loop->operand_count; i++) {
      if (!interleaved[loop->results[i]->id] || interleaved[loop->regions[1]->results[i]->id])
        continue;
      interleaved[loop->results[i]->id] = false;
      changed = true;
    }
  }
}

static void mark_branches(bool *interleaved, const ir_op *op) {
  for (int i = 0; i < op->result_count; i++) interleaved[op->results[i]->id] = false;
  for (int r = 0; r < op->region_count; r++) {
    mark_block(interleaved, op->regions[r]);
    for (int i = 0; i < op->result_count; i++)
      interleaved[op->results[i]->id] |= interleaved[op->regions[r]->results[i]->id];
  }
}

static void mark_block(bool *interleaved, const ir_block *block) {
  FOR_EACH_OP (op, block) {
    if (op->code == OP_WHILE) {
      mark_loop(interleaved, op);
    } else if (op_is_control(op)) {
      mark_branches(interleaved, op);
    } else if (keeps_interleaving(op)) {
      interleaved[op->results[0]->id] = interleaved[op->operands[0]->id];
    }
  }
}

// ---- Copying the function.

static const ir_type **types_of(const interleaver *s, ir_value *const *values, int count) {
  const ir_type **types = ir_types_of(s->arena, values, count);
  for (int i = 0; i < count; i++) {
    if (!s->interleaved[values[i]->id]) continue;
    types[i] = type_tensor(s->arena, dtype_of(types[i]->dtype)->part,
                           dims_join(type_dims(types[i]), DIMS(2)));
  }
  return types;
}

// The copy of a value, in either form.
static ir_value *copy_of(const interleaver *s, const ir_value *value, bool interleaved) {
  ir_builder *b = s->b;
  ir_value *x = s->copies[value->id], *parts[2];
  if (interleaved == s->interleaved[value->id]) return x;
  dims shape = value_dims(value);
  for (int i = 0; i < 2; i++) {
    parts[i] = interleaved ? emit_reshape(b, emit_unary(b, i ? OP_IMAG : OP_REAL, x),
                                          dims_join(shape, DIMS(1)))
                           : emit_slice_at(b, x, shape.count, i);
  }
  return interleaved ? emit_concatenate(b, parts, 2, shape.count)
                     : emit_binary(b, OP_COMPLEX, parts[0], parts[1]);
}

// Each in the form of its counterpart in `like`; or, if that is NULL, with its own type.
static ir_value **copies_of(const interleaver *s, ir_value *const *values, int count,
                            ir_value *const *like) {
  ir_value **copies = NEW_ARRAY(s->arena, ir_value *, count);
  for (int i = 0; i < count; i++)
    copies[i] = copy_of(s, values[i], like && s->interleaved[like[i]->id]);
  return copies;
}

static ir_value *copy_scatter(const interleaver *s, const ir_op *op, ir_value *updated) {
  ir_builder *b = s->b;
  const ir_op *combiner = op->regions[0]->results[0]->op;
  ir_block *region = emit_combiner(b, combiner ? combiner->code : OP_UNKNOWN, updated->type->dtype);
  indexing x = indexing_of(op);
  dims_push(&x.window_axes, op->operands[2]->type->rank);
  return emit_scatter_along(b, updated, s->copies[op->operands[1]->id],
                            copy_of(s, op->operands[2], true), &x,
                            attrs_int(op->attrs, "unique_indices", false), region);
}

// Copies an op that passes keeps_interleaving(), to work on interleaved real and imaginary parts.
static ir_value *copy_interleaved(const interleaver *s, const ir_op *op) {
  ir_builder *b = s->b;
  ir_value *updated = s->copies[op->operands[0]->id], *starts[HILO_MAX_RANK];
  dims shape = value_dims(op->results[0]);
  if (op->code == OP_RESHAPE) return emit_reshape(b, updated, dims_join(shape, DIMS(2)));
  if (op->code == OP_SCATTER) return copy_scatter(s, op, updated);
  for (int d = 0; d < shape.count; d++) starts[d] = s->copies[op->operands[2 + d]->id];
  starts[shape.count] = emit_full(b, op->operands[2]->type, 0);
  return emit_dynamic_update_slice(b, updated, copy_of(s, op->operands[1], true), starts);
}

static void copy_op(const interleaver *s, const ir_op *op);

// Fills and ends the current block.
static ir_block *copy_block(const interleaver *s, const ir_block *block, ir_value *const *like) {
  for (int i = 0; i < block->argument_count; i++)
    s->copies[block->arguments[i]->id] = s->b->block->arguments[i];
  FOR_EACH_OP (op, block) copy_op(s, op);
  s->b->location = block->return_location;
  return ir_end_block(s->b, copies_of(s, block->results, block->result_count, like),
                      block->result_count);
}

static void copy_op(const interleaver *s, const ir_op *op) {
  s->b->location = op->location;
  if (keeps_interleaving(op) && s->interleaved[op->results[0]->id]) {
    s->copies[op->results[0]->id] = copy_interleaved(s, op);
    return;
  }
  bool loops = op->code == OP_WHILE;
  ir_draft draft = ir_draft_of(s->arena, op);
  draft.operands = copies_of(s, op->operands, op->operand_count, loops ? op->results : NULL);
  draft.result_types = types_of(s, op->results, op->result_count);
  ir_block **regions = NEW_ARRAY(s->arena, ir_block *, op->region_count);
  for (int r = 0; r < op->region_count; r++) {
    const ir_block *region = op->regions[r];
    bool gives_results = loops ? r == 1 : op_is_control(op);
    ir_begin_block(s->b, types_of(s, region->arguments, region->argument_count),
                   region->argument_count);
    regions[r] = copy_block(s, region, gives_results ? op->results : NULL);
  }
  draft.regions = regions;
  s->b->location = op->location;
  ir_value **results = ir_append(s->b, &draft);
  for (int i = 0; i < op->result_count; i++) s->copies[op->results[i]->id] = results[i];
}

hilo_module *interleave_updated(arena *owner, const hilo_module *module) {
  const ir_function *function = module->functions.at[0];
  const ir_block *body = function->body;
  interleaver s = {owner, .interleaved = NEW_ARRAY(owner, bool, function->value_count),
                   .copies = NEW_ARRAY(owner, ir_value *, function->value_count)};
  for (int i = 0; i < body->argument_count; i++)
    s.interleaved[body->arguments[i]->id] = may_interleave(body->arguments[i]);
  mark_block(s.interleaved, body);
  bool is_useful = false;
  for (int i = 0; i < body->result_count; i++) is_useful |= s.interleaved[body->results[i]->id];
  if (!is_useful) return (hilo_module *)module;

  hilo_module *derived = module_new(owner, module);
  ir_builder b =
      ir_begin_function(derived, function->name, function->is_public,
                        types_of(&s, body->arguments, body->argument_count), body->argument_count);
  b.function->attrs = function->attrs;
  b.function->argument_attrs = function->argument_attrs;
  s.b = &b;
  copy_block(&s, body, body->results);
  return derived;
}
