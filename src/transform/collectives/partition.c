// SPMD partitioning, in its simplest form: one program that each partition runs on its own shards.
// With the rows of %x and %y cut in two:
//
//   func @main(%x: 8x4) {          ->   func @main(%x: 4x4) {
//     %y = sine %x                        %y = sine all_gather(%x) : 8x4
//     return %y }                         return dynamic_slice %y, [4 * partition_id, 0] : 4x4 }
//
// So ordinary ops are repeated on every partition. Only a `manual_computation` (JAX's shard_map)
// works on shards, and a value that passes from one to the next is not gathered.
#include "transform/collectives/partition.h"

#include <inttypes.h>
#include <string.h>

#include "ir/append/emit.h"
#include "ir/custom_call.h"
#include "rewrite/flatten.h"
#include "rewrite/rewrite.h"
#include "transform/collectives/collectives.h"
#include "transform/collectives/sharding.h"
#include "transform/simplify/simplify.h"

typedef struct shard {
  ir_value *value;
  sharding sharding;
  bool is_gathered;  // if not, nothing reads the whole array, and zeros stand for it
} shard;

typedef struct partitioner {
  const hilo_module *module;
  int partitions;
  int *whole_uses;            // by the id of an original value: the uses that cannot take a shard
  table shards;               // by the address of the whole
  const sharding **inferred;  // by the id of an original value
  table outer_calls;          // the original custom calls that no manual_computation holds
  inspection_list inspections;
} partitioner;

static dims shard_dims(const ir_type *whole, const sharding *s) {
  dims shape = type_dims(whole);
  for (int d = 0; d < shape.count; d++) {
    if (shape.at[d] < 0 || shape.at[d] % s->parts.at[d]) {
      fail(HILO_UNSUPPORTED, "a dimension of %" PRId64 " cannot be cut into %" PRId64 " shards",
           shape.at[d], s->parts.at[d]);
    }
    shape.at[d] /= s->parts.at[d];
  }
  return shape;
}

static ir_value *gather(ir_builder *b, ir_value *x, const sharding *s) {
  int count = s->partitions;
  for (int d = 0; d < s->parts.count; d++) {
    int width = (int)s->parts.at[d], groups = 0;
    if (width == 1) continue;
    int64_t *members = NEW_ARRAY(b->arena, int64_t, count);
    int *group_of = NEW_ARRAY(b->arena, int, count);  // by the first member of each group
    for (int p = 0; p < count; p++) {
      int leader = s->leader[d * count + p];
      if (leader == p) group_of[p] = groups++;
      members[group_of[leader] * width + s->index[d * count + p]] = p;
    }
    x = emit_gather_among(b, x, d, members, groups, width);
  }
  return x;
}

static ir_value *cut(ir_builder *b, ir_value *whole, const sharding *s) {
  if (dims_product(s->parts) == 1) return whole;
  dims shape = shard_dims(whole->type, s);
  const ir_type *type = type_tensor(b->arena, HILO_I64, DIMS(s->partitions));
  ir_value *own =
      emit_convert(b, emit_op(b, OP_PARTITION_ID, NULL, 0, (ir_attrs){0}, NULL), HILO_I64);
  ir_value *starts[HILO_MAX_RANK];
  for (int d = 0; d < shape.count; d++) {
    hilo_tensor *all = arena_tensor(b->arena, type_shape(type));
    for (int p = 0; p < s->partitions; p++) {
      ((int64_t *)all->data)[p] = s->index[d * s->partitions + p] * shape.at[d];
    }
    starts[d] =
        s->parts.at[d] == 1 ? emit_index(b, 0) : emit_read_row(b, emit_constant(b, type, all), own);
  }
  return emit_dynamic_slice(b, whole, starts, shape);
}

static ir_value *whole_of(ir_builder *b, shard part, const ir_type *type) {
  partitioner *p = b->state;
  if (type->kind == TYPE_TOKEN) return part.value;
  if (!type_equal(part.value->type,
                  type_with_shape(b->arena, type, shard_dims(type, &part.sharding)))) {
    fail_at(b->location, HILO_INVALID, "a %s is not a shard of a %s",
            type_string(b->arena, part.value->type), type_string(b->arena, type));
  }
  if (dims_product(part.sharding.parts) == 1) return part.value;
  ir_value *whole = part.is_gathered ? gather(b, part.value, &part.sharding) : emit_zeros(b, type);
  table_put(b->arena, &p->shards, whole, COPY_ARRAY(b->arena, shard, &part, 1));
  return whole;
}

static ir_value *shard_of(ir_builder *b, ir_value *whole, const sharding *wanted) {
  const partitioner *p = b->state;
  const shard *known = table_get(&p->shards, whole);
  if (known && sharding_equal(&known->sharding, wanted)) return known->value;
  if (known && !known->is_gathered) whole = gather(b, known->value, &known->sharding);
  return cut(b, whole, wanted);
}

