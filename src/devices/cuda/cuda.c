// The `cuda` devices: finding the GPUs, their memory, and making programs for them.
#include <dlfcn.h>
#include <link.h>
#include <string.h>

#include "compile/gpu/gpu.h"
#include "compile/llvm/llvm.h"
#include "devices/cuda/program.h"

// ---- Memory.

static void *allocate(hilo_device *device, size_t size) {
  gpu *g = gpu_of(device);
  CUdeviceptr address = 0;
  if ((g->refusal = gpu_enter(g))) return NULL;
  g->refusal = g->driver->cuMemAlloc(&address, size);
  gpu_leave(g);
  return g->refusal ? NULL : memory_at(address);
}

static hilo_status *explain_refusal(hilo_device *device) {
  gpu *g = gpu_of(device);
  CUresult refusal = g->refusal;
  g->refusal = CUDA_SUCCESS;
  return refusal == CUDA_ERROR_OUT_OF_MEMORY ? NULL : gpu_status(g, refusal, "allocate memory");
}

static void release(hilo_device *device, void *memory, size_t size) {
  (void)size;
  gpu *g = gpu_of(device);
  if (gpu_enter(g)) return;
  g->driver->cuMemFree(address_of(memory));
  gpu_leave(g);
}

static hilo_status *transfer(gpu *g, void *to, const void *from, size_t size,
                             CUresult (*copy)(queue *, void *, const void *, size_t)) {
  queue *q = NULL;
  CUresult result = queue_take(g, &q);
  if (result) return gpu_status(g, result, "make a stream");
  result = copy(q, to, from, size);
  queue_return(q, result);
  return gpu_status(g, result, "copy an array");
}

static hilo_status *upload(hilo_device *device, hilo_shape shape, const void *data, size_t size,
                           void **memory) {
  (void)shape;
  return transfer(gpu_of(device), *memory, data, size, queue_upload);
}

static hilo_status *download(hilo_device *device, hilo_shape shape, void *memory, void *data,
                             size_t size) {
  (void)shape;
  return transfer(gpu_of(device), data, memory, size, queue_download);
}

static CUresult queue_copy(queue *q, void *to, const void *from, size_t size) {
  if (!size) return CUDA_SUCCESS;
  RETURN_IF_FAILED(
      q->gpu->driver->cuMemcpyDtoDAsync(address_of(to), address_of(from), size, q->stream));
  return queue_drain(q);
}

static hilo_status *copy_within(hilo_device *device, void *to, const void *from, size_t size) {
  return transfer(gpu_of(device), to, from, size, queue_copy);
}

// ---- Programs.

static void compile(hilo_executable *executable, pipeline *passes) {
  arena *a = &executable->arena;
  gpu_code code = compile_gpu(passes, (gpu_options){0});
  cuda_program *p = executable->program = NEW(a, cuda_program);
  executable->workspace_size = checked_workspace((size_t)code.host.workspace_bytes);
  p->calls_gemm = code.calls_gemm;
  for (int i = 0; i < code.kernels.count; i++) {
    PUSH(a, p->kernels, code.kernels.at[i]);
    p->kernels.at[i].name = arena_printf(a, "%s", code.kernels.at[i].name);
  }
  p->ptx = arena_string(a, code.ptx, strlen(code.ptx));
  adopt_host_program(executable, &code.host, &p->host);
  place_new_program(executable);
}

static void save(const hilo_executable *executable, writer *out) {
  const cuda_program *p = executable->program;
  write_number(out, executable->workspace_size);
  write_number(out, p->calls_gemm);
  write_number(out, (uint64_t)p->kernels.count);
  for (int i = 0; i < p->kernels.count; i++) {
    const gpu_kernel *k = &p->kernels.at[i];
    write_string(out, k->name);
    write_number(out, (uint64_t)k->threads);
    write_number(out, (uint64_t)k->shared_bytes);
  }
  write_string(out, p->ptx);
  write_host_program(out, executable, &p->host);
}

static void load(arena *scratch, hilo_executable *executable, reader *in) {
  (void)scratch;
  arena *a = &executable->arena;
  cuda_program *p = executable->program = NEW(a, cuda_program);
  executable->workspace_size = checked_workspace(read_number(in));
  p->calls_gemm = read_number(in);
  for (size_t left = read_count(in); left; left--) {
    gpu_kernel k = {.name = read_string(a, in)};
    k.threads = (int32_t)read_number(in);
    k.shared_bytes = (int32_t)read_number(in);
    PUSH(a, p->kernels, k);
  }
  p->ptx = read_string(a, in);
  read_host_program(executable, in, &p->host);
  place_new_program(executable);
}

static const char *print(hilo_device *device, pipeline *p, const char *last) {
  (void)device;
  return print_gpu(p, last);
}

static hilo_status *warm_up(hilo_device *device) {
  RETURN_IF_ERROR(transfer(gpu_of(device), NULL, NULL, 0, queue_upload));
  return llvm_load();
}

