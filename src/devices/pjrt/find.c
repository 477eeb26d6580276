// Where plugins are: at a path, where a variable says, or among Python's packages.
#include <ctype.h>
#include <glob.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/text.h"
#include "devices/pjrt/plugin.h"

// The plugins that come as Python packages, in order of preference.
static const struct package {
  const char *name, *package, *file;
  const char *companions;  // the folders under nvidia/ that hold the libraries it needs
} kPackages[] = {
    {"cpu", "xla-cpu-pjrt", "xla_plugins/xla_cpu_pjrt/xla_cpu_pjrt.so", NULL},
    {"cuda", "jax-cuda13-pjrt", "jax_plugins/xla_cuda13/xla_cuda_plugin.so",
     "cu13,nccl,nvshmem,cudnn"},
    {"cuda", "jax-cuda12-pjrt", "jax_plugins/xla_cuda12/xla_cuda_plugin.so",
     "cuda_runtime,cuda_nvrtc,nvjitlink,cublas,cuda_cupti,cusparse,cusolver,cufft,nccl,nvshmem,"
     "cudnn"},
};

// The libraries in loading order: each comes after those that it needs.
static const char kNvidiaLibraries[] =
    "cudart,nvrtc,nvJitLink,cublasLt,cublas,cupti,cusparse,cusolver,cufft,nccl,nvshmem_host,cudnn";

static void free_matches(void *matches) { globfree(matches); }

// Appends the files that match `pattern` under `folder`, whose own name is taken literally.
static void add_matches(arena *a, paths *found, const char *folder, const char *pattern) {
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

static const char *setting(const char *variable) {
  const char *value = secure_getenv(variable);
  return value && *value ? value : NULL;
}

static paths folders_of_virtual_environment(arena *a) {
  paths folders = {0};
  const char *root = setting("VIRTUAL_ENV");
  if (root) add_matches(a, &folders, root, "lib/python3*/site-packages");
  return folders;
}

static void close_pipe(void *pipe) { pclose(pipe); }

// Only Python knows them: `python3` may be a script that picks among several. The current folder
// is left out, since code is never taken from there unasked.
static paths folders_of_python(arena *a) {
  static const char kQuestion[] =
      "python3 -c 'import sys; print(*sys.path, sep=chr(10))' </dev/null 2>/dev/null";
  paths folders = {0};
  FILE *answer = setting("PATH") ? popen(kQuestion, "re") : NULL;  // NOLINT(cert-env33-c): fixed
  if (!answer) return folders;
  arena_defer(a, close_pipe, answer);
  for (char line[PATH_MAX]; fgets(line, sizeof line, answer);) {
    const char *folder = arena_string(a, line, strcspn(line, "\n"));
    if (*folder == '/' && !access(folder, F_OK)) PUSH(a, folders, folder);
  }
  return folders;
}

static bool find_package(arena *a, const char *name, const char *folder, plugin_file *file) {
  for (const struct package *p = kPackages; p < kPackages + COUNT_OF(kPackages); p++) {
    file->path = arena_printf(a, "%s/%s", folder, p->file);
    if (strcmp(p->name, name) != 0 || access(file->path, F_OK)) continue;
    if (p->companions) {
      add_matches(a, &file->companions, folder,
                  arena_printf(a, "nvidia/{%s}/lib/lib{%s}.so.*", p->companions, kNvidiaLibraries));
    }
    return true;
  }
  return false;
}

static const char *variable_for(arena *a, const char *name) {
  text variable = {.arena = a};
  text_put(&variable, "HILO_PJRT_");
  for (const char *c = name; *c; c++) text_printf(&variable, "%c", toupper((unsigned char)*c));
  return variable.data;
}

// The path is made absolute: dlopen() takes a name that it has seen before for the same file.
static plugin_file named_file(arena *a, const char *path, const char *advice) {
  const char *absolute = realpath(path, NEW_ARRAY(a, char, PATH_MAX));
  if (!absolute) fail(HILO_NOT_FOUND, "there is no PJRT plugin at %s; %s", path, advice);
  return (plugin_file){absolute, advice, {0}};
}

plugin_file find_plugin(arena *a, const char *name) {
  if (strpbrk(name, "/.")) {
    return named_file(a, name, "`pip install xla-cpu-pjrt` provides one, as the device pjrt:cpu");
  }
  const char *variable = variable_for(a, name);
  bool is_packaged = false;
  text advice = {.arena = a};
  text_printf(&advice, "set %s to a plugin's library", variable);
  for (const struct package *p = kPackages; p < kPackages + COUNT_OF(kPackages); p++) {
    if (strcmp(p->name, name) != 0) continue;
    text_printf(&advice, ", or `pip install -U %s`", p->package);
    is_packaged = true;
  }
  if (setting(variable)) return named_file(a, setting(variable), advice.data);

  paths (*const sources[])(arena *) = {folders_of_virtual_environment, folders_of_python};
  plugin_file file = {.advice = advice.data};
  text places = {.arena = a};
  for (int s = 0; is_packaged && s < COUNT_OF(sources); s++) {
    paths folders = sources[s](a);
    for (int i = 0; i < folders.count; i++) {
      if (find_package(a, name, folders.at[i], &file)) return file;
      text_printf(&places, "\n  %s", folders.at[i]);
    }
  }
  fail(HILO_NOT_FOUND, "there is no plugin for pjrt:%s; %s%s%s", name, advice.data,
       is_packaged ? ". Hilo looked in the folders of VIRTUAL_ENV and of python3:" : "",
       is_packaged && !places.length ? " there are none" : text_string(&places));
}
