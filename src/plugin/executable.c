// Executables: making them, from a program or from bytes, and describing them.
#include <stdlib.h>

#include "base/handles.h"
#include "base/text.h"
#include "base/thread.h"
#include "plugin/plugin.h"
#include "transform/legalize/token_arrays.h"

// A larger program is mostly constants, which the executable already holds once.
enum { LARGEST_KEPT_PROGRAM = 16 << 20 };

#define MEMORY_NOTE "result %zu in %s\n"

PJRT_Executable *executable_retain(PJRT_Executable *executable) {
  atomic_fetch_add(&executable->references, 1);
  return executable;
}

void executable_release(void *executable) {
  PJRT_Executable *e = executable;
  if (!e || atomic_fetch_sub(&e->references, 1) != 1) return;
  forget_launches(e);
  hilo_executable_release(e->own);
  arena_clear(&e->arena);
  client_release(e->client);
  free(e);
}

static bytes keep(PJRT_Executable *e, bytes given) {
  return (bytes){COPY_ARRAY(&e->arena, char, given.at, given.size), given.size};
}

// Makes an executable that has no code yet. `owner` releases it.
static PJRT_Executable *begin(arena *owner, PJRT_Client *client, bytes options) {
  PJRT_Executable *e = malloc(sizeof *e);
  if (!e) fail_with(status_out_of_memory());
  *e = (PJRT_Executable){1, .client = client, .duration = NEVER,
                         .analysis_lock = PTHREAD_MUTEX_INITIALIZER};
  client->references++;
  arena_defer(owner, executable_release, e);
  e->options = keep(e, options);
  e->placement = read_placement(&e->arena, client, e->options);
  return e;
}

// Code for one of a client's devices runs on all. Compiling loads it on this one, so a GPU that
// the program does not use is left alone.
static hilo_device *home(const PJRT_Executable *e) {
  return (e->placement.devices.count ? e->placement.devices.at : e->client->devices.at)[0]->own;
}

static int memory_of_result(arena *a, const char *notes, size_t index) {
  int kind = MEMORY_KIND_COUNT - 1;
  while (kind &&
         (!*notes || !strstr(notes, arena_printf(a, MEMORY_NOTE, index, kMemoryKinds[kind]))))
    kind--;
  return kind;
}

static PJRT_LoadedExecutable *finish(arena *scratch, PJRT_Executable *e) {
  arena *a = &e->arena;
  const hilo_signature *signature = hilo_executable_signature(e->own);
  e->argument_count = hilo_signature_argument_count(signature);
  e->result_count = hilo_signature_result_count(signature);
  read_shardings(e, e->notes);
  e->donors = NEW_ARRAY(a, bool, e->argument_count);
  e->layouts = NEW_ARRAY(a, PJRT_Layouts_MemoryLayout *, e->argument_count + e->result_count);
  for (size_t i = 0; i < e->argument_count; i++) {
    const hilo_parameter *argument = hilo_signature_argument(signature, i);
    e->donors[i] = argument->is_donor;
    e->layouts[i] = layout_of_rank((size_t)argument->shape.rank);
  }
  e->result_memories = NEW_ARRAY(a, int, e->result_count);
  e->result_types = NEW_ARRAY(a, int, e->result_count);
  e->result_ranks = NEW_ARRAY(a, size_t, e->result_count);
  e->result_kinds = NEW_ARRAY(a, const char *, e->result_count);
  e->result_kind_sizes = NEW_ARRAY(a, size_t, e->result_count);
  for (size_t i = 0; i < e->result_count; i++) {
    const hilo_parameter *result = hilo_signature_result(signature, i);
    e->result_types[i] = pjrt_type_of(result->shape.dtype);
    if (!e->result_types[i]) {
      fail(HILO_UNSUPPORTED, "result %zu is a %s, which PJRT has no buffer for", i, result->type);
    }
    e->result_ranks[i] = (size_t)result->shape.rank;
    for (int d = 0; d < result->shape.rank; d++) PUSH(a, e->result_dims, result->shape.dims[d]);
    e->layouts[e->argument_count + i] = layout_of_rank(e->result_ranks[i]);
    e->result_memories[i] = memory_of_result(scratch, e->notes, i);
    e->result_kinds[i] = kMemoryKinds[e->result_memories[i]];
    e->result_kind_sizes[i] = strlen(e->result_kinds[i]);
  }
  return (PJRT_LoadedExecutable *)executable_retain(e);
}

partitioned read_program(arena *owner, bytes program, const placement *p) {
  hilo_module *parsed = NULL;
  fail_if(hilo_module_parse(NULL, program.at, program.size, &parsed));
  const hilo_module *module = tokens_as_arrays(owner, arena_adopt_module(owner, parsed));
  if (p->partition_count == 1) return (partitioned){.module = module, .shardings = ""};
  return partition_module(owner, module, p->partition_count);
}

static const char *notes_on(arena *a, partitioned each) {
  text notes = {.arena = a};
  text_put(&notes, each.shardings);
  const ir_function *entry = module_entry(each.module, NULL);
  for (int i = 0; entry->result_attrs && i < entry->body->result_count; i++) {
    const char *kind = attrs_string(entry->result_attrs[i], "mhlo.memory_kind", kMemoryKinds[0]);
    if (strcmp(kind, kMemoryKinds[0]) != 0) text_printf(&notes, MEMORY_NOTE, (size_t)i, kind);
  }
  return text_string(&notes);
}

