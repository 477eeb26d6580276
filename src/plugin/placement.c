// The devices that a client's compile options ask for. They come as a protocol buffer, whose fields
// are those of OpenXLA's compile_options.proto and xla_data.proto.
#include <inttypes.h>

#include "base/integers.h"
#include "plugin/plugin.h"

enum { VARINT = 0, FIXED_64 = 1, SIZED = 2, FIXED_32 = 5 };  // wire types

enum { OPTIONS_BUILD = 3, OPTIONS_PORTABLE = 4 };
enum { BUILD_ORDINAL = 1, BUILD_REPLICAS = 4, BUILD_PARTITIONS = 5, BUILD_ASSIGNMENT = 9 };
enum { ASSIGNMENT_PARTITION = 3, PARTITION_IDS = 1 };

static bytes take(bytes *in, uint64_t size) {
  if (size > in->size) fail(HILO_INVALID, "the compile options are cut short");
  bytes taken = {in->at, size};
  *in = (bytes){in->at + size, in->size - size};
  return taken;
}

static uint64_t read_varint(bytes *in) {
  uint64_t value = 0;
  for (int shift = 0; shift < 64; shift += 7) {
    uint8_t byte = (uint8_t)*take(in, 1).at;
    value |= (uint64_t)(byte & 0x7F) << shift;
    if (byte < 0x80) break;
  }
  return value;
}

// Takes a field off the front of a message, and returns its contents.
static bytes next_field(bytes *message, uint64_t *out_number) {
  uint64_t tag = read_varint(message);
  bytes rest = *message;
  *out_number = tag >> 3;
  switch (tag & 7) {
    case VARINT: read_varint(message); return (bytes){rest.at, rest.size - message->size};
    case FIXED_64: return take(message, 8);
    case SIZED: return take(message, read_varint(message));
    case FIXED_32: return take(message, 4);
    default: fail(HILO_INVALID, "the compile options are not a protocol buffer");
  }
}

// The contents of a message's last field of that number; none if it has no such field.
static bytes find_field(bytes message, uint64_t wanted) {
  bytes found = {0};
  for (uint64_t number = 0; message.size;) {
    bytes contents = next_field(&message, &number);
    if (number == wanted) found = contents;
  }
  return found;
}

static int64_t find_integer(bytes message, uint64_t number) {
  bytes field = find_field(message, number);
  return field.size ? (int64_t)read_varint(&field) : 0;
}

static void add_replica(arena *a, placement *p, const PJRT_Client *client, int64_t id) {
  if (id < 0 || id >= client->devices.count) {
    fail(HILO_INVALID, "the program is for device %" PRId64 ", and Hilo has %d%s", id,
         client->devices.count, client->is_on_gpu ? "" : "; HILO_CPU_DEVICES sets how many");
  }
  PUSH(a, p->devices, client->devices.at[id]);
}

// An assignment lists the replicas' devices for one partition after another.
static void read_assignment(arena *a, placement *p, const PJRT_Client *client) {
  for (bytes rest = p->assignment; rest.size;) {
    uint64_t number = 0;
    bytes field = next_field(&rest, &number);
    if (number != ASSIGNMENT_PARTITION) continue;
    bytes ids = find_field(field, PARTITION_IDS);
    while (ids.size) add_replica(a, p, client, (int64_t)read_varint(&ids));
  }
}

placement read_placement(arena *a, const PJRT_Client *client, bytes options) {
  bytes build = find_field(options, OPTIONS_BUILD);
  placement p = {(int)clamp_i64(find_integer(build, BUILD_REPLICAS), 1, INT32_MAX),
                 (int)clamp_i64(find_integer(build, BUILD_PARTITIONS), 1, INT32_MAX),
                 .assignment = find_field(build, BUILD_ASSIGNMENT)};
  if (p.replica_count > 1 && p.partition_count > 1) {
    fail(HILO_UNSUPPORTED, "a program may have several replicas or several partitions, not both");
  }
  int count = p.replica_count * p.partition_count;
  if (find_integer(options, OPTIONS_PORTABLE)) {
    if (count > 1) fail(HILO_INVALID, "a portable executable has one replica");
    return p;
  }
  read_assignment(a, &p, client);
  int64_t ordinal = find_integer(build, BUILD_ORDINAL);
  for (int r = 0; !p.assignment.size && r < count; r++) {
    add_replica(a, &p, client, count == 1 && ordinal > 0 ? ordinal : r);
  }
  if (p.devices.count != count) {
    fail(HILO_INVALID, "%d device(s) are assigned to %d replica(s)", p.devices.count, count);
  }
  return p;
}
