// Opening a plugin's devices, and moving arrays to and from them.
#include "devices/pjrt/pjrt.h"

#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/stat.h>
#ifdef __x86_64__
#include <cpuid.h>
#endif

#include "devices/host/memory.h"
#include "ir/dtype.h"

static void free_buffer(hilo_device *device, void *memory, size_t size) {
  (void)size;
  PLUGIN_DESTROY(family_of(device)->plugin, Buffer, .buffer = memory);
}

static hilo_status *await_buffer(const plugin *p, PJRT_Buffer *buffer) {
  PLUGIN_ARGS(ready, Buffer_ReadyEvent, .buffer = buffer);
  RETURN_IF_ERROR(PLUGIN_CALL(p, Buffer_ReadyEvent, ready));
  return plugin_await(p, ready->event);
}

static hilo_status *upload(hilo_device *device, hilo_shape shape, const void *data, size_t size,
                           void **memory) {
  const pjrt_family *family = family_of(device);
  if (!pjrt_type_of(shape.dtype)) {
    return status_new(HILO_UNSUPPORTED, "PJRT has no buffers of %s", hilo_dtype_name(shape.dtype));
  }
  PLUGIN_ARGS(copy, Client_BufferFromHostBuffer, .client = family->client, .data = size ? data : "",
              .type = pjrt_type_of(shape.dtype), .dims = shape.dims, .num_dims = (size_t)shape.rank,
              .host_buffer_semantics = PJRT_HostBufferSemantics_kImmutableOnlyDuringCall,
              .device = family->devices[device->ordinal]);
  RETURN_IF_ERROR(PLUGIN_CALL(family->plugin, Client_BufferFromHostBuffer, copy));
  hilo_status *status = plugin_await(family->plugin, copy->done_with_host_buffer);
  if (!status) status = await_buffer(family->plugin, copy->buffer);
  if (status) free_buffer(device, copy->buffer, size);
  *memory = status ? NULL : copy->buffer;
  return status;
}

static hilo_status *download(hilo_device *device, hilo_shape shape, void *memory, void *data,
                             size_t size) {
  if (!size) return NULL;
  const plugin *p = family_of(device)->plugin;
  int64_t axes[HILO_MAX_RANK];
  for (int i = 0; i < shape.rank; i++) axes[i] = shape.rank - 1 - i;
  PJRT_Buffer_MemoryLayout *row_major =
      PLUGIN_STRUCT(Buffer_MemoryLayout, .type = PJRT_Buffer_MemoryLayout_Type_Tiled,
                    .tiled = {sizeof row_major->tiled, .minor_to_major = axes,
                              .minor_to_major_size = (size_t)shape.rank});
  PLUGIN_ARGS(copy, Buffer_ToHostBuffer, .src = memory, .host_layout = row_major, .dst = data,
              .dst_size = size);
  RETURN_IF_ERROR(PLUGIN_CALL(p, Buffer_ToHostBuffer, copy));
  return plugin_await(p, copy->event);
}

static const char *print(hilo_device *device, pipeline *p, const char *last) {
  return export_program(p->arena, NEW(p->arena, call_sites), device, p, last);
}

static const device_vtable kPjrt = {
    .name = "pjrt",
    .free = free_buffer,
    .upload = upload,
    .download = download,
    .run = pjrt_run,
    .compile = pjrt_compile,
    .print = print,
    .save = pjrt_save,
    .load = pjrt_load,
};

static int count_devices(const hilo_client *client, const char *prefix) {
  int count = 0;
  for (const hilo_device *device = client->devices; device; device = device->next) {
    count += !strncmp(device->name, prefix, strlen(prefix));
  }
  return count;
}

static void destroy_client(void *family) {
  const pjrt_family *f = family;
  PLUGIN_DESTROY(f->plugin, Client, .client = f->client);
}

// A plugin may refuse an option that it does not know, so only the two known ones get any.
// `wanted` is how many devices pjrt:cpu should have, and 0 for any other plugin.
static pjrt_family *create_family(hilo_client *client, const char *name, const plugin_file *file,
                                  int wanted) {
  enum { USUAL_CPU_DEVICES = 4 };  // asking for a number makes the plugin print a line
  pjrt_family *family = NEW(&client->arena, pjrt_family);
  family->plugin = load_plugin(file);
  PJRT_NamedValue option = {sizeof option, .value_size = 1};
  if (wanted > USUAL_CPU_DEVICES) {
    option.name = "cpu_device_count";
    option.type = PJRT_NamedValue_kInt64;
    option.int64_value = wanted;
  } else if (!strcmp(name, "cuda")) {
    option.name = "preallocate";  // or else it takes most of each GPU's memory at once
    option.type = PJRT_NamedValue_kBool;
    option.bool_value = false;
  }
  option.name_size = option.name ? strlen(option.name) : 0;
  PLUGIN_ARGS(create, Client_Create, .create_options = &option, .num_options = option.name != NULL);
  fail_if(status_prefix(PLUGIN_CALL(family->plugin, Client_Create, create), "cannot start %s",
                        file->path));
  family->client = create->client;
  arena_defer(&client->arena, destroy_client, family);
  return family;
}