static void compile(arena *scratch, void *state) {
  PJRT_Client_Compile_Args *args = state;
  const PJRT_Program *program = args->program;
  const char *format = arena_string(scratch, program->format, program->format_size);
  if (strcmp(format, "mlir") != 0) {
    fail(HILO_UNSUPPORTED, "Hilo reads StableHLO, whose format is \"mlir\", and not \"%s\"",
         format);
  }
  PJRT_Executable *e =
      begin(scratch, args->client, (bytes){args->compile_options, args->compile_options_size});
  bytes code = {program->code, program->code_size};
  if (code.size <= LARGEST_KEPT_PROGRAM) e->program = keep(e, code);
  partitioned each = read_program(scratch, code, &e->placement);
  e->notes = notes_on(&e->arena, each);
  for (int i = 0; i < each.inspections.count; i++)
    answer_inspection(scratch, each.inspections.at[i]);
  hilo_compile_options options = {.size = sizeof options,
                                  .replicas = e->placement.replica_count,
                                  .partitions = e->placement.partition_count};
  fail_if(hilo_executable_compile(home(e), each.module, &options, &e->own));
  args->executable = finish(scratch, e);
}

SERVE(Client_Compile) { return as_error(attempt(compile, args)); }

static char *put_with_size(char *at, bytes part) {
  return mempcpy(mempcpy(at, part.at, part.size), &part.size, sizeof part.size);
}

// The bytes are Hilo's own, then the notes and the compile options, each followed by its size.
SERVE(Executable_Serialize) {
  bytes options = args->executable->options,
        notes = {args->executable->notes, strlen(args->executable->notes)};
  void *code = NULL;
  size_t size = 0;
  hilo_status *status = hilo_executable_serialize(args->executable->own, &code, &size);
  if (status) return as_error(status);
  args->serialized_bytes_size = size + notes.size + options.size + 2 * sizeof options.size;
  char *whole = realloc(code, args->serialized_bytes_size);
  if (!whole) {
    free(code);
    return as_error(status_out_of_memory());
  }
  put_with_size(put_with_size(whole + size, notes), options);
  args->serialized_bytes = args->serialized_executable = whole;
  args->serialized_executable_deleter = free;
  return NULL;
}

// Cuts `size` bytes off the end.
static bytes take_last(bytes *in, size_t size) {
  if (size > in->size) fail(HILO_INVALID, "the data is not an executable that this plugin wrote");
  in->size -= size;
  return (bytes){in->at + in->size, size};
}

static bytes take_with_size(bytes *in) {
  size_t size = 0;
  memcpy(&size, take_last(in, sizeof size).at, sizeof size);
  return take_last(in, size);
}

static void deserialize(arena *scratch, void *state) {
  PJRT_Executable_DeserializeAndLoad_Args *args = state;
  bytes code = {args->serialized_executable, args->serialized_executable_size};
  bytes options = take_with_size(&code);
  bytes notes = take_with_size(&code);
  if (HAS_MEMBER(args, overridden_serialized_compile_options_size) &&
      args->overridden_serialized_compile_options_size) {
    options = (bytes){args->overridden_serialized_compile_options,
                      args->overridden_serialized_compile_options_size};
  }
  PJRT_Executable *e = begin(scratch, args->client, options);
  e->notes = arena_string(&e->arena, notes.at, notes.size);
  fail_if(hilo_executable_deserialize(home(e), code.at, code.size, &e->own));
  args->loaded_executable = finish(scratch, e);
}

SERVE(Executable_DeserializeAndLoad) { return as_error(attempt(deserialize, args)); }

SERVE(LoadedExecutable_GetDeviceAssignment) {
  PJRT_Executable *e = executable_of(args->executable);
  args->serialized_bytes = e->placement.assignment.at;
  args->serialized_bytes_size = e->placement.assignment.size;
  args->serialized_device_assignment = executable_retain(e);
  args->serialized_device_assignment_deleter = executable_release;
  return NULL;
}

SERVE(LoadedExecutable_AddressableDevices) {
  const placement *p = &executable_of(args->executable)->placement;
  args->addressable_devices = p->devices.at;
  args->num_addressable_devices = (size_t)p->devices.count;
  return NULL;
}

// clang-format off
ANSWER(LoadedExecutable_Destroy, executable_release(args->executable))
ANSWER(LoadedExecutable_Delete, executable_of(args->executable)->is_deleted = true)
ANSWER(LoadedExecutable_IsDeleted, args->is_deleted = executable_of(args->executable)->is_deleted)
ANSWER(LoadedExecutable_GetExecutable,
       args->executable = executable_retain(executable_of(args->loaded_executable)))
ANSWER(Executable_Destroy, executable_release(args->executable))
ANSWER(Executable_Name, SET_STRING(executable_name,
       hilo_signature_name(hilo_executable_signature(args->executable->own))))
ANSWER(Executable_NumReplicas,
       args->num_replicas = (size_t)args->executable->placement.replica_count)
ANSWER(Executable_NumPartitions,
       args->num_partitions = (size_t)args->executable->placement.partition_count)
ANSWER(Executable_NumOutputs, args->num_outputs = args->executable->result_count)
ANSWER(Executable_SizeOfGeneratedCodeInBytes, args->size_in_bytes = 0)  // not known
ANSWER(Executable_OutputElementTypes, args->num_output_types = args->executable->result_count;
       args->output_types = args->executable->result_types)
ANSWER(Executable_OutputDimensions, args->num_outputs = args->executable->result_count;
       args->dims = args->executable->result_dims.at;
       args->dim_sizes = args->executable->result_ranks)
ANSWER(Executable_OutputMemoryKinds, args->num_outputs = args->executable->result_count;
       args->memory_kinds = args->executable->result_kinds;
       args->memory_kind_sizes = args->executable->result_kind_sizes)
// clang-format on
