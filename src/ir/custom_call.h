// The attributes of `stablehlo.custom_call` that several passes read or write.
#ifndef HILO_IR_CUSTOM_CALL_H
#define HILO_IR_CUSTOM_CALL_H

#include "ir/ir.h"

// "" if the op names none.
const char *call_target(const ir_op *op);

// Fails, saying that the custom call needs `what`, unless `holds`.
void require_of_call(const ir_op *call, bool holds, const char *what);

// `resolve` removes a call's tokens and transposes its arrays to row-major. It records both in
// attributes, for callees that expect the op as it was written. Each array names the attribute for
// the operands, then the one for the results. A token note lists the tokens' positions; a
// transposition note has a permutation for each array.
extern const char *const kTokenNotes[2], *const kTranspositionNotes[2];

enum { NO_MATRICES = -1 };

// An attribute `name` that lists a layout for each type. A type of rank `batch_rank` + 2 is a batch
// of column-major matrices; any other is row-major.
ir_attr call_layouts(arena *a, const char *name, const ir_type *const *types, int count,
                     int batch_rank);

#endif
