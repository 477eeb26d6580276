// The first few elements of a sort, as top-k wants them, by insertion. The results so far are kept
// sorted while a row is read. Most elements are rejected by one comparison with the last of them.
#include "compile/library/library.h"
#include "compile/library/work_split.h"
#include "compile/lir/indices.h"

static void store_all(const library_call *call, lir_node *const *elements, affine offset) {
  for (int i = 0; i < call->op->result_count; i++) {
    store_elements(call->lir, call->op->results[i]->type->dtype, elements[i], call->results[i],
                   offset, NULL);
  }
}

// The offset of element `index` in a row of `length`.
static affine offset_in(lir *l, affine row, lir_node *index, int64_t length) {
  return affine_add(l, index_below(l, index, length), row, length);
}

int64_t emit_sort_prefix(const library_call *call) {
  lir *l = call->lir;
  const ir_op *op = call->op;
  row_layout r = rows_of(op);
  int64_t kept = op->results[0]->type->count / r.outer;
  work_split t = {.call = call};
  affine row = index_below(l, begin_problems(&t, r.outer, (double)r.length), r.outer);
  lir_node *j = begin_count(l, index_of(l, r.length));
  lir_node **item =
      load_each(l, op->operands, call->operands, op->result_count, offset_in(l, row, j, r.length));

  // An element that is inserted pushes the last result out, to place `kept`. That index is clamped,
  // so the result is just stored over itself.
  lir_node *at = at_most(l, j, kept);
  lir_begin_loop(l, &at, 1);
  lir_node *before = lir_with(l, LIR_MAX, shifted(l, at, -1), 0);
  lir_node **rival =
      load_each(l, op->results, call->results, op->result_count, offset_in(l, row, before, kept));
  lir_node *precedes = apply_comparator(l, op->regions[0], item, rival, call->captures);
  lir_while(l, lir_binary(l, LIR_AND, lir_with(l, LIR_NE, at, 0), precedes), &at);
  store_all(call, rival, offset_in(l, row, at_most(l, at, kept - 1), kept));
  at = before;
  lir_end_loop(l, &at);

  lir_begin_if(l, lir_with(l, LIR_LT, at, kept));
  store_all(call, item, offset_in(l, row, at, kept));
  lir_end_if(l, NULL, 0);
  lir_end_for(l, NULL);
  end_problems(&t);
  return 0;
}
