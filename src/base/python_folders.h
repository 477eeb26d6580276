// The folders that Python's packages are installed in. Some packages hold libraries that Hilo
// loads.
#ifndef HILO_BASE_PYTHON_FOLDERS_H
#define HILO_BASE_PYTHON_FOLDERS_H

#include "base/attempt.h"

typedef LIST(const char *) paths;

// Who knows of such folders, in the order to ask them.
typedef enum python_source {
  PYTHON_OF_HILO,  // the folder that pip installed Hilo itself in, if it did
  PYTHON_OF_VIRTUAL_ENV,
  PYTHON_ON_PATH,  // this one runs `python3`
  PYTHON_SOURCES,
} python_source;

// The current folder is left out, since code is never taken from there unasked.
paths python_folders(arena *a, python_source source);

// Appends the files that match the glob `pattern` under `folder`, whose own name is taken
// literally.
void add_matching_paths(arena *a, paths *found, const char *folder, const char *pattern);

// NULL if the variable is unset or empty, or if the process is privileged.
const char *trusted_setting(const char *variable);

#endif
