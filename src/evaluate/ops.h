// The meaning of each op. These fill a step's results, which arrive as zeros, and never write to
// its operands; but a result of scatter or dynamic_update_slice arrives as the operand to update.
#ifndef HILO_EVALUATE_OPS_H
#define HILO_EVALUATE_OPS_H

#include "evaluate/elements.h"
#include "evaluate/routine.h"

void evaluate_elementwise(const op_step *s);
void evaluate_bitcast_convert(const op_step *s);

void evaluate_iota(const op_step *s);
void evaluate_broadcast_in_dim(const op_step *s);
void evaluate_reverse(const op_step *s);
void evaluate_slice(const op_step *s);
void evaluate_pad(const op_step *s);
void evaluate_concatenate(const op_step *s);
void evaluate_dynamic_slice(const op_step *s);
void evaluate_dynamic_update_slice(const op_step *s);
void evaluate_gather(const op_step *s);
void evaluate_scatter(const op_step *s);

void evaluate_map(const op_step *s);
void evaluate_reduce(const op_step *s);
void evaluate_reduce_window(const op_step *s);
void evaluate_select_and_scatter(const op_step *s);
void evaluate_sort(const op_step *s);
void evaluate_top_k(const op_step *s);

void evaluate_dot(const op_step *s);  // and dot_general
void evaluate_convolution(const op_step *s);
void evaluate_fft(const op_step *s);
void evaluate_cholesky(const op_step *s);
void evaluate_triangular_solve(const op_step *s);

// Negative, zero or positive as x[i] is below, the same as or above y[j] in the total order.
int compare_in_total_order(const hilo_tensor *x, int64_t i, const hilo_tensor *y, int64_t j);

// Regions on scalars: give each argument an element, then run. The results last until the next
// argument is given.
void region_give(routine *region, int argument, const hilo_tensor *from, int64_t at);
hilo_tensor *const *region_run(routine *region);

// totals[k][total_at] = region(totals[...][total_at], inputs[...][input_at])[k], for each k.
void region_accumulate(routine *region, hilo_tensor *const *totals, int64_t total_at,
                       hilo_tensor *const *inputs, int64_t input_at);

#endif
