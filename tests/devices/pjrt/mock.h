// What a test can set and see of the mock plugin, which exports one of these as `mock_state`.
#ifndef HILO_TESTS_DEVICES_PJRT_MOCK_H
#define HILO_TESTS_DEVICES_PJRT_MOCK_H

#include "formats/abi/pjrt.h"

typedef struct mock {
  PJRT_Api *api;
  const char *platform;
  int initializations, compilations;
  int handles;         // that have been given out and not destroyed
  char option[32];     // the name of the last client's option, or ""
  char program[4096];  // the start of the last one that was compiled
  int buffers;         // that exist
  int most_buffers;    // past which it is out of memory; 0 is no limit
  bool consumes;       // whether a run takes a donated argument before all else
  int countdown;       // each call that can fail lowers it, and fails if that makes it zero
} mock;

#endif
