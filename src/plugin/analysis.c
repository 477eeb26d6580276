// An executable's optimized program and its costs, for clients to display. Few clients ask, so both
// are worked out on request, from the original program.
#include <stdlib.h>

#include "base/handles.h"
#include "base/integers.h"
#include "plugin/plugin.h"
#include "transform/cost.h"

static int64_t size_of(const hilo_parameter *parameter) {
  int64_t size = (int64_t)hilo_dtype_size(parameter->shape.dtype);
  for (int d = 0; d < parameter->shape.rank; d++) size *= max_i64(parameter->shape.dims[d], 0);
  return size;
}

SERVE(Executable_GetCompiledMemoryStats) {
  const PJRT_Executable *e = args->executable;
  const hilo_signature *signature = hilo_executable_signature(e->own);
  CLEAR_OUTPUTS(args, generated_code_size_in_bytes, temp_size_in_bytes);
  for (size_t i = 0; i < e->argument_count; i++) {
    args->argument_size_in_bytes += size_of(hilo_signature_argument(signature, i));
  }
  for (size_t i = 0; i < e->result_count; i++) {
    args->output_size_in_bytes += size_of(hilo_signature_result(signature, i));
  }
  args->temp_size_in_bytes = (int64_t)hilo_executable_workspace_size(e->own);
  size_t alias_size = 0;
  hilo_status *status = hilo_executable_alias_size(e->own, e->donors, &alias_size);
  args->alias_size_in_bytes = (int64_t)alias_size;
  return as_error(status);
}

static PJRT_NamedValue cost(const char *name, double value) {
  return (PJRT_NamedValue){sizeof(PJRT_NamedValue),     .name = name,
                           .name_size = strlen(name),   .type = PJRT_NamedValue_kFloat,
                           .float_value = (float)value, .value_size = 1};
}

static void analyse(arena *scratch, void *state) {
  PJRT_Executable *e = state;
  if (!e->program.size) {
    fail(HILO_UNSUPPORTED,
         "the executable does not have its program: it was loaded, or is too large");
  }
  hilo_module *simplified = NULL;
  fail_if(hilo_module_transform(read_program(scratch, e->program, &e->placement).module, NULL, NULL,
                                &simplified));
  arena_adopt_module(scratch, simplified);
  PJRT_Executable_GetCompiledMemoryStats_Args memory = {sizeof memory, .executable = e};
  fail_if((hilo_status *)serve_Executable_GetCompiledMemoryStats(&memory));
  op_counts counts = count_operations(simplified);
  PJRT_NamedValue costs[COST_COUNT] = {
      cost("flops", counts.flops), cost("transcendentals", counts.transcendentals),
      cost("bytes accessed", (double)(memory.argument_size_in_bytes + memory.output_size_in_bytes +
                                      memory.temp_size_in_bytes))};
  memcpy(e->costs, costs, sizeof costs);
  char *printed = NULL;
  fail_if(hilo_module_print(simplified, &printed));
  arena_defer(&e->arena, free, printed);
  e->optimized = printed;
}

static hilo_status *analyse_once(PJRT_Executable *e) {
  pthread_mutex_lock(&e->analysis_lock);
  hilo_status *status = e->optimized ? NULL : attempt(analyse, e);
  pthread_mutex_unlock(&e->analysis_lock);
  return status;
}

SERVE(Executable_GetCostAnalysis) {
  args->properties = args->executable->costs;
  args->num_properties = COST_COUNT;
  return as_error(analyse_once(args->executable));
}

// With no `code`, the client only wants the size.
SERVE(Executable_OptimizedProgram) {
  hilo_status *status = analyse_once(args->executable);
  if (status) return as_error(status);
  size_t size = strlen(args->executable->optimized);
  PJRT_Program *program = args->program;
  if (program->code && program->code_size < size) {
    return as_error(status_new(HILO_INVALID, "there is no room for the program"));
  }
  if (program->code) memcpy(program->code, args->executable->optimized, size);
  program->code_size = size;
  program->format = "mlir";
  program->format_size = strlen(program->format);
  return NULL;
}
