#include "runtime/custom_call.h"

#include <dlfcn.h>
#include <fnmatch.h>
#include <string.h>

#include "formats/programs/text/printer.h"
#include "ir/custom_call.h"
#include "ir/tensor.h"
#include "runtime/buffer.h"
#include "runtime/replica_group.h"
#include "transform/collectives/collectives.h"
#include "transform/linalg/fortran.h"

typedef struct registration {
  hilo_client *client;
  const char *name;
  hilo_custom_function *function;
  void *state;
  void *library;     // for the client to close, or NULL
  const char *kind;  // of the devices whose own memory the function takes; "" for the host's
} registration;

static const char *function_key(arena *a, const char *kind, const char *name) {
  return arena_printf(a, "%s:%s", kind, name);
}

static void close_library(void *library) { dlclose(library); }

static void enter(arena *scratch, void *state) {
  registration *r = state;
  arena *a = &r->client->arena;
  void *library = r->library;
  r->library = NULL;
  if (library) arena_defer(a, close_library, library);
  registration *kept = COPY_ARRAY(a, registration, r, 1);
  const char *key = function_key(scratch, r->kind, r->name);
  *table_slot(a, &r->client->custom_functions, key, strlen(key)) = kept;
}

static hilo_status *add_function(hilo_client *client, const char *name,
                                 hilo_custom_function *function, void *state, const char *kind) {
  REQUIRE_ARGUMENT(client);
  REQUIRE_ARGUMENT(name);
  REQUIRE_ARGUMENT(function);
  return client_attempt(client, enter, &(registration){client, name, function, state, NULL, kind});
}

hilo_status *hilo_custom_call_register(hilo_client *client, const char *name,
                                       hilo_custom_function *function, void *state) {
  return add_function(client, name, function, state, "");
}

hilo_status *hilo_custom_call_register_cuda(hilo_client *client, const char *name,
                                            hilo_custom_function *function, void *state) {
  return add_function(client, name, function, state, "cuda");
}

hilo_status *hilo_custom_call_load(hilo_client *client, const char *name, const char *path,
                                   const char *symbol) {
  REQUIRE_ARGUMENT(client);
  REQUIRE_ARGUMENT(name);
  REQUIRE_ARGUMENT(path);
  registration r = {client, name, .library = dlopen(path, RTLD_NOW | RTLD_LOCAL), .kind = ""};
  if (!r.library) return status_new(HILO_NOT_FOUND, "cannot load a library: %s", dlerror());
  if (!symbol) symbol = name;
  r.function = (hilo_custom_function *)dlsym(r.library, symbol);
  hilo_status *status = r.function
                            ? client_attempt(client, enter, &r)
                            : status_new(HILO_NOT_FOUND, "%s has no function %s", path, symbol);
  if (r.library) dlclose(r.library);
  return status;
}

hilo_status *hilo_custom_call_set_binder(hilo_client *client, hilo_custom_binder *binder,
                                         void *state) {
  REQUIRE_ARGUMENT(client);
  REQUIRE_ARGUMENT(binder);
  pthread_mutex_lock(&client->registry_lock);
  client->binder = binder;
  client->binder_state = state;
  pthread_mutex_unlock(&client->registry_lock);
  return NULL;
}

// Why a call is unknown, and what to do. The first row whose pattern fits the name applies.
static const struct {
  const char *pattern, *explanation;
} kUnknownCalls[] = {
    {"xla_*python_*callback*",
     "calls back into Python, which only a program that JAX itself runs can do; remove "
     "jax.debug.print, jax.debug.callback, pure_callback and io_callback from the function, and "
     "export it again"},
    {"lapack_*",
     "is a LAPACK routine that Hilo lacks; export with a current JAX, or compute it outside the "
     "program and pass the result in"},
    {"*", "is unknown: it is not built in, and has not been registered"},
};

