// The instructions for those nodes of the loop IR that neither branch nor call a routine.
#ifndef HILO_COMPILE_LLVM_INSTRUCTIONS_H
#define HILO_COMPILE_LLVM_INSTRUCTIONS_H

#include "compile/llvm/split.h"
#include "compile/llvm/writer.h"

// The node's LLVM type, whose vector may have extra lanes. Those hold undefined values.
static inline llvm_type type_of_node(const lir_node *node) {
  return (llvm_type){node->type, padded_lanes(node->lanes)};
}

llvm_value write_instruction(llvm_writer *w, const lir_node *node, const llvm_value *operands);

// Zeroes the registers that hold only padding, which LLVM would otherwise compute for a value that
// it cannot follow out of its block.
llvm_value drop_spare_registers(llvm_writer *w, llvm_value x, int lanes);

#endif
