// The simulated grid itself, on kernels that are written by hand in LLVM IR.

#include "support/grid.h"

#include <stdalign.h>
#include <string.h>

#include "compile/llvm/llvm.h"
#include "support/sectors.h"
#include "support/test.h"

// The body has `%data`, its thread's number `%i`, and `%own`, the address of element `%i`.
static const char kModule[] =
    "target triple = \"nvptx64-nvidia-cuda\"\n"
    "attributes #0 = { nounwind }\n"
    "@shared = external addrspace(3) global [0 x i8], align 16\n"
    "declare i32 @llvm.nvvm.read.ptx.sreg.tid.x()\n"
    "declare i32 @llvm.nvvm.read.ptx.sreg.ctaid.x()\n"
    "declare i32 @llvm.nvvm.shfl.sync.idx.i32(i32, i32, i32, i32)\n"
    "declare void @llvm.nvvm.bar.warp.sync(i32)\n"
    "declare i1 @llvm.nvvm.vote.any.sync(i32, i1)\n"
    "define ptx_kernel void @kernel_0(ptr byval([8 x i8]) align 8 %%captures) #0 {\n"
    "start:\n"
    "  %%data = load ptr, ptr %%captures, align 8\n"
    "  %%i = call i32 @llvm.nvvm.read.ptx.sreg.tid.x()\n"
    "  %%own = getelementptr i32, ptr %%data, i32 %%i\n"
    "%s"
    "  ret void\n"
    "}\n";

static void unload(void *module) { grid_unload(module); }

static const grid_kernel *kernel_of(arena *a, const char *body) {
  llvm_kernels kernels = {.module = {.arena = a}};
  text_printf(&kernels.module, kModule, body);
  PUSH(a, kernels.list, ((gpu_kernel){"kernel_0", .parameter_bytes = sizeof(void *)}));
  grid_module *module = grid_load(llvm_compile_kernels(a, &kernels).data);
  assert_non_null(module);
  arena_defer(a, unload, module);
  return grid_find(module, "kernel_0");
}

static alignas(256) int32_t data[4096];

// Returns the rule that the kernel broke, or "".
static const char *run(arena *a, const char *body, int threads) {
  memset(data, 0, sizeof data);
  const char *fault = grid_run(kernel_of(a, body), 1, threads, 0, &(void *){data});
  return fault ? fault : "";
}

// ---- Member masks.

// Each 8 lanes in a row are a group, with the mask `%mask`, whose first lane is `%first`.
#define GROUPS_OF_8 "  %first = and i32 %i, 24\n  %mask = shl i32 255, %first\n"

ARENA_TEST(lanes_wait_only_for_their_own_mask) {
  // The group at lane 8k rotates its values k + 1 times.
  static const char kBody[] = GROUPS_OF_8
      "  %after = add i32 %i, 1\n"
      "  %within = and i32 %after, 7\n"
      "  %source = or i32 %first, %within\n"
      "  br label %loop\n"
      "loop:\n"
      "  %trip = phi i32 [0, %start], [%next, %loop]\n"
      "  %x = phi i32 [%i, %start], [%y, %loop]\n"
      "  %y = call i32 @llvm.nvvm.shfl.sync.idx.i32(i32 %mask, i32 %x, i32 %source, i32 31)\n"
      "  %next = add i32 %trip, 8\n"
      "  %more = icmp ule i32 %next, %first\n"
      "  br i1 %more, label %loop, label %end\n"
      "end:\n"
      "  store i32 %y, ptr %own, align 4\n";
  assert_string_equal(run(scratch, kBody, 48), "");
  for (int i = 0; i < 48; i++) assert_int_equal(data[i], i / 8 * 8 + (i + i % 32 / 8 + 1) % 8);
}

ARENA_TEST(a_shuffle_can_count_lanes_within_segments) {
  static const char kBody[] = GROUPS_OF_8  // 6175 is 24 << 8 | 31, for segments of 8 lanes
      "  %x = call i32 @llvm.nvvm.shfl.sync.idx.i32(i32 %mask, i32 %i, i32 3, i32 6175)\n"
      "  store i32 %x, ptr %own, align 4\n";
  assert_string_equal(run(scratch, kBody, 32), "");
  for (int i = 0; i < 32; i++) assert_int_equal(data[i], i / 8 * 8 + 3);
}

