// The rows that targets share, and the runner.
#include <assert.h>
#include <stdlib.h>
#include <string.h>

#include "ir/rules/verify.h"
#include "rewrite/flatten.h"
#include "transform/collectives/collectives.h"
#include "transform/legalize/legalize.h"
#include "transform/passes.h"
#include "transform/simplify/simplify.h"
#include "transform/specialize/specialize.h"

static void flatten_tuples(pipeline *p) {
  const ir_function *entry = pipeline_entry(p);
  p->module = flatten_entry(p->arena, p->module, &entry);
  p->entry = entry->name;
}

static void make_static(pipeline *p) {
  const ir_function *entry = pipeline_entry(p);
  const hilo_module *specialized = try_specialize(p->arena, p->module, entry, /*with_rules=*/false);
  p->module =
      specialized || p->allows_dynamic ? specialized : static_module(p->arena, p->module, &entry);
}

static void drop_custom_rules(pipeline *p) {
  p->module = drop_rules(p->arena, p->module, pipeline_entry(p));
}

// If the entry reaches a collective, writes the numbers of replicas and partitions into the module.
//
//   before   module { ... all_reduce %x, replica_groups = [[0, 1]] ... }
//   after    module attributes {mhlo.num_partitions = 1, mhlo.num_replicas = 2} { ... }
static void settle_grid(pipeline *p) {
  if (!module_has_collectives(p->module)) return;
  hilo_module *flat = inline_calls(p->arena, p->module, pipeline_entry(p));
  if (!module_has_collectives(flat)) return;
  process_grid grid = grid_of(flat, (process_grid){p->options.replicas, p->options.partitions});
  set_grid(flat, grid);
  p->module = flat;
  p->replica_count = (size_t)grid_size(grid);
}

static void add_key(pipeline *p) {
  const ir_function *entry = pipeline_entry(p);
  p->takes_key = add_key_argument(p->arena, &p->module, &entry);
}

void check_entry(pipeline *p) { check_runnable(p->arena, p->module, pipeline_entry(p)); }
void inline_entry(pipeline *p) { p->module = inline_calls(p->arena, p->module, pipeline_entry(p)); }

const pass kSignaturePasses[] = {
    {"tuples", .run = flatten_tuples},    // the entry takes and gives their members
    {"static", .run = make_static},       // no size is `?`
    {"rules", .run = drop_custom_rules},  // custom derivatives are not needed to run
    {"grid", .run = settle_grid},         // how many replicas and partitions there are
    {"key", .run = add_key},              // stablehlo.rng draws from one more argument
    {0},
};

const pass kCorePasses[] = {
    {"collectives", .rewrite = lower_collectives},  // one kind of exchange, and ordinary ops
    {"widen", .rewrite = widen_totals},             // narrow floats are summed in f32
    {"normalize", .rewrite = normalize},    // no tuples, `if`, `map` or `clamp`; little of CHLO
    {"expand", .rewrite = expand},          // fft and small factorizations as plain ops
    {"complex", .rewrite = split_complex},  // real and imaginary parts apart
    {"simplify", .rewrite = simplify},      // folding, common subexpressions, dead code
    {0},
};

// The passes of hilo_module_transform(). They keep the entry's signature, and suit any processor.
static const pass kPortablePasses[] = {
    {"static", .run = make_static},
    {"rules", .run = drop_custom_rules},
    {"check", .run = check_entry},
    {"resolve", .rewrite = resolve},
    {"inline", .run = inline_entry},
    {.rows = kCorePasses},  // from `collectives` to `simplify`
    {0},
};

typedef LIST(const pass *) pass_list;

static void list_rows(arena *a, const pass *passes, pass_list *list) {
  for (const pass *row = passes; row->name || row->rows; row++) {
    if (row->rows) {
      list_rows(a, row->rows, list);
    } else {
      PUSH(a, *list, row);
    }
  }
}

static int find_row(arena *a, const pass_list *rows, const char *name) {
  for (int i = 0; i < rows->count; i++) {
    if (!strcmp(rows->at[i]->name, name)) return i;
  }
  text names = {.arena = a};
  for (int i = 0; i < rows->count; i++)
    text_printf(&names, "%s%s", i ? ", " : "", rows->at[i]->name);
  fail(HILO_NOT_FOUND, "there is no pass '%s'; the passes are %s", name, names.data);
}

const pass *run_pipeline(pipeline *p, const pass *passes, const char *last) {
  pass_list rows = {0};
  list_rows(p->arena, passes, &rows);
  assert(rows.at);
  int end = last ? find_row(p->arena, &rows, last) + 1 : rows.count;
  for (int i = p->done ? find_row(p->arena, &rows, p->done) + 1 : 0; i < end; i++) {
    const pass *row = rows.at[i];
    if (row->rewrite) {
      p->module = row->rewrite(p->arena, p->module);
    } else {
      row->run(p);
    }
    p->done = row->name;
  }
  return rows.at[end - 1];
}

const char *print_pipeline(pipeline *p, const pass *passes, const char *last) {
  const pass *row = run_pipeline(p, passes, last);
  return row->print ? row->print(p) : module_text(p->arena, p->module);
}

const char *module_text(arena *owner, const hilo_module *module) {
  char *printed = NULL;
  fail_if(hilo_module_print(module, &printed));
  arena_defer(owner, free, printed);
  return printed;
}

const hilo_module *run_passes(arena *owner, const hilo_module *module, const ir_function *entry,
                              const char *last) {
  pipeline p = {owner, module, entry->name, .done = "rules"};
  run_pipeline(&p, kPortablePasses, last);
  return p.module;
}

typedef struct transform_request {
  const hilo_module *module;
  const char *entry, *last_pass;
  hilo_module **out_module;
} transform_request;

static void transform(arena *scratch, void *state) {
  const transform_request *r = state;
  pipeline p = {scratch, r->module, .entry = module_entry(r->module, r->entry)->name};
  run_pipeline(&p, kPortablePasses, r->last_pass);
  *r->out_module = hilo_module_retain((hilo_module *)p.module);
}

hilo_status *hilo_module_transform(const hilo_module *module, const char *entry,
                                   const char *last_pass, hilo_module **out_module) {
  *out_module = NULL;
  if (!module) return status_new(HILO_INVALID, "the module is NULL");
  return attempt(transform, &(transform_request){module, entry, last_pass, out_module});
}
