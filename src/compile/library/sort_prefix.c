// The first few elements of a sort, as top-k wants them, by insertion. The results so far are kept
// sorted while a row is read. Most elements are rejected by one comparison with the last of them.
#include "compile/library/library.h"
#include "compile/library/work_split.h"
#include "compile/vector/access.h"

static lir_node **load_all(const library_call *call, lir_node *const *arrays, affine offset) {
  lir_node **elements = NEW_ARRAY(call->lir->arena, lir_node *, call->op->result_count);
  for (int i = 0; i < call->op->result_count; i++) {
    elements[i] =
        load_elements(call->lir, call->op->results[i]->type->dtype, arrays[i], offset, NULL);
  }
  return elements;
}

static void store_all(const library_call *call, lir_node *const *elements, affine offset) {
  for (int i = 0; i < call->op->result_count; i++) {
    store_elements(call->lir, call->op->results[i]->type->dtype, elements[i], call->results[i],
                   offset, NULL);
  }
}

static lir_node *precedes(const library_call *call, lir_node *const *x, lir_node *const *y) {
  lir_node **arguments = NEW_ARRAY(call->lir->arena, lir_node *, 2 * call->op->result_count),
           **next = arguments;
  for (int i = 0; i < call->op->result_count; i++) {
    *next++ = x[i];
    *next++ = y[i];
  }
  return apply_region(call->lir, call->op->regions[0], arguments, call->captures)[0];
}

int64_t emit_sort_prefix(const library_call *call) {
  lir *l = call->lir;
  row_layout r = rows_of(call->op);
  int64_t kept = call->op->results[0]->type->count / r.outer;
  work_split t = {.call = call};
  affine row = affine_node(l, begin_problems(&t, r.outer, (double)r.length), 0, r.outer - 1);
  lir_node *j = lir_begin_for(l, lir_int(l, LIR_I64, 0), lir_int(l, LIR_I64, r.length), 1, NULL, 0);
  lir_node **item = load_all(call, call->operands,
                             affine_add(l, affine_node(l, j, 0, r.length - 1), row, r.length));

  // An element that is inserted pushes the last result out, to place `kept`. That index is clamped,
  // so the result is just stored over itself.
  lir_node *at = lir_with(l, LIR_MIN, j, kept);
  lir_begin_loop(l, &at, 1);
  lir_node *before = lir_with(l, LIR_MAX, lir_with(l, LIR_SUB, at, 1), 0);
  lir_node **rival =
      load_all(call, call->results, affine_add(l, affine_node(l, before, 0, kept - 1), row, kept));
  lir_while(l, lir_binary(l, LIR_AND, lir_with(l, LIR_NE, at, 0), precedes(call, item, rival)),
            &at);
  store_all(
      call, rival,
      affine_add(l, affine_node(l, lir_with(l, LIR_MIN, at, kept - 1), 0, kept - 1), row, kept));
  at = before;
  lir_end_loop(l, &at);

  lir_begin_if(l, lir_with(l, LIR_LT, at, kept));
  store_all(call, item, affine_add(l, affine_node(l, at, 0, kept - 1), row, kept));
  lir_end_if(l, NULL, 0);
  lir_end_for(l, NULL);
  end_problems(&t);
  return 0;
}