ARENA_TEST(a_warp_barrier_orders_memory_and_a_vote_counts_its_mask) {
  static const char kBody[] = GROUPS_OF_8
      "  store i32 %i, ptr %own, align 4\n"
      "  call void @llvm.nvvm.bar.warp.sync(i32 %mask)\n"
      "  %j = xor i32 %i, 7\n"
      "  %other = getelementptr i32, ptr %data, i32 %j\n"
      "  %x = load i32, ptr %other, align 4\n"
      "  %found = icmp eq i32 %x, 13\n"
      "  %any = call i1 @llvm.nvvm.vote.any.sync(i32 %mask, i1 %found)\n"
      "  %y = select i1 %any, i32 100, i32 %x\n"
      "  store i32 %y, ptr %own, align 4\n";
  assert_string_equal(run(scratch, kBody, 32), "");
  for (int i = 0; i < 32; i++) assert_int_equal(data[i], i / 8 == 1 ? 100 : i ^ 7);
}

ARENA_TEST(a_wrong_mask_is_a_fault) {
  static const char kBarrier[] = "  call void @llvm.nvvm.bar.warp.sync(i32 255)\n";
  assert_string_equal(run(scratch, kBarrier, 8), "");
  assert_string_equal(run(scratch, kBarrier, 9), "a lane is not in its own member mask");
  assert_string_equal(run(scratch, kBarrier, 7), "the lanes of a member mask never meet");
  static const char kShuffle[] =
      GROUPS_OF_8 "  call i32 @llvm.nvvm.shfl.sync.idx.i32(i32 %mask, i32 %i, i32 0, i32 31)\n";
  assert_string_equal(run(scratch, kShuffle, 16), "a shuffle reads a lane outside its member mask");
  static const char kOneLeaves[] =
      "  %leaves = icmp eq i32 %i, 5\n"
      "  br i1 %leaves, label %end, label %wait\n"
      "wait:\n"
      "  call void @llvm.nvvm.bar.warp.sync(i32 -1)\n"
      "  br label %end\n"
      "end:\n";
  assert_string_equal(run(scratch, kOneLeaves, 32), "the lanes of a member mask never meet");
}

// ---- Vectors.

ARENA_TEST(a_misaligned_address_is_a_fault) {
  static const char *const kBodies[] = {"  %x = load <4 x float>, ptr %own, align 16\n",
                                        "  store <4 x float> zeroinitializer, ptr %own, align 16\n",
                                        "  store i64 0, ptr %own, align 8\n"};
  for (int i = 0; i < COUNT_OF(kBodies); i++) {
    assert_string_equal(run(scratch, kBodies[i], 1), "");
    assert_string_equal(run(scratch, kBodies[i], 2),
                        "an address is less aligned than its access says");
  }
}

ARENA_TEST(each_lane_of_a_vector_gets_the_one_nan) {
  static const char kBody[] =
      "  %x = load <2 x float>, ptr %data, align 8\n"
      "  %y = fdiv <2 x float> %x, <float 0.0, float 1.0>\n"
      "  store <2 x float> %y, ptr %data, align 8\n";
  assert_string_equal(run(scratch, kBody, 1), "");
  assert_int_equal(data[0], 0x7FFFFFFF);
  assert_int_equal(data[1], 0);
}

// ---- Sectors.

static kernel_count count_launches(arena *a, const char *body, int launches, int blocks,
                                   int threads, bool skips) {
  memset(data, 0, sizeof data);
  grid_compiles_probes = true;
  grid_launch launch = {kernel_of(a, body), blocks, threads, 256, .parameters = &(void *){data}};
  grid_compiles_probes = false;
  kernel_count count = {0};
  for (int i = 0; i < launches; i++) assert_null(count_launch(a, &count, &launch, skips));
  return count;
}

// Checks the counts of one block.
#define ASSERT_SECTORS(body, threads, want_sectors, want_ideal)                   \
  do {                                                                            \
    sector_count got = count_launches(scratch, body, 1, 1, threads, false).count; \
    assert_int_equal(got.sectors, want_sectors);                                  \
    assert_int_equal(got.ideal, want_ideal);                                      \
  } while (0)

// Loads a `type` at `stride` bytes times `index`.
#define LOAD(type, align, stride, index)                            \
  "  %at = getelementptr [" #stride " x i8], ptr %data, i32 " index \
  "\n"                                                              \
  "  %x = load " type ", ptr %at, align " #align "\n"

ARENA_TEST(a_request_costs_the_sectors_that_it_touches) {
  ASSERT_SECTORS(LOAD("float", 4, 4, "%i"), 32, 4, 4);
  ASSERT_SECTORS(LOAD("float", 4, 4, "%i"), 73, 4 + 4 + 2, 4 + 4 + 2);
  ASSERT_SECTORS("  %j = add i32 %i, 1\n" LOAD("float", 4, 4, "%j"), 32, 5, 4);
  ASSERT_SECTORS("  %j = xor i32 %i, 21\n" LOAD("double", 8, 8, "%j"), 32, 8, 8);
  ASSERT_SECTORS(LOAD("i8", 1, 1, "%i"), 32, 1, 1);
  ASSERT_SECTORS(LOAD("float", 4, 8, "%i"), 32, 8, 4);
  ASSERT_SECTORS(LOAD("float", 4, 4, "5"), 64, 2, 2);
}

