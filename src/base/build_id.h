// The ID that tells one build of Hilo from another.
#ifndef HILO_BASE_BUILD_ID_H
#define HILO_BASE_BUILD_ID_H

#include <stddef.h>

typedef struct build_id {
  const char *data;
  size_t size;
} build_id;

// The hash that the linker gave the file that holds this code. Its size is 0 if there is none.
build_id own_build_id(void);

#endif
