// The memory entries of the vtable, for devices that compute in the host's own memory.
#ifndef HILO_DEVICES_HOST_MEMORY_H
#define HILO_DEVICES_HOST_MEMORY_H

#include "runtime/device.h"

// The machine's memory, in bytes.
uint64_t host_capacity(void);

// Aligned to NATIVE_ALIGNMENT.
void *host_allocate(hilo_device *device, size_t size);
void host_free(hilo_device *device, void *memory, size_t size);

#endif
