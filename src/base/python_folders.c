#include "base/python_folders.h"

#include <dlfcn.h>
#include <glob.h>
#include <limits.h>
#include <link.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <unistd.h>

#include "base/text.h"

static const char kPackagesOfEnvironment[] = "lib/python3*/site-packages";

static void free_matches(void *matches) { globfree(matches); }

void add_matching_paths(arena *a, paths *found, const char *folder, const char *pattern) {
  text whole = {.arena = a};
  for (const char *c = folder; *c; c++)
    text_printf(&whole, "%s%c", strchr("\\*?[{", *c) ? "\\" : "", *c);
  text_printf(&whole, "/%s", pattern);
  glob_t *matches = NEW(a, glob_t);
  if (glob(whole.data, GLOB_BRACE, NULL, matches) == GLOB_NOSPACE)
    fail_with(status_out_of_memory());
  arena_defer(a, free_matches, matches);
  for (size_t i = 0; i < matches->gl_pathc; i++) PUSH(a, *found, matches->gl_pathv[i]);
}

const char *trusted_setting(const char *variable) {
  const char *value = secure_getenv(variable);
  return value && *value ? value : NULL;
}

static bool remove_suffix(char *path, const char *suffix) {
  size_t length = strlen(path), cut = strlen(suffix);
  if (length < cut || strcmp(path + length - cut, suffix) != 0) return false;
  path[length - cut] = 0;
  return true;
}

// This serves a virtual environment that was never activated. pip puts the libraries in
// PACKAGES/hilo/, and the command in ENVIRONMENT/bin/. A privileged process does not trust its
// own path, since any user can give it another with a hard link.
static paths folders_of_hilo(arena *a) {
  static const char kInHilo = 0;
  paths folders = {0};
  struct link_map *self = NULL;
  if (getauxval(AT_SECURE)) return folders;
  if (!dladdr1(&kInHilo, &(Dl_info){0}, (void **)&self, RTLD_DL_LINKMAP)) return folders;
  const char *file = *self->l_name ? self->l_name : "/proc/self/exe";
  char *folder = *file == '/' ? realpath(file, NEW_ARRAY(a, char, PATH_MAX)) : NULL;
  if (!folder) return folders;
  *strrchr(folder, '/') = 0;
  if (remove_suffix(folder, "/bin")) {
    add_matching_paths(a, &folders, folder, kPackagesOfEnvironment);
  } else if (remove_suffix(folder, "-packages/hilo")) {
    PUSH(a, folders, arena_printf(a, "%s-packages", folder));
  }
  return folders;
}

static paths folders_of_virtual_environment(arena *a) {
  paths folders = {0};
  const char *root = trusted_setting("VIRTUAL_ENV");
  if (root) add_matching_paths(a, &folders, root, kPackagesOfEnvironment);
  return folders;
}

static void close_pipe(void *pipe) { pclose(pipe); }

// Only Python knows them: `python3` may be a script that picks among several.
static paths folders_of_python(arena *a) {
  static const char kQuestion[] =
      "python3 -c 'import sys; print(*sys.path, sep=chr(10))' </dev/null 2>/dev/null";
  paths folders = {0};
  FILE *answer =
      trusted_setting("PATH") ? popen(kQuestion, "re") : NULL;  // NOLINT(cert-env33-c): fixed
  if (!answer) return folders;
  arena_defer(a, close_pipe, answer);
  for (char line[PATH_MAX]; fgets(line, sizeof line, answer);) {
    const char *folder = arena_string(a, line, strcspn(line, "\n"));
    if (*folder == '/' && !access(folder, F_OK)) PUSH(a, folders, folder);
  }
  return folders;
}

paths python_folders(arena *a, python_source source) {
  return source == PYTHON_OF_HILO          ? folders_of_hilo(a)
         : source == PYTHON_OF_VIRTUAL_ENV ? folders_of_virtual_environment(a)
                                           : folders_of_python(a);
}
