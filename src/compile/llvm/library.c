// Calling LLVM. The few functions of its C API that Hilo uses are declared here and looked up at
// run time, so that the build needs nothing of LLVM, and cached code runs without it.
#include <dlfcn.h>
#include <link.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/attempt.h"
#include "compile/llvm/llvm.h"

typedef struct llvm_context llvm_context;
typedef struct llvm_module llvm_module;
typedef struct llvm_buffer llvm_buffer;
typedef struct llvm_backend llvm_backend;
typedef struct llvm_machine llvm_machine;

// Values of LLVM's enumerations.
enum { LEVEL_LESS = 1, RELOCATION_PIC = 2, MODEL_SMALL = 3, VERIFY_RETURNS_STATUS = 2 };
enum { FILE_ASSEMBLY, FILE_OBJECT };

// Each name lacks its "LLVM". A function that returns an int returns 0 for success.
#define LLVM_FUNCTIONS(F)                                                                       \
  F(void, GetVersion, unsigned *major, unsigned *minor, unsigned *patch)                        \
  F(void, DisposeMessage, char *)                                                               \
  F(llvm_context *, ContextCreate, void)                                                        \
  F(void, ContextDispose, llvm_context *)                                                       \
  F(llvm_buffer *, CreateMemoryBufferWithMemoryRange, const char *, size_t, const char *name,   \
    int terminated)                                                                             \
  F(const char *, GetBufferStart, llvm_buffer *)                                                \
  F(size_t, GetBufferSize, llvm_buffer *)                                                       \
  F(void, DisposeMemoryBuffer, llvm_buffer *)                                                   \
  F(int, ParseIRInContext, llvm_context *, llvm_buffer *consumed, llvm_module **, char **error) \
  F(int, VerifyModule, llvm_module *, int action, char **error)                                 \
  F(int, GetTargetFromTriple, const char *, llvm_backend **, char **error)                      \
  F(llvm_machine *, CreateTargetMachine, llvm_backend *, const char *triple, const char *cpu,   \
    const char *features, int level, int relocation, int model)                                 \
  F(void, DisposeTargetMachine, llvm_machine *)                                                 \
  F(int, TargetMachineEmitToMemoryBuffer, llvm_machine *, llvm_module *, int file_type,         \
    char **error, llvm_buffer **)

// Written once, under `lock`; `loaded` is set last.
static struct {
#define DECLARE(result, name, ...) result (*name)(__VA_ARGS__);
  LLVM_FUNCTIONS(DECLARE)
#undef DECLARE
  atomic_bool loaded;
} llvm;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

// Held for reading by each thread that is inside LLVM. A fork waits for those, or its child would
// inherit the locks that they hold there.
#define UNUSED_LOCK PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP
static pthread_rwlock_t in_use = UNUSED_LOCK;

static void before_fork(void) { pthread_rwlock_wrlock(&in_use); }
static void after_fork(void) { pthread_rwlock_unlock(&in_use); }
static void after_fork_in_child(void) { in_use = (pthread_rwlock_t)UNUSED_LOCK; }
static void watch_forks(void) { pthread_atfork(before_fork, after_fork, after_fork_in_child); }

static void enter_llvm(void) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, watch_forks);
  pthread_rwlock_rdlock(&in_use);
}

static void leave_llvm(void) { pthread_rwlock_unlock(&in_use); }

// The tested version first. The text that llvm_print() writes needs OLDEST_VERSION.
enum { OLDEST_VERSION = 18 };
static const int kVersions[] = {19, 20, 21, 22, OLDEST_VERSION};

#define ADVICE                                                                                    \
  "install libllvm19 (Debian, Ubuntu) or llvm-libs (Fedora, Arch), or set HILO_LLVM to the path " \
  "of libLLVM.so"

