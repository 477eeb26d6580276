#include "compile/target/target.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/arena.h"
#include "base/status.h"
#include "compile/target/gpu_abi.h"

// Code uses only the instructions of one of these levels. A processor's own name just tunes it,
// since that name would also imply features that a hypervisor may have hidden.
typedef enum isa_level { X86_64, X86_64_V2, X86_64_V3, X86_64_V4, AARCH64 } isa_level;

static const struct {
  const char *architecture, *cpu;
  int vector_bytes, vector_registers;
  bool has_fma;
} kLevels[] = {
    [X86_64] = {"x86_64", "x86-64", 16, 16, false},
    [X86_64_V2] = {"x86_64", "x86-64-v2", 16, 16, false},
    [X86_64_V3] = {"x86_64", "x86-64-v3", 32, 16, true},
    [X86_64_V4] = {"x86_64", "x86-64-v4", 64, 32, true},
    [AARCH64] = {"aarch64", "generic", 16, 32, true},
};

typedef struct processor {
  const char *name;
  isa_level level;
  const char *tune;
  bool fast_gathers;  // Intel's from Skylake to Rocket Lake are slowed by the fix for "Downfall"
} processor;

static const processor kProcessors[] = {
    {"x86-64", X86_64, "generic", false},
    {"x86-64-v2", X86_64_V2, "generic", false},
    {"x86-64-v3", X86_64_V3, "x86-64-v3", false},
    {"x86-64-v4", X86_64_V4, "x86-64-v4", false},
    {"haswell", X86_64_V3, "haswell", false},
    {"skylake", X86_64_V3, "skylake", false},
    {"alderlake", X86_64_V3, "alderlake", true},
    {"skylake-avx512", X86_64_V4, "skylake-avx512", false},
    {"icelake-server", X86_64_V4, "icelake-server", false},
    {"sapphirerapids", X86_64_V4, "sapphirerapids", true},
    {"znver2", X86_64_V3, "znver2", false},
    {"znver3", X86_64_V3, "znver3", true},
    {"znver4", X86_64_V4, "znver4", false},
    {"aarch64", AARCH64, "generic", false},
};

#if defined(__x86_64__)
#include <cpuid.h>

typedef struct registers {
  unsigned a, b, c, d;
} registers;

// Zeros for a leaf that the processor lacks.
static registers identify(unsigned leaf) {
  registers r = {0};
  __get_cpuid_count(leaf, 0, &r.a, &r.b, &r.c, &r.d);
  return r;
}

static bool has_all(unsigned bits, unsigned wanted) { return (bits & wanted) == wanted; }

// The levels of the x86-64 psABI. Wide registers count only if the system saves them.
static isa_level host_level(void) {
  enum { SAVES_YMM = 0x06, SAVES_ZMM = 0xE6 };
  unsigned basic = identify(1).c, further = identify(7).b, extended = identify(0x80000001).c;
  if (!has_all(basic, bit_SSE3 | bit_SSSE3 | bit_SSE4_1 | bit_SSE4_2 | bit_POPCNT)) return X86_64;
  if (!has_all(basic, bit_OSXSAVE | bit_AVX | bit_FMA | bit_F16C | bit_MOVBE) ||
      !has_all(further, bit_AVX2 | bit_BMI | bit_BMI2) || !has_all(extended, bit_LZCNT)) {
    return X86_64_V2;
  }
  unsigned saved = 0;
  __asm__ volatile("xgetbv" : "=a"(saved) : "c"(0) : "edx");
  if (!has_all(saved, SAVES_YMM)) return X86_64_V2;
  unsigned avx512 = bit_AVX512F | bit_AVX512BW | bit_AVX512CD | bit_AVX512DQ | bit_AVX512VL;
  return has_all(further, avx512) && has_all(saved, SAVES_ZMM) ? X86_64_V4 : X86_64_V3;
}

