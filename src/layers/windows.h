// Reading a user's hilo_window.
#ifndef HILO_LAYERS_WINDOWS_H
#define HILO_LAYERS_WINDOWS_H

#include "builder/request.h"

// One of its lists, with an entry for each spatial axis of the image `x`. `least` is the default.
dims window_list(hilo_builder *b, hilo_value x, hilo_dims list, int64_t least);

#endif
