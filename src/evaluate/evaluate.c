// The interpreter's loop: control flow, and the lifetimes of tensors. routine.h explains routines
// and places.
#include "evaluate/evaluate.h"

#include <assert.h>
#include <string.h>

#include "evaluate/numbers.h"
#include "evaluate/ops.h"
#include "ir/custom_call.h"

// A dead tensor of up to this many elements stays in its place, to be written again. So a region
// that runs once for each element allocates nothing.
enum { KEPT_ELEMENTS = 1 };

static const evaluate_host kNoHost = {0};

// The place takes over one reference.
static void put(hilo_tensor **place, hilo_tensor *tensor) {
  hilo_tensor_release(*place);
  *place = tensor;
}

static void share_all(hilo_tensor **to, hilo_tensor *const *from, int count) {
  for (int i = 0; i < count; i++) put(&to[i], hilo_tensor_retain(from[i]));
}

static void move_all(hilo_tensor **to, hilo_tensor **from, int count) {
  for (int i = 0; i < count; i++) {
    put(&to[i], from[i]);
    from[i] = NULL;
  }
}

static void release_all(hilo_tensor **places, int count) {
  for (int i = 0; i < count; i++) put(&places[i], NULL);
}

static bool is_unshared(const hilo_tensor *t) { return t && atomic_load(&t->references) == 1; }

// Gives the variable a tensor of zeros that nothing else refers to.
static hilo_tensor *renew(const variable *v) {
  if (is_unshared(*v->place)) {
    memset((*v->place)->data, 0, hilo_tensor_size(*v->place));
  } else {
    put(v->place, NULL);
    fail_if(hilo_tensor_create(type_shape(v->type), NULL, v->place));
  }
  return *v->place;
}

static op_step *return_of(const routine *r) { return &r->steps.at[r->steps.count - 1]; }

static void run_step(const op_step *s, const evaluate_host *host);

// Takes the tensors in `r->arguments`, and returns the places of the results.
static hilo_tensor **run_routine(const routine *r) {
  if (r->host->cancelled && atomic_load(r->host->cancelled)) {
    fail(HILO_CANCELLED, "the run was cancelled");
  }
  for (const op_step *s = r->steps.at;; s++) {
    for (int i = 0; i < s->operand_count; i++) {
      put(&s->operands[i], hilo_tensor_retain(*s->sources[i]->place));
    }
    for (const variable *v = s->dead; v; v = v->next_dead) {
      if (v->type->count > KEPT_ELEMENTS) put(v->place, NULL);
    }
    if (!s->op) return s->operands;
    run_step(s, r->host);
    release_all(s->operands, s->operand_count);
    arena_clear(s->scratch);
  }
}

void region_give(routine *region, int argument, const hilo_tensor *from, int64_t at) {
  if (argument == 0) release_all(return_of(region)->operands, return_of(region)->operand_count);
  tensor_copy_element(renew(region->parameters[argument]), 0, from, at);
}

hilo_tensor *const *region_run(routine *region) { return run_routine(region); }

void region_accumulate(routine *region, hilo_tensor *const *totals, int64_t total_at,
                       hilo_tensor *const *inputs, int64_t input_at) {
  hilo_dtype dtype = region->parameters[0]->type->dtype;
  if (region->combiner != OP_UNKNOWN && totals[0]->shape.dtype == dtype &&
      inputs[0]->shape.dtype == dtype) {
    scalar total = tensor_get(totals[0], total_at), input = tensor_get(inputs[0], input_at);
    tensor_set(totals[0], total_at, number_apply(region->combiner, dtype, total, input));
    return;
  }
  int count = region->argument_count / 2;
  for (int k = 0; k < count; k++) region_give(region, k, totals[k], total_at);
  for (int k = 0; k < count; k++) region_give(region, count + k, inputs[k], input_at);
  hilo_tensor *const *results = region_run(region);
  for (int k = 0; k < count; k++) tensor_copy_element(totals[k], total_at, results[k], 0);
}

