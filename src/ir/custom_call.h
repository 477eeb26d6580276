// The attributes of `stablehlo.custom_call` that several passes read or write.
#ifndef HILO_IR_CUSTOM_CALL_H
#define HILO_IR_CUSTOM_CALL_H

#include "ir/ir.h"

// "" if the op names none.
const char *call_target(const ir_op *op);

// Fails, saying that the custom call needs `what`, unless `holds`.
void require_of_call(const ir_op *call, bool holds, const char *what);

// What `resolve` notes on a call as it leaves only row-major arrays, for callees that see the op as
// it was written. Each pair names the attribute of the operands, and that of the results.
// - Where tokens stood: a list of positions.
// - How the arrays were transposed: a list with a permutation for each.
extern const char *const kTokenNotes[2], *const kTranspositionNotes[2];

enum { NO_MATRICES = -1 };

// The list `name` with a layout for each type. They are row-major, but for matrices behind exactly
// `batch_rank` axes, which are column-major.
ir_attr call_layouts(arena *a, const char *name, const ir_type *const *types, int count,
                     int batch_rank);

#endif
