// From a module to machine code. compile/target/abi.h says how to call the result.
#ifndef HILO_COMPILE_COMPILE_H
#define HILO_COMPILE_COMPILE_H

#include "compile/target/code.h"

// All that the result points to is held by `owner`.
compiled_code compile_native(arena *owner, const compile_request *request);

#endif
