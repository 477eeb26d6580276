// Sizes: folding what computes them, reading them, and telling why one cannot be read.
#include "ir/custom_call.h"
#include "ir/signature.h"
#include "rewrite/replace.h"
#include "transform/simplify/simplify.h"
#include "transform/specialize/refiner.h"

const char *name_of(const ir_op *op) {
  return op->code == OP_CUSTOM_CALL ? call_target(op) : op->name;
}

bool can_give_size(const ir_type *type) {
  return type_is_concrete(type) && type->rank <= 2 && type->count <= MOST_SIZES &&
         dtype_is(type->dtype, type->rank ? KIND_INTEGER : KIND_BITS);
}

static bool computes_sizes(const ir_op *op) {
  ir_opcode code = op->code;
  // Floats too pass through tensor.from_elements and tensor.extract, which become these three.
  if (code == OP_RESHAPE || code == OP_CONCATENATE || code == OP_DYNAMIC_SLICE) return true;
  if (code == OP_IOTA || code == OP_REDUCE || opcode_is(code, MOVES)) {
    return op->result_count && dtype_is(op->results[0]->type->dtype, KIND_BITS);
  }
  return opcode_is(code, ELEMENTWISE);
}

bool fold_sizes(ir_builder *b, const ir_op *op, ir_value **out_results) {
  if (!computes_sizes(op) || !is_self_contained(op) || !op_is_concrete(op) || op_has_effects(op))
    return false;
  return fold_small_op(b, ((refiner *)b->state)->scratch, op, out_results);
}

// A search from a value back to all that it is computed from, through the calls that are open.
typedef struct source {
  const frame *frame;
  const ir_value *value;
} source;

typedef struct size_search {
  refiner *refiner;
  LIST(source) pending;
  table seen;
  const char *obstacle;  // the first thing found that no argument's value would settle
} size_search;

static void visit(size_search *s, const frame *f, ir_value *const *values, int count) {
  arena *scratch = s->refiner->scratch;
  for (int i = 0; i < count; i++) {
    if (!table_get(&s->seen, values[i])) PUSH(scratch, s->pending, (source){f, values[i]});
    table_put(scratch, &s->seen, values[i], s);
  }
}

static void reach_entry_argument(size_search *s, const ir_value *argument) {
  refiner *r = s->refiner;
  const hilo_parameter *declared = hilo_signature_argument(r->signature, (size_t)argument->index);
  bool has_fixed_shape =
      dims_equal(value_dims(argument), dims_from(declared->shape.dims, declared->shape.rank));
  if (has_fixed_shape && can_give_size(argument->type)) {
    r->wants_values |= !r->call->gives_size[argument->index];
    r->call->gives_size[argument->index] = true;
    return;
  }
  const char *described = describe_argument(r->scratch, r->signature, argument->index);
  s->obstacle = arena_printf(r->scratch, "the data in %s", described);
}

static void follow(size_search *s, source at) {
  const ir_op *op = at.value->op;
  if (op) {
    visit(s, at.frame, op->operands, op->operand_count);
    for (int r = 0; r < op->region_count; r++) {
      visit(s, at.frame, op->regions[r]->results, op->regions[r]->result_count);
    }
    if (s->obstacle || op->code == OP_CONSTANT || computes_sizes(op)) return;
    s->obstacle = arena_printf(s->refiner->scratch, "a result of %s", name_of(op));
  } else if (at.value->block->parent) {
    if (!s->obstacle) s->obstacle = "a value that changes in a loop";
  } else if (!at.frame->caller) {
    reach_entry_argument(s, at.value);
  } else if (at.frame->operands) {
    visit(s, at.frame->caller, &at.frame->operands[at.value->index], 1);
  }
}

void require_known(frame *f, const ir_op *user, const ir_value *value) {
  if (value_constant(value)) return;
  size_search s = {.refiner = f->refiner};
  visit(&s, f, (ir_value *const *)&value, 1);
  while (s.pending.count) follow(&s, s.pending.at[--s.pending.count]);
  fail_at(user->location, HILO_UNSUPPORTED,
          "a size of %s depends on %s; sizes must follow from the shapes of the arguments, and "
          "from arguments of a few integers",
          name_of(user), s.obstacle ? s.obstacle : "data");
}

ir_attr known_attr(frame *f, const ir_op *user, const char *name, const ir_value *value) {
  require_of_op(user, can_give_size(value->type), "its sizes as a few integers");
  int64_t count = value->type->count, *items = NEW_ARRAY(f->b->arena, int64_t, count);
  if (count) require_known(f, user, value);
  const hilo_tensor *data = value_constant(value);
  for (int64_t i = 0; i < count; i++) {
    items[i] = scalar_load(data->shape.dtype, data->data, i % data->count).i;
  }
  return (ir_attr){name, ATTR_INTS, count, .ints = items};
}

dims known_dims(frame *f, const ir_op *user, const ir_value *value) {
  ir_attr list = known_attr(f, user, NULL, value);
  require_of_op(user, list.count <= HILO_MAX_RANK, "one size for each dimension");
  return dims_from(list.ints, list.count);
}

dims known_shape(frame *f, const ir_op *user, const ir_value *value) {
  dims shape = known_dims(f, user, value);
  int64_t count = 0;
  hilo_status *status = shape_count((hilo_shape){HILO_U8, shape.count, shape.at}, &count);
  if (status) fail_with(status_at(user->location, status_prefix(status, "%s", name_of(user))));
  return shape;
}

int64_t known_integer(frame *f, const ir_op *user, const ir_value *value) {
  require_of_op(user, value->type->count == 1, "a single integer");
  return known_attr(f, user, NULL, value).ints[0];
}