static hilo_status *open_library(void **out_library) {
  const char *path = getenv("HILO_LLVM");
  if (path && *path) {
    *out_library = dlopen(path, RTLD_LAZY | RTLD_LOCAL);
    return *out_library ? NULL : status_new(HILO_NOT_FOUND, "HILO_LLVM: %s; " ADVICE, dlerror());
  }
  for (int i = 0; i < COUNT_OF(kVersions); i++) {
    char name[32];
    snprintf(name, sizeof name, "libLLVM.so.%d.1", kVersions[i]);
    if ((*out_library = dlopen(name, RTLD_LAZY | RTLD_LOCAL))) return NULL;
    snprintf(name, sizeof name, "libLLVM-%d.so", kVersions[i]);
    if ((*out_library = dlopen(name, RTLD_LAZY | RTLD_LOCAL))) return NULL;
  }
  return status_new(HILO_NOT_FOUND, "compiling needs LLVM, which was not found: " ADVICE);
}

static hilo_status *bind_functions(void *library) {
  const char *missing = NULL;
#define BIND(result, name, ...)                                    \
  llvm.name = (__typeof__(llvm.name))dlsym(library, "LLVM" #name); \
  if (!llvm.name) missing = "LLVM" #name;
  LLVM_FUNCTIONS(BIND)
#undef BIND
  unsigned major = 0;
  if (!missing) llvm.GetVersion(&major, NULL, NULL);
  if (major >= OLDEST_VERSION) return NULL;
  return status_new(HILO_UNSUPPORTED, "the library loaded for compiling is not LLVM %d or later",
                    OLDEST_VERSION);
}

// A back end that this build of LLVM lacks is reported when a target asks for it.
static void register_backends(void *library) {
  static const char *const kBackends[] = {"X86", "AArch64", "NVPTX"};
  static const char *const kParts[] = {"TargetInfo", "Target", "TargetMC", "AsmPrinter"};
  for (int i = 0; i < COUNT_OF(kBackends); i++) {
    for (int j = 0; j < COUNT_OF(kParts); j++) {
      char name[48];
      snprintf(name, sizeof name, "LLVMInitialize%s%s", kBackends[i], kParts[j]);
      void (*initialize)(void) = (void (*)(void))dlsym(library, name);
      if (initialize) initialize();
    }
  }
}

static int release_read_only_pages(struct dl_phdr_info *file, size_t size, void *name) {
  (void)size;
  if (strcmp(file->dlpi_name, name) != 0) return 0;
  uintptr_t page = (uintptr_t)sysconf(_SC_PAGESIZE);
  for (const ElfW(Phdr) *s = file->dlpi_phdr; s < file->dlpi_phdr + file->dlpi_phnum; s++) {
    uintptr_t start = file->dlpi_addr + s->p_vaddr, lead = -start % page;
    if (s->p_type == PT_LOAD && !(s->p_flags & PF_W) && s->p_filesz > lead)
      madvise((void *)(start + lead), (s->p_filesz - lead) / page * page, MADV_DONTNEED);
  }
  return 1;
}

void llvm_release_pages(void) {
  Dl_info library;
  if (llvm.loaded && dladdr((void *)llvm.GetVersion, &library))
    dl_iterate_phdr(release_read_only_pages, (void *)library.dli_fname);
}

// Setting up a machine takes a tenth as long as a small compilation, so one is kept between them.
typedef struct machine {
  llvm_machine *handle;
  target target;
} machine;

static _Atomic(machine *) idle_machine;

static void free_machine(machine *m) {
  if (m) llvm.DisposeTargetMachine(m->handle);
  free(m);
}

static machine *take_machine(llvm_backend *backend, const target *t) {
  machine *m = atomic_exchange(&idle_machine, NULL);
  if (m && !strcmp(m->target.cpu, t->cpu)) return m;
  if (m) llvm.DisposeTargetMachine(m->handle);
  if (!m && !(m = malloc(sizeof *m))) fail_with(status_out_of_memory());
  m->target = *t;
  m->handle = llvm.CreateTargetMachine(backend, t->triple, t->cpu, t->is_gpu ? "+ptx81" : "",
                                       LEVEL_LESS, RELOCATION_PIC, MODEL_SMALL);
  return m;
}

// The LLVM objects that one compilation holds. The module belongs to the context.
typedef struct llvm_handles {
  llvm_context *context;
  machine *machine;
  llvm_buffer *output;
  char *message;
} llvm_handles;

static void release(void *object) {
  llvm_handles *c = object;
  llvm.DisposeMessage(c->message);
  if (c->output) llvm.DisposeMemoryBuffer(c->output);
  if (c->context) llvm.ContextDispose(c->context);
  if (c->machine) free_machine(atomic_exchange(&idle_machine, c->machine));
}

static void check(llvm_handles *c, int failed, const char *step) {
  if (failed) fail(HILO_FAILED, "LLVM could not %s: %s", step, c->message);
  llvm.DisposeMessage(c->message);
  c->message = NULL;
}

typedef struct llvm_job {
  const target *target;
  const char *source;
  output_format format;
  text result;
} llvm_job;

// No middle-end pass runs: the loop IR arrives vectorized, with nothing computed twice.
static void compile(arena *scratch, void *state) {
  llvm_job *job = state;
  llvm_handles *c = NEW(scratch, llvm_handles);
  arena_defer(scratch, release, c);
  llvm_backend *backend = NULL;
  check(c, llvm.GetTargetFromTriple(job->target->triple, &backend, &c->message),
        "find its back end");
  c->machine = take_machine(backend, job->target);
  c->context = llvm.ContextCreate();
  llvm_buffer *input =
      llvm.CreateMemoryBufferWithMemoryRange(job->source, strlen(job->source), "hilo", true);
  llvm_module *module = NULL;
  check(c, llvm.ParseIRInContext(c->context, input, &module, &c->message), "read the code");
  check(c, llvm.VerifyModule(module, VERIFY_RETURNS_STATUS, &c->message), "verify the code");
  int type = job->format == CODE_ASSEMBLY ? FILE_ASSEMBLY : FILE_OBJECT;
  check(c,
        llvm.TargetMachineEmitToMemoryBuffer(c->machine->handle, module, type, &c->message,
                                             &c->output),
        "compile the code");
  text_append(&job->result, llvm.GetBufferStart(c->output), llvm.GetBufferSize(c->output));
}

// LLVM registers its passes, and the system reads its pages, during the first compilation.
static void warm_up(arena *scratch, void *unused) {
  (void)unused;
  target host;
  fail_if(target_for_host(&host));
  lir program = {.arena = scratch, .target = &host}, *l = &program;
  lir_node *array = lir_begin_function(l, "warm_up", (lir_type[]){LIR_PTR}, 1)[0];
  lir_node *i = lir_begin_for(l, lir_int(l, LIR_I64, 0), lir_int(l, LIR_I64, 1024), 16, NULL, 0);
  lir_node *x = lir_load(l, LIR_F32, 16, array, i, NULL);
  lir_store(l, lir_fma(l, x, x, lir_with(l, LIR_MAX, x, 3)), array, i, NULL);
  lir_end_for(l, NULL);
  lir_end_function(l);
  compile(scratch, &(llvm_job){&host, llvm_print(l).data, CODE_OBJECT, {.arena = scratch}});
}

// The library is never closed: it registers destructors, and the host may be using it too.
static hilo_status *load(void) {
  void *library = NULL;
  RETURN_IF_ERROR(open_library(&library));
  RETURN_IF_ERROR(bind_functions(library));
  register_backends(library);
  RETURN_IF_ERROR(attempt(warm_up, NULL));
  llvm.loaded = true;
  return NULL;
}

hilo_status *llvm_load(void) {
  if (llvm.loaded) return NULL;
  enter_llvm();
  pthread_mutex_lock(&lock);
  hilo_status *status = llvm.loaded ? NULL : load();
  pthread_mutex_unlock(&lock);
  leave_llvm();
  return status;
}

text llvm_compile(arena *owner, const target *t, const text *module, output_format format) {
  fail_if(llvm_load());
  llvm_job job = {t, text_string(module), format, {.arena = owner}};
  enter_llvm();
  hilo_status *status = attempt(compile, &job);
  leave_llvm();
  fail_if(status);
  return job.result;
}

text llvm_compile_kernels(arena *owner, const llvm_kernels *kernels) {
  target gpu = target_for_gpu();
  return llvm_compile(owner, &gpu, &kernels->module, CODE_ASSEMBLY);
}
