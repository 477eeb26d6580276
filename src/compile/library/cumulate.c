// Running reductions. Each row goes in order, so vectors and threads take several rows at once.
#include "base/integers.h"
#include "compile/library/library.h"
#include "compile/library/work_split.h"
#include "compile/lir/indices.h"
#include "compile/math/arithmetic.h"
#include "compile/math/summation.h"
#include "compile/vector/nest.h"
#include "ir/geometry.h"
#include "transform/cost.h"

enum { OUTER, ALONG, INNER };  // the nest's axes
enum { TASK_ELEMENTS = 1 << 14, TASK_COLUMNS = 256, STRIDED_LANES = 4, RUN = SHORT_REDUCTION };

// An input or an init, in the type that the region works in.
static lir_node *read_operand(const library_call *call, int operand, affine offset) {
  const ir_op *op = call->op;
  hilo_dtype dtype = op->operands[operand]->type->dtype;
  return element_convert(call->lir, dtype, total_dtype(op, operand % op->result_count),
                         load_elements(call->lir, dtype, call->operands[operand], offset, NULL));
}

static void write_result(const library_call *call, int i, lir_node *total, affine offset) {
  hilo_dtype dtype = call->op->results[i]->type->dtype;
  store_elements(call->lir, dtype,
                 element_convert(call->lir, total_dtype(call->op, i), dtype, total),
                 call->results[i], offset, NULL);
}

static affine offset_of(const library_call *call, const affine *at, affine along) {
  row_layout r = rows_of(call->op);
  if (attrs_int(call->op->attrs, "reverse", false))
    along = affine_scale(call->lir, along, -1, r.length - 1);
  return position_offset(call->lir, (affine[]){at[OUTER], along, at[INNER]},
                         DIMS(r.outer, r.length, r.inner));
}

static void start_row(const nest *n, lir_node **out_sums) {
  for (int i = 0; i < n->sum_count; i++)
    out_sums[i] = read_operand(n->state, n->sum_count + i, affine_constant(0));
}

static void take_element(const nest *n, const affine *at, lir_node **sums) {
  const library_call *call = n->state;
  lir *l = call->lir;
  affine offset = offset_of(call, at, at[ALONG]);
  lir_node **terms = NEW_ARRAY(l->arena, lir_node *, n->sum_count);
  for (int i = 0; i < n->sum_count; i++) terms[i] = read_operand(call, i, offset);
  apply_combiner(l, call->op->regions[0], sums, terms, call->captures);
  for (int i = 0; i < n->sum_count; i++) write_result(call, i, sums[i], offset);
}

// ---- A long sum of floats goes in runs, and the nest's axis counts those. Each run is added up
// from zero, and then joins a compensated total. Terms that are not negative never make a result
// fall.

static void start_runs(const nest *n, lir_node **out_sums) {
  const library_call *call = n->state;
  out_sums[0] = read_operand(call, 1, affine_constant(0));
  out_sums[1] = lir_float(call->lir, out_sums[0]->type, -0.0);
}

// The running sums of a vector's lanes, after Sklansky: in pairs, then in fours and so on, each
// upper half adds the total of the lower half.
static lir_node *scan_lanes(lir *l, lir_node *x) {
  for (int half = 1; half < x->lanes; half *= 2) {
    lir_node *sources[RUN];
    int lanes[RUN];
    for (int i = 0; i < x->lanes; i++) {
      sources[i] = i & half ? x : lir_float(l, x->type, -0.0);
      lanes[i] = i & half ? (i & -half) - 1 : 0;
    }
    x = lir_binary(l, LIR_ADD, lir_pick(l, sources, lanes, x->lanes), x);
  }
  return x;
}

// These two store `count` results from `first` on, and return the sum of their terms. The first is
// for a row whose elements lie together.
static lir_node *sum_in_lanes(const library_call *call, const affine *at, affine first, int count,
                              compensated total) {
  lir *l = call->lir;
  affine offset = offset_of(call, at, affine_add(l, first, affine_ramp(l, 0, count), 1));
  lir_node *sums = scan_lanes(l, read_operand(call, 0, offset));
  write_result(call, 0, compensated_plus(l, total, sums), offset);
  return lir_lanes(l, sums, count - 1, 1);
}

