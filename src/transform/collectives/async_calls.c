// JAX's asynchronous collectives: a pair of custom calls such as @"all-gather-start" and
// @"all-gather-done". The first becomes the op, and the second passes its result on.
#include <jansson.h>
#include <string.h>

#include "formats/arrays/json.h"
#include "ir/custom_call.h"
#include "transform/collectives/collectives.h"
#include "transform/decompose/decompose.h"

// The op's integer attributes are in a JSON object, under these keys.
static const struct async_op {
  const char *stem;
  ir_opcode code;
  const char *keys[4];
} kAsyncOps[] = {
    {"all-reduce", OP_ALL_REDUCE, {NULL}},
    {"all-gather", OP_ALL_GATHER, {"all_gather_dimension"}},
    {"reduce-scatter", OP_REDUCE_SCATTER, {"scatter_dimension"}},
    {"all-to-all", OP_ALL_TO_ALL, {"split_dimension", "concat_dimension", "split_count"}},
    {"collective-permute", OP_COLLECTIVE_PERMUTE, {NULL}},
};

// NULL unless `call` is one of them, with this ending.
static const struct async_op *async_op_of(const ir_op *call, const char *ending) {
  for (int i = 0; call->code == OP_CUSTOM_CALL && i < COUNT_OF(kAsyncOps); i++) {
    const char *target = call_target(call), *stem = kAsyncOps[i].stem;
    if (!strncmp(target, stem, strlen(stem)) && !strcmp(target + strlen(stem), ending)) {
      return &kAsyncOps[i];
    }
  }
  return NULL;
}

bool starts_collective(const ir_op *op) { return async_op_of(op, "-start"); }

static const json_t *configuration_of(arena *a, const ir_op *call) {
  ir_attrs marks = attrs_dictionary(call->attrs, "mhlo.frontend_attributes");
  json_t *object = json_loads(attrs_string(marks, "async_collective_config", ""), 0, NULL);
  arena_defer(a, release_json, object);
  require_of_call(call, json_is_object(object), "a JSON object as its async_collective_config");
  return object;
}

static int64_t integer_of(const ir_op *call, const json_t *value) {
  require_of_call(call, json_is_integer(value), "integers for its axes and its groups' members");
  return json_integer_value(value);
}

static ir_attr groups_from(arena *a, const ir_op *call, const char *name, const json_t *rows) {
  size_t count = json_array_size(rows), width = json_array_size(json_array_get(rows, 0));
  require_of_call(call, json_is_array(rows) && count <= MOST_PROCESSES && width <= MOST_PROCESSES,
                  "a list of groups");
  int64_t *ids = NEW_ARRAY(a, int64_t, (int64_t)(count * width));
  for (size_t i = 0; i < count * width; i++) {
    const json_t *row = json_array_get(rows, i / width);
    require_of_call(call, json_array_size(row) == width, "groups of one size");
    ids[i] = integer_of(call, json_array_get(row, i % width));
  }
  return groups_attr(a, name, ids, (int)count, (int)width);
}

static void start_collective(ir_builder *b, const ir_op *call, ir_value **out_results) {
  const struct async_op *op = async_op_of(call, "-start");
  arena *a = b->arena;
  require_of_call(call, call->operand_count == 1 && call->result_count == 1,
                  "one operand and one result");
  const json_t *given = configuration_of(a, call);
  bool permutes = op->code == OP_COLLECTIVE_PERMUTE;
  const json_t *rows = json_object_get(given, permutes ? "permutation" : "replica_groups");
  ir_attrs attrs =
      ATTRS(groups_from(a, call, permutes ? "source_target_pairs" : "replica_groups", rows));
  for (const char *const *key = op->keys; *key; key++) {
    const char *name = op->code == OP_ALL_GATHER ? "all_gather_dim" : *key;
    attrs = attrs_with(a, attrs, attr_int(name, integer_of(call, json_object_get(given, *key))));
  }
  if (json_integer_value(json_object_get(given, "channel_id")) > 0)
    attrs = attrs_with(a, attrs, channel_attr());
  if (json_is_true(json_object_get(given, "use_global_device_ids"))) {
    attrs = attrs_with(a, attrs, (ir_attr){.name = "use_global_device_ids"});
  }
  bool reduces = op->code == OP_ALL_REDUCE || op->code == OP_REDUCE_SCATTER;
  ir_block *region = reduces ? called_region(b, call) : NULL;
  out_results[0] =
      emit_collective(b, op->code, call->operands, 1, region, attrs, call->results[0]->type);
}

replacement *choose_for_async_call(const ir_op *op) {
  if (starts_collective(op)) return start_collective;
  return async_op_of(op, "-done") ? drop_mark : NULL;
}
