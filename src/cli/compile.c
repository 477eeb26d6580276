// hilo compile
#include <errno.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/utsname.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/outputs.h"
#include "cli/shapes.h"
#include "formats/file.h"

static void write_whole(output_file *out, const void *data, size_t size) {
  output_write(out, data, size);
  output_commit(out);
}

// The user did not choose the header's name, so an existing file is replaced only if Hilo wrote it.
// Hilo's headers all start with the same sentence.
static void check_header_is_ours(arena *a, const char *path, const char *header) {
  if (access(path, F_OK)) return;
  text earlier = input_read_all(a, input_open(a, path));
  if (!strncmp(earlier.data, header, strcspn(header, "."))) return;
  fail(HILO_INVALID, "%s is there already, and Hilo did not write it; choose another name", path);
}

static void remove_path(void *path) { remove(path); }

static const char *temporary_path(arena *a, const char *folder, const char *name) {
  const char *path = arena_printf(a, "%s/%s", folder, name);
  arena_defer(a, remove_path, (void *)path);
  return path;
}

static const char *compiler_for(arena *a, const hilo_object *object) {
  const char *chosen = getenv("CC");
  struct utsname host;
  if (chosen && *chosen) return chosen;
  if (!uname(&host) && !strcmp(host.machine, object->architecture)) return "cc";
  return arena_printf(a, "%s-linux-gnu-gcc", object->architecture);
}

static void run_compiler(const char *const *words) {
  pid_t child = 0;
  int status = 0, error = posix_spawnp(&child, words[0], NULL, NULL, (char *const *)words, environ);
  if (error) {
    fail(HILO_FAILED, "cannot run %s to link the library (%s); set CC, or ask for a .o", words[0],
         strerror(error));
  }
  while (waitpid(child, &status, 0) < 0 && errno == EINTR) continue;
  if (status) fail(HILO_FAILED, "%s could not link the library", words[0]);
}

static text link_library(arena *a, const hilo_object *object) {
  char *folder = (char *)arena_printf(a, "%s/hilo-XXXXXX", temporary_folder());
  if (!mkdtemp(folder)) fail(HILO_FAILED, "cannot make %s: %s", folder, strerror(errno));
  arena_defer(a, remove_path, folder);
  const char *input = temporary_path(a, folder, "code.o");
  const char *output = temporary_path(a, folder, "code.so");
  write_whole(output_prepare(a, input), object->data, object->size);

  word_list words = {0};
  for (char *rest = (char *)arena_printf(a, "%s", compiler_for(a, object)); rest;) {
    const char *word = strsep(&rest, " ");
    if (*word) PUSH(a, words, word);
  }
  const char *lapack = object->needs_lapack ? "-l:liblapack.so.3" : NULL;
  const char *flags[] = {"-shared", "-o", output, input, "-lm", lapack, NULL};
  for (int i = 0; i < COUNT_OF(flags); i++) PUSH(a, words, flags[i]);
  run_compiler(words.at);
  return input_read_all(a, input_open(a, output));
}

// The file's name without its folder, with an underscore for each dash or dot.
static const char *function_name(arena *a, const char *stem) {
  char *name = (char *)arena_printf(a, "%s", basename(stem));
  for (char *at = name; (at = strpbrk(at, "-.")) != NULL;) *at = '_';
  return name;
}

static int compile(arena *a, const command *c) {
  const char *path = option_value(c, OPTION_OUTPUT);
  if (!path || !(has_extension(path, ".so") || has_extension(path, ".o"))) {
    usage_error(c->verb, "compile needs -o NAME.so or -o NAME.o");
  }
  const char *stem = arena_string(a, path, (size_t)(strrchr(path, '.') - path));
  output_file *code = output_prepare(a, path);
  output_file *header = output_prepare(a, arena_printf(a, "%s.h", stem));
  check_other_output(a, c, "header", header->name);
  hilo_object_options options = {sizeof options, option_value(c, OPTION_ENTRY),
                                 option_value(c, OPTION_TARGET)};
  hilo_object *object = NULL;
  fail_if(hilo_object_compile(load_shaped_module(a, c), function_name(a, stem), &options, &object));
  arena_defer(a, free, object);
  check_header_is_ours(a, header->name, object->header);
  if (object->needs_lapack) {
    fprintf(stderr, "note: %s needs LAPACK, for its large or spectral factorizations\n", path);
  }
  if (has_extension(path, ".so")) {
    text library = link_library(a, object);
    write_whole(code, library.data, library.length);
  } else {
    write_whole(code, object->data, object->size);
  }
  write_whole(header, object->header, strlen(object->header));
  return EXIT_DONE;
}

const verb kCompileVerb = {
    .name = "compile",
    .operands = " PROGRAM -o NAME.so",
    .summary = "Compiles a program ahead of time, to one C function",
    .details =
        "Writes the shared library NAME.so, or the object NAME.o, and beside it NAME.h, which\n"
        "declares int NAME(arguments..., results..., void *workspace). The code needs only libc\n"
        "and libm, and LAPACK if a note says so. A library is linked by cc, or by what CC names.\n",
    .most_operands = 1,
    .options = TAKES(OUTPUT) | TAKES(ENTRY) | TAKES(SHAPE) | TAKES(TARGET),
    .run = compile,
};
