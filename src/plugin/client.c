// Clients, and what they say of their devices and memories.
#include <stdlib.h>

#include "base/handles.h"
#include "base/text.h"
#include "base/thread.h"
#include "hilo/version.h"
#include "plugin/ffi.h"

const char *const kMemoryKinds[] = {"device", "pinned_host", "unpinned_host"};

void client_release(PJRT_Client *client) {
  if (atomic_fetch_sub(&client->references, 1) != 1) return;
  arena_clear(&client->arena);
  free(client);
}

// NULL if it is absent. Frameworks add options of their own, so unknown ones are passed over.
static const PJRT_NamedValue *find_option(const PJRT_Client_Create_Args *args, const char *name,
                                          int type, const char *wanted) {
  for (size_t i = 0; i < args->num_options; i++) {
    const PJRT_NamedValue *option = &args->create_options[i];
    if (option->name_size != strlen(name) || memcmp(option->name, name, strlen(name)) != 0)
      continue;
    if (option->type != type) fail(HILO_INVALID, "the option %s must be %s", name, wanted);
    return option;
  }
  return NULL;
}

// 0 if it is absent.
static int count_option(const PJRT_Client_Create_Args *args, const char *name) {
  const char *wanted = "a count, as an int64";
  const PJRT_NamedValue *option = find_option(args, name, PJRT_NamedValue_kInt64, wanted);
  int64_t count = option ? option->int64_value : 0;
  if (count < 0 || count > INT32_MAX) fail(HILO_INVALID, "the option %s must be %s", name, wanted);
  return (int)count;
}

static const char *string_option(arena *a, const PJRT_Client_Create_Args *args, const char *name,
                                 const char *otherwise) {
  const PJRT_NamedValue *option = find_option(args, name, PJRT_NamedValue_kString, "a string");
  return option ? arena_string(a, option->string_value, option->value_size) : otherwise;
}

static void add_device(PJRT_Client *client, hilo_client *own, const char *name) {
  arena *a = &client->arena;
  PJRT_Device *device = NEW(a, PJRT_Device);
  device->own = arena_device(a, own, name);
  int id = client->devices.count;
  device->client = client;
  device->ordinal = (int)strtol(strchr(name, ':') + 1, NULL, 10);
  // Clients compare the kind with "cpu", or with a GPU's model. Hilo's has more after a comma.
  const char *words = client->is_on_gpu ? hilo_device_kind(device->own) : "cpu";
  device->description = (PJRT_DeviceDescription){
      id, arena_printf(a, "%s:%d", client->is_on_gpu ? "hilo_cuda" : "hilo", id),
      arena_string(a, words, strcspn(words, ","))};
  ring_initialize(&device->runs);
  PUSH(a, client->devices, device);
  for (int kind = 0; kind < MEMORY_KIND_COUNT; kind++) {
    device->memories[kind] = (PJRT_Memory){NULL, device, kind};
    PUSH(a, client->memories, &device->memories[kind]);
  }
}

// `wanted` is one device, such as "cuda:1", or all of a kind, such as "cuda".
static void add_devices(arena *scratch, PJRT_Client *client, hilo_client *own, const char *wanted) {
  const char *kind = arena_string(scratch, wanted, strcspn(wanted, ":"));
  client->is_on_gpu = !strcmp(kind, "cuda");
  if (!client->is_on_gpu && strcmp(kind, "cpu") != 0) {
    fail(HILO_INVALID, "the option device must be cpu, cuda, cpu:N or cuda:N, not \"%s\"", wanted);
  }
  const char *opened = hilo_device_name(arena_device(scratch, own, wanted));
  const char *name = NULL, *prefix = arena_printf(scratch, "%s:", kind);
  for (size_t i = 0; (name = hilo_client_device_name(own, i)); i++) {
    if (strchr(wanted, ':') ? !strcmp(name, opened) : after_prefix(name, prefix) != NULL)
      add_device(client, own, name);
  }
  // For DLPack, JAX tells NVIDIA's GPUs from others by the word `cuda` here.
  client->version =
      arena_printf(&client->arena, "Hilo " HILO_VERSION " on %s",
                   client->is_on_gpu ? kind : hilo_device_kind(client->devices.at[0]->own));
}

// A stored executable of format 2 may have the custom call @hilo.refuse where its program had a
// host callback. It still loads, and a run that reaches the call fails with its config.
static hilo_status *refuse_run(void *state, const hilo_custom_call *call) {
  (void)state;
  return hilo_status_create(HILO_UNSUPPORTED, call->config);
}

static void open_devices(arena *scratch, void *state) {
  PJRT_Client_Create_Args *args = state;
  PJRT_Client *client = args->client;
  const PJRT_NamedValue *seed = find_option(args, "seed", PJRT_NamedValue_kInt64, "an int64");
  hilo_client_options options = {sizeof options, .threads = count_option(args, "threads"),
                                 .cpu_devices = count_option(args, "cpu_device_count"),
                                 .seed = seed ? (const uint64_t *)&seed->int64_value : NULL};
  hilo_client *own = NULL;
  fail_if(hilo_client_create(&options, &own));
  arena_defer(scratch, release_client, own);
  fail_if(hilo_custom_call_register(own, "hilo.refuse", refuse_run, NULL));
  fail_if(hilo_custom_call_set_binder(own, bind_handler, client));
  add_devices(scratch, client, own, string_option(scratch, args, "device", "cpu"));
  client->threads = options.threads ? options.threads : processor_count();
  client->platform = string_option(&client->arena, args, "platform_name", "hilo");
}

