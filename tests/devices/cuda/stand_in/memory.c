// The stand-in's memory and copies. A GPU's addresses are the host's.
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "devices/cuda/stand_in/stand_in.h"

enum { ALIGNMENT = 256, GARBAGE = 0xFF, REMEMBERED = 32, MOST_PINNED_GARBAGE = 4096 };

// The blocks that were freed last keep their addresses, so that a use of one is known for that.
static block *freed[REMEMBERED];
static size_t free_count;

block *block_at(const void *address) {
  block *b = (block *)objects[A_BLOCK];
  while (b && (uintptr_t)address - (uintptr_t)b->start >= b->size) b = (block *)b->object.next;
  return b;
}

block *live_block(const void *address, size_t size, bool is_pinned) {
  block *b = block_at(address);
  if (!b || b->object.context != current_context() || b->is_pinned != is_pinned) return NULL;
  return size <= (size_t)(b->start + b->size - (const char *)address) ? b : NULL;
}

static block *new_block(size_t size, bool is_pinned) {
  block *b = new_object(A_BLOCK, sizeof *b);
  void *start = NULL;
  if (posix_memalign(&start, ALIGNMENT, size)) abort();
  b->start =
      memset(start, GARBAGE, is_pinned && size > MOST_PINNED_GARBAGE ? MOST_PINNED_GARBAGE : size);
  b->size = size;
  b->is_pinned = is_pinned;
  return b;
}

static CUresult free_block(const void *start, bool is_pinned) {
  block *b = live_block(start, 0, is_pinned);
  RULE(b && b->start == start, "what is freed is not a live allocation of this context");
  RULE(!b->users, "memory is freed while queued work uses it");
  if (!is_pinned) current_context()->used_bytes -= b->size;
  b->is_freed = true;
  b->object.context = NULL;
  block **place = &freed[free_count++ % REMEMBERED];
  if (*place) {
    free((*place)->start);
    delete_object(A_BLOCK, *place);
  }
  *place = b;
  return CUDA_SUCCESS;
}

CUresult cuMemAlloc(CUdeviceptr *address, size_t size) {
  BEGIN(CONTEXT);
  RULE(size, "an allocation is empty");
  if (current_context()->used_bytes + size > stand_in.free_bytes) return CUDA_ERROR_OUT_OF_MEMORY;
  current_context()->used_bytes += size;
  *address = address_of(new_block(size, false)->start);
  return CUDA_SUCCESS;
}

CUresult cuMemFree(CUdeviceptr address) {
  for (stand_in.frees++; stand_in.holds_frees;) usleep(200);
  BEGIN_RELEASE(CONTEXT);
  RETURN_IF_FAILED(free_block(memory_at(address), false));
  return error;
}

CUresult cuMemHostAlloc(void **memory, size_t size, unsigned flags) {
  BEGIN(CONTEXT);
  block *b = new_block(size, true);
  b->is_mapped = flags & CU_MEMHOSTALLOC_DEVICEMAP;
  *memory = b->start;
  return CUDA_SUCCESS;
}

CUresult cuMemHostGetDevicePointer(CUdeviceptr *address, void *memory, unsigned flags) {
  BEGIN(CONTEXT);
  const block *b = live_block(memory, 0, true);
  RULE(b && b->is_mapped && !flags, "the host's memory is not mapped");
  *address = address_of(memory);
  return CUDA_SUCCESS;
}

CUresult cuMemFreeHost(void *memory) {
  BEGIN_RELEASE(CONTEXT);
  RETURN_IF_FAILED(free_block(memory, true));
  return error;
}

// ---- Copies. The real driver takes pageable memory too, but then may block.

typedef struct copy {
  void *to;
  const void *from;
  size_t size;
} copy;

static CUresult do_copy(const void *arguments) {
  const copy *c = arguments;
  memcpy(c->to, c->from, c->size);
  return CUDA_SUCCESS;
}

static CUresult queue_copy(CUstream stream, copy c, bool to_host, bool from_host) {
  block *ends[] = {live_block(c.to, c.size, to_host), live_block(c.from, c.size, from_host)};
  RULE((ends[0] || !to_host) && (ends[1] || !from_host), "a copy's host memory is not pinned");
  RULE(ends[0] && ends[1], "a copy leaves the live allocations of this context");
  uintptr_t to = (uintptr_t)c.to, from = (uintptr_t)c.from;
  RULE(to + c.size <= from || from + c.size <= to, "a copy overlaps itself");
  return queue_work(stream, do_copy, &c, sizeof c, ends, 2);
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void *from, size_t size, CUstream stream) {
  BEGIN(CONTEXT);
  return queue_copy(stream, (copy){memory_at(to), from, size}, false, true);
}

CUresult cuMemcpyDtoHAsync(void *to, CUdeviceptr from, size_t size, CUstream stream) {
  BEGIN(CONTEXT);
  return queue_copy(stream, (copy){to, memory_at(from), size}, true, false);
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr to, CUdeviceptr from, size_t size, CUstream stream) {
  BEGIN(CONTEXT);
  return queue_copy(stream, (copy){memory_at(to), memory_at(from), size}, false, false);
}