static void run_on_shards(ir_builder *b, const ir_op *op, ir_value **out_results) {
  const partitioner *p = b->state;
  const ir_op *original = b->original;
  const char *axes = mark_of(op->attrs, "manual_axes"), *at = mark_of(op->attrs, "in_shardings");
  ir_value **arguments = NEW_ARRAY(b->arena, ir_value *, op->operand_count);
  for (int i = 0; i < op->operand_count; i++) {
    sharding s =
        read_sharding(b->arena, p->module, p->partitions, op->operands[i]->type->rank, &at, axes);
    arguments[i] = shard_of(b, op->operands[i], &s);
  }
  ir_value **results = inline_block(b, op->regions[0], arguments);
  at = mark_of(op->attrs, "out_shardings");
  for (int i = 0; i < op->result_count; i++) {
    const ir_type *type = op->results[i]->type;
    shard part = {results[i],
                  read_sharding(b->arena, p->module, p->partitions, type->rank, &at, axes),
                  b->block->parent || p->whole_uses[original->results[i]->id]};
    out_results[i] = whole_of(b, part, type);
  }
}

// Appends a custom call as it is, with other operands.
static ir_value **append_call(ir_builder *b, const ir_op *call, ir_value *const *operands) {
  ir_draft draft = ir_draft_of(b->arena, call);
  draft.operands = operands;
  b->original = NULL;
  return ir_append(b, &draft);
}

// The host callback of jax.debug.print(partitioned=True), which shows each device's shard.
static void call_with_shards(ir_builder *b, const ir_op *call, ir_value **out_results) {
  const partitioner *p = b->state;
  ir_value *const *originals = b->original->operands;
  ir_value **shards = COPY_ARRAY(b->arena, ir_value *, call->operands, call->operand_count);
  for (int i = 0; i < call->operand_count; i++) {
    const sharding *s = p->inferred[originals[i]->id];
    if (s) shards[i] = shard_of(b, shards[i], s);
  }
  replace_with(call, append_call(b, call, shards), out_results);
}

// The `x` of one partition, on all of them.
static ir_value *take_from(ir_builder *b, ir_value *x, int owner, int partitions) {
  if (x->type->kind == TYPE_TOKEN || !x->type->count) return x;
  ir_value *row = emit_reshape(b, x, DIMS(1, x->type->count));
  ir_value *rows = emit_gather_among(b, row, 0, NULL, 1, partitions);
  return emit_reshape(b, emit_slice_axis(b, rows, 0, owner, owner + 1), value_dims(x));
}

// Only `owner` makes the call, and shares its results with the other partitions.
static void call_once(ir_builder *b, const ir_op *call, int owner, ir_value **out_results) {
  const partitioner *p = b->state;
  ir_block *branches[2];
  ir_begin_block(b, NULL, 0);
  branches[1] = ir_end_block(b, append_call(b, call, call->operands), call->result_count);
  ir_begin_block(b, NULL, 0);
  for (int i = 0; i < call->result_count; i++)
    out_results[i] = emit_placeholder(b, call->results[i]->type);
  branches[0] = ir_end_block(b, out_results, call->result_count);

  ir_value *own = emit_op(b, OP_PARTITION_ID, NULL, 0, (ir_attrs){0}, NULL);
  ir_value *is_owner = emit_compare(b, COMPARE_EQ, own, emit_full(b, own->type, owner));
  ir_value *index = emit_convert(b, is_owner, HILO_I32);
  ir_value **results = emit_branches(b, OP_CASE, index, branches, 2);
  for (int i = 0; i < call->result_count; i++) {
    out_results[i] = take_from(b, results[i], owner, p->partitions);
  }
}

// Inside a manual_computation, each partition has a whole value of its own.
static void inspect(ir_builder *b, const ir_op *call, bool is_outer) {
  partitioner *p = b->state;
  const sharding *s = is_outer ? p->inferred[b->original->operands[0]->id] : NULL;
  text printed = {.arena = b->arena};
  s ? print_xla_sharding(&printed, s) : text_put(&printed, "{replicated}");
  PUSH(b->arena, p->inspections,
       (inspection){attrs_find(call->attrs, "backend_config"), printed.data});
}

// Such a mark only guides propagate_shardings(). Its result is its operand.
static bool is_mark(const ir_op *op) {
  return op->code == OP_SHARDING_CONSTRAINT || op->code == OP_RESHARD;
}

// Each partition would draw other numbers, so a draw is made once, as a call with effects is.
static bool is_call_or_draw(const ir_op *op) {
  return op->code == OP_CUSTOM_CALL || op->code == OP_RNG;
}

