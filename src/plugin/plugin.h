// Hilo as a PJRT plugin: the handles that its clients hold, and the functions of its table. Here a
// client is a framework such as JAX, and a member called `own` is the Hilo handle behind a PJRT
// one.
//
// Clients abort when a query fails, so only calls that do work return errors.
#ifndef HILO_PLUGIN_PLUGIN_H
#define HILO_PLUGIN_PLUGIN_H

#include <pthread.h>
#include <stdatomic.h>
#include <string.h>

#include "base/attempt.h"
#include "base/ring.h"
#include "formats/abi/pjrt_extensions.h"
#include "hilo/executable.h"
#include "transform/collectives/partition.h"

#define DECLARE_SERVER(name) PJRT_##name serve_##name;
#define SKIP_SLOTS(first, count)
PJRT_SLOTS(DECLARE_SERVER, DECLARE_SERVER, SKIP_SLOTS)
DECLARE_SERVER(FFI_Type_Register)
DECLARE_SERVER(FFI_UserData_Add)
DECLARE_SERVER(FFI_Register_Handler)
DECLARE_SERVER(Wait_Until_Buffer_Ready_On_Stream)

// The list of extensions ends with these.
extern const PJRT_Layouts_Extension kLayoutsExtension;
extern const PJRT_Shardings_Extension kShardingsExtension;

// Heads the function for a slot of the table.
#define SERVE(name) PJRT_Error *serve_##name(PJRT_##name##_Args *args)

// Defines one that cannot fail, from its statements.
#define ANSWER(name, ...) \
  SERVE(name) {           \
    (void)args;           \
    __VA_ARGS__;          \
    return NULL;          \
  }

#define SET_STRING(member, value) (args->member = (value), args->member##_size = strlen(value))

// Whether the client's version of a struct reaches as far as `member`.
#define HAS_MEMBER(s, member) \
  (offsetof(__typeof__(*(s)), member) + sizeof(__typeof__((s)->member)) <= (s)->struct_size)

// Zeroes the outputs from `first` on, including any that the client's version has added. Returns an
// error from the function unless that version reaches `last`.
#define CLEAR_OUTPUTS(s, first, last)                                             \
  do {                                                                            \
    if (!HAS_MEMBER(s, last))                                                     \
      return as_error(status_new(HILO_INVALID, "the struct_size is too small"));  \
    memset(&(s)->first, 0, (s)->struct_size - offsetof(__typeof__(*(s)), first)); \
  } while (0)

// An error is a status.
static inline PJRT_Error *as_error(hilo_status *status) { return (PJRT_Error *)status; }

// Each device has a memory of each kind that XLA's CPU has. All are the device's own, and differ
// only in name. The first is the default.
enum { MEMORY_KIND_COUNT = 3 };
extern const char *const kMemoryKinds[MEMORY_KIND_COUNT];

struct PJRT_Memory {
  const void *functions;  // NULL: later clients look here for a table
  PJRT_Device *device;
  int kind;
};

struct PJRT_DeviceDescription {
  int id;
  const char *name, *kind;
};

struct PJRT_Device {
  PJRT_Client *client;
  hilo_device *own;
  int ordinal;  // the N of `cuda:N`, by which other libraries know the GPU
  PJRT_DeviceDescription description;
  PJRT_Memory memories[MEMORY_KIND_COUNT];

  // Under the client's lock: what is left to run after the calls that queued it have returned.
  ring runs;
  int run_count;
  int64_t idle_since;  // the end of the last of them

  // Under the same lock, on a GPU: what was launched last, or NULL, and when that call returned.
  PJRT_Executable *latest;
  int64_t launched_at;
};

struct PJRT_Client {
  atomic_long references;  // its user's, and one for each executable, queued run and handler's task
  arena arena;
  const char *platform, *version;
  bool is_on_gpu;  // so the host cannot address its buffers
  int threads;
  _Atomic int64_t run_count;  // so far
  atomic_int task_count;      // that handlers have scheduled, and that have not ended
  LIST(PJRT_Device *) devices;
  LIST(PJRT_Memory *) memories;
  pthread_mutex_t lock;
  pthread_cond_t run_ended;
};

void client_release(PJRT_Client *client);

// Cancels a device's runs, and waits for them.
void device_stop(PJRT_Device *device);

// Notes that the client waits for, or reads, one of the device's buffers.
void device_note_wait(PJRT_Device *device);

