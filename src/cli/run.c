// hilo run
#include <limits.h>

#include "base/handles.h"
#include "cli/inputs.h"
#include "cli/program.h"
#include "cli/results.h"
#include "cli/shapes.h"

static int run(arena *a, const command *c) {
  hilo_device *device = arena_device(a, open_client(a, c), option_value(c, OPTION_DEVICE));
  output_file *out = prepare_output(a, c);
  arena *compiling = arena_child(a);
  hilo_executable *executable = compile_module(a, c, device, load_module(compiling, c));
  arena_clear(compiling);
  check_output_fits(out, hilo_executable_signature(executable));
  hilo_tensor **inputs = read_inputs(a, c, hilo_executable_signature(executable), false);
  executable = specialize_executable(a, executable, inputs);

  const hilo_signature *signature = hilo_executable_signature(executable);
  hilo_tensor **results = arena_run(a, executable, inputs);
  if (out) {
    store_results(a, out, signature, results);
  } else {
    print_results(a, signature, results);
  }
  return EXIT_DONE;
}

const verb kRunVerb = {
    .name = "run",
    .operands = " PROGRAM [INPUT...]",
    .summary = "Runs a program, and prints or stores its results",
    .details =
        "An INPUT is a .npy file, a .npz or .safetensors archive, Stan's JSON, a CSV table, or a\n"
        "literal such as 3, -2.5, true, nan, 1+2j or '[[1,2],[3,4]]'. A key or a column binds to\n"
        "the argument of that name (params.w), or of that name less its first part (w). Other\n"
        "inputs fill the remaining arguments in order, and so do the members of a .npz whose keys\n"
        "match no name; but never against their own names. Inputs convert to the argument's type:\n"
        "floats round, unless that erases their differences; integers must fit exactly; labels\n"
        "become integer codes.\n",
    .most_operands = INT_MAX,
    .options =
        TAKES(OUTPUT) | TAKES(ENTRY) | TAKES(BIND) | TAKES(DEVICE) | TAKES(THREADS) | TAKES(SEED),
    .run = run,
};
