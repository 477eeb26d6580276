// Dead code elimination, by mark and sweep. Everything is dead until a result or an effect is found
// to need it, so a carry that only feeds itself goes too:
//
//   %r:2 = while (%s = %x, %d = %x)      ->   %r = while (%s = %x)
//     next f(%s), sine(%d)                      next f(%s)
//   return %r#0                               return %r
//
// The sweep also rematerializes small constants, iotas and broadcasts in each block that uses them.
#include "rewrite/rewrite.h"
#include "transform/simplify/simplify.h"

enum { SMALL_CONSTANT = 64 };  // elements

typedef struct liveness {
  bool live;
  bool op_live;       // of an op's first result
  const ir_op *loop;  // of an argument of a loop's region
  ir_value *copy;
} liveness;

typedef struct sweeper {
  ir_builder builder;
  arena *scratch;
  liveness *facts;  // by id
  LIST(const ir_value *) pending;
  table rematerialized;  // from a value and a new block to the value's copy in that block
  int element_depth;     // how many regions such as a reduction's are open
} sweeper;

static void need(sweeper *s, const ir_value *value) {
  if (s->facts[value->id].live) return;
  s->facts[value->id].live = true;
  PUSH(s->scratch, s->pending, value);
}

static void need_all(sweeper *s, ir_value *const *values, int count) {
  for (int i = 0; i < count; i++) need(s, values[i]);
}

static void need_op(sweeper *s, const ir_op *op) {
  if (op->result_count) {
    if (s->facts[op->results[0]->id].op_live) return;
    s->facts[op->results[0]->id].op_live = true;
  }
  if (op->code == OP_WHILE) {
    need(s, op->regions[0]->results[0]);
    return;
  }
  need_all(s, op->operands, op->operand_count);
  if (op_is_control(op)) return;
  need_all(s, op->results, op->result_count);
  for (int r = 0; r < op->region_count; r++) {
    need_all(s, op->regions[r]->arguments, op->regions[r]->argument_count);
    need_all(s, op->regions[r]->results, op->regions[r]->result_count);
  }
}

static void need_sources(sweeper *s, const ir_value *value) {
  const ir_op *op = value->op ? value->op : s->facts[value->id].loop;
  if (!op) return;
  need_op(s, op);
  int i = value->index;
  if (op->code == OP_WHILE) {
    ir_value *carry[] = {op->operands[i], op->regions[0]->arguments[i],
                         op->regions[1]->arguments[i], op->regions[1]->results[i], op->results[i]};
    need_all(s, carry, COUNT_OF(carry));
  } else if (op_is_control(op)) {
    for (int r = 0; r < op->region_count; r++) need(s, op->regions[r]->results[i]);
  }
}

static void need_effects(sweeper *s, const ir_block *block) {
  for (op_walk w = {.block = block}; walk_next(&w);) {
    if (op_has_effects(w.op)) need_op(s, w.op);
    for (int i = 0; w.op->code == OP_WHILE && i < w.op->operand_count; i++) {
      for (int r = 0; r < 2; r++) s->facts[w.op->regions[r]->arguments[i]->id].loop = w.op;
    }
  }
}

// Whether to make the op again in each block that uses it. A back end fuses these into their users
// only within one block. A region on elements, such as a reduction's, gets its own copy of any
// constant.
static bool is_rematerialized(const sweeper *s, const ir_op *op) {
  if (op->code == OP_CONSTANT) {
    const hilo_tensor *data = value_constant(op->results[0]);
    return s->element_depth || (data && data->count <= SMALL_CONSTANT);
  }
  // Each broadcast of a chain at least doubles the size, so use() cannot recurse far.
  int64_t count = op->code == OP_BROADCAST_IN_DIM ? op->operands[0]->type->count : 0;
  return op->code == OP_IOTA || (count > 0 && op->results[0]->type->count > count);
}

static ir_value **copy_op(sweeper *s, const ir_op *op);

