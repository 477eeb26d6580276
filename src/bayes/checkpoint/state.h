// A chain's state as a record. Each function may fail().
#ifndef HILO_BAYES_CHECKPOINT_STATE_H
#define HILO_BAYES_CHECKPOINT_STATE_H

#include "bayes/checkpoint/stored.h"
#include "bayes/sampler/chain.h"

// It refers to the chain's own arrays, so it holds until the chain next changes.
record state_record(arena *owner, chain *c);

// The size in bytes of the largest state record that a chain of this run can have.
int64_t largest_state(arena *parent, const sampler_run *r);

// Each brings a chain that has not begun to where it was stored, all but its draws.

// For the program that stored it, which then goes on as if it had never stopped. Returns false if
// the record lacks something that this takes.
bool restore_state(arena *scratch, chain *c, const stored_chain *stored);

// For any program. The chain goes on from its position, and returns true if it does so with its
// step size and metric. Otherwise it does its warm-up again from there.
bool carry_state_over(arena *scratch, chain *c, const stored_chain *stored);

#endif
