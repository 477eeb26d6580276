// The host function's part in hilo.lapack and hilo.has_routine, which the context carries out.
#include <fnmatch.h>
#include <stddef.h>
#include <string.h>

#include "compile/gpu/compiler.h"
#include "transform/linalg/fortran.h"

// How much memory NVIDIA's routines want is known only at run time. This is somewhat more than
// those of CUDA 13 ask for.
static int64_t work_bytes_for(const fortran_call *call, const ir_type *matrices) {
  enum { KIB = 1 << 10, MIB = 1 << 20, MOST_FOR_BATCH = 256 * MIB };
  static const struct {
    const char *symbols;
    int64_t fixed, copies;        // of a matrix
    int64_t if_small, if_larger;  // for each matrix of a batch, beside its copies
  } kNeeds[] = {
      {"?potrf_", MIB, 0, 8, 8},      {"?trsm_", KIB, 0, 16, 16},
      {"?getrf_", MIB, 1, 0, 0},      {"?geqrf_", 16 * MIB, 1, 0, 0},
      {"???gqr_", 16 * MIB, 1, 0, 0}, {"???evd_", 16 * MIB, 6, 16 * KIB, MIB},
      {"?gesvd*", 16 * MIB, 6, 0, 0},
  };
  int64_t side = max_i64(matrices->dims[matrices->rank - 1], matrices->dims[matrices->rank - 2]);
  for (int i = 0; i < COUNT_OF(kNeeds); i++) {
    if (fnmatch(kNeeds[i].symbols, call->symbol, 0)) continue;
    int64_t each = kNeeds[i].copies * (type_bytes(matrices) / call->batch) +
                   (side <= LONGEST_BATCHED_JACOBI_SIDE ? kNeeds[i].if_small : kNeeds[i].if_larger);
    return kNeeds[i].fixed + each * max_i64(min_i64(call->batch, MOST_FOR_BATCH / each), 1);
  }
  return 0;
}

void emit_gpu_lapack(thread_group *host, const ir_op *op) {
  emitter *e = &host->e;
  fortran_call call = fortran_call_of(op);
  int64_t work_bytes = work_bytes_for(&call, op->operands[0]->type);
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
