// Copying IR through a builder, which is how every pass works. A module never changes: a pass
// copies it, and the builder's `rewrite` function may put other ops in the place of each one that
// is copied. It sees an op's operands and regions before the op itself.
#ifndef HILO_REWRITE_REWRITE_H
#define HILO_REWRITE_REWRITE_H

#include "ir/append/builder.h"

// Appends the ops of `block` to the current block, with `arguments` for its own, and returns what
// stands for its results. Values from outside `block` stay as they are. Locations are kept.
ir_value **inline_block(ir_builder *b, const ir_block *block, ir_value *const *arguments);

// A copy of `block`, as a region for an op of the current block.
ir_block *copy_region(ir_builder *b, const ir_block *block);

// The op again, on other operands of the same types.
ir_value *emit_again(ir_builder *b, const ir_op *op, ir_value *const *operands);

// Opens a function in `module` with the name, arguments and attributes of `function`.
ir_builder begin_function_like(hilo_module *module, const ir_function *function);

// Adds a copy of `function` to `module`, made through `rewrite`, which finds `state` in its
// builder.
ir_function *rewrite_function(hilo_module *module, const ir_function *function, ir_rewrite *rewrite,
                              void *state);

// A module derived from `module` and held by `owner`, with every function rewritten.
hilo_module *rewrite_module(arena *owner, const hilo_module *module, ir_rewrite *rewrite,
                            void *state);

// The steps of those, for a pass that walks the ops itself. A copier knows the counterpart of each
// original value: what stands for it in the copy. One that was given none stands for itself.
typedef struct copier {
  ir_builder *builder;
  arena *scratch;
  table counterparts;
} copier;

void set_counterpart(copier *c, const ir_value *original, ir_value *copy);
void bind_arguments(copier *c, const ir_block *block, ir_value *const *copies);
void bind_results(copier *c, const ir_op *op, ir_value *const *copies);
ir_value *counterpart(const copier *c, const ir_value *original);
ir_value **counterparts(const copier *c, ir_value *const *originals, int count);
// These append a copy of `op`, or `draft` with copies of its regions, and bind its results.
void append_copy(copier *c, const ir_op *op);
void append_with_regions(copier *c, const ir_op *op, ir_draft draft);
// What inline_block() does.
ir_value **append_copies(copier *c, const ir_block *block, ir_value *const *arguments);

#endif
