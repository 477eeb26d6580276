// Compiling a program's kernels for the simulated grid: see grid.h. Only what is NVIDIA's own is
// changed in their text: the calling convention, shared memory, the NaNs that arithmetic gives, and
// the intrinsics, which become calls through the `grid_thread` that each kernel now takes.
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/attempt.h"
#include "compile/llvm/llvm.h"
#include "support/grid.h"
#include "support/grid_format.h"
#include "support/grid_probes.h"

bool grid_compiles_probes;

static const char kIntrinsics[] =
    "%thread = type {ptr, i32, i32, i32, i32, ptr}\n"
#define REGISTER(name, field)                                \
  "define internal i32 @grid.read.ptx.sreg." name            \
  ".x(ptr %t) {\n"                                           \
  "  %at = getelementptr %thread, ptr %t, i32 0, i32 " field \
  "\n"                                                       \
  "  %x = load i32, ptr %at\n  ret i32 %x\n}\n"
    REGISTER("tid", "1") REGISTER("ctaid", "2") REGISTER("nctaid", "3")
    "define internal i32 @grid.meet(ptr %t, i32 %reason, i32 %mask, i32 %value, i32 %lane) {\n"
    "  %f = load ptr, ptr %t\n"
    "  %x = call i32 %f(ptr %t, i32 %reason, i32 %mask, i32 %value, i32 %lane)\n  ret i32 %x\n}\n"
    "define internal i32 @grid.barrier0.or(ptr %t, i32 %value) {\n"
    "  %x = call i32 @grid.meet(ptr %t, i32 0, i32 0, i32 %value, i32 0)\n  ret i32 %x\n}\n"
    "define internal void @grid.barrier0(ptr %t) {\n"
    "  call i32 @grid.barrier0.or(ptr %t, i32 0)\n  ret void\n}\n"
    "define internal void @grid.bar.warp.sync(ptr %t, i32 %mask) {\n"
    "  call i32 @grid.meet(ptr %t, i32 1, i32 %mask, i32 0, i32 0)\n  ret void\n}\n"
    // As in PTX, bits 8 to 12 of %c say which bits of the source are the thread's own, and a source
    // beyond the limit in bits 0 to 4 is the thread itself.
    "define internal i32 @grid.shfl.sync.idx.i32(ptr %t, i32 %mask, i32 %value, i32 %lane, i32 %c) {\n"
    "  %thread = call i32 @grid.read.ptx.sreg.tid.x(ptr %t)\n  %own = and i32 %thread, 31\n"
    "  %high = lshr i32 %c, 8\n  %kept = and i32 %high, 31\n  %chosen = xor i32 %kept, 31\n"
    "  %first = and i32 %own, %kept\n  %within = and i32 %lane, %chosen\n"
    "  %limit = and i32 %c, %chosen\n  %fits = icmp ule i32 %within, %limit\n"
    "  %other = or i32 %first, %within\n  %source = select i1 %fits, i32 %other, i32 %own\n"
    "  %x = call i32 @grid.meet(ptr %t, i32 2, i32 %mask, i32 %value, i32 %source)\n  ret i32 %x\n}\n"
    "define internal i32 @grid.shfl.sync.bfly.i32(ptr %t, i32 %mask, i32 %value, i32 %bits, i32 %c) {\n"
    "  %thread = call i32 @grid.read.ptx.sreg.tid.x(ptr %t)\n  %lane = xor i32 %thread, %bits\n"
    "  %x = call i32 @grid.shfl.sync.idx.i32(ptr %t, i32 %mask, i32 %value, i32 %lane, i32 %c)\n"
    "  ret i32 %x\n}\n"
    "define internal i32 @grid.vote.ballot.sync(ptr %t, i32 %mask, i1 %vote) {\n"
    "  %value = zext i1 %vote to i32\n"
    "  %x = call i32 @grid.meet(ptr %t, i32 3, i32 %mask, i32 %value, i32 0)\n  ret i32 %x\n}\n"
    "define internal i1 @grid.vote.any.sync(ptr %t, i32 %mask, i1 %vote) {\n"
    "  %votes = call i32 @grid.vote.ballot.sync(ptr %t, i32 %mask, i1 %vote)\n"
    "  %x = icmp ne i32 %votes, 0\n  ret i1 %x\n}\n"
    "define internal void @grid.probe(ptr %t, i32 %line, i32 %depth, ptr %address, i32 %bytes, i32 %each) {\n"
    "  %at = getelementptr %thread, ptr %t, i32 0, i32 5\n  %f = load ptr, ptr %at\n"
    "  %observed = icmp ne ptr %f, null\n  br i1 %observed, label %report, label %end\n"
    "report:\n  call void %f(ptr %t, i32 %line, i32 %depth, ptr %address, i32 %bytes, i32 %each)\n"
    "  br label %end\nend:\n  ret void\n}\n";

