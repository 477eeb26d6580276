// hilo devices
#include <stdio.h>

#include "base/handles.h"
#include "cli/program.h"

// Opening a driver's or a plugin's device adds it to the client's list. Those that are not
// installed are skipped silently.
static void open_installed_devices(hilo_client *client) {
  const char *name = NULL;
  for (size_t i = 0; (name = hilo_device_known_name(i)); i++) {
    hilo_device *device = NULL;
    hilo_status *status = hilo_device_open(client, name, &device);
    if (status && hilo_status_code(status) != HILO_NOT_FOUND) {
      fprintf(stderr, "hilo: %s: %s\n", name, hilo_status_message(status));
    }
    hilo_status_free(status);
    hilo_device_release(device);
  }
}

// Returns whether the device has any.
static bool list_libraries(hilo_device *device) {
  size_t i = 0;
  for (const char *name, *path; (name = hilo_device_library(device, i, &path)); i++)
    printf("%s%s: %s\n", i ? "" : "\n", name, path ? path : "not found");
  return i;
}

static int list_devices(arena *a, const command *c) {
  static const double kGibibyte = 1 << 30;
  hilo_client *client = open_client(a, c);
  const char *name = option_value(c, OPTION_DEVICE);
  name ? (void)arena_device(a, client, name) : open_installed_devices(client);
  for (size_t i = 0; (name = hilo_client_device_name(client, i)); i++) {
    hilo_device *device = arena_device(a, client, name);
    hilo_memory_statistics memory = {.size = sizeof memory};
    hilo_device_memory(device, &memory);
    const char *capacity =
        memory.capacity ? arena_printf(a, "%.1f GiB", (double)memory.capacity / kGibibyte) : "-";
    printf("%-12s %10s  %s\n", name, capacity, hilo_device_kind(device));
  }
  // Only GPUs have libraries, and they share them.
  for (size_t i = 0; (name = hilo_client_device_name(client, i)); i++) {
    if (list_libraries(arena_device(a, client, name))) break;
  }
  return EXIT_DONE;
}

const verb kDevicesVerb = {
    .name = "devices",
    .operands = "",
    .summary = "Lists the devices, with their memory and kind",
    .details =
        "HILO_CPU_DEVICES=N splits the host into N devices, cpu:0 and onwards.\n"
        "The list includes cuda:N if there are GPUs, and pjrt:cpu and pjrt:cuda if their plugins\n"
        "are installed. With --device, no other driver or plugin is opened.\n",
    .options = TAKES(DEVICE) | TAKES(THREADS),
    .run = list_devices,
};