ARENA_TEST(a_transpose_reads_a_sector_for_each_lane) {
  static const char kBody[] =
      "  %row = lshr i32 %i, 5\n  %column = and i32 %i, 31\n"
      "  %offset = shl i32 %column, 5\n  %j = add i32 %offset, %row\n" LOAD(
          "i32", 4, 4, "%j") "  store i32 %x, ptr %own, align 4\n";
  ASSERT_SECTORS(kBody, 1024, 32 * (32 + 4), 32 * (4 + 4));
}

ARENA_TEST(a_vector_is_one_request_only_if_it_is_aligned) {
  ASSERT_SECTORS(LOAD("<4 x float>", 16, 16, "%i"), 32, 16, 16);
  ASSERT_SECTORS(LOAD("<4 x float>", 4, 16, "%i"), 32, 4 * 16, 4 * 4);
  ASSERT_SECTORS(LOAD("<4 x double>", 32, 32, "%i"), 32, 2 * 32, 2 * 16);
  ASSERT_SECTORS(
      "  %at = getelementptr i64, ptr %data, i32 %i\n"
      "  store <2 x i32> <i32 1, i32 2>, ptr %at, align 8\n",
      32, 8, 8);
}

ARENA_TEST(atomics_count_and_shared_memory_does_not) {
  ASSERT_SECTORS(
      "  %x = atomicrmw add ptr %own, i32 1 monotonic\n"
      "  %y = cmpxchg ptr %data, i64 0, i64 1 monotonic monotonic\n",
      32, 4 + 1, 4 + 1);
  static const char kShared[] =
      "  %at = getelementptr i32, ptr addrspacecast (ptr addrspace(3) @shared to ptr), i32 %i\n"
      "  store i32 0, ptr %at, align 4\n"
      "  %low = icmp ult i32 %i, 8\n"
      "  %either = select i1 %low, ptr %own, ptr %at\n"
      "  store i32 0, ptr %either, align 4\n";
  ASSERT_SECTORS(kShared, 32, 1, 1);
}

#define STORE_LOCALLY(type, index)                         \
  "  %array = alloca [512 x i8], align 64\n"               \
  "  %zero = and i32 %i, 0\n"                              \
  "  %at = getelementptr " type ", ptr %array, i32 " index \
  "\n"                                                     \
  "  store " type " 0, ptr %at\n"

ARENA_TEST(local_memory_is_interleaved) {
  ASSERT_SECTORS(STORE_LOCALLY("i32", "%zero"), 32, 4, 4);
  ASSERT_SECTORS(STORE_LOCALLY("i64", "%zero"), 32, 8, 8);
  ASSERT_SECTORS(STORE_LOCALLY("i8", "%zero"), 32, 4, 1);
  ASSERT_SECTORS(STORE_LOCALLY("i32", "%i"), 32, 32, 4);
  ASSERT_SECTORS(STORE_LOCALLY("i32", "3"), 32, 0, 0);  // it stays in a register
}

// A loop with the counter `%name`, from 0 up to `end`. It follows the block `before`, and the block
// `name.end` follows it.
#define LOOP(name, before, end, body)                                                        \
  "  br label %" name ".top\n" name                                                          \
  ".top:\n"                                                                                  \
  "  %" name " = phi i32 [0, %" before "], [%" name ".next, %" name                          \
  ".back]\n"                                                                                 \
  "  %" name ".more = icmp ult i32 %" name ", " end                                          \
  "\n"                                                                                       \
  "  br i1 %" name ".more, label %" name ".body, label %" name ".end\n" name ".body:\n" body \
  "  br label %" name ".back\n" name                                                         \
  ".back:\n"                                                                                 \
  "  %" name ".next = add i32 %" name ", 1\n  br label %" name ".top\n" name ".end:\n"

#define IF(condition, body) \
  "  br i1 " condition ", label %then, label %after\nthen:\n" body "  br label %after\nafter:\n"

ARENA_TEST(lanes_are_paired_by_instruction_and_trip) {
  // On trip k, only the lanes from 8k to 8k + 7 load, and all of them the same element.
  static const char kTakingTurns[] =
      LOOP("k", "start", "4",
           "  %group = lshr i32 %i, 3\n  %turn = icmp eq i32 %group, %k\n" IF(
               "%turn", LOAD("float", 4, 4, "%k")));
  ASSERT_SECTORS(kTakingTurns, 32, 4, 4);
  // Lane i takes i trips of the inner loop, and all lanes join again for the store.
  static const char kUnequalTrips[] = LOOP(
      "k", "start", "2",
      LOOP("u", "k.body", "%i", LOAD("float", 4, 128, "%u")) "  store i32 0, ptr %own, align 4\n");
  ASSERT_SECTORS(kUnequalTrips, 32, 2 * (31 + 4), 2 * (31 + 4));
  // Each side of a branch uses half of each sector.
  static const char kBranch[] =
      "  %odd = trunc i32 %i to i1\n  br i1 %odd, label %one, label %other\n"
      "one:\n  store i32 1, ptr %own, align 4\n  br label %end\n"
      "other:\n  store i32 2, ptr %own, align 4\n  br label %end\nend:\n";
  ASSERT_SECTORS(kBranch, 32, 4 + 4, 2 + 2);
}

