// Making kernels report their events to the simulated grid: see grid.h.
#ifndef HILO_TESTS_SUPPORT_GRID_PROBES_H
#define HILO_TESTS_SUPPORT_GRID_PROBES_H

#include "base/arena.h"

// Takes the kernels' LLVM IR, which it spoils, and returns it with a call of @grid.probe at the top
// of each loop and before each access that may reach global or local memory.
char *insert_probes(arena *a, char *module);

#endif