// Makes the client's devices forget an executable that is being freed.
void forget_launches(const PJRT_Executable *executable);

// Events. Each of these returns NULL if memory runs out.

// Takes over a reference to `work`.
PJRT_Event *event_of_work(hilo_event *work);

// Makes an event that has already ended. It takes over `status`.
PJRT_Event *event_of_outcome(hilo_status *status);

// One that ends when either of these is called, which must happen once. The second takes over
// `status`.
PJRT_Event *event_of_signal(void);
void event_signal(void *event);
void event_fail(PJRT_Event *event, hilo_status *status);

hilo_status *event_await(PJRT_Event *event);
void event_release(PJRT_Event *event);

// Whether this thread is in a client's callback. It may then be the one that runs a device's work,
// and must not wait for any.
bool is_in_callback(void);

// Whether the process has a Python interpreter, and whether this thread belongs to it.
bool has_python(void);
bool is_python_thread(void);

// On such a thread, runs Python's signal handlers. If one raises an exception, as that of Ctrl-C
// does, this returns true, and Python raises it when it next runs code.
bool python_was_interrupted(void);

// Buffers.

// Takes over a reference to `own`, even if it fails.
hilo_status *buffer_wrap(PJRT_Memory *memory, hilo_buffer *own, PJRT_Buffer **out_buffer);

// A reference to the elements, unless they were deleted or donated.
hilo_status *buffer_unwrap(PJRT_Buffer *buffer, hilo_buffer **out_own);

// Lets a run take over the elements, even if the client has been told their address.
void buffer_offer(PJRT_Buffer *buffer, hilo_buffer *own);

size_t buffer_rank(const PJRT_Buffer *buffer);
PJRT_Device *buffer_device(const PJRT_Buffer *buffer);
void buffer_delete(PJRT_Buffer *buffer);
void buffer_release(PJRT_Buffer *buffer);

// Executables.

typedef struct bytes {
  const char *at;
  size_t size;
} bytes;

// Where a program is to run.
typedef struct placement {
  int replica_count, partition_count;
  LIST(PJRT_Device *) devices;  // of each replica in turn, or none if each run names its own
  bytes assignment;             // a DeviceAssignmentProto, if the client gave one
} placement;

// Reads a CompileOptionsProto, into which the result points.
placement read_placement(arena *a, const PJRT_Client *client, bytes options);

// The module that each device runs, held by `owner`. It takes and gives an array for a token.
partitioned read_program(arena *owner, bytes program, const placement *p);

enum { COST_COUNT = 3 };

// It serves as a PJRT_LoadedExecutable too.
struct PJRT_Executable {
  atomic_long references;
  arena arena;
  PJRT_Client *client;
  hilo_executable *own;
  size_t argument_count, result_count;
  bool *donors;  // for each argument, whether the program offers it
  bytes options;
  // Facts that only the source module had, as text: the shardings of partition_module(), if there
  // are several partitions; and a line such as `result 2 in pinned_host` for each array in another
  // memory.
  const char *notes;
  placement placement;
  atomic_bool is_deleted;
  _Atomic int64_t duration;  // of its last run, in nanoseconds; NEVER before the first
  atomic_bool is_awaited;    // on a GPU: the client waited as soon as it had launched that run

  // These list the arguments and then the results. With one partition there are no shardings.
  PJRT_Layouts_MemoryLayout **layouts;
  LIST(const char *) shardings;
  LIST(size_t) sharding_sizes;

  int *result_types;
  LIST(int64_t) result_dims;
  size_t *result_ranks;
  int *result_memories;  // positions in kMemoryKinds
  const char **result_kinds;
  size_t *result_kind_sizes;

  bytes program;  // as it came; empty if it was not kept
  pthread_mutex_t analysis_lock;
  const char *optimized;  // NULL until it and the costs are asked for
  PJRT_NamedValue costs[COST_COUNT];
};

PJRT_Layouts_MemoryLayout *layout_of_rank(size_t rank);

// Fills the executable's shardings, from each `{replicated}` or `{devices=...}` in the text.
void read_shardings(PJRT_Executable *e, const char *notes);

// Calls the function by which JAX takes the answer, for jax.debug.inspect_array_sharding.
void answer_inspection(arena *scratch, inspection question);

static inline PJRT_Executable *executable_of(PJRT_LoadedExecutable *loaded) {
  return (PJRT_Executable *)loaded;
}

PJRT_Executable *executable_retain(PJRT_Executable *executable);
void executable_release(void *executable);

#endif
