// Compiling ahead of time. The code is what the `cpu` device would run, behind a function that
// gives it a context of its own: no other threads, no cancelling, and constants in the object.
#include "hilo/object.h"

#include <assert.h>
#include <elf.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/integers.h"
#include "base/options.h"
#include "compile/compile.h"
#include "compile/llvm/llvm.h"
#include "compile/object/header.h"
#include "compile/target/abi.h"
#include "ir/signature.h"
#include "transform/collectives/collectives.h"

#define CONSTANTS_SECTION ".rodata.hilo"

// Code reaches its data by offsets of 32 bits, which must span the rest of the program too.
enum { MOST_CONSTANT_BYTES = 1 << 30 };

static int64_t padded_size(const hilo_tensor *constant) {
  return round_up((int64_t)hilo_tensor_size(constant), NATIVE_ALIGNMENT);
}

// ---- The function, in LLVM's language.

// The section that holds the constants gets its contents once LLVM is done. Returns their size.
static int64_t write_constants(text *out, const compiled_code *code) {
  text_printf(out,
              "@hilo.constants = internal constant i8 1, section \"" CONSTANTS_SECTION
              "\", align %d\n@hilo.table = internal constant [%d x ptr] [",
              NATIVE_ALIGNMENT, code->constants.count);
  int64_t offset = 0;
  for (int i = 0; i < code->constants.count; i++) {
    text_printf(out, "%sptr getelementptr (i8, ptr @hilo.constants, i64 %" PRId64 ")",
                i ? ", " : "", offset);
    offset += padded_size(code->constants.at[i]);
  }
  text_put(out, "]\n");
  if (offset <= MOST_CONSTANT_BYTES) return offset;
  fail(HILO_UNSUPPORTED, "an object holds at most 1 GiB of constants; make the largest arguments");
}

static void write_store(text *out, const char *value, const char *array, size_t offset) {
  text_printf(out,
              "  %%%s.%zu = getelementptr i8, ptr %%%s, i64 %zu\n  store ptr %s, ptr %%%s.%zu\n",
              array, offset, array, offset, value, array, offset);
}

static void write_serial_for(text *out) {
  text_printf(out,
              "define internal void @hilo.serial_for(ptr %%context, ptr %%function, ptr %%frame, "
              "i64 %%count) #0 {\n"
              "  %%field = getelementptr i8, ptr %%context, i64 %zu\n"
              "  %%scratch = load ptr, ptr %%field\n"
              "  call void %%function(ptr %%frame, i64 0, i64 %%count, ptr %%scratch)\n"
              "  ret void\n}\n",
              offsetof(native_context, scratch));
}

static void write_arrays(text *out, const hilo_signature *signature) {
  size_t count = hilo_signature_argument_count(signature) + hilo_signature_result_count(signature);
  for (size_t i = 0; i < count; i++) text_printf(out, "ptr %%array%zu, ", i);
}

// The function of a program that draws: it passes a seed from the system to its seeded twin.
static void write_unseeded_function(text *out, const exported_function *f) {
  text_printf(out, "declare i32 @getentropy(ptr, i64)\ndefine i32 @%s(", f->name);
  write_arrays(out, f->signature);
  text_printf(out,
              "ptr %%memory) #0 {\n"
              "  %%entropy = alloca i64\n"
              "  %%error = call i32 @getentropy(ptr %%entropy, i64 8)\n"
              "  %%failed = icmp ne i32 %%error, 0\n"
              "  br i1 %%failed, label %%refuse, label %%run\n"
              "refuse:\n  ret i32 %%error\n"
              "run:\n"
              "  %%seed = load i64, ptr %%entropy\n"
              "  %%outcome = call i32 @%s(",
              f->seeded_name);
  write_arrays(out, f->signature);
  text_put(out, "ptr %memory, i64 %seed)\n  ret i32 %outcome\n}\n");
}

