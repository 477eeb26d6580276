// Batched calls as one GPU kernel, with a thread or a block for each element, and the element's
// loops and branches inside. Otherwise the elements would run in lockstep, with a launch for each
// op on each trip of a loop.
//
//   before   stablehlo.composite "hilo.vmap" %x {function = @f, size = 4096, decomposition = ...}
//   after    "hilo.vmap"(%x) {function = @f, size = 4096, level = "thread"}
//
// Later passes leave that op alone, where they would inline the composite. The element function is
// compiled apart from the rest. Every result of the op is batched, since each element writes its
// own.
#include "compile/gpu/compiler.h"

#include <string.h>

#include "ir/append/emit.h"
#include "ir/composites.h"
#include "rewrite/rewrite.h"

// ---- Finding them.

// Whether each value is like the element's own, or is a batch of those.
static bool are_alike(ir_value *const *values, ir_value *const *own, int count, int64_t size) {
  for (int i = 0; i < count; i++) {
    const ir_type *given = values[i]->type, *one = own[i]->type;
    if (!type_is_concrete(given) || !type_is_concrete(one) || one->rank == HILO_MAX_RANK ||
        given->dtype != one->dtype)
      return false;
    if (!type_equal(given, one) &&
        !dims_equal(type_dims(given), dims_join(DIMS(size), type_dims(one))))
      return false;
  }
  return true;
}

group_level choose_level(int64_t size, int64_t parallelism, int64_t block_work) {
  enum { NARROW = 64, MANY = 2048, MOST_FOR_THREADS = 1 << 20, ENOUGH_BLOCKS = 128 };
  if (parallelism <= NARROW || (size >= MANY && parallelism <= MOST_FOR_THREADS)) return ONE_THREAD;
  // Lockstep has a cost of its own: it waits for the slowest element, and on the host.
  return parallelism / min_i64(size, ENOUGH_BLOCKS) <= 4 * block_work ? ONE_BLOCK : WHOLE_GRID;
}

const plan *find_element(const gpu_compiler *c, const char *name) {
  for (int i = 0; i < c->elements.count; i++) {
    if (!strcmp(c->elements.at[i]->function->name, name)) return c->elements.at[i];
  }
  return NULL;
}

ir_value **append_batch(ir_builder *b, const plan *element, int64_t size, group_level level,
                        ir_value *const *operands) {
  const ir_block *body = element->function->body;
  const ir_type **types = ir_types_of(b->arena, body->results, body->result_count);
  for (int i = 0; i < body->result_count; i++) types[i] = type_of_rows(b->arena, types[i], size);
  ir_attrs attrs = ATTRS(attr_symbol("function", element->function->name), attr_int("size", size),
                         attr_string("level", level == ONE_THREAD ? "thread" : "block"));
  return emit_results(b, OP_VMAP, operands, body->argument_count, attrs, types, body->result_count);
}

static bool keep_batch(ir_builder *b, const ir_op *op, ir_value **out_results) {
  if (!is_composite_named(op, BATCHED_CALL)) return false;
  const pipeline *p = b->state;
  gpu_compiler *c = p->state;
  batched_call call = batched_call_of(p->module, op);
  if (!call.size ||
      !are_alike(op->operands, call.element->body->arguments, op->operand_count, call.size) ||
      !are_alike(op->results, call.element->body->results, op->result_count, call.size)) {
    return false;
  }
  const plan *known = find_element(c, call.element->name);
  const plan *element = known ? known : plan_element(p->arena, p->module, call.element->name);
  group_level level = choose_level(call.size, block_parallelism(element->body), c->block_work);
  if (level == WHOLE_GRID) return false;
  if (!known) PUSH(p->arena, c->elements, element);

  ir_value **results = append_batch(b, element, call.size, level, op->operands);
  for (int i = 0; i < op->result_count; i++) {
    bool batched = type_equal(results[i]->type, op->results[i]->type);
    out_results[i] = batched ? results[i] : emit_slice_at(b, results[i], 0, 0);
  }
  return true;
}

void keep_batches(pipeline *p) { p->module = rewrite_module(p->arena, p->module, keep_batch, p); }

// ---- Running them.

// Where each of the element's arguments, results and constants is, for element 0.
static lir_node **first_addresses(emitter *host, const plan *p, const ir_op *call) {
  lir *l = host->lir;
  lir_node **addresses = NEW_ARRAY(l->arena, lir_node *, p->buffers.count);
  for (int i = 0; i < p->buffers.count; i++) {
    const buffer *b = p->buffers.at[i];
    if (b->kind == BUFFER_ARGUMENT) addresses[i] = value_address(host, call->operands[b->position]);
    if (b->kind == BUFFER_RESULT) addresses[i] = value_address(host, call->results[b->position]);
    if (b->kind != BUFFER_CONSTANT) continue;
    addresses[i] = constant_address(host, host->code->constants.count);
    PUSH(l->arena, host->code->constants, p->constants.at[b->position]);
  }
  return addresses;
}

void emit_batch(thread_group *host, const gpu_compiler *c, const ir_op *call) {
  // The hardware interleaves the threads' local memory, but reserves it for all that it could run.
  enum { MOST_LOCAL_BYTES = 4096, MOST_THREADS = 1 << 16, MOST_BLOCKS = 1 << 10 };
  lir *l = host->e.lir;
  const plan *p = find_element(c, attrs_string(call->attrs, "function", ""));
  int64_t size = attrs_int(call->attrs, "size", 0);
  group_level level =
      strcmp(attrs_string(call->attrs, "level", ""), "thread") ? ONE_BLOCK : ONE_THREAD;
  lir_node **first = first_addresses(&host->e, p, call);
  thread_group g = {.temporaries = host->temporaries, .stop = host->stop};
  begin_plan(&g.e, l, p, &kKernelBackend);
  g.e.context = host->e.context;
  lir_node *running = begin_thread_groups(
      &g, level, min_i64(size, level == ONE_THREAD ? MOST_THREADS : MOST_BLOCKS));
  bool is_local = level == ONE_THREAD && p->workspace_bytes <= MOST_LOCAL_BYTES;
  g.e.workspace =
      is_local ? lir_local(l, p->workspace_bytes) : take_temporary(&g, p->workspace_bytes);
  strided_loop each = begin_strided_loop(l, g.number, running, index_of(l, size), NULL, 0);
  for (int i = 0; i < p->buffers.count; i++) {
    const buffer *own = p->buffers.at[i];
    bool batched = own->kind == BUFFER_RESULT ||
                   (own->kind == BUFFER_ARGUMENT &&
                    type_bytes(call->operands[own->position]->type) != own->bytes);
    g.e.addresses[i] =
        batched ? lir_offset(l, first[i], affine_value(l, each.at, LIR_I64), own->bytes) : first[i];
  }
  emit_block(&g.e, p->body);
  end_strided_loop(l, &each);
  end_thread_groups(&g);
}
