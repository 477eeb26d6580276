#include "support/gpu_runs.h"

#include <string.h>

#include "base/attempt.h"
#include "base/integers.h"
#include "support/guards.h"
#include "support/native.h"

static void unload(void *kernels) { grid_unload(kernels); }

gpu_program *compile_pipeline_for_grid(pipeline *passes, gpu_options options) {
  arena *a = passes->arena;
  gpu_program *p = NEW(a, gpu_program);
  p->entry = module_entry(passes->module, NULL);
  p->code = compile_gpu(passes, options);
  p->host = native_load(a, p->code.host.data, p->code.host.size);
  p->kernels = grid_load(p->code.ptx);
  if (!p->kernels) fail(HILO_FAILED, "the kernels' host code does not load");
  arena_defer(a, unload, p->kernels);
  return p;
}

gpu_program *compile_for_grid(arena *a, const hilo_module *module, int64_t block_work) {
  return compile_pipeline_for_grid(&(pipeline){.arena = a, .module = module},
                                   (gpu_options){.block_work = block_work});
}

typedef struct runner {
  gpu_context context;  // first, so that the two convert
  const gpu_program *program;
  gpu_run *run;
  const char *fault;
} runner;

static int32_t launch(gpu_context *context, int64_t kernel, const void *parameters,
                      int64_t most_blocks) {
  runner *r = (runner *)context;
  const gpu_kernel *k = &r->program->code.kernels.at[kernel];
  r->run->launches++;
  grid_launch l = {grid_find(r->program->kernels, k->name), min_i64(most_blocks, r->run->blocks),
                   k->threads, k->shared_bytes, .parameters = parameters};
  r->fault = r->run->launch ? r->run->launch(r->run, &l) : grid_run_blocks(&l, 0, l.blocks);
  return r->fault != NULL;
}

static void mark(native_context *context, int64_t step) {
  gpu_run *run = ((runner *)context)->run;
  if (run->mark) run->mark(run, step);
}

static int32_t copy(gpu_context *context, void *to, const void *from, int64_t bytes) {
  ((runner *)context)->run->copies++;
  memcpy(to, from, (size_t)bytes);
  return 0;
}

static int32_t read_back(gpu_context *context, void *to, const void *from, int64_t bytes) {
  ((runner *)context)->run->reads++;
  memcpy(to, from, (size_t)bytes);
  return 0;
}

// There is no cuSOLVER here.
static int32_t has_routine(gpu_context *context, const char *symbol, int32_t *out_found) {
  (void)context, (void)symbol;
  *out_found = 0;
  return 0;
}

static int32_t lapack(gpu_context *context, const fortran_call *call, void *const *operands,
                      void *const *results, void *work, int64_t work_bytes) {
  (void)call, (void)operands, (void)results, (void)work, (void)work_bytes;
  ((runner *)context)->fault = "the program calls LAPACK, which only the mock driver has";
  return 1;
}

static int64_t offset_in(const struct gpu_matrix *m, int64_t batch, int64_t row, int64_t column) {
  return batch * m->batch_stride +
         (m->transposed ? column * m->leading + row : row * m->leading + column);
}

static int32_t gemm(gpu_context *context, const gpu_product *p, const void *a, const void *b,
                    void *c) {
  ((runner *)context)->run->products++;
  hilo_dtype from = (hilo_dtype)p->operand_dtype, to = (hilo_dtype)p->result_dtype;
  ((runner *)context)->run->product_dtypes[0] = from;
  ((runner *)context)->run->product_dtypes[1] = to;
  for (int64_t i = 0; i < p->batches * p->rows * p->columns; i++) {
    int64_t batch = i / p->columns / p->rows, row = i / p->columns % p->rows,
            column = i % p->columns, at = offset_in(&p->c, batch, row, column);
    double sum = p->accumulates ? scalar_load(to, c, at).re : 0;
    for (int64_t k = 0; k < p->depth; k++) {
      sum += scalar_load(from, a, offset_in(&p->a, batch, row, k)).re *
             scalar_load(from, b, offset_in(&p->b, batch, k, column)).re;
    }
    scalar_store(to, c, at, scalar_convert(HILO_F64, to, (scalar){.re = sum}));
  }
  return 0;
}

void call_on_grid(arena *a, const gpu_program *program, void *const *arguments,
                  void *const *results, void *workspace, gpu_run *run) {
  const compiled_code *code = &program->code.host;
  void **constants = NEW_ARRAY(a, void *, code->constants.count);
  for (int i = 0; i < code->constants.count; i++) constants[i] = code->constants.at[i]->data;
  int32_t stop = run->stopped;
  runner r = {{{NEW(a, atomic_int), .constants = constants, .mark = mark},
               &stop,
               launch,
               copy,
               read_back,
               run->has_gemm ? gemm : NULL,
               .has_routine = has_routine,
               .lapack = lapack},
              program,
              .run = run};
  if (program->host(arguments, results, workspace, &r.context.native) != NATIVE_DONE)
    fail(HILO_FAILED, "the run failed: %s", r.fault);
}

hilo_tensor **run_on_grid(arena *a, const gpu_program *program, hilo_tensor *const *arguments,
                          gpu_run *run) {
  const ir_block *body = program->entry->body;
  const compiled_code *code = &program->code.host;
  guarded_arrays arrays = guard_arrays(a, body, arguments, GPU_VECTOR_BYTES);
  for (int i = 0; run->donates && i < code->aliases.count; i++)
    share_array(&arrays, code->aliases.at[i].argument, code->aliases.at[i].result);
  void *workspace = guarded_memory(a, (size_t)code->workspace_bytes, GPU_ALIGNMENT);
  call_on_grid(a, program, arrays.arguments, arrays.results, workspace, run);
  if (!guards_hold(workspace, (size_t)code->workspace_bytes))
    fail(HILO_FAILED, "the run wrote beside its workspace");
  return guarded_results(a, &arrays);
}

gpu_run check_on_grid(arena *a, const hilo_module *module, hilo_tensor *const *arguments,
                      int64_t block_work, tolerance allowed) {
  const gpu_program *program = compile_for_grid(a, module, block_work);
  gpu_run run = {.blocks = 2};
  hilo_tensor **few = run_on_grid(a, program, arguments, &run);
  require_close_results(module, arguments, evaluate_main(a, module, arguments), few, allowed);
  require_close_results(module, arguments, few,
                        run_on_grid(a, program, arguments, &(gpu_run){.blocks = 9}), EXACTLY);
  return run;
}
