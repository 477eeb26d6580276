// Holds GPU code, on the simulated grid, against `reference` on random programs. See
// support/random/harness.h for the options.
#include "compile/llvm/llvm.h"
#include "support/gpu_batches.h"
#include "support/random/harness.h"

enum { QUICK_SEEDS = 24 };

static void check(arena *scratch, const random_program *program) {
  hilo_tensor **expected = evaluate_program(scratch, program, program->module);
  // These programs are small, so it takes a low limit to leave their loops on the host.
  static const int64_t kBlockWork[] = {0, 1, 100};
  int64_t block_work = kBlockWork[program->main->value_count % COUNT_OF(kBlockWork)];
  const gpu_program *code = compile_for_grid(scratch, program->module, block_work);
  hilo_tensor **few = run_on_grid(scratch, code, program->arguments.at, &(gpu_run){.blocks = 1});
  require_same_results(scratch, program, "one block", expected, few,
                       LOOSE_ZERO | LOOSE_NAN | LOOSE_VALUE);
  hilo_tensor **many =
      run_on_grid(scratch, code, program->arguments.at, &(gpu_run){.blocks = 7, .has_gemm = true});
  require_same_results(scratch, program, "seven blocks", expected, many,
                       LOOSE_ZERO | LOOSE_NAN | LOOSE_VALUE);
  int threads = 1 << program->main->value_count / COUNT_OF(kBlockWork) % 6;
  hilo_tensor **batched = run_in_batch(scratch, program->module, program->arguments.at, threads);
  if (batched) {
    require_same_results(scratch, program, "in a batch", expected, batched,
                         LOOSE_ZERO | LOOSE_NAN | LOOSE_VALUE);
  }
  if (!code->code.host.aliases.count) return;
  hilo_tensor **donated =
      run_on_grid(scratch, code, program->arguments.at, &(gpu_run){.blocks = 3, .donates = true});
  require_same_results(scratch, program, "all donated", expected, donated,
                       LOOSE_ZERO | LOOSE_NAN | LOOSE_VALUE);
}

int main(int argc, char **argv) {
  hilo_status_free(llvm_load());  // once here saves doing it for each seed
  return run_random_programs(argc, argv, QUICK_SEEDS, check);
}
