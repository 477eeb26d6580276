// Building IR. Parsers, passes and the public builder all add ops through ir_append().
#ifndef HILO_IR_APPEND_BUILDER_H
#define HILO_IR_APPEND_BUILDER_H

#include "ir/ir.h"

typedef struct ir_builder ir_builder;

// Sees each op once it is checked and has its results, before it joins the block. It returns false
// to keep the op; or fills `out_results` with values of the same types, and returns true. Whatever
// it builds with `b` comes through the rewrite too, so it must always move towards simpler ops.
typedef bool ir_rewrite(ir_builder *b, const ir_op *op, ir_value **out_results);

struct ir_builder {
  hilo_module *module;
  arena *arena;  // the module's
  ir_function *function;
  ir_block *block;              // where ops go
  const ir_location *location;  // given to each new op and argument
  ir_rewrite *rewrite;          // or NULL
  const ir_op *original;        // while a block is copied: the op being copied
  void *state;                  // the rewrite's own
};

// The description of an op to append. Its arrays are copied; what the attributes point to must
// outlive the module.
typedef struct ir_draft {
  ir_opcode code;
  const char *name;  // of an OP_UNKNOWN
  int operand_count, region_count, result_count;
  ir_value *const *operands;
  ir_block *const *regions;
  ir_attrs attrs;
  // `result_count` types, which the op's rule checks; or NULL, if it can infer them.
  const ir_type *const *result_types;
} ir_draft;

// Checks the op against its rule, appends it or its rewrite, and returns the results.
// An ill-typed op is a fail() that names it, at the builder's location.
ir_value **ir_append(ir_builder *b, const ir_draft *draft);

// Adds a function to the module and opens its body. Finish it with ir_end_block().
ir_builder ir_begin_function(hilo_module *module, const char *name, bool is_public,
                             const ir_type *const *argument_types, int argument_count);

// Opens a region inside the current block; ir_end_block() returns to that block.
ir_block *ir_begin_block(ir_builder *b, const ir_type *const *argument_types, int argument_count);
ir_block *ir_end_block(ir_builder *b, ir_value *const *results, int result_count);

// A builder for the same block, whose ops do not come through the rewrite.
static inline ir_builder without_rewrite(const ir_builder *b) {
  ir_builder plain = *b;
  plain.rewrite = NULL;
  return plain;
}

// A draft of the same op, to change and append.
ir_draft ir_draft_of(arena *a, const ir_op *op);

#endif
