// The table of passes for the CPU.
#include "compile/compile.h"

#include "compile/llvm/llvm.h"
#include "compile/loops/emitter.h"
#include "compile/lower/lower.h"
#include "transform/decompose/decompose.h"
#include "transform/legalize/legalize.h"
#include "transform/linalg/fortran.h"
#include "transform/simplify/simplify.h"

typedef struct cpu_compiler {
  const target *target;
  output_format format;
  int threads;
  plan *plan;
  lir loops;
  text output;
  compiled_code code;
} cpu_compiler;

static cpu_compiler *compiler_of(const pipeline *p) { return p->state; }

static replacement *choose_without_fma(const ir_op *op) {
  return op->code == OP_FMA ? expand_fma : NULL;
}

static void emulate_fma(pipeline *p) {
  if (compiler_of(p)->target->has_fma || !module_has_opcode(p->module, OP_FMA)) return;
  p->module = simplify(p->arena, replace_ops(p->arena, p->module, choose_without_fma));
}

static void plan_entry(pipeline *p) {
  compiler_of(p)->plan = make_plan(p->arena, pipeline_entry(p), 0);
  find_aliases(compiler_of(p)->plan);
}

static void emit_loop_ir(pipeline *p) {
  cpu_compiler *c = compiler_of(p);
  c->loops = (lir){.arena = p->arena, .target = c->target};
  emit_program(&c->loops, c->plan, p->options.profile, &c->code);
}

static void write_llvm(pipeline *p) { compiler_of(p)->output = llvm_print(&compiler_of(p)->loops); }

static void run_llvm(pipeline *p) {
  cpu_compiler *c = compiler_of(p);
  c->output = c->format == CODE_OBJECT
                  ? llvm_compile_in_parts(p->arena, c->target, &c->output, c->threads)
                  : llvm_compile(p->arena, c->target, &c->output, c->format);
}

static const char *plan_text(pipeline *p) { return print_plan(compiler_of(p)->plan); }
static const char *loop_ir_text(pipeline *p) { return lir_print(&compiler_of(p)->loops); }
static const char *output_text(pipeline *p) { return compiler_of(p)->output.data; }

static const pass kCpuPasses[] = {
    {.rows = kSignaturePasses},
    {"check", .run = check_entry},    // refuses what no target can run
    {"resolve", .rewrite = resolve},  // shorthand and known custom calls as ordinary ops
    {"inline", .run = inline_entry},  // one function
    {"interleave", .rewrite = interleave_updated},  // complex updates, on pairs of reals
    {.rows = kCorePasses},
    {"fma", .run = emulate_fma},                  // exactly, on a processor that lacks it
    {"stacks", .rewrite = update_rows_in_place},  // a row is updated within its stack
    {"hoist", .rewrite = hoist_from_loops},       // loop-invariant work, batched over the trips
    {"columns", .rewrite = split_columns},        // a carry for each column of a narrow matrix
    {"lapack", .rewrite = bind_lapack},           // calls of the Fortran routines
    {"resplit", .rewrite = split_complex},        // what passes since `complex` made complex
    {"lower", .rewrite = lower},                  // the few ops that the planner knows
    {"plan", .run = plan_entry, plan_text},
    {"loops", .run = emit_loop_ir, loop_ir_text},
    {"llvm", .run = write_llvm, output_text},
    {"asm", .run = run_llvm, output_text},
    {0},
};

compiled_code compile_native(pipeline *p, const target *t, output_format format, int threads) {
  cpu_compiler *c = p->state = NEW(p->arena, cpu_compiler);
  *c = (cpu_compiler){t, format, .threads = threads};
  run_pipeline(p, kCpuPasses, format == CODE_LLVM ? "llvm" : NULL);
  c->code.data = c->output.data;
  c->code.size = c->output.length;
  return c->code;
}

const char *print_native(pipeline *p, const target *t, const char *last) {
  p->state = COPY_ARRAY(p->arena, cpu_compiler, (&(cpu_compiler){t, .format = CODE_ASSEMBLY}), 1);
  return print_pipeline(p, kCpuPasses, last);
}