static const char *explain_unknown(const char *name) {
  int row = 0;
  while (row < COUNT_OF(kUnknownCalls) - 1 && fnmatch(kUnknownCalls[row].pattern, name, 0)) row++;
  return kUnknownCalls[row].explanation;
}

static hilo_status *call_lapack(void *found, const hilo_custom_call *call) {
  fortran_call fortran;
  memcpy(&fortran, call->config, sizeof fortran);
  return lapack_run(found, &fortran, call->operands, call->results);
}

// The site of a hilo.lapack has the op's name, and a fortran_call as its configuration.
static call_site bind_routine(hilo_custom_call call) {
  call_site site = {call_lapack, .call = call};
  fail_if(lapack_find(call.config + offsetof(fortran_call, symbol), &site.state));
  return site;
}

static call_site bind(arena *owner, const hilo_device *device, hilo_custom_call call,
                      const ir_location *location) {
  if (!strcmp(call.name, EXCHANGE_TARGET)) return (call_site){exchange_rows, .call = call};
  hilo_client *client = device->client;
  const char *on_device = function_key(owner, device->vtable->name, call.name);
  const char *on_host = function_key(owner, "", call.name);
  pthread_mutex_lock(&client->registry_lock);
  const registration *r = table_find(&client->custom_functions, on_device, strlen(on_device));
  if (!r) r = table_find(&client->custom_functions, on_host, strlen(on_host));
  hilo_custom_binder *binder = client->binder;
  void *binder_state = client->binder_state;
  pthread_mutex_unlock(&client->registry_lock);
  if (r) return (call_site){r->function, r->state, call, .on_device = *r->kind != '\0'};

  hilo_custom_binding binding = {0};
  if (binder) {
    hilo_status *status =
        binder(binder_state, COPY_ARRAY(owner, hilo_custom_call, &call, 1), &binding);
    fail_if(status_prefix(status, "the custom call @%s", call.name));
  }
  if (binding.release) arena_defer(owner, binding.release, binding.state);
  if (!binding.function) {
    fail_at(location, HILO_UNSUPPORTED, "the custom call @%s %s", call.name,
            explain_unknown(call.name));
  }
  return (call_site){binding.function, binding.state, .call = call};
}

static const hilo_shape *copy_shapes(arena *a, const ir_op *op, ir_value *const *values,
                                     int count) {
  hilo_shape *shapes = NEW_ARRAY(a, hilo_shape, count);
  for (int i = 0; i < count; i++) {
    const ir_type *type = values[i]->type;
    if (!type_is_concrete(type)) {
      fail_at(op->location, HILO_UNSUPPORTED, "a custom call cannot pass a %s",
              type_string(a, type));
    }
    shapes[i] =
        (hilo_shape){type->dtype, type->rank, COPY_ARRAY(a, int64_t, type->dims, type->rank)};
  }
  return shapes;
}

// JAX writes a dictionary as `mhlo.backend_config`, beside an empty `backend_config`.
static text config_of(arena *a, const ir_op *op) {
  const ir_attr *config = attrs_find(op->attrs, "mhlo.backend_config");
  if (!config) config = attrs_find(op->attrs, "backend_config");
  text out = {.arena = a};
  if (config && config->kind == ATTR_STRING) {
    text_append(&out, config->string, (size_t)config->count);
  } else if (config) {
    print_attribute(&out, config, config->name);
  }
  return out;
}

static const char *other_attributes(arena *a, const ir_op *op) {
  ir_attrs others = attrs_without(a, op->attrs, "mhlo.backend_config");
  text out = {.arena = a};
  print_dictionary(&out, attrs_without(a, others, "backend_config"));
  return text_string(&out);
}

