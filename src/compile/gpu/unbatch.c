// Unbatching: undoing a vmap that has left no mark, so that one GPU kernel runs a whole loop.
//
// JAX's vmap of a scan is a loop that runs many problems in lockstep, and would launch GPU kernels
// on every trip. If the problems never meet (see compile/lower/batch_axis.h), the loop is a batch
// of copies of itself, in each of which the batch axis has length 1.
//
//   before   %r = while(%h: f32[4096,8]) { ... tanh(dot_general(%h, %w)) ... }
//   after    %r = "hilo.vmap"(%w, %h) {function = @loop_0, size = 4096}, where @loop_0 is
//              while(%h: f32[1,8]) { ... tanh(dot_general(%h, %w)) ... }
#include <assert.h>

#include "compile/gpu/compiler.h"
#include "compile/lower/batch_axis.h"
#include "ir/append/emit.h"
#include "ir/axes.h"
#include "rewrite/captures.h"
#include "rewrite/replace.h"
#include "rewrite/rewrite.h"

enum { LEAST_SIZE = 32, ENOUGH_FOR_THREADS = 256 };

// ---- One element's loop.

typedef struct narrower {
  copier c;
  const axis_classes *classes;
} narrower;

static const ir_type *narrowed_type(const narrower *n, const ir_value *value, int64_t axis) {
  if (axis < 0) return value->type;
  dims shape = dims_with(value_dims(value), (int)axis, 1);
  return type_with_shape(n->c.builder->arena, value->type, shape);
}

static const ir_type **narrowed_types(const narrower *n, ir_value *const *values, int count) {
  const ir_type **types = NEW_ARRAY(n->c.scratch, const ir_type *, count);
  for (int i = 0; i < count; i++)
    types[i] = narrowed_type(n, values[i], batch_axis_of(n->classes, values[i]));
  return types;
}

// `axis` is where the reader expects the batch. A splat is made anew for each reader, in that
// shape.
static ir_value *copy_of(narrower *n, ir_value *value, int64_t axis) {
  scalar element;
  if (!value_is_splat(value, &element)) return counterpart(&n->c, value);
  return emit_splat(n->c.builder, narrowed_type(n, value, axis), element);
}

// Copies the results of a block. They have the batch axes of the results of `control`, a loop or a
// branch. It is NULL for a block that returns scalars, such as a loop's condition.
static ir_value **copies_of(narrower *n, ir_value *const *values, int count, const ir_op *control) {
  ir_value **copies = NEW_ARRAY(n->c.scratch, ir_value *, count);
  for (int i = 0; i < count; i++)
    copies[i] =
        copy_of(n, values[i], control ? batch_axis_of(n->classes, control->results[i]) : -1);
  return copies;
}

static void copy_op(narrower *n, const ir_op *op) {
  if (op->result_count && value_is_splat(op->results[0], &(scalar){0})) return;
  ir_builder *b = n->c.builder;
  bool is_loop = op->code == OP_WHILE;
  ir_draft draft = ir_draft_of(n->c.scratch, op);
  ir_block **regions = NEW_ARRAY(n->c.scratch, ir_block *, op->region_count);
  for (int r = 0; r < op->region_count; r++) {
    const ir_block *block = op->regions[r];
    const ir_type **types = narrowed_types(n, block->arguments, block->argument_count);
    bind_arguments(&n->c, block, ir_begin_block(b, types, block->argument_count)->arguments);
    FOR_EACH_OP (inner, block) copy_op(n, inner);
    const ir_op *control = op_is_control(op) && !(is_loop && r == 0) ? op : NULL;
    regions[r] = ir_end_block(b, copies_of(n, block->results, block->result_count, control),
                              block->result_count);
  }
  int axis = has_axis_map(op) ? batch_axis_of(n->classes, op->results[0]) : -1;
  ir_value **operands = NEW_ARRAY(n->c.scratch, ir_value *, op->operand_count);
  for (int k = 0; k < op->operand_count; k++) {
    int64_t source = axis < 0 ? -1 : source_axes(op, k).at[axis];
    operands[k] =
        copy_of(n, op->operands[k], is_loop ? batch_axis_of(n->classes, op->results[k]) : source);
  }
  if (axis >= 0) draft.attrs = attrs_with_axis_length(b->arena, op, axis, 1);
  draft.regions = regions;
  draft.operands = operands;
  draft.result_types = narrowed_types(n, op->results, op->result_count);
  b->location = op->location;
  bind_results(&n->c, op, ir_append(b, &draft));
}

// The loop's operands and the values that its regions capture, leaving out splats.
static value_list element_inputs(arena *a, const ir_op *loop) {
  value_list all = inputs_of(a, loop), inputs = {0};
  for (int i = 0; i < all.count; i++) {
    if (!value_is_splat(all.at[i], &(scalar){0})) PUSH(a, inputs, all.at[i]);
  }
  return inputs;
}

