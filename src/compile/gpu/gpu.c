// The table of passes for a GPU.
#include "compile/gpu/gpu.h"

#include "compile/gpu/compiler.h"
#include "compile/lower/lower.h"
#include "transform/legalize/legalize.h"
#include "transform/linalg/fortran.h"
#include "transform/linalg/offload.h"

static gpu_compiler *compiler_of(const pipeline *p) { return p->state; }

static void plan_entry(pipeline *p) {
  gpu_compiler *c = compiler_of(p);
  c->plan = make_plan(p->arena, pipeline_entry(p), c->options.block_work);
  find_aliases(c->plan);
}

static void write_llvm(pipeline *p) {
  gpu_compiler *c = compiler_of(p);
  c->host_module = llvm_print_with_kernels(&c->loops, &c->host, &c->kernels);
  for (int i = 0; i < c->kernels.list.count; i++)
    PUSH(p->arena, c->code.kernels, c->kernels.list.at[i]);
}

static void run_llvm(pipeline *p) {
  gpu_compiler *c = compiler_of(p);
  text object = llvm_compile(p->arena, &c->host, &c->host_module, CODE_OBJECT);
  c->code.host.data = object.data;
  c->code.host.size = object.length;
  c->code.ptx = llvm_compile_kernels(p->arena, &c->kernels).data;
}

static const char *plan_text(pipeline *p) {
  const gpu_compiler *c = compiler_of(p);
  text out = {.arena = p->arena};
  text_put(&out, print_plan(c->plan));
  for (int i = 0; i < c->elements.count; i++)
    text_printf(&out, "\n%s", print_plan(c->elements.at[i].plan));
  return out.data;
}

static const char *loop_ir_text(pipeline *p) { return lir_print(&compiler_of(p)->loops); }
static const char *kernels_text(pipeline *p) { return compiler_of(p)->kernels.module.data; }
static const char *ptx_text(pipeline *p) { return compiler_of(p)->code.ptx; }

static const pass kGpuPasses[] = {
    {.rows = kSignaturePasses},
    {"batches", .run = keep_batches},  // a batched call as one kernel
    {"check", .run = check_entry},     // refuses what no target can run
    {"resolve", .rewrite = resolve},   // shorthand and known custom calls as ordinary ops
    {"inline", .run = inline_entry},   // one function
    {"interleave", .rewrite = interleave_updated},  // complex updates, on pairs of reals
    {"matrices", .run = batch_small_matrices},      // many small factorizations as one kernel
    {"factorizations", .rewrite = offload_factorizations},  // NVIDIA's routines, or loops
    {"fourier", .rewrite = expand_ffts_for_gpu},            // passes that fit in shared memory
    {.rows = kCorePasses},
    {"lapack", .rewrite = bind_offloaded},        // the arguments of the routines
    {"stacks", .rewrite = update_rows_in_place},  // a row is updated within its stack
    {"unbatch", .run = unbatch_loops},            // a loop over many problems as one kernel
    {"hoist", .rewrite = hoist_from_loops},       // loop-invariant work, batched over the trips
    {"columns", .rewrite = split_columns},        // a carry for each column of a narrow matrix
    {"resplit", .rewrite = split_complex},        // what passes since `complex` made complex
    {"lower", .rewrite = lower_for_gpu},          // the few ops that the planner knows
    {"plan", .run = plan_entry, plan_text},
    {"loops", .run = emit_host, loop_ir_text},
    {"llvm", .run = write_llvm, kernels_text},
    {"ptx", .run = run_llvm, ptx_text},
    {0},
};

// For one element of a batch, which `batches` and `unbatch` compile apart from the rest.
static const pass kElementPasses[] = {
    {"check", .run = check_entry},
    {"resolve", .rewrite = resolve},
    {"inline", .run = inline_entry},
    {"factorizations", .rewrite = avoid_lapack},
    {.rows = kCorePasses},
    {"lapack", .rewrite = bind_lapack},  // an element that calls one runs in lockstep
    {"resplit", .rewrite = split_complex},
    {"lower", .rewrite = lower_for_gpu},
    {0},
};

const plan *plan_element(arena *owner, const hilo_module *module, const char *name) {
  pipeline p = {owner, module, .entry = name};
  run_pipeline(&p, kElementPasses, NULL);
  return make_plan(owner, pipeline_entry(&p), INT64_MAX);
}

static void begin_compiler(pipeline *p, gpu_options options) {
  enum { BLOCK_WORK = 16 * BLOCK_THREADS };  // a block does that in about the time of a launch
  if (!options.block_work) options.block_work = BLOCK_WORK;
  gpu_compiler c = {options, target_for_gpu(), .host = target_baseline()};
  p->state = COPY_ARRAY(p->arena, gpu_compiler, &c, 1);
}

gpu_code compile_gpu(pipeline *p, gpu_options options) {
  begin_compiler(p, options);
  run_pipeline(p, kGpuPasses, NULL);
  return compiler_of(p)->code;
}

const char *print_gpu(pipeline *p, const char *last) {
  begin_compiler(p, (gpu_options){0});
  return print_pipeline(p, kGpuPasses, last);
}
