// The simulated grid itself, on kernels that are written by hand in LLVM IR.

#include "support/grid.h"

#include <stdalign.h>
#include <string.h>

#include "compile/llvm/llvm.h"
#include "support/test.h"

// The body has `%data`, its thread's number `%i`, and `%own`, the address of element `%i`.
static const char kModule[] =
    "target triple = \"nvptx64-nvidia-cuda\"\n"
    "attributes #0 = { nounwind }\n"
    "@shared = external addrspace(3) global [0 x i8], align 16\n"
    "declare i32 @llvm.nvvm.read.ptx.sreg.tid.x()\n"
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

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(lanes_wait_only_for_their_own_mask),
      cmocka_unit_test(a_shuffle_can_count_lanes_within_segments),
      cmocka_unit_test(a_warp_barrier_orders_memory_and_a_vote_counts_its_mask),
      cmocka_unit_test(a_wrong_mask_is_a_fault),
      cmocka_unit_test(a_misaligned_address_is_a_fault),
      cmocka_unit_test(each_lane_of_a_vector_gets_the_one_nan),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
