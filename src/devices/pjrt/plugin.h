// Finding and loading PJRT plugins, and calling them.
#ifndef HILO_DEVICES_PJRT_PLUGIN_H
#define HILO_DEVICES_PJRT_PLUGIN_H

#include <sys/types.h>

#include "base/python_folders.h"
#include "formats/abi/pjrt_extensions.h"

typedef struct plugin_file {
  const char *path;
  const char *advice;  // how to get a plugin that works
  // Libraries to load first, if they can be, so that the plugin finds these copies.
  paths companions;
} plugin_file;

// `name` is a path, or a short name such as "cpu". Fails, saying where it looked.
plugin_file find_plugin(arena *a, const char *name);

// A plugin has threads and state of its own, so it is loaded once and stays for good.
typedef struct plugin {
  const PJRT_Api *api;
  const PJRT_FFI_Extension *ffi;  // NULL unless Hilo's handler of custom calls is registered
  pid_t process;                  // that loaded it
  int64_t stablehlo_version[3];   // the newest that it reads; zeros if it does not say
  struct plugin *next;
} plugin;

const plugin *load_plugin(const plugin_file *file);

// Consumes `error`. NULL gives NULL.
hilo_status *plugin_status(const plugin *p, PJRT_Error *error);

// False in the child of a fork, which has none of the plugin's threads and would wait for ever.
bool plugin_is_here(const plugin *p);

// Why `function` cannot be called: the plugin lacks it, or is not here.
hilo_status *plugin_refusal(const plugin *p, const char *function);

// Waits for the event and destroys it. NULL counts as done.
hilo_status *plugin_await(const plugin *p, PJRT_Event *event);

// A struct of the ABI, for the length of the block. A newer plugin may refuse one that lacks the
// members added since, so zeros follow it, which is every such member's default.
#define PLUGIN_STRUCT(name, ...)                                         \
  (&(struct {                                                            \
      PJRT_##name known;                                                 \
      char later[128];                                                   \
    }){.known = {.struct_size = sizeof(PJRT_##name) + 128, __VA_ARGS__}} \
        .known)

// Declares `variable`, the arguments of a function.
#define PLUGIN_ARGS(variable, name, ...) \
  PJRT_##name##_Args *variable = PLUGIN_STRUCT(name##_Args, __VA_ARGS__)

// Calls a function, and gives its status.
#define PLUGIN_CALL(p, name, args)                                                            \
  ((p)->api->PJRT_##name && plugin_is_here(p) ? plugin_status(p, (p)->api->PJRT_##name(args)) \
                                              : plugin_refusal(p, #name))

// Destroys a handle. Nothing can be done if that fails.
#define PLUGIN_DESTROY(p, type, ...) \
  hilo_status_free(PLUGIN_CALL(p, type##_Destroy, PLUGIN_STRUCT(type##_Destroy_Args, __VA_ARGS__)))

#endif
