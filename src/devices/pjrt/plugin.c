#include "devices/pjrt/plugin.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "devices/pjrt/pjrt.h"

enum { OLDEST_MINOR_VERSION = 54 };

// Taken only under a client's `registry_lock`, so never held across a fork.
static pthread_mutex_t plugins_lock = PTHREAD_MUTEX_INITIALIZER;
static plugin *plugins;

static void destroy_error(const plugin *p, PJRT_Error *error) {
  if (error) p->api->PJRT_Error_Destroy(PLUGIN_STRUCT(Error_Destroy_Args, .error = error));
}

hilo_status *plugin_status(const plugin *p, PJRT_Error *error) {
  enum { LONGEST_MESSAGE = 2000 };  // XLA's may quote the whole program
  if (!error) return NULL;
  PLUGIN_ARGS(code, Error_GetCode, .error = error);
  PLUGIN_ARGS(words, Error_Message, .error = error, .message = "");
  destroy_error(p, p->api->PJRT_Error_GetCode(code));
  p->api->PJRT_Error_Message(words);
  bool is_cut = words->message_size > LONGEST_MESSAGE;
  hilo_status *status = status_new(code_of_pjrt(code->code), "the plugin says: %.*s%s",
                                   is_cut ? LONGEST_MESSAGE : (int)words->message_size,
                                   words->message, is_cut ? "..." : "");
  destroy_error(p, error);
  return status;
}

bool plugin_is_here(const plugin *p) { return p->process == getpid(); }

hilo_status *plugin_refusal(const plugin *p, const char *function) {
  if (plugin_is_here(p)) return status_new(HILO_UNSUPPORTED, "the plugin lacks PJRT_%s", function);
  return status_new(HILO_UNSUPPORTED, "a plugin loaded before a fork cannot be used in the child");
}

hilo_status *plugin_await(const plugin *p, PJRT_Event *event) {
  if (!event) return NULL;
  hilo_status *status =
      PLUGIN_CALL(p, Event_Await, PLUGIN_STRUCT(Event_Await_Args, .event = event));
  PLUGIN_DESTROY(p, Event, .event = event);
  return status;
}

static const PJRT_Api *open_library(const plugin_file *file) {
  for (int i = 0; i < file->companions.count; i++) dlopen(file->companions.at[i], RTLD_LAZY);
  void *library = dlopen(file->path, RTLD_NOW);
  if (!library) fail(HILO_FAILED, "cannot load a PJRT plugin: %s; %s", dlerror(), file->advice);
  __typeof__(GetPjrtApi) *get_api = (__typeof__(get_api))dlsym(library, "GetPjrtApi");
  const PJRT_Api *api = get_api ? get_api() : NULL;
  if (!api) {
    fail(HILO_INVALID, "%s is not a PJRT plugin: it gives no table through GetPjrtApi; %s",
         file->path, file->advice);
  }
  return api;
}

static void check_table(const PJRT_Api *api, const plugin_file *file) {
  PJRT_Api_Version version = api->pjrt_api_version;
  if (version.major_version != PJRT_API_MAJOR || version.minor_version < OLDEST_MINOR_VERSION) {
    fail(HILO_UNSUPPORTED, "%s has version %d.%d of PJRT, and Hilo needs %d.%d or a later %d.x; %s",
         file->path, version.major_version, version.minor_version, PJRT_API_MAJOR,
         OLDEST_MINOR_VERSION, PJRT_API_MAJOR, file->advice);
  }
  if (api->struct_size < PJRT_SHORTEST_TABLE || !api->PJRT_Error_Destroy ||
      !api->PJRT_Error_Message || !api->PJRT_Error_GetCode) {
    fail(HILO_UNSUPPORTED, "%s lacks functions that every PJRT plugin must have; %s", file->path,
         file->advice);
  }
}

static void read_stablehlo_version(plugin *p) {
  static const char kName[] = "stablehlo_current_version";
  PLUGIN_ARGS(list, Plugin_Attributes, );
  hilo_status_free(PLUGIN_CALL(p, Plugin_Attributes, list));
  for (size_t i = 0; i < list->num_attributes; i++) {
    const PJRT_NamedValue *value = &list->attributes[i];
    if (value->name_size == strlen(kName) && !memcmp(value->name, kName, value->name_size) &&
        value->type == PJRT_NamedValue_kInt64List && value->value_size == 3) {
      memcpy(p->stablehlo_version, value->int64_array_value, sizeof p->stablehlo_version);
    }
  }
}

static hilo_status *initialize(const PJRT_Api *api, plugin **out_plugin) {
  plugin *p = malloc(sizeof *p);
  if (!p) return status_out_of_memory();
  *p = (plugin){.api = api, .process = getpid(), .next = plugins};
  hilo_status *status = PLUGIN_CALL(p, Plugin_Initialize, PLUGIN_STRUCT(Plugin_Initialize_Args, ));
  if (status) {
    free(p);
    return status;
  }
  read_stablehlo_version(p);
  p->ffi = register_custom_call_handler(p);
  *out_plugin = plugins = p;
  return NULL;
}

const plugin *load_plugin(const plugin_file *file) {
  const PJRT_Api *api = open_library(file);
  check_table(api, file);
  pthread_mutex_lock(&plugins_lock);
  plugin *p = plugins;
  while (p && p->api != api) p = p->next;
  hilo_status *status = p ? NULL : initialize(api, &p);
  pthread_mutex_unlock(&plugins_lock);
  fail_if(status_prefix(status, "cannot initialize %s", file->path));
  return p;
}