// One trip in four reads a column, and so does every trip in the blocks from 300 on.
#define SOMETIMES_A_COLUMN(trips)                                                                 \
  "  %block = call i32 @llvm.nvvm.read.ptx.sreg.ctaid.x()\n" LOOP(                                \
      "k", "start", trips,                                                                        \
      "  %phase = and i32 %k, 3\n  %due = icmp eq i32 %phase, 0\n"                                \
      "  %late = icmp uge i32 %block, 300\n  %wide = or i1 %due, %late\n"                         \
      "  %stride = select i1 %wide, i32 32, i32 1\n  %j = mul i32 %i, %stride\n" LOAD("float", 4, \
                                                                                      4, "%j"))

static void assert_near(sector_count got, double requests, double sectors_each) {
  assert_float_equal(got.requests / requests, 1, 0.1);
  assert_float_equal(got.sectors / got.requests / sectors_each, 1, 0.05);
  assert_float_equal(got.ideal / got.requests, 4, 1e-6);
}

ARENA_TEST(a_sample_of_trips_blocks_or_launches_is_weighted) {
  const double mixed = (32 + 3 * 4) / 4.0;
  assert_near(count_launches(scratch, SOMETIMES_A_COLUMN("40000"), 1, 1, 32, true).count, 40000,
              mixed);
  assert_near(count_launches(scratch, SOMETIMES_A_COLUMN("4"), 1, 400, 32, true).count, 400 * 4,
              (3 * mixed + 32) / 4);
  // Few launches count, so their number is known only roughly.
  sector_count got = count_launches(scratch, SOMETIMES_A_COLUMN("4"), 500, 1, 32, true).count;
  assert_in_range(got.requests, 500 * 4 / 2, 500 * 4 * 2);
  assert_float_equal(got.sectors / got.requests, mixed, 1e-5);
}

ARENA_TEST(blocks_that_do_not_count_still_run) {
  static const char kBody[] = "  %x = atomicrmw add ptr %data, i32 1 monotonic\n";
  count_launches(scratch, kBody, 30, 100, 1, false);
  assert_int_equal(data[0], 30 * 100);
  assert_int_equal(count_launches(scratch, kBody, 1, 100, 1, true).count.sectors, 100);
  assert_int_equal(data[0], 10);
}

ARENA_TEST(work_that_one_thread_of_a_large_launch_does_is_seen) {
  static const char kBody[] =
      "  %block = call i32 @llvm.nvvm.read.ptx.sreg.ctaid.x()\n"
      "  %either = or i32 %block, %i\n  %first = icmp eq i32 %either, 0\n"
      "  %trips = select i1 %first, i32 1000, i32 0\n" LOOP("k", "start", "%trips",
                                                            LOAD("<2 x float>", 8, 8, "%k"));
  kernel_count count = count_launches(scratch, kBody, 1, 5000, 64, true);
  assert_int_equal(count.most_trips, 1000);
  assert_int_equal(count.most_in_block, 2000);
  assert_int_equal(count.elements, 2000);
  assert_int_equal(count.in_busiest_blocks, 2000);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(lanes_wait_only_for_their_own_mask),
      cmocka_unit_test(a_shuffle_can_count_lanes_within_segments),
      cmocka_unit_test(a_warp_barrier_orders_memory_and_a_vote_counts_its_mask),
      cmocka_unit_test(a_wrong_mask_is_a_fault),
      cmocka_unit_test(a_misaligned_address_is_a_fault),
      cmocka_unit_test(each_lane_of_a_vector_gets_the_one_nan),
      cmocka_unit_test(a_request_costs_the_sectors_that_it_touches),
      cmocka_unit_test(a_transpose_reads_a_sector_for_each_lane),
      cmocka_unit_test(a_vector_is_one_request_only_if_it_is_aligned),
      cmocka_unit_test(atomics_count_and_shared_memory_does_not),
      cmocka_unit_test(local_memory_is_interleaved),
      cmocka_unit_test(lanes_are_paired_by_instruction_and_trip),
      cmocka_unit_test(a_sample_of_trips_blocks_or_launches_is_weighted),
      cmocka_unit_test(blocks_that_do_not_count_still_run),
      cmocka_unit_test(work_that_one_thread_of_a_large_launch_does_is_seen),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
