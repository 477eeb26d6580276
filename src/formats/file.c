#include "formats/file.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

static _Noreturn void fail_to(const char *verb, const char *name, int error) {
  fail(error == ENOENT ? HILO_NOT_FOUND : HILO_FAILED, "cannot %s %s: %s", verb, name,
       strerror(error));
}

static _Noreturn void fail_short(const input_stream *in) {
  fail(HILO_INVALID, "%s: the file is cut short", in->name);
}

static void read_file(input_stream *in, void *data, size_t size) {
  if (fread(data, 1, size, in->file) == size) return;
  if (ferror(in->file)) fail_to("read", in->name, errno);
  fail_short(in);
}

static void close_file(void *file) { fclose(file); }

input_stream *input_open(arena *owner, const char *path) {
  input_stream *in = NEW(owner, input_stream);
  *in = (input_stream){path, fopen(path, "rbe"), UNKNOWN_SIZE, read_file};
  if (!in->file) fail_to("read", path, errno);
  arena_defer(owner, close_file, in->file);
  struct stat facts;
  if (fstat(fileno(in->file), &facts)) fail_to("read", path, errno);
  if (S_ISDIR(facts.st_mode)) fail_to("read", path, EISDIR);
  if (S_ISREG(facts.st_mode)) in->left = (uint64_t)facts.st_size;
  return in;
}

void input_read(input_stream *in, void *data, size_t size) {
  if (size > in->left) fail_short(in);
  if (in->left != UNKNOWN_SIZE) in->left -= size;
  if (size) in->read(in, data, size);
}

text input_read_all(arena *owner, input_stream *in) {
  text all = {.arena = owner, .capacity = (in->left == UNKNOWN_SIZE ? 0 : in->left) + 1};
  all.data = NEW_ARRAY(owner, char, all.capacity);
  char block[1 << 14];
  while (!feof(in->file)) {
    size_t size = fread(block, 1, sizeof block, in->file);
    if (ferror(in->file)) fail_to("read", in->name, errno);
    text_append(&all, block, size);
  }
  return all;
}

char *input_read_text(arena *owner, input_stream *in) {
  text all = input_read_all(owner, in);
  if (strlen(all.data) != all.length) {
    fail(HILO_INVALID, "%s: the file is binary or UTF-16; save it as UTF-8 text", in->name);
  }
  return all.data + (strncmp(all.data, "\xef\xbb\xbf", 3) ? 0 : 3);
}

void refuse_lfs_pointer(const input_stream *in) {
  static const char kPointer[] = "version https://git-lfs";
  char start[sizeof kPointer];
  if (fgets(start, sizeof start, in->file) && !strcmp(start, kPointer)) {
    fail(HILO_INVALID, "%s: this only points to a file in Git LFS; fetch it with `git lfs pull`",
         in->name);
  }
}

bool has_extension(const char *path, const char *extension) {
  const char *dot = strrchr(path, '.');
  return dot && !strcasecmp(dot, extension);
}

static void open_output(output_file *out) {
  out->file = out->partial ? fopen(out->partial, "wbxe") : fopen(out->path, "wbe");
  if (!out->file) fail_to("write", out->name, errno);
  struct stat old;
  if (out->partial && !stat(out->path, &old)) fchmod(fileno(out->file), old.st_mode & 0777);
}

static void discard_output(void *output) {
  output_file *out = output;
  if (out->file) fclose(out->file);
  if (out->partial) unlink(out->partial);
  out->file = NULL;
}

output_file *output_prepare(arena *owner, const char *path) {
  output_file *out = NEW(owner, output_file);
  *out = (output_file){.name = path, .path = path};
  arena_defer(owner, discard_output, out);
  struct stat old;
  bool exists = !stat(path, &old);
  if (!exists && (errno != ENOENT || !*path)) fail_to("write", path, errno);
  if (exists && S_ISDIR(old.st_mode)) fail_to("write", path, EISDIR);
  if (exists && access(path, W_OK)) fail_to("write", path, errno);
  if (exists && !S_ISREG(old.st_mode)) return out;

  char *resolved = realpath(path, NULL);
  if (resolved) {
    arena_defer(owner, free, resolved);
    out->path = resolved;
  }
  uint64_t tag = 0;
  if (getrandom(&tag, sizeof tag, 0) < 0) fail_to("write", path, errno);
  const char *slash = strrchr(out->path, '/');
  int folder_length = slash ? (int)(slash + 1 - out->path) : 0;
  out->partial =
      arena_printf(owner, "%.*s" PARTIAL_PREFIX "%016" PRIx64, folder_length, out->path, tag);
  open_output(out);
  discard_output(out);
  return out;
}

void output_write(output_file *out, const void *data, size_t size) {
  if (!out->file) open_output(out);
  if (size && fwrite(data, 1, size, out->file) != size) fail_to("write", out->name, errno);
  out->size += size;
}

void output_commit(output_file *out) {
  if (!out->file) open_output(out);
  FILE *file = out->file;
  out->file = NULL;
  if (fclose(file) || (out->partial && rename(out->partial, out->path))) {
    fail_to("write", out->name, errno);
  }
}
