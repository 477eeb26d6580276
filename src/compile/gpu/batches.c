// Batched calls as one GPU kernel, with a thread group for each element, and the element's
// loops and branches inside. Otherwise the elements would run in lockstep, with a launch for each
// op on each trip of a loop.
//
//   before   stablehlo.composite "hilo.vmap" %x {function = @f, size = 4096, decomposition = ...}
//   after    "hilo.vmap"(%x) {function = @f, size = 4096, threads = 32, element = 0}
//
// Later passes leave that op alone, where they would inline the composite. The element function is
// compiled apart from the rest. Every result of the op is batched, since each element writes its
// own.
#include "compile/gpu/compiler.h"

#include "ir/append/emit.h"
#include "ir/composites.h"
#include "rewrite/rewrite.h"

// The hardware interleaves the threads' local memory, but reserves it for all that it could run.
enum { MOST_LOCAL_BYTES = 4096 };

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

// A whole warp suits nearly every element, even one with a dozen numbers: its lanes branch
// together, and each holds only its share of a vector in registers. Fewer threads pay only where
// the lanes would be idle and there are elements enough to fill them.
int choose_threads(const gpu_compiler *c, const plan *element, int64_t size) {
  enum { SECTOR_THREADS = 4, ELEMENTS_EACH = 16, MOST_FOR_WARPS = 1 << 16 };
  enum { MANY = 2048, ENOUGH_BLOCKS = 128 };
  if (c->options.batch_threads) return c->options.batch_threads;
  int64_t parallelism = block_parallelism(element->body);
  int64_t threads = max_i64(WHOLE_GRID / size, parallelism / ELEMENTS_EACH);
  if (element->workspace_bytes <= MOST_LOCAL_BYTES &&
      (parallelism <= TINY || threads <= SECTOR_THREADS))
    return ONE_THREAD;
  if (parallelism < BLOCK_THREADS || (size >= MANY && parallelism <= MOST_FOR_WARPS))
    return (int)power_of_two_below(clamp_i64(SECTOR_THREADS, threads, WARP));
  // Lockstep has a cost of its own: it waits for the slowest element, and on the host.
  return parallelism / min_i64(size, ENOUGH_BLOCKS) <= 4 * c->options.block_work ? ONE_BLOCK
                                                                                 : WHOLE_GRID;
}

ir_value **append_batch(ir_builder *b, gpu_compiler *c, const plan *element, int64_t size,
                        ir_value *const *operands) {
  enum { SCRATCH_PER_THREAD = 256 };
  int threads = (int)min_i64(choose_threads(c, element, size), ONE_BLOCK);
  if (threads > ONE_THREAD && threads <= WARP)
    element = make_warp_plan(element->arena, element->function, threads * SCRATCH_PER_THREAD);
  PUSH(element->arena, c->elements, (batch_element){element, threads});
  const ir_block *body = element->function->body;
  const ir_type **types = ir_types_of(b->arena, body->results, body->result_count);
  for (int i = 0; i < body->result_count; i++) types[i] = type_of_rows(b->arena, types[i], size);
  ir_attrs attrs = ATTRS(attr_symbol("function", element->function->name), attr_int("size", size),
                         attr_int("threads", threads), attr_int("element", c->elements.count - 1));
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
  const plan *element = plan_element(p->arena, p->module, call.element->name);
  if (choose_threads(c, element, call.size) == WHOLE_GRID) return false;

  ir_value **results = append_batch(b, c, element, call.size, op->operands);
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
  enum { MOST_THREADS = 1 << 18 };
  lir *l = host->e.lir;
  batch_element element = c->elements.at[attrs_int(call->attrs, "element", 0)];
  const plan *p = element.plan;
  int64_t size = attrs_int(call->attrs, "size", 0);
  lir_node **first = first_addresses(&host->e, p, call);
  thread_group g = {.temporaries = host->temporaries, .stop = host->stop, .is_in_batch = true};
  begin_plan(&g.e, l, p, &kKernelBackend);
  g.e.context = host->e.context;
  lir_node *running = begin_thread_groups(
      &g, element.threads, min_i64(size, MOST_THREADS / element.threads), p->scratch_bytes);
  bool is_local = element.threads == ONE_THREAD && p->workspace_bytes <= MOST_LOCAL_BYTES;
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
    if (own->kind == BUFFER_SCRATCH)
      g.e.addresses[i] = lir_offset(l, g.scratch, index_of(l, own->position), 1);
  }
  emit_block(&g.e, p->body);
  end_strided_loop(l, &each);
  end_thread_groups(&g);
}
