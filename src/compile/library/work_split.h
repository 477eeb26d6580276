// How a library op's work goes to threads. An op is a number of independent problems, such as rows
// or matrices, and each problem is a sequence of phases. Either each thread takes whole problems,
// or the problems go one by one and all threads share each phase. The same emitter serves both.
#ifndef HILO_COMPILE_LIBRARY_WORK_SPLIT_H
#define HILO_COMPILE_LIBRARY_WORK_SPLIT_H

#include "compile/library/library.h"

typedef struct work_split {
  const library_call *call;
  bool shares_phases;
  lir_node *memory;  // of the current problem: the op's temporary if phases are shared, or scratch
  bool phase_loops;  // whether a task of the current phase may have several trips
} work_split;

// Returns the problem's number. `cycles` is roughly what one problem takes.
lir_node *begin_problems(work_split *t, int64_t count, double cycles);
void end_problems(const work_split *t);

// A loop from `begin` up to `end`, which may be empty, whose trips are independent.
lir_node *begin_phase(work_split *t, lir_node *begin, lir_node *end);
void end_phase(const work_split *t);

// A phase that one thread does alone.
void begin_solo(const work_split *t);
void end_solo(const work_split *t);

// Between shared phases, ends the run if it was cancelled.
void poll_cancellation(const work_split *t);

#endif
