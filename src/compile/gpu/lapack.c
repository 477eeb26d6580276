// The host function's part in hilo.lapack and hilo.has_routine, which the context carries out.
#include <stddef.h>
#include <string.h>

#include "compile/gpu/compiler.h"
#include "transform/linalg/fortran.h"

// How much memory NVIDIA's routines want is known only at run time. This is more than they have
// been seen to ask for, with room to take many problems of a batch at once.
static int64_t work_bytes_for(const fortran_call *call) {
  enum { FIXED = 8 << 20, COPIES = 6, MOST_FOR_BATCH = 256 << 20 };
  int64_t largest = 0;
  for (int i = 0; i < call->argument_count; i++) {
    const fortran_argument *a = &call->arguments[i];
    if (a->place == FORTRAN_RESULT || a->operand != NO_OPERAND)
      largest = max_i64(largest, a->bytes);
  }
  return FIXED + max_i64(COPIES * largest, min_i64(COPIES * largest * call->batch, MOST_FOR_BATCH));
}

void emit_gpu_lapack(thread_group *host, const ir_op *op) {
  emitter *e = &host->e;
  fortran_call call = fortran_call_of(op);
  int64_t work_bytes = work_bytes_for(&call);
  lir_node *arguments[] = {lir_data(e->lir, &call, sizeof call),
                           address_array(e, op->operands, op->operand_count),
                           address_array(e, op->results, op->result_count),
                           take_temporary(host, work_bytes), index_of(e->lir, work_bytes)};
  call_context(e, offsetof(gpu_context, lapack), arguments, COUNT_OF(arguments));
}

lir_node *ask_for_routine(emitter *e, const ir_op *op) {
  lir *l = e->lir;
  const char *symbol = attrs_string(op->attrs, "routine", "");
  lir_node *arguments[] = {lir_data(l, symbol, (int64_t)strlen(symbol) + 1),
                           lir_local(l, sizeof(int32_t))};
  call_context(e, offsetof(gpu_context, has_routine), arguments, COUNT_OF(arguments));
  return lir_load(l, LIR_I32, 1, arguments[1], index_of(l, 0), NULL);
}
