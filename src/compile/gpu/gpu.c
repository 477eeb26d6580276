#include "compile/gpu/gpu.h"

#include "compile/gpu/host.h"
#include "compile/gpu/prepare.h"
#include "compile/llvm/llvm.h"
#include "compile/lower/lower.h"

gpu_code compile_gpu(arena *owner, const gpu_request *request) {
  enum { BLOCK_WORK = 16 * BLOCK_THREADS };  // a block does that in about the time of a launch
  gpu_request settled = *request;
  if (!settled.block_work) settled.block_work = BLOCK_WORK;
  batches kept = {0};
  const hilo_module *module = keep_batches(owner, request->module, settled.block_work, &kept);
  module = interleave_updated(owner, module, request->entry->name);
  module = update_rows_in_place(owner, prepare_for_gpu(owner, module, request->entry->name));
  module = find_batched_loops(owner, module, settled.block_work, &kept);
  module = lower(owner, split_columns(owner, lift_from_loops(owner, module)));
  plan *p = make_gpu_plan(owner, module->functions.at[0], settled.block_work);
  find_aliases(p);

  target gpu = target_for_gpu(), baseline = target_baseline();
  lir program = {.arena = owner, .target = &gpu};
  gpu_code code = {0};
  emit_host(&program, p, &kept, &settled, &code);
  llvm_kernels kernels;
  text host = llvm_print_with_kernels(&program, &baseline, &kernels), ptx = kernels.module;
  if (request->form != CODE_LLVM) {
    host = llvm_compile(owner, &baseline, &host, request->form);
    ptx = llvm_compile_kernels(owner, &kernels);
  }
  code.host.data = host.data;
  code.host.size = host.length;
  code.ptx = ptx.data;
  for (int i = 0; i < kernels.list.count; i++) PUSH(owner, code.kernels, kernels.list.at[i]);
  return code;
}
