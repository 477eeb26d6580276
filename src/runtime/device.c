#include "runtime/device.h"

#include <string.h>

#include "runtime/stream.h"

hilo_device *device_add(hilo_client *client, const hilo_device *description) {
  hilo_device *device = COPY_ARRAY(&client->arena, hilo_device, description, 1);
  device->client = client;
  device->next = NULL;
  memory_initialize(device);
  device->stream = stream_add(device);
  if (!device->stream) fail_with(status_out_of_memory());
  pthread_mutex_lock(&client->memory_lock);
  hilo_device **place = &client->devices;
  while (*place) place = &(*place)->next;
  *place = device;
  pthread_mutex_unlock(&client->memory_lock);
  return device;
}

static hilo_device *find_device(const hilo_client *client, const char *name) {
  size_t length = strlen(name);
  for (hilo_device *device = client->devices; device; device = device->next) {
    if (strncmp(device->name, name, length) != 0) continue;
    if (!device->name[length] || !strcmp(device->name + length, ":0")) return device;
  }
  return NULL;
}

const device_driver *find_driver(const hilo_client *client, const char *name) {
  size_t length = strcspn(name, ":");
  for (const device_driver *const *driver = client->drivers; *driver; driver++) {
    const char *kind = (*driver)->names[0];
    if (strcspn(kind, ":") == length && !strncmp(kind, name, length)) return *driver;
  }
  return NULL;
}

static _Noreturn void fail_to_find(arena *scratch, const hilo_client *client, const char *name) {
  text list = {.arena = scratch};
  for (const hilo_device *device = client->devices; device; device = device->next) {
    text_printf(&list, "%s%s", list.length ? ", " : "", device->name);
  }
  if (after_prefix(name, "cpu:")) text_put(&list, " (HILO_CPU_DEVICES makes more)");
  if (after_prefix(name, "gpu")) text_put(&list, " (NVIDIA's GPUs are called cuda)");
  fail(HILO_NOT_FOUND, "there is no device \"%s\"; there are %s", name, text_string(&list));
}

typedef struct opening {
  hilo_client *client;
  const char *name;
  hilo_device **out_device;
} opening;

static void open_device(arena *scratch, void *state) {
  const opening *o = state;
  const device_driver *driver = find_driver(o->client, o->name);
  if (!find_device(o->client, o->name) && driver && driver->open)
    driver->open(scratch, o->client, o->name);
  *o->out_device = hilo_device_retain(find_device(o->client, o->name));
  if (!*o->out_device) fail_to_find(scratch, o->client, o->name);
}

hilo_status *hilo_device_open(hilo_client *client, const char *name, hilo_device **out_device) {
  *out_device = NULL;
  REQUIRE_ARGUMENT(client);
  return client_attempt(client, open_device, &(opening){client, name ? name : "cpu", out_device});
}

const char *hilo_client_device_name(hilo_client *client, size_t index) {
  pthread_mutex_lock(&client->registry_lock);
  const hilo_device *device = client->devices;
  for (; device && index; index--) device = device->next;
  pthread_mutex_unlock(&client->registry_lock);
  return device ? device->name : NULL;
}

hilo_device *hilo_device_retain(hilo_device *device) {
  if (device) hilo_client_retain(device->client);
  return device;
}

void hilo_device_release(hilo_device *device) {
  if (device) hilo_client_release(device->client);
}

const char *hilo_device_name(const hilo_device *device) { return device->name; }
const char *hilo_device_kind(const hilo_device *device) { return device->kind; }
hilo_client *hilo_device_client(const hilo_device *device) { return device->client; }
hilo_stream *hilo_device_stream(hilo_device *device) { return device->stream; }

int64_t hilo_device_preferred_batch(const hilo_device *device) {
  return device->vtable->preferred_batch ? device->vtable->preferred_batch : 1;
}

const char *hilo_device_library(hilo_device *device, size_t index, const char **out_path) {
  *out_path = NULL;
  return device->vtable->find_library ? device->vtable->find_library(device, index, out_path)
                                      : NULL;
}

hilo_status *hilo_device_warm_up(hilo_device *device) {
  REQUIRE_ARGUMENT(device);
  return device->vtable->warm_up ? device->vtable->warm_up(device) : NULL;
}

hilo_status *status_cancelled(void) { return status_new(HILO_CANCELLED, "the run was cancelled"); }

hilo_status *status_wrong_device(const char *what, const hilo_device *actual,
                                 const hilo_device *wanted) {
  if (actual->client != wanted->client) {
    return status_new(HILO_INVALID, "%s belongs to another client", what);
  }
  return status_new(HILO_INVALID, "%s is on %s, not on %s", what, actual->name, wanted->name);
}
