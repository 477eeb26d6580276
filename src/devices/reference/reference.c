// The `reference` device: the evaluator, behind the device table.
#include <stdlib.h>
#include <string.h>

#include "base/handles.h"
#include "devices/host/memory.h"
#include "evaluate/evaluate.h"
#include "runtime/executable.h"
#include "transform/collectives/collectives.h"
#include "transform/legalize/legalize.h"
#include "transform/linalg/fortran.h"

typedef struct reference_program {
  const hilo_module *resolved, *module;  // what is saved, and what runs
  const ir_function *entry;
  table sites;  // of each custom call, by its op's address
} reference_program;

// `seen` holds the functions that have been visited.
static void bind_sites(arena *scratch, table *seen, hilo_executable *executable,
                       const ir_block *body) {
  reference_program *p = executable->program;
  arena *a = &executable->arena;
  FOR_EACH_OP (op, body) {
    if (op_calls_out(op)) {
      call_site site = call_site_of(a, executable->device, op);
      PUSH(a, executable->sites, site);
      table_put(a, &p->sites, op, COPY_ARRAY(a, call_site, &site, 1));
    }
    for (int i = 0; i < op->region_count; i++)
      bind_sites(scratch, seen, executable, op->regions[i]);
    ir_function *callee = module_callee(p->module, op);
    if (callee && !table_get(seen, callee)) {
      table_put(scratch, seen, callee, callee);
      bind_sites(scratch, seen, executable, callee->body);
    }
  }
}

// The evaluator is the tests' oracle, so it gets only the passes that it cannot do without.
static const pass kReferencePasses[] = {
    {.rows = kSignaturePasses},
    {"check", .run = check_entry},
    {"resolve", .rewrite = resolve},  // a serialized executable holds what this leaves
    {"collectives", .rewrite = lower_collectives},  // exchanges, which the runtime serves
    {"widen", .rewrite = widen_totals},
    {"lapack", .rewrite = bind_lapack},  // calls of the Fortran routines
    {0},
};

static void compile(hilo_executable *executable, pipeline *passes) {
  arena *scratch = passes->arena;
  passes->arena = &executable->arena;  // the modules outlive the compilation
  reference_program *p = executable->program = NEW(&executable->arena, reference_program);
  run_pipeline(passes, kReferencePasses, "resolve");
  p->resolved = passes->module;
  run_pipeline(passes, kReferencePasses, NULL);
  p->module = passes->module;
  p->entry = pipeline_entry(passes);
  bind_sites(scratch, &(table){0}, executable, p->entry->body);
}

static const char *print(hilo_device *device, pipeline *p, const char *last) {
  (void)device;
  return print_pipeline(p, kReferencePasses, last);
}

static void save(const hilo_executable *executable, writer *out) {
  const reference_program *p = executable->program;
  write_string(out, module_text(out->owner, p->resolved));
}

// The shape of the program's argument number `index`, which may be the random key.
static hilo_shape input_shape(const hilo_executable *executable, size_t index) {
  return index < executable->argument_count ? executable->ports[index].shape : KEY_SHAPE;
}

static void load(arena *scratch, hilo_executable *executable, reader *in) {
  const char *source = read_string(scratch, in);
  hilo_module *module = NULL;
  fail_if(hilo_module_parse(NULL, source, strlen(source), &module));
  arena_adopt_module(scratch, module);
  const ir_function *entry = module_entry(module, executable->name);
  const ir_block *body = entry->body;
  bool same = (size_t)body->argument_count == input_count(executable) &&
              (size_t)body->result_count == executable->result_count;
  for (size_t i = 0; same && i < input_count(executable); i++) {
    same = shape_equal(type_shape(body->arguments[i]->type), input_shape(executable, i));
  }
  for (size_t i = 0; same && i < executable->result_count; i++) {
    same = shape_equal(type_shape(body->results[i]->type),
                       executable->ports[executable->argument_count + i].shape);
  }
  if (!same) fail_damaged();
  compile(executable, &(pipeline){scratch, module, entry->name, .done = "key"});
}

static hilo_status *custom_call(void *own_run, const ir_op *op, hilo_tensor *const *operands,
                                hilo_tensor *const *results) {
  const device_run *r = own_run;
  const reference_program *p = r->executable->program;
  void **arrays = calloc((size_t)op->operand_count + op->result_count + 1, sizeof *arrays);
  if (!arrays) return status_out_of_memory();
  for (int i = 0; i < op->operand_count; i++) arrays[i] = operands[i]->data;
  for (int i = 0; i < op->result_count; i++) arrays[op->operand_count + i] = results[i]->data;
  hilo_status *status =
      call_site_run(r, table_get(&p->sites, op), arrays, arrays + op->operand_count);
  free(arrays);
  return status;
}

static void evaluate(arena *scratch, void *state) {
  const device_run *r = state;
  const hilo_executable *e = r->executable;
  reference_program *p = e->program;
  hilo_tensor **arguments = NEW_ARRAY(scratch, hilo_tensor *, input_count(e));
  hilo_tensor **results = NEW_ARRAY(scratch, hilo_tensor *, e->result_count);
  for (size_t i = 0; i < input_count(e); i++) {
    fail_if(hilo_tensor_create(input_shape(e, i), r->arguments[i], &arguments[i]));
    arena_adopt_tensor(scratch, arguments[i]);
  }
  evaluate_host host = {r->cancelled, custom_call, .state = state};
  fail_if(evaluate_function(p->module, p->entry, arguments, &host, results));
  for (size_t i = 0; i < e->result_count; i++) {
    size_t size = hilo_tensor_size(results[i]);
    if (size) memcpy(r->results[i], results[i]->data, size);
    hilo_tensor_release(results[i]);
  }
}

static hilo_status *run(const device_run *r) { return attempt(evaluate, (void *)r); }

static const device_vtable kReference = {
    .name = "reference",
    .host_memory = true,
    .allocate = host_allocate,
    .free = host_free,
    .run = run,
    .compile = compile,
    .print = print,
    .save = save,
    .load = load,
};

static void add_device(hilo_client *client, const char *name, int ordinal) {
  device_add(client, &(hilo_device){&kReference, name, "reference evaluator", NULL, ordinal,
                                    .capacity = host_capacity()});
}

static void add_first(hilo_client *client, const hilo_client_options *options) {
  (void)options;
  add_device(client, "reference", 0);
}

static void add_sibling(arena *scratch, hilo_client *client, const char *name) {
  const char *colon = strchr(name, ':');
  long ordinal = colon ? strtol(colon + 1, NULL, 10) : 0;
  if (ordinal < 1 || ordinal >= MOST_PROCESSES ||
      strcmp(name, arena_printf(scratch, "reference:%ld", ordinal)) != 0) {
    fail(HILO_NOT_FOUND,
         "there is no device \"%s\"; the siblings of reference are reference:1 to reference:%d",
         name, MOST_PROCESSES - 1);
  }
  add_device(client, arena_printf(&client->arena, "%s", name), (int)ordinal);
}

const device_driver kReferenceDriver = {{"reference"}, .start = add_first, .open = add_sibling};
