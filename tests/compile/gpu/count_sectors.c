// Runs a program on the simulated grid, and prints the memory traffic of each kernel in each step.
// support/sectors.h says what is counted.
#include <getopt.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/handles.h"
#include "base/integers.h"
#include "bayes/sampler/sampler.h"
#include "compile/plan/plan.h"
#include "formats/arrays/arrays.h"
#include "support/gpu_runs.h"
#include "support/sectors.h"

static const char kUsage[] =
    "Usage: count_sectors [OPTION...] PROGRAM [INPUT.npy... | INPUTS.npz]\n"
    "       count_sectors [OPTION...] --chains N MODEL\n"
    "\n"
    "Without inputs, floats are random and integers are from 0 to 3.\n"
    "\n"
    "  --chains N        run N chains of NUTS for two steps, from the end of a warm-up\n"
    "  --cublas          leave to cuBLAS what it would get; that is not counted\n"
    "  --instructions N  list each kernel's N most wasteful instructions\n"
    "  --skip            run only the blocks that count: quick, but it spoils the data, which can\n"
    "                    crash a sort; the default where no address or loop can depend on the "
    "data\n"
    "\n"
    "Beside sectors, the columns say how the work is spread:\n"
    "  size      the elements of the step's largest tensor or domain\n"
    "  in-block  the most elements of global memory that one block accesses in a launch\n"
    "  share     the busiest block's part of all those accesses\n"
    "  trips     the most trips that the loops of one thread take in a launch\n";

typedef struct row {
  int64_t step, blocks;
  const grid_kernel *kernel;
  int threads;
  kernel_count count;
} row;

typedef struct named_array {
  const char *name;
  uintptr_t start, bytes;
} named_array;

typedef struct measurement {
  gpu_run run;  // first, so that the two convert
  int64_t chains, instructions;
  bool skips;
  char **paths;  // the program's, and the inputs'
  arena *arena;
  const gpu_program *program;
  int64_t step;
  LIST(row) rows;
  LIST(named_array) arrays;
} measurement;

// ---- What the linker's --wrap lets this program see of the library.

static LIST(int64_t) step_sizes;          // in the order of the program's `steps`
static hilo_buffer **launched_arguments;  // of the latest launch; the array ends with NULL

static int64_t size_of_step(const step *s) {
  int64_t size = s->kind == STEP_STAGE ? dims_product(s->domain) : 0;
  for (int i = 0; s->group && i < s->group->stages.count; i++)
    size = max_i64(size, dims_product(s->group->stages.at[i]->domain));
  for (int i = 0; i < s->copies.count; i++) size = max_i64(size, s->copies.at[i].to->bytes / 8);
  if (s->kind != STEP_CALL && s->kind != STEP_MATMUL) return size;
  for (int i = 0; i < s->op->operand_count; i++)
    size = max_i64(size, s->op->operands[i]->type->count);
  for (int i = 0; i < s->op->result_count; i++)
    size = max_i64(size, s->op->results[i]->type->count);
  return size;
}

static void release_launched_arguments(void *unused __attribute__((unused))) {
  for (hilo_buffer **b = launched_arguments; b && *b; b++) hilo_buffer_release(*b);
  free((void *)launched_arguments);
  launched_arguments = NULL;
}

// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's names
__typeof__(describe_step) __real_describe_step, __wrap_describe_step;
__typeof__(hilo_executable_launch) __real_hilo_executable_launch, __wrap_hilo_executable_launch;

const char *__wrap_describe_step(arena *a, const step *s) {
  if (grid_compiles_probes) PUSH(a, step_sizes, size_of_step(s));
  return __real_describe_step(a, s);
}

