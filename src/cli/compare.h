// Compares a result with the value that a check expects.
#ifndef HILO_CLI_COMPARE_H
#define HILO_CLI_COMPARE_H

#include "base/arena.h"
#include "hilo/module.h"

// Says how the check fails, or returns NULL if it holds.
const char *find_mismatch(arena *a, const hilo_check *check, const hilo_tensor *actual,
                          const hilo_tensor *expected);

#endif
