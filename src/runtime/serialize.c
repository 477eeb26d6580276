// Executables as bytes: a header, the signature, and then whatever the device writes.
#include <inttypes.h>
#include <string.h>
#include <zlib.h>

#include "ir/signature.h"
#include "runtime/buffer.h"
#include "runtime/executable.h"

#define MAGIC UINT64_C(0x004558454F4C4948)  // "HILOEXE" and a zero

// Goes up with any change to these fields, to what a device writes, or to compile/target/abi.h.
// Version 2 lacks the defaults, the constants, the aliases, the key, and the attributes of custom
// calls.
enum { FORMAT_VERSION = 3, OLDEST_VERSION = 2, HEADER_SIZE = 3 * sizeof(uint64_t) };

static void write_parameter(writer *out, const hilo_parameter *parameter) {
  write_string(out, parameter->name);
  write_string(out, parameter->type);
  write_shape(out, parameter->shape);
  write_number(out, parameter->is_donor);
}

static void write_defaults(writer *out, const hilo_signature *signature) {
  size_t argument_count = hilo_signature_argument_count(signature), count = 0;
  for (size_t i = 0; i < argument_count; i++)
    count += hilo_signature_argument(signature, i)->default_value != NULL;
  write_number(out, count);
  for (size_t i = 0; i < argument_count; i++) {
    const hilo_parameter *argument = hilo_signature_argument(signature, i);
    if (!argument->default_value) continue;
    write_number(out, i);
    write_number(out, argument->is_fixed);
    write_tensor(out, argument->default_value);
  }
}

static void read_defaults(arena *a, reader *in, hilo_parameter *arguments, size_t argument_count) {
  for (size_t count = read_count(in); count; count--) {
    uint64_t i = read_number(in);
    if (i >= argument_count) fail_damaged();
    arguments[i].is_fixed = read_number(in);
    hilo_tensor *value = arguments[i].default_value = read_tensor(a, in);
    if (hilo_tensor_size(value) != shape_size(arguments[i].shape)) fail_damaged();
  }
}

static void write_constants(writer *out, const hilo_signature *signature) {
  size_t count = 0;
  while (hilo_signature_constant(signature, count)) count++;
  write_number(out, count);
  for (size_t i = 0; i < count; i++) {
    const hilo_named_constant *constant = hilo_signature_constant(signature, i);
    write_string(out, constant->name);
    write_string(out, constant->digest);
  }
}

static void read_constants(arena *a, reader *in, hilo_signature *signature) {
  for (size_t count = read_count(in); count; count--) {
    const char *name = read_string(a, in);
    signature_add_constant(signature, name, read_string(a, in));
  }
}

void write_signature(writer *out, const hilo_signature *signature) {
  size_t argument_count = hilo_signature_argument_count(signature);
  size_t result_count = hilo_signature_result_count(signature);
  write_string(out, hilo_signature_name(signature));
  write_number(out, argument_count);
  for (size_t i = 0; i < argument_count; i++)
    write_parameter(out, hilo_signature_argument(signature, i));
  write_number(out, result_count);
  for (size_t i = 0; i < result_count; i++)
    write_parameter(out, hilo_signature_result(signature, i));
  write_defaults(out, signature);
  write_constants(out, signature);
}

static hilo_parameter *read_parameters(arena *a, reader *in, size_t *out_count) {
  *out_count = read_count(in);
  hilo_parameter *parameters = NEW_ARRAY(a, hilo_parameter, *out_count);
  for (hilo_parameter *p = parameters; p < parameters + *out_count; p++) {
    p->name = read_optional_string(in);
    p->type = read_string(a, in);
    p->shape = read_shape(a, in);
    p->is_donor = read_number(in);
  }
  return parameters;
}

static hilo_signature *read_signature(arena *owner, reader *in) {
  size_t argument_count = 0, result_count = 0;
  const char *name = read_string(owner, in);
  hilo_parameter *arguments = read_parameters(owner, in, &argument_count);
  const hilo_parameter *results = read_parameters(owner, in, &result_count);
  if (in->version >= 3) read_defaults(owner, in, arguments, argument_count);
  hilo_signature *signature =
      signature_new(owner, name, arguments, argument_count, results, result_count);
  if (in->version >= 3) read_constants(owner, in, signature);
  return signature;
}

