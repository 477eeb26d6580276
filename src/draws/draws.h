// What Hilo itself may do with draws, beyond hilo/draws.h.
#ifndef HILO_DRAWS_DRAWS_H
#define HILO_DRAWS_DRAWS_H

#include "hilo/draws.h"

// Copies the message as one line, unless the draws have it already. It may fail().
void draws_add_warning(hilo_draws *draws, const char *message);

// Whether the name ends in "__".
bool is_statistic(const char *name);

#endif