SERVE(Client_Create) {
  args->client = malloc(sizeof *args->client);
  if (!args->client) return as_error(status_out_of_memory());
  *args->client =
      (PJRT_Client){1, .lock = PTHREAD_MUTEX_INITIALIZER, .run_ended = PTHREAD_COND_INITIALIZER};
  hilo_status *status = attempt(open_devices, args);
  if (status) {
    client_release(args->client);
    args->client = NULL;
  }
  return as_error(status);
}

SERVE(Client_Destroy) {
  PJRT_Client *client = args->client;
  if (!client) return NULL;
  for (int i = 0; i < client->devices.count; i++) device_stop(client->devices.at[i]);
  client_release(client);
  return NULL;
}

static PJRT_Error *find_device(const PJRT_Client *client, int number, bool is_ordinal,
                               PJRT_Device **out_device) {
  for (int id = 0; id < client->devices.count; id++) {
    if (number != (is_ordinal ? client->devices.at[id]->ordinal : id)) continue;
    *out_device = client->devices.at[id];
    return NULL;
  }
  return as_error(status_new(HILO_INVALID, "there is no device %d among Hilo's %d", number,
                             client->devices.count));
}

SERVE(Client_LookupDevice) { return find_device(args->client, args->id, false, &args->device); }

SERVE(Client_LookupAddressableDevice) {
  return find_device(args->client, args->local_hardware_id, true, &args->addressable_device);
}

SERVE(Client_DefaultDeviceAssignment) {
  int64_t count = (int64_t)args->num_replicas * args->num_partitions;
  if (count < 1 || count > args->client->devices.count ||
      (size_t)count > args->default_assignment_size) {
    return as_error(status_new(HILO_INVALID, "cannot assign %d by %d of Hilo's %d device(s)",
                               args->num_replicas, args->num_partitions,
                               args->client->devices.count));
  }
  for (int i = 0; i < count; i++) args->default_assignment[i] = i;
  return NULL;
}

SERVE(Device_MemoryStats) {
  hilo_memory_statistics memory = {.size = sizeof memory};
  hilo_device_memory(args->device->own, &memory);
  CLEAR_OUTPUTS(args, bytes_in_use, bytes_limit_is_set);
  args->bytes_in_use = (int64_t)memory.used;
  args->peak_bytes_in_use = (int64_t)memory.peak;
  args->num_allocs = (int64_t)(memory.allocations + memory.reuses);
  args->bytes_limit = (int64_t)memory.budget;
  args->peak_bytes_in_use_is_set = args->num_allocs_is_set = args->bytes_limit_is_set = true;
  return NULL;
}

#define SET_LIST(member, items, count) \
  (args->member = (items), args->num_##member = (size_t)(count))
#define SET_ALL(member, list) SET_LIST(member, args->client->list.at, args->client->list.count)

// Where a device's own entries begin in one of its client's lists, which has `each` for a device.
#define ENTRIES(device, list, each) ((device)->client->list.at + (each) * (device)->description.id)

// clang-format off
ANSWER(Client_PlatformName, SET_STRING(platform_name, args->client->platform))
ANSWER(Client_PlatformVersion, SET_STRING(platform_version, args->client->version))
ANSWER(Client_ProcessIndex, args->process_index = 0)
ANSWER(Client_Devices, SET_ALL(devices, devices))
ANSWER(Client_AddressableDevices, SET_ALL(addressable_devices, devices))
ANSWER(Client_AddressableMemories, SET_ALL(addressable_memories, memories))

ANSWER(Device_GetDescription, args->device_description = &args->device->description)
ANSWER(Device_IsAddressable, args->is_addressable = true)
ANSWER(Device_LocalHardwareId, args->local_hardware_id = args->device->ordinal)
ANSWER(Device_AddressableMemories,
       SET_LIST(memories, ENTRIES(args->device, memories, MEMORY_KIND_COUNT), MEMORY_KIND_COUNT))
ANSWER(Device_DefaultMemory, args->memory = args->device->memories)

ANSWER(DeviceDescription_Id, args->id = args->device_description->id)
ANSWER(DeviceDescription_ProcessIndex, args->process_index = 0)
ANSWER(DeviceDescription_Attributes, SET_LIST(attributes, NULL, 0))
ANSWER(DeviceDescription_Kind, SET_STRING(device_kind, args->device_description->kind))
ANSWER(DeviceDescription_DebugString, SET_STRING(debug_string, args->device_description->name))
ANSWER(DeviceDescription_ToString, SET_STRING(to_string, args->device_description->name))

ANSWER(Memory_Id,
       args->id = args->memory->device->description.id * MEMORY_KIND_COUNT + args->memory->kind)
ANSWER(Memory_Kind, SET_STRING(kind, kMemoryKinds[args->memory->kind]))
ANSWER(Memory_Kind_Id, args->kind_id = args->memory->kind)
ANSWER(Memory_DebugString, SET_STRING(debug_string, args->memory->device->description.name))
ANSWER(Memory_ToString, SET_STRING(to_string, args->memory->device->description.name))
ANSWER(Memory_AddressableByDevices, SET_LIST(devices, ENTRIES(args->memory->device, devices, 1), 1))
// clang-format on
