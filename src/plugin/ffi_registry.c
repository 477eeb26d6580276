// The handlers and types that the process has registered. Neither interface that registers them
// names a client, so all clients share them.
#include <strings.h>

#include "base/table.h"
#include "plugin/ffi.h"

typedef struct registered_type {
  int64_t id;
  void (*deleter)(void *state);
} registered_type;

static struct {
  pthread_mutex_t lock;
  arena arena;
  table handlers, types_by_name, types_by_id;
} registry = {.lock = PTHREAD_MUTEX_INITIALIZER};

static hilo_status *change_registry(void (*change)(arena *scratch, void *args), void *args) {
  pthread_mutex_lock(&registry.lock);
  hilo_status *status = attempt(change, args);
  pthread_mutex_unlock(&registry.lock);
  return status;
}

static const void *look_up(const table *t, const void *key, size_t size) {
  pthread_mutex_lock(&registry.lock);
  const void *found = table_find(t, key, size);
  pthread_mutex_unlock(&registry.lock);
  return found;
}

XLA_FFI_Handler_Bundle find_handler(const char *name) {
  const XLA_FFI_Handler_Bundle *found = look_up(&registry.handlers, name, strlen(name));
  return found ? *found : (XLA_FFI_Handler_Bundle){0};
}

void (*find_deleter(int64_t type_id))(void *state) {
  const registered_type *found = look_up(&registry.types_by_id, &type_id, sizeof type_id);
  return found ? found->deleter : NULL;
}

// A library may register for every platform that it supports, so those for others are passed over.
static void add_handler(arena *scratch, void *state) {
  const XLA_FFI_Handler_Register_Args *args = state;
  const char *platform = arena_string(scratch, args->platform.ptr, args->platform.len);
  if (strcasecmp(platform, "host") != 0 && strcasecmp(platform, "cpu") != 0 &&
      strcasecmp(platform, "hilo") != 0) {
    return;
  }
  if (!args->bundle.execute) fail(HILO_INVALID, "an FFI handler needs an `execute` stage");
  arena *a = &registry.arena;
  void *kept = COPY_ARRAY(a, XLA_FFI_Handler_Bundle, &args->bundle, 1);
  *table_slot(a, &registry.handlers, args->name.ptr, args->name.len) = kept;
}

// A type without an ID gets the one that its name has had, or else a new one.
static void add_type(arena *scratch, void *state) {
  (void)scratch;
  const XLA_FFI_Type_Register_Args *args = state;
  arena *a = &registry.arena;
  const registered_type *known =
      table_find(&registry.types_by_name, args->name.ptr, args->name.len);
  registered_type *type = NEW(a, registered_type);
  if (!*args->type_id) *args->type_id = known ? known->id : (int64_t)(intptr_t)type;
  *type = (registered_type){*args->type_id, args->type_info ? args->type_info->deleter : NULL};
  *table_slot(a, &registry.types_by_name, args->name.ptr, args->name.len) = type;
  *table_slot(a, &registry.types_by_id, &type->id, sizeof type->id) = type;
}

SERVE_FFI(Handler_Register) { return as_ffi_error(change_registry(add_handler, args)); }
SERVE_FFI(Type_Register) { return as_ffi_error(change_registry(add_type, args)); }

SERVE(FFI_Register_Handler) {
  XLA_FFI_Handler_Register_Args handler = {
      .name = {args->target_name, args->target_name_size},
      .platform = {args->platform_name, args->platform_name_size},
      .bundle.execute = args->handler};
  return as_error(change_registry(add_handler, &handler));
}

SERVE(FFI_Type_Register) {
  XLA_FFI_TypeInfo info = {.deleter = args->type_info ? args->type_info->deleter : NULL};
  XLA_FFI_Type_Register_Args type = {.name = {args->type_name, args->type_name_size},
                                     .type_id = &args->type_id,
                                     .type_info = &info};
  return as_error(change_registry(add_type, &type));
}