// Keeps the arguments of a sampler's `advance`, which alone of its programs starts with integers.
hilo_status *__wrap_hilo_executable_launch(hilo_executable *executable,
                                           const hilo_launch_options *options,
                                           hilo_buffer *const *arguments, size_t count,
                                           hilo_buffer **out_results, size_t result_count,
                                           hilo_event **out_done) {
  if (count >= ADVANCE_DATA && hilo_buffer_shape(arguments[ADVANCE_STEPS]).dtype == HILO_I64) {
    release_launched_arguments(NULL);
    launched_arguments = (hilo_buffer **)calloc(count + 1, sizeof *launched_arguments);
    if (!launched_arguments) return status_out_of_memory();
    for (size_t i = 0; i < count; i++) launched_arguments[i] = hilo_buffer_retain(arguments[i]);
  }
  return __real_hilo_executable_launch(executable, options, arguments, count, out_results,
                                       result_count, out_done);
}
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)

// ---- Programs and their arguments.

static hilo_tensor **read_arguments(arena *a, const hilo_module *module, char **paths) {
  if (!*paths) return sample_arguments(a, module);
  const ir_block *body = module_entry(module, NULL)->body;
  LIST(hilo_tensor *) arguments = {0};
  for (; *paths; paths++) {
    const array_file *file = array_file_open(a, *paths, NULL);
    for (int i = 0; i < file->keys.count; i++) {
      if (arguments.count == body->argument_count) fail(HILO_INVALID, "there are too many inputs");
      hilo_shape shape = type_shape(body->arguments[arguments.count]->type);
      const hilo_tensor *given = array_file_map(a, file, i, shape.dtype, NULL);
      if (!shape_equal(given->shape, shape))
        fail(HILO_INVALID, "input %d is not a %s", arguments.count, name_shape(shape).text);
      PUSH(a, arguments, arena_tensor_from(a, shape, given->data));
    }
  }
  if (arguments.count < body->argument_count) fail(HILO_INVALID, "there are too few inputs");
  return arguments.at;
}

// Warms up one chain on `cpu`. Leaves its last arguments in `launched_arguments`.
static const hilo_sampler *warm_up(arena *a, const hilo_module *density) {
  hilo_client *client = NULL;
  fail_if(hilo_client_create(NULL, &client));
  arena_defer(a, release_client, client);
  hilo_sampler *sampler = NULL;
  fail_if(hilo_sampler_create(arena_device(a, client, "cpu"), density, NULL, &sampler));
  arena_defer(a, release_sampler, sampler);
  arena_defer(a, release_launched_arguments, NULL);
  hilo_draws *draws = NULL;
  hilo_sample_options options = {sizeof options, .chains = 1, .warmup = 300, .draws = 1};
  fail_if(hilo_sampler_run(sampler, &options, NULL, 0, &draws));
  hilo_draws_release(draws);
  return sampler;
}

// Every chain starts where that one ended, with a seed of its own.
static const hilo_module *batch_chains(arena *a, const hilo_module *density, int64_t chains,
                                       hilo_tensor ***out_arguments) {
  enum { STEPS = 2 };
  const hilo_sampler *sampler = warm_up(a, density);
  hilo_kernel nuts = kernel_read(NULL);
  advance_program advance = build_advance(a, &sampler->model, &nuts, MOST_BATCHED_STEPS);
  const hilo_module *batched = batch_advance(a, &sampler->model, advance.module, chains);
  const ir_block *body = module_entry(batched, NULL)->body;
  hilo_tensor **arguments = *out_arguments = NEW_ARRAY(a, hilo_tensor *, body->argument_count);
  for (int i = 0; i < body->argument_count; i++) {
    arguments[i] = arena_tensor(a, type_shape(body->arguments[i]->type));
    size_t bytes = hilo_buffer_size(launched_arguments[i]);
    char *first = arguments[i]->data;
    fail_if(hilo_buffer_download(launched_arguments[i], first, bytes));
    for (size_t at = bytes; at < hilo_tensor_size(arguments[i]); at += bytes)
      memcpy(first + at, first, bytes);
  }
  for (int64_t chain = 0; chain < chains; chain++) {
    int64_t *steps = (int64_t *)arguments[ADVANCE_STEPS]->data + chain * STEPS_FIELDS;
    steps[STEPS_SEED] = chain;
    steps[STEPS_FIRST] = steps[STEPS_WARMUP];
    steps[STEPS_COUNT] = min_i64(STEPS, advance.most_steps);
  }
  return batched;
}