// Aligns the workspace, whose planned part the scratch follows. A seed is the program's key.
static void write_function(text *out, const exported_function *f, int64_t planned_bytes) {
  size_t keys = f->seeded_name != NULL, arguments = hilo_signature_argument_count(f->signature);
  size_t arrays = arguments + hilo_signature_result_count(f->signature);
  text_printf(out, "@hilo.never = internal constant i32 0\ndefine i32 @%s(",
              keys ? f->seeded_name : f->name);
  write_arrays(out, f->signature);
  text_printf(out,
              "ptr %%memory%s) #0 {\n"
              "  %%arrays = alloca [%zu x ptr]\n"
              "  %%context = alloca [%zu x i8], align 8\n"
              "  %%results = getelementptr ptr, ptr %%arrays, i64 %zu\n"
              "  %%address = ptrtoint ptr %%memory to i64\n"
              "  %%negated = sub i64 0, %%address\n"
              "  %%gap = and i64 %%negated, %d\n"
              "  %%workspace = getelementptr i8, ptr %%memory, i64 %%gap\n"
              "  %%scratch = getelementptr i8, ptr %%workspace, i64 %" PRId64 "\n",
              keys ? ", i64 %seed" : "", arrays + keys, sizeof(native_context), arguments + keys,
              NATIVE_ALIGNMENT - 1, planned_bytes);
  for (size_t i = 0; i < arrays; i++) {
    size_t place = i < arguments ? i : i + keys;
    write_store(out, arena_printf(out->arena, "%%array%zu", i), "arrays", place * sizeof(void *));
  }
  if (keys) {
    text_put(out, "  %key = alloca i64\n  store i64 %seed, ptr %key\n");
    write_store(out, "%key", "arrays", arguments * sizeof(void *));
  }
  write_store(out, "@hilo.never", "context", offsetof(native_context, cancelled));
  write_store(out, "@hilo.table", "context", offsetof(native_context, constants));
  write_store(out, "%scratch", "context", offsetof(native_context, scratch));
  write_store(out, "@hilo.serial_for", "context", offsetof(native_context, parallel_for));
  text_put(out, "  %outcome = call i32 @" NATIVE_ENTRY_SYMBOL
                "(ptr %arrays, ptr %results, ptr %workspace, ptr %context)\n"
                "  ret i32 %outcome\n}\n");
}

// The program's code with its entry hidden, so that several objects can be linked together.
static text private_code(arena *a, const compiled_code *code) {
  const char *entry = strstr(code->data, "define i32 @" NATIVE_ENTRY_SYMBOL "(");
  assert(entry);
  text out = {.arena = a};
  text_append(&out, code->data, (size_t)(entry - code->data));
  text_printf(&out, "define internal%s", entry + strlen("define"));
  return out;
}

// ---- The object file.

// Points the section of the constants at `size` bytes that will lie at `offset` in the file.
static void move_constants_section(char *object, int64_t offset, int64_t size) {
  Elf64_Ehdr file;
  Elf64_Shdr names, section;
  memcpy(&file, object, sizeof file);
  char *sections = object + file.e_shoff;
  memcpy(&names, sections + file.e_shstrndx * sizeof names, sizeof names);
  for (size_t i = 0; i < file.e_shnum; i++) {
    memcpy(&section, sections + i * sizeof section, sizeof section);
    if (strcmp(object + names.sh_offset + section.sh_name, CONSTANTS_SECTION) != 0) continue;
    section.sh_offset = (Elf64_Off)offset;
    section.sh_size = (Elf64_Xword)size;
    memcpy(sections + i * sizeof section, &section, sizeof section);
  }
}

// One allocation: the struct, the file with the constants at its end, and the header.
static hilo_object *assemble(const text *object, const compiled_code *code, int64_t constant_bytes,
                             const text *header) {
  int64_t offset = round_up((int64_t)object->length, NATIVE_ALIGNMENT);
  size_t size = (size_t)(offset + constant_bytes);
  hilo_object *made = calloc(1, sizeof *made + size + header->length + 1);
  if (!made) fail_with(status_out_of_memory());
  char *file = memcpy(made + 1, object->data, object->length);
  if (constant_bytes) move_constants_section(file, offset, constant_bytes);
  for (int i = 0; i < code->constants.count; i++) {
    const hilo_tensor *constant = code->constants.at[i];
    if (constant->count) memcpy(file + offset, constant->data, hilo_tensor_size(constant));
    offset += padded_size(constant);
  }
  *made = (hilo_object){.data = file, .size = size};
  made->header = memcpy(file + size, header->data, header->length);
  return made;
}