// The row of kProcessors that is most like this host, among those of its level.
static const char *host_name(void) {
  isa_level found = host_level();
  if (found < X86_64_V3) return kLevels[found].cpu;
  bool wide = found == X86_64_V4;
  registers further = identify(7);
  if (identify(0).b == signature_AMD_ebx) {
    bool since_zen3 = further.c & bit_VAES;
    return wide ? "znver4" : since_zen3 ? "znver3" : "znver2";
  }
  bool since_golden_cove = further.d & bit_SERIALIZE;
  if (since_golden_cove) return wide ? "sapphirerapids" : "alderlake";
  if (!wide) return "skylake";
  return further.c & bit_AVX512VBMI ? "icelake-server" : "skylake-avx512";
}

#elif defined(__aarch64__)
static isa_level host_level(void) { return AARCH64; }
static const char *host_name(void) { return "aarch64"; }
#else
#error "Hilo generates code for x86-64 and AArch64 only"
#endif

static void describe(const processor *p, target *t) {
  memset(t, 0, sizeof *t);
  snprintf(t->triple, sizeof t->triple, "%s-unknown-linux-gnu", kLevels[p->level].architecture);
  snprintf(t->cpu, sizeof t->cpu, "%s", kLevels[p->level].cpu);
  snprintf(t->tune, sizeof t->tune, "%s", p->tune);
  t->vector_bytes = kLevels[p->level].vector_bytes;
  t->vector_registers = kLevels[p->level].vector_registers;
  t->has_fma = kLevels[p->level].has_fma;
  t->loads_unaligned = true;
  t->fast_gathers = p->fast_gathers;
  t->level1_bytes = 32 << 10;
  t->level2_bytes = 512 << 10;
}

hilo_status *target_named(const char *name, target *out_target) {
  char known[COUNT_OF(kProcessors) * (sizeof out_target->tune + 2)];
  size_t length = 0;
  for (int i = 0; i < COUNT_OF(kProcessors); i++) {
    if (!strcmp(name, kProcessors[i].name)) {
      describe(&kProcessors[i], out_target);
      return NULL;
    }
    length += (size_t)snprintf(known + length, sizeof known - length, "%s%s", i ? ", " : "",
                               kProcessors[i].name);
  }
  return status_new(HILO_INVALID, "unknown processor '%s'; the choices are %s", name, known);
}

// Virtual machines report no cache, or one of an absurd size.
static int cache_bytes(int name, int otherwise) {
  long bytes = sysconf(name);
  return bytes >= 16 << 10 && bytes <= 16 << 20 ? (int)bytes : otherwise;
}

hilo_status *target_for_host(target *out_target) {
  const char *name = getenv("HILO_CPU");
  if (name && *name) return status_prefix(target_named(name, out_target), "HILO_CPU");
  RETURN_IF_ERROR(target_named(host_name(), out_target));
  out_target->level1_bytes = cache_bytes(_SC_LEVEL1_DCACHE_SIZE, out_target->level1_bytes);
  out_target->level2_bytes = cache_bytes(_SC_LEVEL2_CACHE_SIZE, out_target->level2_bytes);
  return NULL;
}

target target_baseline(void) {
  target t;
  describe(&kProcessors[host_level() == AARCH64 ? COUNT_OF(kProcessors) - 1 : 0], &t);
  return t;
}

target target_for_gpu(void) {
  target t = {"nvptx64-nvidia-cuda", .vector_bytes = 4, .has_fma = true, .is_gpu = true};
  snprintf(t.cpu, sizeof t.cpu, "sm_%d", GPU_OLDEST_CAPABILITY);
  return t;
}

bool target_runs_here(const target *t) {
  isa_level host = host_level();
  for (isa_level i = host == AARCH64 ? AARCH64 : X86_64; i <= host; i++) {
    if (!strcmp(t->cpu, kLevels[i].cpu)) return true;
  }
  return false;
}
