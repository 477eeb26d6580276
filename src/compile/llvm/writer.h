// Writing LLVM's text: the instructions of one function, and the globals that they name.
#ifndef HILO_COMPILE_LLVM_WRITER_H
#define HILO_COMPILE_LLVM_WRITER_H

#include "base/text.h"
#include "compile/lir/lir.h"

typedef struct llvm_type {
  lir_type element;
  int lanes;  // 1 for a scalar
} llvm_type;

typedef struct llvm_value {
  llvm_type type;
  const char *name;  // or a constant's spelling; NULL for a mask that is absent
} llvm_value;

typedef struct module_writer {
  arena *arena;
  const target *target;
  text globals;              // data, declarations and finished functions
  table symbols;             // the names that are declared or defined
  table shared;              // from the text of data or of a function to its name
  LIST(const char *) names;  // local ones, by number
} module_writer;

typedef struct llvm_writer {
  module_writer *module;
  text allocas;  // for the first block
  text *out;     // where instructions go
  int names;
  const char *block;     // the current one's label
  int64_t shared_bytes;  // the most that a LIR_SHARED has asked for
  const char *spare;     // memory for lanes that are masked off, once needed
} llvm_writer;

// In these formats %t is an llvm_type, %n is an llvm_value's name, %v is its type and name, %s is a
// string and %d is an int64_t.
void write_format(text *out, const char *format, ...);
void write_effect(llvm_writer *w, const char *format, ...);
llvm_value write_value(llvm_writer *w, llvm_type type, const char *format, ...);

// Names are numbered in each function, so that equal code has equal text.
const char *new_name(llvm_writer *w);
void begin_block(llvm_writer *w, const char *label);

llvm_value write_alloca(llvm_writer *w, int64_t bytes, int alignment);

// `callee` is a global or a local name, with its sigil.
llvm_value write_call(llvm_writer *w, llvm_type result, const char *callee,
                      const llvm_value *arguments, int count);

// Calls a libc function or an intrinsic, and declares it if that is the first call.
llvm_value write_import(llvm_writer *w, llvm_type result, const char *symbol,
                        const llvm_value *arguments, int count);

// The name of a private global, such as "@data.3". It is "BEFORE NAME DEFINITION" that is written,
// and only the first time that this definition is given.
const char *share_global(module_writer *m, const char *before, const char *kind,
                         const text *definition);

// The address of read-only bytes.
llvm_value data_value(module_writer *m, const void *data, int64_t bytes);

// `count` values are given, as in LIR_CONSTANT, and the last fills the remaining lanes.
llvm_value constant_value(module_writer *m, llvm_type type, const int64_t *values, int count);
llvm_value integer_value(module_writer *m, lir_type type, int64_t value);

static inline llvm_type scalar_of(lir_type element) { return (llvm_type){element, 1}; }

// A type as it is spelled in the names of intrinsics, such as "v8f32".
const char *type_suffix(arena *a, llvm_type type);

#endif