static bool starts_with(const char *line, const char *start) {
  return !strncmp(line, start, strlen(start));
}

// The type that `at` starts with: one word, or a vector such as `<4 x float>`.
static const char *type_at(arena *a, const char *at) {
  return arena_string(a, at, *at == '<' ? strcspn(at, ">") + 1 : strcspn(at, " ,"));
}

// Each NaN that a GPU computes in f32 is 0x7FFFFFFF, even by a mere change of sign. Returns whether
// the line computes one.
static bool write_arithmetic(text *out, const char *line) {
  static const char *const kStarts[] = {"fadd ", "fsub ",    "fmul ", "fdiv ",
                                        "fneg ", "fptrunc ", "call "};
  const char *equals = strstr(line, " = ");
  for (int i = 0; equals && i < COUNT_OF(kStarts); i++) {
    const char *op = equals + strlen(" = ");
    if (!starts_with(op, kStarts[i]) || strstr(op, "@llvm.masked") || strstr(op, "@llvm.nvvm"))
      continue;
    const char *to = strstr(op, " to ");
    const char *type = type_at(
        out->arena, starts_with(op, "fptrunc") ? strstr(to + 1, " ") + 1 : op + strlen(kStarts[i]));
    if (!strstr(type, "float") || (starts_with(op, "call") && !strstr(op, "@llvm."))) return false;
    bool is_vector = *type == '<';
    const char *name = arena_string(out->arena, line, (size_t)(equals - line));
    text_printf(out, "%s.own%s\n%s.nan = fcmp uno %s %s.own, zeroinitializer\n", name, equals, name,
                type, name);
    text_printf(
        out, "%s = select %s %s.nan, %s %s, %s %s.own\n", name,
        is_vector ? arena_printf(out->arena, "<%ld x i1>", strtol(type + 1, NULL, 10)) : "i1", name,
        type, is_vector ? "splat (float 0x7FFFFFFFE0000000)" : "0x7FFFFFFFE0000000", type, name);
    return true;
  }
  return false;
}

// A GPU faults if an address is less aligned than its access says. Here the thread notes that, and
// the access itself then promises nothing. Returns whether the line is such an access.
static bool write_aligned_access(text *out, const char *line) {
  const char *align = strstr(line, ", align "), *pointer = strstr(line, ", ptr ");
  bool is_plain = starts_with(line, "  store ") ||
                  (strstr(line, " = load ") && !strstr(line, " = load atomic "));
  if (!is_plain || !align || !pointer || strstr(line, " = load ptr,")) return false;
  long alignment = strtol(align + strlen(", align "), NULL, 10);
  if (alignment == 1) return false;
  size_t n = out->length;  // makes the names unique
  text_printf(
      out,
      "  %%bits.%zu = ptrtoint %.*s to i32\n  %%low.%zu = and i32 %%bits.%zu, %ld\n"
      "  %%old.%zu = load i32, ptr %%misaligned\n  %%new.%zu = or i32 %%old.%zu, %%low.%zu\n"
      "  store i32 %%new.%zu, ptr %%misaligned\n%.*s, align 1\n",
      n, (int)(align - pointer - 2), pointer + 2, n, n, alignment - 1, n, n, n, n, n,
      (int)(align - line), line);
  return true;
}

static const char *with_shared_parameter(arena *a, const char *line) {
  static const char kShared[] = "addrspacecast (ptr addrspace(3) @shared to ptr)";
  for (const char *at; (at = strstr(line, kShared));)
    line = arena_printf(a, "%.*s%%shared%s", (int)(at - line), line, at + strlen(kShared));
  return line;
}