// A module whose one function, `name`, takes the loop's inputs and gives its results.
static const hilo_module *outline_element(arena *a, const hilo_module *source, const ir_op *loop,
                                          const axis_classes *classes, const char *name) {
  value_list inputs = element_inputs(a, loop);
  hilo_module *module = module_new(a, source);
  ir_builder b = {.arena = &module->arena};
  narrower n = {{&b, .scratch = a}, classes};
  b = ir_begin_function(module, name, true, narrowed_types(&n, inputs.at, inputs.count),
                        inputs.count);
  for (int i = 0; i < inputs.count; i++) set_counterpart(&n.c, inputs.at[i], b.block->arguments[i]);
  copy_op(&n, loop);
  ir_end_block(&b, copies_of(&n, loop->results, loop->result_count, loop), loop->result_count);
  return module;
}

// ---- Choosing loops, the outermost first.

typedef struct unbatcher {
  arena *arena;
  const hilo_module *module;
  gpu_compiler *compiler;
  table chosen;  // from a loop's address to its `batched_loop`
} unbatcher;

typedef struct batched_loop {
  const plan *element;
  int64_t size;
  const axis_classes *classes;
} batched_loop;

static int64_t parallelism_in_loops(const block_plan *body) {
  int64_t parallelism = 0;
  for (int i = 0; i < body->steps.count; i++) {
    const step *s = body->steps.at[i];
    for (int r = 0; r < s->region_count; r++)
      parallelism = max_i64(parallelism, block_parallelism(s->regions[r]));
  }
  return parallelism;
}

// The loop stays in lockstep if one block can run all of it, or each element has work for several.
static bool try_batch(unbatcher *u, const ir_op *loop, const axis_classes *classes, int64_t size) {
  gpu_compiler *c = u->compiler;
  const char *name = arena_printf(u->arena, "loop_%d", (int)u->chosen.count);
  const hilo_module *outlined = outline_element(u->arena, u->module, loop, classes, name);
  if (module_has_op(outlined, op_calls_out)) return false;
  const plan *element = plan_element(u->arena, outlined, name);
  int64_t parallelism = parallelism_in_loops(element->body);
  if (parallelism > c->options.block_work ||
      (size < ENOUGH_FOR_THREADS && size * parallelism <= c->options.block_work))
    return false;
  batched_loop found = {element, size, classes};
  table_put(u->arena, &u->chosen, loop, COPY_ARRAY(u->arena, batched_loop, &found, 1));
  return true;
}

// Tries the first independent axis of each length, since each try plans an element.
static bool try_loop(unbatcher *u, const ir_op *loop) {
  enum { MOST_TRIED = 8 };
  for (int i = 0; i < loop->result_count; i++) {
    if (loop->results[i]->type->rank == HILO_MAX_RANK) return false;  // it could not gain an axis
  }
  if (op_has_effects(loop)) return false;
  axis_classes *classes = classify_axes(u->arena, loop);
  dims tried = NO_DIMS;
  for (int i = 0; i < loop->result_count; i++) {
    dims shape = value_dims(loop->results[i]);
    for (int d = 0; d < shape.count && tried.count < MOST_TRIED; d++) {
      if (shape.at[d] < LEAST_SIZE || dims_find(tried, shape.at[d]) >= 0 ||
          !is_independent_axis(classes, i, d))
        continue;
      choose_batch_axis(classes, i, d);
      if (try_batch(u, loop, classes, shape.at[d])) return true;
      dims_push(&tried, shape.at[d]);
    }
  }
  return false;
}

static void choose_loops(unbatcher *u, const ir_block *block) {
  FOR_EACH_OP (op, block) {
    if (!op_is_control(op) || (op->code == OP_WHILE && try_loop(u, op))) continue;
    for (int r = 0; r < op->region_count; r++) choose_loops(u, op->regions[r]);
  }
}

static bool replace_loop(ir_builder *b, const ir_op *op, ir_value **out_results) {
  unbatcher *u = b->state;
  const ir_op *original = b->original;
  const batched_loop *found = op->code == OP_WHILE ? table_get(&u->chosen, original) : NULL;
  if (!found) return false;
  value_list inputs = element_inputs(u->arena, op), originals = element_inputs(u->arena, original);
  assert(inputs.count == originals.count);
  for (int i = 0; i < inputs.count; i++) {
    int axis = batch_axis_of(found->classes, originals.at[i]);
    if (axis >= 0) inputs.at[i] = emit_move_axis(b, inputs.at[i], axis, 0);
  }
  ir_value **results = append_batch(b, u->compiler, found->element, found->size, inputs.at);
  for (int i = 0; i < op->result_count; i++) {
    dims shape = value_dims(op->results[i]);
    int axis = batch_axis_of(found->classes, original->results[i]);
    if (axis < 0) {
      out_results[i] = emit_reshape(b, emit_slice_axis(b, results[i], 0, 0, 1), shape);
    } else {
      shape = dims_take(shape, dims_join(DIMS(axis), dims_others(DIMS(axis), shape.count)));
      out_results[i] = emit_move_axis(b, emit_reshape(b, results[i], shape), 0, axis);
    }
  }
  return true;
}

void unbatch_loops(pipeline *p) {
  unbatcher u = {p->arena, p->module, .compiler = p->state};
  choose_loops(&u, p->module->functions.at[0]->body);
  if (u.chosen.count) p->module = rewrite_module(p->arena, p->module, replace_loop, &u);
}