static void run_while(const op_step *s) {
  const routine *condition = s->regions[0], *body = s->regions[1];
  hilo_tensor **carries = s->operands;
  for (;;) {
    share_all(condition->arguments, carries, s->operand_count);
    if (!tensor_get(run_routine(condition)[0], 0).u) break;
    move_all(body->arguments, carries, s->operand_count);
    move_all(carries, run_routine(body), s->operand_count);
  }
  move_all(s->results, carries, s->result_count);
}

static void run_branch(const op_step *s) {
  int64_t index = tensor_get(s->operands[0], 0).i, last = s->op->region_count - 1;
  if (s->op->code == OP_IF) index = !index;
  const routine *branch = s->regions[index >= 0 && index < last ? index : last];
  move_all(s->results, run_routine(branch), s->result_count);
}

static void run_call(const op_step *s) {
  move_all(s->regions[0]->arguments, s->operands, s->operand_count);
  move_all(s->results, run_routine(s->regions[0]), s->result_count);
}

static bool any_is_tuple(ir_value *const *values, int count) {
  for (int i = 0; i < count; i++) {
    if (values[i]->type->kind == TYPE_TUPLE) return true;
  }
  return false;
}

static void run_custom_call(const op_step *s, const evaluate_host *host) {
  const ir_op *op = s->op;
  const char *target = call_target(op);
  if (!host->custom_call) {
    fail_at(op->location, HILO_UNSUPPORTED, "the custom call @%s is unknown", target);
  }
  if (any_is_tuple(op->operands, op->operand_count) ||
      any_is_tuple(op->results, op->result_count)) {
    fail_at(op->location, HILO_UNSUPPORTED, "the custom call @%s cannot pass tuples", target);
  }
  fail_if(host->custom_call(host->state, op, s->operands, s->results));
}

static void run_constant(const op_step *s) {
  hilo_tensor *value = attrs_find(s->op->attrs, "value")->tensor;
  const ir_type *type = s->targets[0]->type;
  if (value->count == type->count && value->shape.rank == type->rank) {
    share_all(s->results, &value, 1);
  } else {
    tensor_fill(renew(s->targets[0]), value);
  }
}

static void copy_elements(hilo_tensor *to, const hilo_tensor *from) {
  if (to->shape.dtype == from->shape.dtype) {
    memcpy(to->data, from->data, hilo_tensor_size(to));
    return;
  }
  for (int64_t i = 0; i < to->count; i++) tensor_copy_element(to, i, from, i);
}

// An operand that nothing else holds is updated where it lies, so that a loop which writes one row
// on each trip takes linear time.
static void prepare_results(const op_step *s) {
  bool updates = s->op->code == OP_DYNAMIC_UPDATE_SLICE || s->op->code == OP_SCATTER;
  for (int i = 0; i < s->result_count; i++) {
    if (!updates) {
      renew(s->targets[i]);
    } else if (is_unshared(s->operands[i]) &&
               s->operands[i]->shape.dtype == s->targets[i]->type->dtype) {
      share_all(&s->results[i], &s->operands[i], 1);
    } else {
      copy_elements(renew(s->targets[i]), s->operands[i]);
    }
  }
}

