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

// The message for the sharding that `at` begins with, in XLA's text. False if it begins with none.
static bool encode(text *out, const char *at) {
  const char *tiles = after_prefix(at, "{devices=[");
  if (!tiles) return after_prefix(at, "{replicated}");
  put_field(out, SHARDING_TYPE, TYPE_TILED);
  const char *end = put_list(out, SHARDING_TILES, tiles);
  if (*end) end = put_list(out, SHARDING_DEVICES, end + 1);
  put_field(out, SHARDING_REPLICATES_LAST, after_prefix(end, " last_tile_dim_replicate") != NULL);
  return true;
}

// These two are laid out as in OpenXLA's inspect_sharding.h. The second is the call's config.
typedef struct inspection_answer {
  const char *sharding;
  size_t sharding_size;
  const char *error;
  void *error_storage;
  void (*free_error)(struct inspection_answer *answer);
} inspection_answer;

typedef struct inspection_callback {
  void (*call)(void *state, inspection_answer *answer);
  void *state;
} inspection_callback;

void answer_inspection(arena *scratch, inspection question) {
  inspection_callback callback;
  const ir_attr *config = question.config;
  if (!has_python() || !config || config->kind != ATTR_STRING || config->count != sizeof callback) {
    fail(HILO_INVALID, "a call of @InspectSharding must come from JAX, in this process");
  }
  memcpy(&callback, config->string, sizeof callback);
  text message = {.arena = scratch};
  encode(&message, question.sharding);
  inspection_answer answer = {.sharding = text_string(&message), .sharding_size = message.length};
  callback.call(callback.state, &answer);
  if (!answer.error) return;
  hilo_status *status = status_new(HILO_FAILED, "inspecting a sharding failed: %s", answer.error);
  answer.free_error(&answer);
  fail_with(status);
}

void read_shardings(PJRT_Executable *e, const char *notes) {
  arena *a = &e->arena;
  for (const char *at = notes; (at = strchr(at, '{')); at++) {
    text message = {.arena = a};
    if (!encode(&message, at)) continue;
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
  bool is_spread = e->shardings.count && count;  // XLA refuses an empty list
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
