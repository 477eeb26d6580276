// Where plugins are: at a path, where a variable says, or among Python's packages.
#include <ctype.h>
#include <limits.h>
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

static bool find_package(arena *a, const char *name, const char *folder, plugin_file *file) {
  for (const struct package *p = kPackages; p < kPackages + COUNT_OF(kPackages); p++) {
    file->path = arena_printf(a, "%s/%s", folder, p->file);
    if (strcmp(p->name, name) != 0 || access(file->path, F_OK)) continue;
    if (p->companions) {
      add_matching_paths(
          a, &file->companions, folder,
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
  if (trusted_setting(variable)) return named_file(a, trusted_setting(variable), advice.data);

  plugin_file file = {.advice = advice.data};
  text places = {.arena = a};
  for (python_source s = 0; is_packaged && s < PYTHON_SOURCES; s++) {
    paths folders = python_folders(a, s);
    for (int i = 0; i < folders.count; i++) {
      if (find_package(a, name, folders.at[i], &file)) return file;
      text_printf(&places, "\n  %s", folders.at[i]);
    }
  }
  fail(HILO_NOT_FOUND, "there is no plugin for pjrt:%s; %s%s%s", name, advice.data,
       is_packaged ? ". Hilo looked in the folders of VIRTUAL_ENV and of python3:" : "",
       is_packaged && !places.length ? " there are none" : text_string(&places));
}
