// How PTX carries the host code of its kernels, from grid_compile.c to grid.c.
#ifndef HILO_TESTS_SUPPORT_GRID_FORMAT_H
#define HILO_TESTS_SUPPORT_GRID_FORMAT_H

#include <stdint.h>

#define GRID_KERNEL_MARK \
  "\n// grid kernel: "  // its name, its parameter's bytes, whether threads meet
#define GRID_OBJECT_MARK "\n// grid object: "  // two of the letters a to p for each byte

// Why a thread waits. grid_compile.c writes these as numbers.
typedef enum grid_wait {
  AT_BARRIER,       // for the block; says if any thread's value is not 0
  AT_WARP_BARRIER,  // this and the next two wait for the lanes in the mask
  AT_SHUFFLE,       // gives the value of `lane`
  AT_VOTE,          // gives the mask of the lanes whose value is not 0
  AT_END,
  NOT_WAITING,
} grid_wait;

typedef struct grid_thread {
  int32_t (*meet)(struct grid_thread *self, grid_wait reason, uint32_t mask, int32_t value,
                  int32_t lane);
  int32_t thread, block, blocks;
  int32_t misaligned;  // not 0 once an address was less aligned than its access says
  // NULL unless the block is observed. The arguments are those of a grid_event.
  void (*report)(struct grid_thread *self, int32_t line, int32_t depth, uintptr_t address,
                 int32_t bytes, int32_t element_bytes);
} grid_thread;

typedef void grid_function(const void *parameters, grid_thread *self, void *shared);

#endif