call_site call_site_of(arena *owner, const hilo_device *device, const ir_op *op) {
  text config = config_of(owner, op);
  hilo_custom_call call = {
      .name = arena_printf(owner, "%s", call_target(op)),
      .config = text_string(&config),
      .config_size = config.length,
      .operand_count = (size_t)op->operand_count,
      .result_count = (size_t)op->result_count,
      .operand_shapes = copy_shapes(owner, op, op->operands, op->operand_count),
      .result_shapes = copy_shapes(owner, op, op->results, op->result_count),
      .attributes = other_attributes(owner, op),
  };
  if (op->code != OP_LAPACK) return bind(owner, device, call, op->location);
  fortran_call fortran = fortran_call_of(op);
  call.name = opcode_name(OP_LAPACK);
  call.config = (const char *)COPY_ARRAY(owner, fortran_call, &fortran, 1);
  call.config_size = sizeof fortran;
  return bind_routine(call);
}

static void write_shapes(writer *out, const hilo_shape *shapes, size_t count) {
  write_number(out, count);
  for (size_t i = 0; i < count; i++) write_shape(out, shapes[i]);
}

void write_call_sites(writer *out, call_sites sites) {
  write_number(out, (uint64_t)sites.count);
  for (int i = 0; i < sites.count; i++) {
    const hilo_custom_call *call = &sites.at[i].call;
    write_string(out, call->name);
    write_blob(out, call->config, call->config_size);
    write_shapes(out, call->operand_shapes, call->operand_count);
    write_shapes(out, call->result_shapes, call->result_count);
    write_string(out, call->attributes);
  }
}

static const hilo_shape *read_shapes(arena *a, reader *in, size_t *out_count) {
  *out_count = read_count(in);
  hilo_shape *shapes = NEW_ARRAY(a, hilo_shape, *out_count);
  for (size_t i = 0; i < *out_count; i++) shapes[i] = read_shape(a, in);
  return shapes;
}

call_sites read_call_sites(arena *owner, const hilo_device *device, reader *in) {
  call_sites sites = {0};
  for (size_t left = read_count(in); left; left--) {
    hilo_custom_call call = {.name = read_string(owner, in)};
    const char *config = read_blob(in, &call.config_size);
    call.config = arena_string(owner, config, call.config_size);
    call.operand_shapes = read_shapes(owner, in, &call.operand_count);
    call.result_shapes = read_shapes(owner, in, &call.result_count);
    call.attributes = in->version > 2 ? read_string(owner, in) : "{}";
    bool is_lapack =
        !strcmp(call.name, opcode_name(OP_LAPACK)) && call.config_size == sizeof(fortran_call);
    PUSH(owner, sites, is_lapack ? bind_routine(call) : bind(owner, device, call, NULL));
  }
  return sites;
}

static bool is_misaligned(const hilo_custom_call *call, size_t operand) {
  return (uintptr_t)call->operands[operand] & alignment_mask(call->operand_shapes[operand].dtype);
}

// A program's arguments may be at any address, but a function in C needs its elements aligned.
static void run_on_copies(arena *scratch, void *state) {
  const call_site *site = state;
  void **operands = COPY_ARRAY(scratch, void *, site->call.operands, site->call.operand_count);
  for (size_t i = 0; i < site->call.operand_count; i++) {
    if (!is_misaligned(&site->call, i)) continue;
    operands[i] = arena_tensor_from(scratch, site->call.operand_shapes[i], operands[i])->data;
  }
  hilo_custom_call call = site->call;
  call.operands = (const void *const *)operands;
  fail_if(site->function(site->state, &call));
}

hilo_status *call_site_run(const device_run *run, const call_site *site, void *const *operands,
                           void *const *results) {
  bool is_exchange = site->function == exchange_rows;
  call_site now = {site->function, is_exchange ? (void *)run : site->state, .call = site->call};
  now.call.operands = (const void *const *)operands;
  now.call.results = results;
  now.call.device = run->device;
  now.call.context = run->call_context;
  bool needs_copies = false;
  for (size_t i = 0; i < now.call.operand_count; i++) needs_copies |= is_misaligned(&now.call, i);
  hilo_status *status =
      needs_copies ? attempt(run_on_copies, &now) : now.function(now.state, &now.call);
  return is_exchange ? status : status_prefix(status, "the custom call @%s", now.call.name);
}
