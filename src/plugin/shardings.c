// The extension that tells clients how a program's arguments and results are spread over its
// devices. Each goes as a protocol buffer, the OpSharding of OpenXLA's xla_data.proto.
#include <stdlib.h>

#include "base/text.h"
#include "plugin/plugin.h"

enum { SHARDING_TYPE = 1, SHARDING_TILES = 3, SHARDING_DEVICES = 4, SHARDING_REPLICATES_LAST = 6 };
enum { TYPE_TILED = 3 };  // the default, 0, is replicated

static void put_varint(text *out, uint64_t value) {
  for (; value >= 0x80; value >>= 7) text_append(out, &(char){(char)(value | 0x80)}, 1);
  text_append(out, &(char){(char)value}, 1);
}

static void put_field(text *out, uint64_t number, uint64_t value) {
  put_varint(out, number << 3);
  put_varint(out, value);
}

// Writes a field for each number of a list such as `2,1`. Returns where the list ends.
static const char *put_list(text *out, uint64_t number, const char *list) {
  for (char *end = NULL;; list = end + 1) {
    put_field(out, number, strtoull(list, &end, 10));
    if (*end != ',') return end;
  }
}

static bool starts_with(const char *string, const char *prefix) {
  return !strncmp(string, prefix, strlen(prefix));
}

void read_shardings(PJRT_Executable *e, const char *notes) {
  static const char kTiled[] = "{devices=[";
  arena *a = &e->arena;
  for (const char *at = notes; (at = strchr(at, '{')); at++) {
    text message = {.arena = a};
    if (starts_with(at, kTiled)) {
      put_field(&message, SHARDING_TYPE, TYPE_TILED);
      const char *end = put_list(&message, SHARDING_TILES, at + strlen(kTiled));
      if (*end) end = put_list(&message, SHARDING_DEVICES, end + 1);
      put_field(&message, SHARDING_REPLICATES_LAST, starts_with(end, " last_tile_dim_replicate"));
    } else if (!starts_with(at, "{replicated}")) {
      continue;
    }
    PUSH(a, e->shardings, text_string(&message));
    PUSH(a, e->sharding_sizes, message.length);
  }
  if (e->shardings.count && (size_t)e->shardings.count != e->argument_count + e->result_count) {
    fail(HILO_INVALID, "the executable does not have a sharding for each argument and result");
  }
}

static PJRT_Error *give(PJRT_Shardings_PJRT_Executable_Shardings_Args *args, size_t first,
                        size_t count) {
  const PJRT_Executable *e = args->executable;
  bool is_spread = e->shardings.count;
  args->num_shardings = is_spread ? count : 0;
  args->shardings = is_spread ? e->shardings.at + first : NULL;
  args->sharding_sizes = is_spread ? e->sharding_sizes.at + first : NULL;
  return NULL;
}

static PJRT_Error *of_parameters(PJRT_Shardings_PJRT_Executable_Shardings_Args *args) {
  return give(args, 0, args->executable->argument_count);
}

static PJRT_Error *of_outputs(PJRT_Shardings_PJRT_Executable_Shardings_Args *args) {
  return give(args, args->executable->argument_count, args->executable->result_count);
}

const PJRT_Shardings_Extension kShardingsExtension = {
    {sizeof kShardingsExtension, PJRT_Extension_Type_Shardings, NULL}, of_parameters, of_outputs};
