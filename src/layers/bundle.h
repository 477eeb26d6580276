// Bundles, for work that may fail().
#ifndef HILO_LAYERS_BUNDLE_H
#define HILO_LAYERS_BUNDLE_H

#include "base/arena.h"
#include "hilo/bundle.h"

// As hilo_bundle_get(), but the tensor may be mapped from a file.
hilo_tensor *bundle_find(const hilo_bundle *bundle, const char *name);

// Fails unless the array that the bundle holds as `name`, if any, has this shape.
void bundle_check_shape(const hilo_bundle *bundle, const char *name, hilo_shape shape);

#endif
