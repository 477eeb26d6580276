#include "devices/host/memory.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "compile/target/abi.h"

enum { PAGE = 4096, HUGE_PAGE = 2 << 20, LARGE = 16 * PAGE };

uint64_t host_capacity(void) {
  return (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE);
}

// Arrays at one offset in their pages compete for the same cache sets, and a load from one waits
// behind a store to another. So each large array starts nine cache lines further on than the last.
static size_t stagger(const hilo_device *device) {
  return device->memory.blocks.statistics.allocations * 9 * NATIVE_ALIGNMENT % PAGE;
}

void *host_allocate(hilo_device *device, size_t size) {
  size_t offset = size < LARGE ? 0 : stagger(device);
  size_t alignment = size < LARGE ? NATIVE_ALIGNMENT : size < HUGE_PAGE ? PAGE : HUGE_PAGE;
  void *start = NULL;
  if (posix_memalign(&start, alignment, offset + size)) return NULL;
  // Advise only whole huge pages, so that no more becomes resident than was asked for.
  if (size >= HUGE_PAGE) madvise(start, size / HUGE_PAGE * HUGE_PAGE, MADV_HUGEPAGE);
  return (char *)start + offset;
}

void host_free(hilo_device *device, void *memory, size_t size) {
  (void)device;
  free((char *)memory - (size < LARGE ? 0 : (uintptr_t)memory % PAGE));
}