static bool may_depend_on_data(const hilo_module *module) {
  for (op_walk w = {.module = module}; walk_next(&w);) {
    switch (w.op->code) {
      case OP_GATHER:
      case OP_SCATTER:
      case OP_DYNAMIC_SLICE:
      case OP_DYNAMIC_UPDATE_SLICE:
      case OP_SELECT_AND_SCATTER:
      case OP_SORT:
      case OP_TOP_K:
      case OP_WHILE:
      case OP_CASE:
      case OP_IF:
      case OP_COMPOSITE:
      case OP_CUSTOM_CALL: return true;
      default: break;
    }
  }
  return false;
}

// ---- The run.

static void mark(gpu_run *run, int64_t number) { ((measurement *)run)->step = number; }

static const char *label_of(const measurement *m, int64_t number) {
  return number < 0 ? "" : m->program->code.host.steps.at[number];
}

static const char *launch(gpu_run *run, const grid_launch *l) {
  measurement *m = (measurement *)run;
  int i = m->rows.count - 1;
  while (i >= 0 && (m->rows.at[i].step != m->step || m->rows.at[i].kernel != l->kernel)) i--;
  if (i < 0) {
    i = m->rows.count;
    PUSH(m->arena, m->rows, (row){m->step, l->blocks, l->kernel, .threads = l->threads});
  }
  bool runs_chains = m->chains && strstr(label_of(m, m->step), "vmap");  // which are independent
  return count_launch(m->arena, &m->rows.at[i].count, l, m->skips || runs_chains);
}

static void *name_array(measurement *m, const char *kind, int number, void *data, size_t bytes) {
  const char *name = number < 0 ? kind : arena_printf(m->arena, "%s %d", kind, number);
  PUSH(m->arena, m->arrays, (named_array){name, (uintptr_t)data, bytes});
  return data;
}

static void *name_tensor(measurement *m, const char *kind, int number, const hilo_tensor *t) {
  return name_array(m, kind, number, t->data, hilo_tensor_size(t));
}

// Unlike in run_on_grid(), arrays start at the start of a sector, as they do on a GPU.
static void run_program(measurement *m, hilo_tensor *const *given) {
  arena *a = m->arena;
  const ir_block *body = m->program->entry->body;
  const compiled_code *code = &m->program->code.host;
  void **arguments = NEW_ARRAY(a, void *, body->argument_count),
       **results = NEW_ARRAY(a, void *, body->result_count);
  for (int i = 0; i < body->argument_count; i++)
    arguments[i] = name_tensor(m, "argument", i, given[i]);
  for (int i = 0; i < body->result_count; i++)
    results[i] = name_tensor(m, "result", i, arena_tensor(a, type_shape(body->results[i]->type)));
  for (int i = 0; i < code->constants.count; i++)
    name_tensor(m, "constant", i, code->constants.at[i]);
  char *workspace =
      arena_tensor(a, (hilo_shape){HILO_U8, 1, &(int64_t){code->workspace_bytes + GPU_ALIGNMENT}})
          ->data;
  workspace += -(uintptr_t)workspace % GPU_ALIGNMENT;
  name_array(m, "workspace", -1, workspace, (size_t)code->workspace_bytes);
  call_on_grid(a, m->program, arguments, results, workspace, &m->run);
}

// ---- The table.

static double quotient(double x, double y) { return y > 0 ? x / y : 1; }

static void print_sectors(sector_count c) {
  printf(" %12.0f %12.0f %5.2f", c.sectors, c.ideal, quotient(c.sectors, c.ideal));
}

static int by_waste(const void *left, const void *right) {
  sector_count x = (*(instruction_count *const *)left)->count,
               y = (*(instruction_count *const *)right)->count;
  return (x.sectors - x.ideal < y.sectors - y.ideal) - (x.sectors - x.ideal > y.sectors - y.ideal);
}

static const char *place_of(const measurement *m, uintptr_t address) {
  for (int i = 0; i < m->arrays.count; i++) {
    const named_array *array = &m->arrays.at[i];
    if (address - array->start < array->bytes)
      return arena_printf(m->arena, "%s + %" PRIuPTR, array->name, address - array->start);
  }
  return address ? "the kernel's own data" : "local memory";
}