static void write_line(text *out, const char *line) {
  static const char kIntrinsic[] = "@llvm.nvvm.";
  line = with_shared_parameter(out->arena, line);
  const char *call = strstr(line, kIntrinsic);
  if (starts_with(line, "target triple") || starts_with(line, "@shared") ||
      (call && starts_with(line, "declare")) || write_arithmetic(out, line) ||
      write_aligned_access(out, line))
    return;
  if (starts_with(line, "define ptx_kernel")) {
    const char *name = strchr(line, '@');
    text_printf(out, "define internal void %.*s(ptr %%captures, ptr %%t, ptr %%shared) #0 {\n",
                (int)strcspn(name, "("), name);
    return;
  }
  if (call) {
    const char *name = call + strlen(kIntrinsic), *arguments = strchr(name, '(') + 1;
    text_printf(out, "%.*s@grid.%.*sptr %%t%s", (int)(call - line), line, (int)(arguments - name),
                name, *arguments == ')' ? "" : ", ");
    line = arguments;
  }
  text_printf(out, "%s\n", line);
  if (!strcmp(line, "start:"))
    text_put(out, "  %misaligned = getelementptr %thread, ptr %t, i32 0, i32 4\n");
}

static bool threads_meet(arena *a, const char *module, const char *name) {
  const char *start = strstr(module, arena_printf(a, "@%s(", name));
  const char *body = arena_string(a, start, (size_t)(strstr(start, "\n}\n") - start));
  return strstr(body, "@llvm.nvvm.barrier") || strstr(body, ".sync");
}

// Its entry writes the kernels' addresses to an array.
static text host_module(arena *a, const target *host, const llvm_kernels *kernels) {
  text out = {.arena = a};
  text_printf(&out, "target triple = \"%s\"\n%s", host->triple, kIntrinsics);
  char *rest = arena_string(a, kernels->module.data, kernels->module.length);
  if (grid_compiles_probes) rest = insert_probes(a, rest);
  for (const char *line; (line = strsep(&rest, "\n"));) write_line(&out, line);
  text_put(&out, "define void @" NATIVE_ENTRY_SYMBOL "(ptr %table) {\n");
  for (int i = 0; i < kernels->list.count; i++) {
    text_printf(&out,
                "  %%at%d = getelementptr ptr, ptr %%table, i32 %d\n  store ptr @%s, ptr %%at%d\n",
                i, i, kernels->list.at[i].name, i);
  }
  text_put(&out, "  ret void\n}\n");
  return out;
}

static void keep_for_ptxas(arena *a, const text *ptx) {
  const char *folder = getenv("GRID_KEEP_PTX");
  if (!folder) return;
  FILE *file =
      fopen(arena_printf(a, "%s/%016" PRIx64 ".ptx", folder, hash_bytes(0, ptx->data, ptx->length)),
            "we");
  bool written = file && fputs(ptx->data, file) >= 0;
  if (!file || fclose(file) || !written) fail(HILO_FAILED, "cannot write PTX to %s", folder);
}

// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's names
text __real_llvm_compile_kernels(arena *owner, const llvm_kernels *kernels);
text __wrap_llvm_compile_kernels(arena *owner, const llvm_kernels *kernels);

text __wrap_llvm_compile_kernels(arena *owner, const llvm_kernels *kernels) {
  text ptx = {.arena = owner};
  if (!grid_compiles_probes) {
    ptx = __real_llvm_compile_kernels(owner, kernels);
    keep_for_ptxas(owner, &ptx);
  }
  target host;
  fail_if(target_for_host(&host));
  text source = host_module(owner, &host, kernels),
       object = llvm_compile(owner, &host, &source, CODE_OBJECT);
  for (int i = 0; i < kernels->list.count; i++) {
    const gpu_kernel *k = &kernels->list.at[i];
    text_printf(&ptx, GRID_KERNEL_MARK "%s %d %d", k->name, k->parameter_bytes,
                threads_meet(owner, kernels->module.data, k->name));
  }
  text_put(&ptx, GRID_OBJECT_MARK);
  for (size_t i = 0; i < object.length; i++) {
    unsigned char byte = (unsigned char)object.data[i];
    text_append(&ptx, (char[]){(char)('a' + byte / 16), (char)('a' + byte % 16)}, 2);
  }
  text_put(&ptx, "\n");
  return ptx;
}
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