static lir_node *sum_in_loop(const library_call *call, const affine *at, affine first, int count,
                             compensated *total) {
  lir *l = call->lir;
  lir_node *zero = lir_spread(l, lir_float(l, total->high->type, -0.0), total->high->lanes),
           *sum = zero;
  // Starting from the low part of the compensated total saves an addition for each element, but
  // must wait for the previous run. That pays only if several vectors side by side hide the wait.
  if (zero->lanes * lir_bits(zero->type) / 8 > l->target->vector_bytes) {
    sum = total->low;
    total->low = zero;
  }
  lir_node *i = lir_begin_for(l, index_of(l, 0), index_of(l, count), 1, &sum, 1);
  affine offset = offset_of(call, at, affine_add(l, first, index_below(l, i, count), 1));
  sum = lir_binary(l, LIR_ADD, sum, read_operand(call, 0, offset));
  write_result(call, 0, compensated_plus(l, *total, sum), offset);
  lir_end_for(l, &sum);
  return sum;
}

static void sum_run(const library_call *call, const affine *at, affine first, int count,
                    lir_node **sums) {
  compensated total = {sums[0], sums[1]};
  lir_node *sum = rows_of(call->op).inner == 1 ? sum_in_lanes(call, at, first, count, total)
                                               : sum_in_loop(call, at, first, count, &total);
  total = compensated_add(call->lir, total, sum);
  sums[0] = total.high;
  sums[1] = total.low;
}

static void take_run(const nest *n, const affine *at, lir_node **sums) {
  const library_call *call = n->state;
  sum_run(call, at, affine_scale(call->lir, at[ALONG], RUN, 0), RUN, sums);
}

static void finish_runs(const nest *n, const affine *at, lir_node **sums) {
  const library_call *call = n->state;
  int64_t length = rows_of(call->op).length, rest = length % RUN;
  if (rest) sum_run(call, at, affine_constant(length - rest), (int)rest, sums);
}

int64_t emit_cumulate(const library_call *call) {
  lir *l = call->lir;
  const ir_type *type = call->op->results[0]->type;
  row_layout r = rows_of(call->op);
  hilo_dtype dtype = total_dtype(call->op, 0);
  bool in_runs = is_float_sum(call->op) && r.length > SHORT_REDUCTION;
  nest n = {.lanes = l->target->vector_bytes / (int)max_i64(dtype_of(dtype)->size, 4),
            .most_lanes = r.inner == 1 ? STRIDED_LANES : 0,
            .hot = type->count >= TASK_ELEMENTS,
            .state = (void *)call,
            .body = in_runs ? take_run : take_element,
            .sum_count = in_runs ? 2 : call->op->result_count,
            .idle_sums = in_runs,
            .start = in_runs ? start_runs : start_row,
            .finish = in_runs ? finish_runs : NULL};
  FOR_EACH_OP (op, call->op->regions[0])
    n.weight += opcode_is(op->code, ELEMENTWISE) ? element_cost(op) : 1;
  // Rows that lie apart are worth gathering only to hide the latency of floats.
  nest_add_axis(&n, r.outer)->scalar = r.inner > 1 || in_runs || !dtype_is(dtype, KIND_FLOAT);
  nest_add_axis(&n, in_runs ? r.length / RUN : r.length);
  n.axes[ALONG].reduced = n.axes[ALONG].scalar = true;
  nest_add_axis(&n, r.inner);

  int64_t columns = r.length * r.inner < TASK_ELEMENTS ? r.inner : min_i64(r.inner, TASK_COLUMNS);
  int64_t height = round_up(divide_up(TASK_ELEMENTS, r.length * columns),
                            n.axes[OUTER].scalar ? 1 : STRIDED_LANES);
  int64_t across = divide_up(r.inner, columns);
  work_split t = {.call = call};
  lir_node *task = begin_problems(&t, divide_up(r.outer, height) * across,
                                  (double)(height * r.length * columns));
  axis_narrow(&n.axes[OUTER], lir_with(l, LIR_UDIV, task, across), height);
  axis_narrow(&n.axes[INNER], lir_with(l, LIR_UREM, task, across), columns);
  emit_nest(l, &n);
  end_problems(&t);
  return 0;
}
