// Liveness and storage for the evaluator. A routine is a block prepared to run: a list of steps,
// one for each op, with the variables that die after each step.
//
// No function is recursive, so each variable has one place, a `hilo_tensor *`, for the whole run. A
// place is NULL or holds a reference, which the routine's arena releases however the run ends. A
// tuple is the variables of its tensors, in order, and a token has none. So ops that only rename
// values, as tuples and barriers do, need no step.
#ifndef HILO_EVALUATE_ROUTINE_H
#define HILO_EVALUATE_ROUTINE_H

#include "evaluate/evaluate.h"

typedef struct routine routine;

typedef struct variable {
  const ir_type *type;
  hilo_tensor **place;
  routine *home;               // where it is defined
  int last_step;               // the last step of `home` that needs it
  struct variable *next_dead;  // among those with that last step
} variable;

typedef struct op_step {
  const ir_op *op;  // NULL for the block's return
  int operand_count, result_count;
  variable **sources, **targets;
  hilo_tensor **operands;  // places, filled from the sources while the step runs
  hilo_tensor **results;   // the targets' places
  routine **regions;       // of a call, the callee
  variable *dead;          // needed no more, once `operands` is filled
  arena *scratch;          // cleared after the step
} op_step;

struct routine {
  const evaluate_host *host;
  int argument_count;
  variable **parameters;
  hilo_tensor **arguments;  // the parameters' places
  LIST(op_step) steps;      // the last is the return
  ir_opcode combiner;       // see combiner_of()
  arena *scratch;
};

routine *routine_of_function(arena *a, const hilo_module *module, const ir_function *function,
                             const evaluate_host *host);

// A routine from the op's operands to its results.
routine *routine_of_op(arena *a, const ir_op *op, const evaluate_host *host);

#endif