static ir_value *use(sweeper *s, const ir_value *value) {
  if (!value->op || !is_rematerialized(s, value->op)) return s->facts[value->id].copy;
  const void *key[] = {value, s->builder.block};
  ir_value *copy = table_find(&s->rematerialized, (const void *)key, sizeof key);
  if (!copy) {
    copy = copy_op(s, value->op)[0];
    *table_slot(s->scratch, &s->rematerialized, (const void *)key, sizeof key) = copy;
  }
  return copy;
}

// The copies of those `values` whose counterpart in `deciders` is live; of all, if that is NULL.
static ir_value **use_live(sweeper *s, ir_value *const *values, ir_value *const *deciders,
                           int *count) {
  ir_value **copies = NEW_ARRAY(s->scratch, ir_value *, *count);
  int kept = 0;
  for (int i = 0; i < *count; i++) {
    if (!deciders || s->facts[deciders[i]->id].live) copies[kept++] = use(s, values[i]);
  }
  *count = kept;
  return copies;
}

static const ir_type **live_types(sweeper *s, ir_value *const *values, int *count) {
  const ir_type **types = NEW_ARRAY(s->scratch, const ir_type *, *count);
  int kept = 0;
  for (int i = 0; i < *count; i++) {
    if (s->facts[values[i]->id].live) types[kept++] = values[i]->type;
  }
  *count = kept;
  return types;
}

static void bind_live(sweeper *s, ir_value *const *values, int count, ir_value *const *copies) {
  for (int i = 0; i < count; i++) {
    if (!s->facts[values[i]->id].live) continue;
    ir_value *copy = *copies++;
    copy->location = values[i]->location;
    s->facts[values[i]->id].copy = copy;
  }
}

// Fills and ends the open block.
static ir_block *copy_block(sweeper *s, const ir_block *block, ir_value *const *deciders) {
  bind_live(s, block->arguments, block->argument_count, s->builder.block->arguments);
  FOR_EACH_OP (op, block) {
    bool live = op->result_count ? s->facts[op->results[0]->id].op_live : op_has_effects(op);
    if (live && !is_rematerialized(s, op))
      bind_live(s, op->results, op->result_count, copy_op(s, op));
  }
  int count = block->result_count;
  ir_value **results = use_live(s, block->results, deciders, &count);
  s->builder.location = block->return_location;
  return ir_end_block(&s->builder, results, count);
}

static ir_value **copy_op(sweeper *s, const ir_op *op) {
  bool loops = op->code == OP_WHILE;
  ir_draft draft = ir_draft_of(s->scratch, op);
  draft.operands = use_live(s, op->operands, loops ? op->results : NULL, &draft.operand_count);
  draft.result_types = live_types(s, op->results, &draft.result_count);
  ir_block **regions = NEW_ARRAY(s->scratch, ir_block *, op->region_count);
  s->element_depth += !op_is_control(op);
  for (int r = 0; r < op->region_count; r++) {
    int count = op->regions[r]->argument_count;
    const ir_type **types = live_types(s, op->regions[r]->arguments, &count);
    ir_begin_block(&s->builder, types, count);
    bool gives_results = op_is_control(op) && !(loops && r == 0);
    regions[r] = copy_block(s, op->regions[r], gives_results ? op->results : NULL);
  }
  s->element_depth -= !op_is_control(op);
  draft.regions = regions;
  s->builder.location = op->location;
  return ir_append(&s->builder, &draft);
}

hilo_module *remove_dead_code(arena *owner, const hilo_module *module) {
  hilo_module *derived = module_new(owner, module);
  arena *scratch = arena_child(owner);
  for (int i = 0; i < module->functions.count; i++) {
    const ir_function *function = module->functions.at[i];
    const ir_block *body = function->body;
    sweeper s = {.builder = begin_function_like(derived, function),
                 .scratch = scratch,
                 .facts = NEW_ARRAY(scratch, liveness, function->value_count)};
    need_all(&s, body->arguments, body->argument_count);
    need_all(&s, body->results, body->result_count);
    need_effects(&s, body);
    while (s.pending.count) need_sources(&s, s.pending.at[--s.pending.count]);
    copy_block(&s, body, NULL);
    arena_clear(scratch);
  }
  return derived;
}
