// Clients, their devices, and the devices' memory.
#ifndef HILO_CLIENT_H
#define HILO_CLIENT_H

#include <stddef.h>
#include <stdint.h>

#include "hilo/status.h"

// Owns threads, devices and memory. It lasts until every handle made from it is released and all
// queued work is done. Handles of different clients do not mix.
typedef struct hilo_client hilo_client;

typedef struct hilo_client_options {
  size_t size;
  int threads;        // that share a loop; 0 is a thread for each processor in the affinity mask
  int cpu_devices;    // how many `cpu:N` there are; 0 is HILO_CPU_DEVICES, or else 1
  const char *cache;  // the compilation cache's folder, or "off"; NULL is HILO_CACHE
  const char *trace;  // a file to write a trace to; NULL is HILO_TRACE
  // A CUcontext that outlives the client, for Hilo to use on its GPU in place of the primary one.
  void *cuda_context;
  // Makes stablehlo.rng draw the same numbers for the same sequence of runs. NULL is HILO_SEED, or
  // else a seed from the system.
  const uint64_t *seed;
} hilo_client_options;

// Starts no thread and loads no library until one is needed. The caller releases the client.
HILO_API hilo_status *hilo_client_create(const hilo_client_options *options,
                                         hilo_client **out_client);

HILO_API hilo_client *hilo_client_retain(hilo_client *client);
HILO_API void hilo_client_release(hilo_client *client);

// How many threads share the work of a parallel loop.
HILO_API int hilo_client_threads(const hilo_client *client);

// The name of device number `index`, or NULL past the last. The list holds Hilo's own devices and
// those of each driver or plugin that has been opened. A name lives as long as the client.
HILO_API const char *hilo_client_device_name(hilo_client *client, size_t index);

// A place where buffers live and programs run.
typedef struct hilo_device hilo_device;

// Opens "cpu", "cpu:N", "reference", "cuda", "cuda:N", "pjrt:cpu", "pjrt:cuda" or "pjrt:PATH".
// NULL is the default, "cpu". One name always gives the same device. The caller releases it.
HILO_API hilo_status *hilo_device_open(hilo_client *client, const char *name,
                                       hilo_device **out_device);

// The names to try when looking for devices, such as "cuda", or NULL past the last. Opening one
// whose driver or plugin is not installed gives HILO_NOT_FOUND. The names are static.
HILO_API const char *hilo_device_known_name(size_t index);

HILO_API hilo_device *hilo_device_retain(hilo_device *device);
HILO_API void hilo_device_release(hilo_device *device);

// The name, such as "cpu:0", and what it is, in a few words. Both live as long as the device.
HILO_API const char *hilo_device_name(const hilo_device *device);
HILO_API const char *hilo_device_kind(const hilo_device *device);

// Lent for as long as the device lives.
HILO_API hilo_client *hilo_device_client(const hilo_device *device);

// How many independent runs of a program, such as a sampler's chains, are best joined by vmap into
// one launch. It is 1 where separate launches run side by side, as on `cpu`, and INT64_MAX on
// `cuda`, which only a large batch can fill.
HILO_API int64_t hilo_device_preferred_batch(const hilo_device *device);

// The name of optional library number `index` of the device, such as "cuBLAS" on `cuda`; NULL after
// the last. It loads the library. `*out_path` is its file, or NULL if it is not installed. Both
// strings last as long as the process.
HILO_API const char *hilo_device_library(hilo_device *device, size_t index, const char **out_path);

// Does now what the device's first compilation would do once, such as loading LLVM.
HILO_API hilo_status *hilo_device_warm_up(hilo_device *device);

// All are in bytes, but for the last three, which count events since the device was opened.
typedef struct hilo_memory_statistics {
  size_t size;
  uint64_t capacity;  // of the device; 0 if it does not say
  uint64_t budget;    // `used` and `cached` together stay within it
  uint64_t used;      // by buffers, and by the workspaces of running programs
  uint64_t peak;      // the most that `used` has been
  uint64_t cached;    // on the free list
  uint64_t spilled;   // moved to the host to make room
  uint64_t allocations, reuses, spills;
} hilo_memory_statistics;

// Fills as much of the struct as its `size`, which the caller sets, has room for.
HILO_API void hilo_device_memory(hilo_device *device, hilo_memory_statistics *out_statistics);

// Limits the memory that later work may hold; 0 restores the default, the device's capacity. Work
// that does not fit empties the free list, waits for running work and spills idle buffers to the
// host, in that order, before it fails with HILO_OUT_OF_MEMORY.
HILO_API void hilo_device_set_budget(hilo_device *device, uint64_t bytes);

// Gives the free list back to the system.
HILO_API void hilo_device_purge(hilo_device *device);

#endif