static void write_aliases(writer *out, const hilo_executable *executable) {
  write_number(out, (uint64_t)executable->aliases.count);
  for (int i = 0; i < executable->aliases.count; i++) {
    write_number(out, (uint64_t)executable->aliases.at[i].argument);
    write_number(out, (uint64_t)executable->aliases.at[i].result);
  }
}

static void read_aliases(reader *in, hilo_executable *e) {
  for (size_t left = read_count(in); left; left--) {
    uint64_t argument = read_number(in), result = read_number(in);
    if (argument >= e->argument_count || result >= e->result_count ||
        e->ports[argument].size != e->ports[e->argument_count + result].size)
      fail_damaged();
    PUSH(&e->arena, e->aliases, (alias){(int)argument, (int)result});
  }
}

static void require_serialization(const hilo_device *device) {
  if (!device->vtable->save) {
    fail(HILO_UNSUPPORTED, "the device %s cannot serialize executables", device->name);
  }
}

typedef struct serialization {
  const hilo_executable *executable;
  void **out_data;
  size_t *out_size;
} serialization;

static void serialize(arena *scratch, void *state) {
  const serialization *s = state;
  const hilo_executable *executable = s->executable;
  require_serialization(executable->device);
  writer *out = writer_new(scratch);
  out->size = HEADER_SIZE;  // which is written last, since it holds the checksum
  write_string(out, executable->device->vtable->name);
  write_signature(out, executable->signature);
  write_number(out, executable->replica_count);
  write_aliases(out, executable);
  write_number(out, executable->takes_key);
  executable->device->vtable->save(executable, out);
  writer header = {.data = out->data, .capacity = HEADER_SIZE};
  write_number(&header, MAGIC);
  write_number(&header, FORMAT_VERSION);
  write_number(&header, crc32_z(0, out->data + HEADER_SIZE, out->size - HEADER_SIZE));
  *s->out_data = out->data;
  *s->out_size = out->size;
  out->data = NULL;
}

hilo_status *hilo_executable_serialize(const hilo_executable *executable, void **out_data,
                                       size_t *out_size) {
  *out_data = NULL;
  *out_size = 0;
  REQUIRE_ARGUMENT(executable);
  RETURN_IF_ERROR(require_static(executable, "serialize"));
  return attempt(serialize, &(serialization){executable, out_data, out_size});
}

typedef struct deserialization {
  hilo_device *device;
  reader in;
  hilo_executable **out_executable;
} deserialization;

static void read_header(reader *in) {
  if (in->left < HEADER_SIZE || read_number(in) != MAGIC) {
    fail(HILO_INVALID, "the data is not a serialized executable");
  }
  uint64_t version = read_number(in), checksum = read_number(in);
  if (version < OLDEST_VERSION || version > FORMAT_VERSION) {
    fail(HILO_UNSUPPORTED,
         "the executable is in format %" PRIu64
         ", and this Hilo reads formats %d to %d; compile it again",
         version, OLDEST_VERSION, FORMAT_VERSION);
  }
  if (checksum != crc32_z(0, in->data, in->left)) fail_damaged();
  in->version = version;
}

static void deserialize(arena *scratch, void *state) {
  deserialization *d = state;
  const device_vtable *vtable = d->device->vtable;
  require_serialization(d->device);
  read_header(&d->in);
  const char *kind = read_string(scratch, &d->in);
  if (strcmp(kind, vtable->name) != 0) {
    fail(HILO_UNSUPPORTED, "the executable is for a %s device, not for %s", kind, d->device->name);
  }
  hilo_executable *executable = executable_new(scratch, d->device, read_signature(scratch, &d->in));
  executable->replica_count = read_number(&d->in);
  if (d->in.version >= 3) {
    read_aliases(&d->in, executable);
    executable->takes_key = read_number(&d->in);
  }
  vtable->load(scratch, executable, &d->in);
  if (d->in.left) fail_damaged();
  *d->out_executable = hilo_executable_retain(executable);
}

hilo_status *hilo_executable_deserialize(hilo_device *device, const void *data, size_t size,
                                         hilo_executable **out_executable) {
  *out_executable = NULL;
  REQUIRE_ARGUMENT(device);
  REQUIRE_ARGUMENT(data);
  return attempt(deserialize,
                 &(deserialization){device, {.data = data, .left = size}, out_executable});
}