static void check_arrays(arena *a, ir_value *const *values, int count, const char *noun) {
  for (int i = 0; i < count; i++) {
    const ir_type *type = values[i]->type;
    if (type_is_concrete(type)) continue;
    fail(HILO_UNSUPPORTED, "%s %d is %s, and a C function takes only tensors of known size%s", noun,
         i, type_string(a, type), type->dtype ? "; give it a shape first (--shape)" : "");
  }
}

static _Noreturn void refuse_call(arena *a, const ir_op *call) {
  const char *name = attrs_string(call->attrs, "call_target_name", call->name);
  fail_at(call->location, HILO_UNSUPPORTED,
          "%s needs Hilo's runtime, so it cannot be compiled ahead of time",
          strcmp(name, EXCHANGE_TARGET) ? arena_printf(a, "the custom call @%s", name)
                                        : "a program of several replicas");
}

typedef struct object_request {
  const hilo_module *module;
  const char *name;
  hilo_object_options options;
  hilo_object **out_object;
} object_request;

static void compile_object(arena *a, void *state) {
  const object_request *r = state;
  check_function_name(a, r->name);
  target t;
  fail_if(r->options.target ? target_named(r->options.target, &t) : target_for_host(&t));
  const ir_function *entry = module_entry(r->module, r->options.entry);
  check_arrays(a, entry->body->arguments, entry->body->argument_count, "argument");
  pipeline p = {a, r->module, .entry = entry->name};
  run_pipeline(&p, kSignaturePasses, "rules");
  entry = pipeline_entry(&p);
  check_arrays(a, entry->body->results, entry->body->result_count, "result");
  const hilo_signature *signature = signature_of(a, entry);
  compiled_code code = compile_native(&p, &t, CODE_LLVM, 1);
  if (code.custom_calls.count) refuse_call(a, code.custom_calls.at[0]);
  if (strstr(code.data, arena_printf(a, "@%s(", r->name))) {
    fail(HILO_INVALID, "a function cannot be named '%s': the code uses that name", r->name);
  }

  int64_t planned_bytes = round_up(code.workspace_bytes, NATIVE_ALIGNMENT);
  exported_function f = {
      r->name, p.takes_key ? arena_printf(a, "%s_seeded", r->name) : NULL, signature,
      &t,      planned_bytes + code.scratch_bytes + NATIVE_ALIGNMENT,      code.needs_lapack};
  text source = private_code(a, &code);
  int64_t constant_bytes = write_constants(&source, &code);
  write_serial_for(&source);
  write_function(&source, &f, planned_bytes);
  if (p.takes_key) write_unseeded_function(&source, &f);
  text object = llvm_compile(a, &t, &source, CODE_OBJECT), header = write_header(a, &f);
  hilo_object *made = *r->out_object = assemble(&object, &code, constant_bytes, &header);
  made->architecture = strncmp(t.triple, "x86_64", strlen("x86_64")) ? "aarch64" : "x86_64";
  made->needs_lapack = code.needs_lapack;
}

hilo_status *hilo_object_compile(const hilo_module *module, const char *name,
                                 const hilo_object_options *options, hilo_object **out_object) {
  REQUIRE_ARGUMENT(out_object);
  *out_object = NULL;
  REQUIRE_ARGUMENT(module);
  REQUIRE_ARGUMENT(name);
  object_request request = {module, name, .out_object = out_object};
  RETURN_IF_ERROR(read_options(options, &request.options, sizeof request.options));
  return attempt(compile_object, &request);
}