static const char *device_kind(arena *a, const plugin *p, PJRT_Device *device) {
  PLUGIN_ARGS(get, Device_GetDescription, .device = device);
  fail_if(PLUGIN_CALL(p, Device_GetDescription, get));
  PLUGIN_ARGS(kind, DeviceDescription_Kind, .device_description = get->device_description);
  fail_if(PLUGIN_CALL(p, DeviceDescription_Kind, kind));
  return arena_printf(a, "%.*s, PJRT %d.%d", (int)kind->device_kind_size, kind->device_kind,
                      p->api->pjrt_api_version.major_version,
                      p->api->pjrt_api_version.minor_version);
}

static uint64_t device_capacity(const pjrt_family *family, PJRT_Device *device) {
  PLUGIN_ARGS(memory, Device_MemoryStats, .device = device);
  hilo_status_free(PLUGIN_CALL(family->plugin, Device_MemoryStats, memory));  // it need not say
  if (memory->bytes_limit_is_set && memory->bytes_limit > 0) return (uint64_t)memory->bytes_limit;
  return family->is_on_host ? host_capacity() : 0;
}

// XLA's code may use any instruction that the host has.
static const char *host_features(arena *a) {
#ifdef __x86_64__
  unsigned unused = 0, basic = 0, more[3] = {0};
  __get_cpuid(1, &unused, &unused, &basic, &unused);
  __get_cpuid_count(7, 0, &unused, &more[0], &more[1], &more[2]);
  return arena_printf(a, " %x %x %x %x", basic, more[0], more[1], more[2]);
#else
  return arena_printf(a, " %lx %lx", getauxval(AT_HWCAP), getauxval(AT_HWCAP2));
#endif
}

// Sets the family's identity. Returns the devices' fingerprint, which also tells builds and
// settings apart.
static const char *identify(arena *a, pjrt_family *family, const char *path) {
  PLUGIN_ARGS(name, Client_PlatformName, .client = family->client);
  fail_if(PLUGIN_CALL(family->plugin, Client_PlatformName, name));
  PLUGIN_ARGS(version, Client_PlatformVersion, .client = family->client);
  fail_if(PLUGIN_CALL(family->plugin, Client_PlatformVersion, version));
  const char *platform = arena_string(a, name->platform_name, name->platform_name_size);
  family->is_on_host = !strcmp(platform, "cpu") || !strcmp(platform, "hilo");
  family->identity =
      arena_printf(a, "%s [%.*s%s]", device_kind(a, family->plugin, family->devices[0]),
                   (int)version->platform_version_size, version->platform_version,
                   family->is_on_host ? host_features(a) : "");
  struct stat file = {0};
  stat(path, &file);
  const char *flags = getenv("XLA_FLAGS");
  return arena_printf(a, "%s %jd %jd %s", family->identity, (intmax_t)file.st_size,
                      (intmax_t)file.st_mtime, flags ? flags : "");
}

// `name` is pjrt:PLUGIN or pjrt:PLUGIN:N.
static void add_devices(arena *scratch, hilo_client *client, const char *name) {
  const char *start = name + strlen("pjrt");
  start += *start == ':';
  const char *end = strrchr(start, ':');
  if (!end || end[1 + strspn(end + 1, "0123456789")]) end = start + strlen(start);
  if (end == start) fail(HILO_NOT_FOUND, "say which plugin: pjrt:cpu, pjrt:cuda or pjrt:PATH");
  const char *plugin_name = arena_string(scratch, start, (size_t)(end - start));
  const char *prefix = arena_printf(scratch, "pjrt:%s:", plugin_name);
  if (count_devices(client, prefix)) return;

  arena *a = &client->arena;
  plugin_file file = find_plugin(scratch, plugin_name);
  int wanted = strcmp(plugin_name, "cpu") ? 0 : count_devices(client, "cpu:");
  pjrt_family *family = create_family(client, plugin_name, &file, wanted);
  PLUGIN_ARGS(list, Client_AddressableDevices, .client = family->client);
  fail_if(PLUGIN_CALL(family->plugin, Client_AddressableDevices, list));
  if (!list->num_addressable_devices) fail(HILO_NOT_FOUND, "%s has no devices", file.path);
  family->devices = list->addressable_devices;
  const char *fingerprint = identify(a, family, file.path);
  for (int i = 0; (size_t)i < list->num_addressable_devices && (!wanted || i < wanted); i++) {
    PJRT_Device *device = family->devices[i];
    device_add(client, &(hilo_device){&kPjrt, arena_printf(a, "%s%d", prefix, i),
                                      device_kind(a, family->plugin, device), family, i,
                                      device_capacity(family, device), .fingerprint = fingerprint,
                                      strlen(fingerprint)});
  }
}

const device_driver kPjrtDriver = {{"pjrt:cpu", "pjrt:cuda"}, .open = add_devices};