static void print_instructions(const measurement *m, const kernel_count *count) {
  if (!count->instructions.count) return;
  qsort((void *)count->instructions.at, (size_t)count->instructions.count,
        sizeof *count->instructions.at, by_waste);
  for (int i = 0; i < min_i64(m->instructions, count->instructions.count); i++) {
    const instruction_count *n = count->instructions.at[i];
    printf("%36s", "");
    print_sectors(n->count);
    printf("   line %d of the LLVM IR: %.0f requests of %d bytes a lane, such as at %s\n", n->line,
           n->count.requests, n->bytes, place_of(m, n->address));
  }
}

static const char *name_of_kernel(const gpu_program *p, const grid_kernel *kernel) {
  const gpu_kernel *k = p->code.kernels.at;
  while (grid_find(p->kernels, k->name) != kernel) k++;
  return k->name;
}

static void print_table(const measurement *m) {
  printf("%-11s %8s %7s %7s %12s %12s %5s %9s %9s %5s %8s  step\n", "kernel", "launches", "blocks",
         "threads", "sectors", "ideal", "ratio", "size", "in-block", "share", "trips");
  sector_count total = {0};
  for (const row *r = m->rows.at; r < m->rows.at + m->rows.count; r++) {
    const kernel_count *c = &r->count;
    printf("%-11s %8" PRId64 " %7" PRId64 " %7d", name_of_kernel(m->program, r->kernel),
           c->launches, r->blocks, r->threads);
    print_sectors(c->count);
    printf(" %9" PRId64 " %9" PRId64 " %5.2f %8" PRId64 "  %s\n",
           r->step < 0 ? 0 : step_sizes.at[r->step], c->most_in_block,
           quotient(c->in_busiest_blocks, c->elements), c->most_trips, label_of(m, r->step));
    print_instructions(m, c);
    total.sectors += c->count.sectors;
    total.ideal += c->count.ideal;
  }
  printf("%-11s %8d %15s", "total", m->run.launches, "");
  print_sectors(total);
  printf("\n");
}

static void measure(arena *a, void *state) {
  measurement *m = state;
  m->arena = a;
  hilo_module *given = NULL;
  fail_if(hilo_module_load(m->paths[0], &given));
  const hilo_module *module = arena_adopt_module(a, given);
  hilo_tensor **arguments = NULL;
  if (m->chains) {
    module = batch_chains(a, given, m->chains, &arguments);
  } else {
    arguments = read_arguments(a, module, m->paths + 1);
  }
  m->skips |= !may_depend_on_data(module);
  grid_compiles_probes = true;
  m->program =
      compile_pipeline_for_grid(&(pipeline){a, module, .options.profile = true}, (gpu_options){0});
  run_program(m, arguments);
  print_table(m);
}

static bool read_options(measurement *m, int argc, char **argv) {
  static const struct option kOptions[] = {{"chains", required_argument, NULL, 'c'},
                                           {"cublas", no_argument, NULL, 'b'},
                                           {"instructions", required_argument, NULL, 'i'},
                                           {"skip", no_argument, NULL, 's'},
                                           {0}};
  for (int option; (option = getopt_long(argc, argv, "", kOptions, NULL)) != -1;) {
    switch (option) {
      case 'c': m->chains = strtol(optarg, NULL, 10); break;
      case 'b': m->run.has_gemm = true; break;
      case 'i': m->instructions = strtol(optarg, NULL, 10); break;
      case 's': m->skips = true; break;
      default: return false;
    }
  }
  m->paths = argv + optind;
  return optind < argc;
}

int main(int argc, char **argv) {
  measurement m = {{INT32_MAX, .launch = launch, .mark = mark}, .step = -1};
  if (!read_options(&m, argc, argv)) {
    fputs(kUsage, stderr);
    return 2;
  }
  hilo_status *status = attempt(measure, &m);
  if (status) fprintf(stderr, "%s\n", hilo_status_message(status));
  hilo_status_free(status);
  return status != NULL;
}