static const char *find_library(hilo_device *device, size_t index, const char **out_path) {
  static const nvidia_library *const kLibraries[] = {&kBlasLibrary, &kSolverLibrary};
  if (index >= COUNT_OF(kLibraries)) return NULL;
  void *library = open_nvidia_library(gpu_of(device)->driver, kLibraries[index]);
  struct link_map *file = NULL;
  if (library && !dlinfo(library, RTLD_DI_LINKMAP, (void *)&file)) *out_path = file->l_name;
  return kLibraries[index]->title;
}

static const device_vtable kCuda = {
    .name = "cuda",
    .has_queues = true,
    .preferred_batch = INT64_MAX,
    .generates_code = true,
    .warm_up = warm_up,
    .find_library = find_library,
    .allocate = allocate,
    .free = release,
    .explain_refusal = explain_refusal,
    .upload = upload,
    .download = download,
    .copy = copy_within,
    .run = cuda_run,
    .poll = cuda_poll,
    .compile = compile,
    .save = save,
    .load = load,
    .print = print,
};

// ---- Finding the GPUs.

static void require(const cuda_driver *d, CUresult result) {
  fail_if(driver_status(d, result, "NVIDIA's driver", "describe the GPUs"));
}

static int attribute(const gpu *g, CUdevice_attribute which) {
  int value = 0;
  require(g->driver, g->driver->cuDeviceGetAttribute(&value, which, g->handle));
  return value;
}

static CUdevice owner_of(const cuda_driver *d, CUcontext context) {
  CUdevice owner = 0;
  CUresult result = d->cuCtxPushCurrent(context);
  if (!result) {
    result = d->cuCtxGetDevice(&owner);
    d->cuCtxPopCurrent(&context);
  }
  fail_if(driver_status(d, result, "NVIDIA's driver", "use the client's cuda_context"));
  return owner;
}

static void close_gpus(void *family) {
  const gpus *all = family;
  for (int i = 0; i < all->count; i++) gpu_close(&all->at[i]);
}

static gpus *find_gpus(hilo_client *client) {
  for (const hilo_device *device = client->devices; device; device = device->next) {
    if (device->vtable == &kCuda) return device->family;
  }
  cuda_driver driver = {0};
  load_driver(&driver);
  gpus *all = COPY_ARRAY(&client->arena, gpus, &(gpus){.driver = driver}, 1);
  const cuda_driver *d = &all->driver;
  require(d, d->cuDeviceGetCount(&all->count));
  if (!all->count) fail(HILO_NOT_FOUND, "NVIDIA's driver finds no GPU");
  all->at = NEW_ARRAY(&client->arena, gpu, all->count);
  for (int i = 0; i < all->count; i++) {
    gpu *g = &all->at[i];
    *g = (gpu){d, .lock = PTHREAD_MUTEX_INITIALIZER, .programs_lock = PTHREAD_MUTEX_INITIALIZER};
    require(d, d->cuDeviceGet(&g->handle, i));
    g->is_context_borrowed = client->cuda_context && owner_of(d, client->cuda_context) == g->handle;
    if (g->is_context_borrowed) g->context = client->cuda_context;
  }
  arena_defer(&client->arena, close_gpus, all);
  return all;
}

// A GPU that is too old is left out, and is an error only if it is the one that is wanted.
static void add_gpu(hilo_client *client, gpus *all, int ordinal, const char *wanted) {
  gpu *g = &all->at[ordinal];
  const char *name = arena_printf(&client->arena, "cuda:%d", ordinal);
  char model[256] = "";
  size_t capacity = 0;
  require(g->driver, g->driver->cuDeviceGetName(model, sizeof model - 1, g->handle));
  require(g->driver, g->driver->cuDeviceTotalMem(&capacity, g->handle));
  int major = attribute(g, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR);
  int minor = attribute(g, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
  const char *kind =
      arena_printf(&client->arena, "%s, of compute capability %d.%d", model, major, minor);
  if (10 * major + minor >= GPU_OLDEST_CAPABILITY) {
    // The fingerprint is empty, since one PTX serves every GPU.
    g->device = device_add(
        client, &(hilo_device){&kCuda, name, kind, all, ordinal, capacity, .fingerprint = ""});
  } else if (!strcmp(name, wanted)) {
    fail(HILO_UNSUPPORTED, "%s is a %s; Hilo needs %d.%d or later", name, kind,
         GPU_OLDEST_CAPABILITY / 10, GPU_OLDEST_CAPABILITY % 10);
  }
}

static void add_devices(arena *scratch, hilo_client *client, const char *name) {
  (void)scratch;
  gpus *all = find_gpus(client);
  for (int i = 0; i < all->count; i++) {
    if (!all->at[i].device) add_gpu(client, all, i, strcmp(name, "cuda") ? name : "cuda:0");
  }
}

const device_driver kCudaDriver = {{"cuda"}, .open = add_devices, .print = print_gpu};
