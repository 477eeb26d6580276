#include "runtime/cache.h"

#include <dirent.h>
#include <fcntl.h>
#include <nettle/sha2.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/build_id.h"
#include "base/integers.h"
#include "formats/file.h"
#include "runtime/executable.h"

static const char kSuffix[] = ".hilo";

// A file holds its whole key, and then the serialized executable. So a file that was renamed, or
// whose name collides, is a miss.
struct cache_entry {
  hilo_device *device;
  const char *folder, *path;
  uint8_t key[SHA256_DIGEST_SIZE];
  hilo_executable *executable;  // that was loaded, or is to be stored
};

const char *cache_folder(arena *a, const char *setting) {
  if (setting) return strcmp(setting, "off") ? arena_printf(a, "%s", setting) : NULL;
  const char *caches = getenv("XDG_CACHE_HOME"), *home = getenv("HOME");
  if (caches && *caches == '/') return arena_printf(a, "%s/hilo", caches);
  return home && *home ? arena_printf(a, "%s/.cache/hilo", home) : NULL;
}

// The key.

static size_t constant_bytes(const ir_block *body) {
  size_t bytes = 0;
  FOR_EACH_OP (op, body) {
    const hilo_tensor *data = op->code == OP_CONSTANT ? value_constant(op->results[0]) : NULL;
    if (data) bytes += hilo_tensor_size(data);
    for (int r = 0; r < op->region_count; r++) bytes += constant_bytes(op->regions[r]);
  }
  return bytes;
}

// Hashing, storing and loading large constants would take longer than compiling does.
static bool is_worth_caching(const hilo_module *module) {
  size_t bytes = 0;
  for (int i = 0; i < module->functions.count; i++)
    bytes += constant_bytes(module->functions.at[i]->body);
  return bytes <= CACHE_MOST_CONSTANT_BYTES;
}

cache_entry *cache_locate(arena *a, hilo_device *device, const hilo_module *module,
                          const hilo_signature *signature) {
  build_id build = own_build_id();
  if (!device->client->cache_folder || !device->fingerprint || !build.size ||
      !is_worth_caching(module))
    return NULL;
  arena *hashed = arena_child(a);
  writer *out = writer_new(hashed);
  write_blob(out, build.data, build.size);
  write_string(out, device->vtable->name);
  write_blob(out, device->fingerprint, device->fingerprint_size);
  write_signature(out, signature);
  const char *program = module_text(hashed, module);
  cache_entry *entry = NEW(a, cache_entry);
  struct sha256_ctx hash;
  sha256_init(&hash);
  sha256_update(&hash, out->size, out->data);
  sha256_update(&hash, strlen(program), (const uint8_t *)program);
  sha256_digest(&hash, sizeof entry->key, entry->key);
  arena_clear(hashed);

  entry->device = device;
  entry->folder = device->client->cache_folder;
  text path = {.arena = a};
  text_printf(&path, "%s/", entry->folder);
  for (size_t i = 0; i < sizeof entry->key; i++) text_printf(&path, "%02x", entry->key[i]);
  text_put(&path, kSuffix);
  entry->path = text_string(&path);
  return entry;
}

// Reading.

// An entry is machine code, so one that another user put there is not trusted.
static void load(arena *scratch, void *state) {
  cache_entry *entry = state;
  const size_t key_size = sizeof entry->key;
  input_stream *in = input_open(scratch, entry->path);
  struct stat facts;
  if (fstat(fileno(in->file), &facts) || facts.st_uid != geteuid()) return;
  size_t size = in->left;
  if (size < key_size || size > CACHE_MOST_BYTES) return;
  uint8_t *data = NEW_ARRAY(scratch, uint8_t, size);
  input_read(in, data, size);
  if (memcmp(data, entry->key, key_size) != 0) return;
  futimens(fileno(in->file), NULL);  // it is now the most recently used
  fail_if(hilo_executable_deserialize(entry->device, data + key_size, size - key_size,
                                      &entry->executable));
}

hilo_executable *cache_load(cache_entry *entry) {
  hilo_status_free(attempt(load, entry));
  return entry->executable;
}

// Writing, and making room.

static void make_folders(arena *scratch, const char *folder) {
  char *path = arena_string(scratch, folder, strlen(folder));
  for (char *slash = path; (slash = strchr(slash + 1, '/'));) {
    *slash = 0;
    mkdir(path, 0700);
    *slash = '/';
  }
  mkdir(path, 0700);
}

typedef struct stored_file {
  const char *name;
  int64_t size;
  struct timespec used;
} stored_file;

static int newest_first(const void *a, const void *b) {
  struct timespec x = ((const stored_file *)a)->used, y = ((const stored_file *)b)->used;
  if (x.tv_sec != y.tv_sec) return x.tv_sec < y.tv_sec ? 1 : -1;
  return (x.tv_nsec < y.tv_nsec) - (x.tv_nsec > y.tv_nsec);
}

// This also matches the temporary file of a writer that was killed, so that it too is removed.
static bool is_entry_name(const char *name) {
  if (after_prefix(name, PARTIAL_PREFIX)) return true;
  size_t digits = strspn(name, "0123456789abcdef");
  return digits == 2 * SHA256_DIGEST_SIZE && !strcmp(name + digits, kSuffix);
}

static void close_folder(void *folder) { closedir(folder); }

static void evict(arena *scratch, const char *path) {
  DIR *folder = opendir(path);
  if (!folder) return;
  arena_defer(scratch, close_folder, folder);
  int descriptor = dirfd(folder);
  if (descriptor < 0) return;
  LIST(stored_file) files = {0};
  for (const struct dirent *item; (item = readdir(folder));) {
    struct stat facts;
    if (!is_entry_name(item->d_name) || fstatat(descriptor, item->d_name, &facts, 0)) continue;
    const char *name = arena_printf(scratch, "%s", item->d_name);
    PUSH(scratch, files, (stored_file){name, facts.st_size, facts.st_mtim});
  }
  if (files.count) qsort(files.at, (size_t)files.count, sizeof *files.at, newest_first);
  int64_t room = CACHE_MOST_BYTES;
  for (int i = 0; i < files.count; i++) {
    room = max_i64(room - files.at[i].size, -1);
    if (room < 0 || i >= CACHE_MOST_ENTRIES) unlinkat(descriptor, files.at[i].name, 0);
  }
}

static void store(arena *scratch, void *state) {
  const cache_entry *entry = state;
  make_folders(scratch, entry->folder);
  unlink(entry->path);  // it is no entry, and may be read-only or a link to another file
  output_file *out = output_prepare(scratch, entry->path);
  void *data = NULL;
  size_t size = 0;
  fail_if(hilo_executable_serialize(entry->executable, &data, &size));
  arena_defer(scratch, free, data);
  if (size > CACHE_MOST_BYTES / 4) return;  // it would push most others out
  output_write(out, entry->key, sizeof entry->key);
  output_write(out, data, size);
  output_commit(out);
  evict(scratch, entry->folder);
}

void cache_store(cache_entry *entry, hilo_executable *executable) {
  entry->executable = executable;
  hilo_status_free(attempt(store, entry));
}