static bool partition_op(ir_builder *b, const ir_op *op, ir_value **out_results) {
  const partitioner *p = b->state;
  if (op->code == OP_MANUAL_COMPUTATION || is_mark(op)) {
    (is_mark(op) ? forward_operands : run_on_shards)(b, op, out_results);
    return true;
  }
  if (!is_call_or_draw(op)) return false;
  bool is_outer = table_get(&p->outer_calls, b->original);
  if (!strcmp(call_target(op), "InspectSharding") && op->operand_count == 1 &&
      op->result_count == 1) {
    inspect(b, op, is_outer);
    return replace_with(op, op->operands, out_results);
  }
  if (!is_outer) return false;
  if (strstr(call_target(op), "_partitioned_python_")) {
    call_with_shards(b, op, out_results);
    return true;
  }
  int owner = read_owner(b->arena, p->module, p->partitions, mark_of(op->attrs, "sdy.sharding"));
  if (owner < 0 && !op_has_effects(op)) return false;
  call_once(b, op, owner < 0 ? 0 : owner, out_results);
  return true;
}

static void find_outer_calls(arena *a, const ir_block *block, table *calls) {
  FOR_EACH_OP (op, block) {
    if (is_call_or_draw(op)) table_put(a, calls, op, op);
    for (int r = 0; op_is_control(op) && r < op->region_count; r++) {
      find_outer_calls(a, op->regions[r], calls);
    }
  }
}

static int *count_whole_uses(arena *a, const ir_function *function) {
  int *uses = count_uses(a, function);
  const ir_block *body = function->body;
  LIST(const ir_op *) marks = {0};
  FOR_EACH_OP (op, body) {
    if (is_mark(op)) PUSH(a, marks, op);
    for (int i = 0; op->code == OP_MANUAL_COMPUTATION && i < op->operand_count; i++) {
      uses[op->operands[i]->id]--;
    }
  }
  for (int i = 0; i < body->result_count; i++) uses[body->results[i]->id]--;
  for (int i = marks.count - 1; i >= 0; i--) {
    uses[marks.at[i]->operands[0]->id] += uses[marks.at[i]->results[0]->id] - 1;
  }
  return uses;
}

// The sharding marked on argument or result `index`. If it has no mark, `inferred` is used if
// given.
static sharding marked_sharding(arena *a, const partitioner *p, const ir_attrs *attrs, int index,
                                const ir_type *type, const sharding *inferred) {
  if (!type_is_concrete(type)) {
    fail(HILO_UNSUPPORTED, "a %s cannot be spread over devices", type_string(a, type));
  }
  const char *mark = attrs ? mark_of(attrs[index], "sdy.sharding") : "";
  if (*mark) return read_sharding(a, p->module, p->partitions, type->rank, &mark, NULL);
  if (attrs && attrs_find(attrs[index], "mhlo.sharding")) {
    fail(HILO_UNSUPPORTED, "Hilo spreads arrays by Shardy's marks, and not by mhlo.sharding");
  }
  return inferred ? *inferred : sharding_whole(a, p->partitions, type->rank);
}

partitioned partition_module(arena *owner, const hilo_module *module, int partitions) {
  const ir_function *entry = module_entry(module, NULL);
  const hilo_module *flat = inline_calls(owner, module, entry);
  entry = module_entry(flat, entry->name);
  const ir_block *body = entry->body;
  hilo_module *made = module_new(owner, flat);
  arena *a = &made->arena;
  partitioner p = {module, partitions, .whole_uses = count_whole_uses(a, entry)};

  // The shardings of the arguments, and then those of the results.
  sharding *arguments = NEW_ARRAY(a, sharding, body->argument_count + body->result_count);
  const ir_type **types = ir_types_of(a, body->arguments, body->argument_count);
  for (int i = 0; i < body->argument_count; i++) {
    arguments[i] = marked_sharding(a, &p, entry->argument_attrs, i, types[i], NULL);
    types[i] = type_with_shape(a, types[i], shard_dims(types[i], &arguments[i]));
  }
  p.inferred = propagate_shardings(a, module, partitions, entry, arguments);
  find_outer_calls(a, body, &p.outer_calls);
  ir_builder b = ir_begin_function(made, entry->name, true, types, body->argument_count);
  b.function->argument_attrs = entry->argument_attrs;
  b.function->result_attrs = entry->result_attrs;
  b.rewrite = partition_op;
  b.state = &p;
  ir_value **wholes = NEW_ARRAY(a, ir_value *, body->argument_count);
  for (int i = 0; i < body->argument_count; i++) {
    shard part = {b.block->arguments[i], arguments[i], p.whole_uses[body->arguments[i]->id] > 0};
    wholes[i] = whole_of(&b, part, body->arguments[i]->type);
  }

  ir_value **values = inline_block(&b, body, wholes);
  sharding *results = arguments + body->argument_count;
  for (int i = 0; i < body->result_count; i++) {
    results[i] = marked_sharding(a, &p, entry->result_attrs, i, values[i]->type,
                                 p.inferred[body->results[i]->id]);
    values[i] = shard_of(&b, values[i], &results[i]);
  }
  ir_end_block(&b, values, body->result_count);
  text shardings = {.arena = a};
  for (int i = 0; i < body->argument_count + body->result_count; i++) {
    print_xla_sharding(&shardings, &arguments[i]);
    text_put(&shardings, "\n");
  }
  return (partitioned){made, text_string(&shardings), p.inspections};
}
