// Calls of LAPACK's routines, which the code imports. The threads share a batch of problems.
#include "base/integers.h"
#include "base/text.h"
#include "compile/library/library.h"
#include "compile/lir/indices.h"
#include "transform/linalg/fortran.h"

// Work up to this size is in each thread's scratch. Larger work exists once, for one thread.
enum { LARGEST_SCRATCH = 16 << 20, TASK_BYTES = 4096 };

static bool is_shared_out(const fortran_call *f) {
  return f->batch > 1 && f->work_bytes <= LARGEST_SCRATCH;
}

int64_t lapack_temporary_bytes(const ir_op *op) {
  fortran_call f = fortran_call_of(op);
  return is_shared_out(&f) ? 0 : f.work_bytes;
}

static void solve_problem(const library_call *call, const fortran_call *f, lir_node *problem,
                          lir_node *work) {
  lir *l = call->lir;
  int count = (int)f->argument_count;
  lir_node *words[MOST_FORTRAN_ARGUMENTS + FORTRAN_LETTERS];
  for (int i = 0; i < count; i++) {
    const fortran_argument *a = &f->arguments[i];
    lir_node *start = scaled(l, problem, a->bytes);
    if (a->place == FORTRAN_VALUE) {
      words[i] = lir_data(l, &a->number, sizeof a->number);
    } else if (a->place == FORTRAN_RESULT) {
      words[i] = lir_offset(l, call->results[a->number], start, 1);
    } else {
      words[i] = lir_offset(l, work, index_of(l, a->offset), 1);
    }
    if (a->operand == NO_OPERAND) continue;
    lir_node *source = lir_offset(l, call->operands[a->operand], start, 1);
    lir_call(l, LIR_PTR, "memcpy", (lir_node *[]){words[i], source, index_of(l, a->bytes)}, 3);
  }
  for (int i = 0; i < FORTRAN_LETTERS; i++) words[count++] = index_of(l, 1);
  lir_call(l, LIR_VOID, arena_printf(l->arena, "%s", f->symbol), words, count);
}

int64_t emit_lapack(const library_call *call) {
  lir *l = call->lir;
  fortran_call f = fortran_call_of(call->op);
  bool shared_out = is_shared_out(&f);
  int64_t matrix_bytes = type_bytes(call->op->operands[0]->type) / f.batch;
  int64_t each = shared_out ? divide_up(TASK_BYTES, matrix_bytes) : f.batch;
  lir_node *scratch = NULL;
  lir_node *task = lir_begin_parallel(l, call->context, divide_up(f.batch, each), &scratch);
  lir_node *first = scaled(l, task, each);
  lir_node *problem =
      lir_begin_for(l, first, at_most(l, shifted(l, first, each), f.batch), 1, NULL, 0);
  solve_problem(call, &f, problem, shared_out ? scratch : call->temporary);
  lir_end_for(l, NULL);
  lir_end_parallel(l);
  return shared_out ? f.work_bytes : 0;
}