static void compute_results(const op_step *s, const evaluate_host *host) {
  const ir_op *op = s->op;
  switch (op->code) {
    case OP_IOTA: evaluate_iota(s); break;
    case OP_BITCAST_CONVERT: evaluate_bitcast_convert(s); break;
    case OP_RESHAPE: copy_elements(s->results[0], s->operands[0]); break;
    case OP_BROADCAST_IN_DIM: evaluate_broadcast_in_dim(s); break;
    case OP_TRANSPOSE:
      tensor_transpose(s->results[0], s->operands[0], attrs_dims(op->attrs, "permutation"));
      break;
    case OP_REVERSE: evaluate_reverse(s); break;
    case OP_PAD: evaluate_pad(s); break;
    case OP_CONCATENATE: evaluate_concatenate(s); break;
    case OP_SLICE: evaluate_slice(s); break;
    case OP_DYNAMIC_SLICE: evaluate_dynamic_slice(s); break;
    case OP_DYNAMIC_UPDATE_SLICE: evaluate_dynamic_update_slice(s); break;
    case OP_GET_DIMENSION_SIZE:
      tensor_set(s->results[0], 0,
                 (scalar){.i = s->operands[0]->shape.dims[attrs_int(op->attrs, "dimension", 0)]});
      break;
    case OP_GATHER: evaluate_gather(s); break;
    case OP_SCATTER: evaluate_scatter(s); break;
    case OP_SORT: evaluate_sort(s); break;
    case OP_TOP_K: evaluate_top_k(s); break;
    case OP_MAP: evaluate_map(s); break;
    case OP_REDUCE: evaluate_reduce(s); break;
    case OP_REDUCE_WINDOW: evaluate_reduce_window(s); break;
    case OP_SELECT_AND_SCATTER: evaluate_select_and_scatter(s); break;
    case OP_DOT:
    case OP_DOT_GENERAL: evaluate_dot(s); break;
    case OP_CONVOLUTION: evaluate_convolution(s); break;
    case OP_FFT: evaluate_fft(s); break;
    case OP_CHOLESKY: evaluate_cholesky(s); break;
    case OP_TRIANGULAR_SOLVE: evaluate_triangular_solve(s); break;
    case OP_LAPACK:
    case OP_CUSTOM_CALL: run_custom_call(s, host); break;
    default:
      if (!opcode_is(op->code, ELEMENTWISE)) {
        fail_at(op->location, HILO_UNSUPPORTED, "%s cannot run on a device", op->name);
      }
      evaluate_elementwise(s);
  }
}

// An empty tensor may still have long dimensions, which are not worth walking.
static bool has_work(const op_step *s) {
  return s->result_count == 0 || s->results[0]->count || op_calls_out(s->op);
}

static void run_step(const op_step *s, const evaluate_host *host) {
  switch (s->op->code) {
    case OP_CONSTANT: run_constant(s); break;
    case OP_WHILE: run_while(s); break;
    case OP_IF:
    case OP_CASE: run_branch(s); break;
    case OP_CALL:
    case OP_COMPOSITE: run_call(s); break;
    default:
      prepare_results(s);
      if (has_work(s)) compute_results(s, host);
  }
}

typedef struct evaluation {
  const hilo_module *module;
  const ir_function *function;
  hilo_tensor *const *arguments;
  const evaluate_host *host;
  hilo_tensor **results;
} evaluation;

static void run_function(arena *scratch, void *state) {
  const evaluation *e = state;
  const routine *r = routine_of_function(scratch, e->module, e->function, e->host);
  assert(return_of(r)->operand_count == e->function->body->result_count);
  share_all(r->arguments, e->arguments, r->argument_count);
  move_all(e->results, run_routine(r), e->function->body->result_count);
}

hilo_status *evaluate_function(const hilo_module *module, const ir_function *function,
                               hilo_tensor *const *arguments, const evaluate_host *host,
                               hilo_tensor **out_results) {
  for (int i = 0; i < function->body->result_count; i++) out_results[i] = NULL;
  return attempt(run_function,
                 &(evaluation){module, function, arguments, host ? host : &kNoHost, out_results});
}

void evaluate_op(arena *owner, const ir_op *op, hilo_tensor *const *operands,
                 hilo_tensor **out_results) {
  arena *scratch = arena_child(owner);
  const routine *r = routine_of_op(scratch, op, &kNoHost);
  share_all(r->arguments, operands, op->operand_count);
  hilo_tensor **results = run_routine(r);
  for (int i = 0; i < op->result_count; i++) {
    out_results[i] = arena_adopt_tensor(owner, hilo_tensor_retain(results[i]));
  }
  arena_clear(scratch);
}
