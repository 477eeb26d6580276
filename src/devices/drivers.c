// Every kind of device. A new one is a folder beside this file, and a row here.
#include "runtime/device.h"

extern const device_driver kCpuDriver, kReferenceDriver, kCudaDriver, kPjrtDriver;

static const device_driver *const kDrivers[] = {
    &kCpuDriver, &kReferenceDriver, &kCudaDriver, &kPjrtDriver, NULL,
};

hilo_status *hilo_client_create(const hilo_client_options *options, hilo_client **out_client) {
  return client_create(kDrivers, options, out_client);
}

const char *hilo_device_known_name(size_t index) {
  for (const device_driver *const *driver = kDrivers; *driver; driver++) {
    for (int i = 0; i < COUNT_OF((*driver)->names) && (*driver)->names[i]; i++) {
      if (!index--) return (*driver)->names[i];
    }
  }
  return NULL;
}
