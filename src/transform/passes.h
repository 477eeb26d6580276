// Tables of passes, and the one function that runs them.
//
// Each target has a table that lists all that happens to a program on its way there, in order:
//
//   cpu        compile/compile.c        reference  devices/reference/reference.c
//   cuda       compile/gpu/gpu.c        pjrt       devices/pjrt/export.c
//
// `hilo print --device TARGET --after ROW` runs a table up to any row, and prints what it then
// holds.
#ifndef HILO_TRANSFORM_PASSES_H
#define HILO_TRANSFORM_PASSES_H

#include "hilo/executable.h"
#include "ir/ir.h"

// A program on its way through a table. Start with `(pipeline){arena, module, entry}`.
typedef struct pipeline {
  arena *arena;  // holds all that the passes make
  const hilo_module *module;
  const char *entry;
  hilo_compile_options options;
  bool allows_dynamic;  // if shapes depend on the call, `static` leaves no module and does not fail
  const char *done;     // the name of the latest row to have run, or NULL
  size_t replica_count;  // set by `grid`; 0 for a program without collectives
  bool takes_key;        // set by `key`
  void *state;           // the target's own, such as the plan
} pipeline;

// A row has a name and either `rewrite` or `run`; or it has only `rows`. An empty row ends a table.
typedef struct pass {
  const char *name;
  // Returns a module that is derived from its input, is held by `owner`, and gives the same
  // results.
  hilo_module *(*rewrite)(arena *owner, const hilo_module *module);
  void (*run)(pipeline *p);           // for a pass that needs or makes more than the module
  const char *(*print)(pipeline *p);  // for one whose product is not the module
  const struct pass *rows;            // another table, which stands in this place
} pass;

// The passes that begin every target's table. They settle the entry's arguments and results.
extern const pass kSignaturePasses[];

// From one function of any ops to the small core of StableHLO that both compilers take.
extern const pass kCorePasses[];

// Rows that several tables have.
void check_entry(pipeline *p);   // refuses, by name, what no target can run
void inline_entry(pipeline *p);  // leaves one function

// Runs the rows that follow `p->done`, up to the one named `last` or, for NULL, to the end. An
// unknown name is an error that lists the rows. Returns the last row.
const pass *run_pipeline(pipeline *p, const pass *passes, const char *last);

// Like run_pipeline(), but also prints the last pass's output. The text is in `p->arena`.
const char *print_pipeline(pipeline *p, const pass *passes, const char *last);

static inline const ir_function *pipeline_entry(const pipeline *p) {
  return module_entry(p->module, p->entry);
}

// For analyses of a static module: the rows from `check` to `simplify` that all processors share,
// up to `last` or, for NULL, all.
const hilo_module *run_passes(arena *owner, const hilo_module *module, const ir_function *entry,
                              const char *last);

// The module as StableHLO text, in `owner`.
const char *module_text(arena *owner, const hilo_module *module);

#endif
