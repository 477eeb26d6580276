// Reading MLIR bytecode: StableHLO's portable artifacts, and what MLIR writes of any module.
//
// It is decoded into generic text, so that one parser knows and checks the ops. The data of
// constants stays as it is, beside the text.
#ifndef HILO_FORMATS_PROGRAMS_BYTECODE_BYTECODE_H
#define HILO_FORMATS_PROGRAMS_BYTECODE_BYTECODE_H

#include "formats/programs/text/parse.h"

// The newest version of StableHLO of which Hilo knows every op, type and attribute, as the
// initializer of an array. An artifact of a later one is read too, unless it uses something new.
#define NEWEST_STABLEHLO {1, 27, 4}

bool is_bytecode(span bytes);

// A module that `scratch` holds, and that keeps nothing of `bytes`. In a portable artifact,
// `prefix`, which needs no quoting, is put before the name of each function.
hilo_module *read_bytecode(arena *scratch, const char *name, span bytes, const char *prefix);

// These handle the output of jax.export's serialize(). Its VJP becomes a custom rule of @main.
bool is_jax_export(span bytes);
hilo_module *read_jax_export(arena *scratch, const char *name, span bytes);

#endif
