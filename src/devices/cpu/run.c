// Calling generated code, and serving the calls that it makes back.
#include "devices/cpu/cpu.h"

typedef struct cpu_context {
  native_context native;  // first, so that the two convert
  const device_run *run;
  hilo_status *failure;  // of a custom call
  profile_step *step;    // that is being timed, or NULL
  int64_t step_start;
} cpu_context;

static void parallel_for(native_context *native, parallel_function *function, void *frame,
                         int64_t count) {
  const hilo_executable *executable = ((cpu_context *)native)->run->executable;
  const cpu_program *p = executable->program;
  pool_run(executable->device->client->pool, function, frame, count, native->scratch,
           p->scratch_size);
}

static void serial_for(native_context *native, parallel_function *function, void *frame,
                       int64_t count) {
  if (count > 0) function(frame, 0, count, native->scratch);
}

static int32_t custom_call(native_context *native, int64_t site, void *const *operands,
                           void *const *results) {
  cpu_context *c = (cpu_context *)native;
  c->failure = call_site_run(c->run, &c->run->executable->sites.at[site], operands, results);
  return c->failure != NULL;
}

static void change_step(cpu_context *c, profile_step *next) {
  int64_t now = clock_now();
  if (c->step) {
    atomic_fetch_add_explicit(&c->step->nanoseconds, now - c->step_start, memory_order_relaxed);
    atomic_fetch_add_explicit(&c->step->count, 1, memory_order_relaxed);
  }
  c->step = next;
  c->step_start = now;
}

static void mark(native_context *native, int64_t step) {
  cpu_context *c = (cpu_context *)native;
  change_step(c, &c->run->executable->steps.at[step]);
}

hilo_status *cpu_run(const device_run *run) {
  const cpu_program *p = run->executable->program;
  char *scratch = p->scratch_size ? (char *)run->workspace + p->planned_size : run->workspace;
  cpu_context c = {{run->cancelled, p->host.constant_data, scratch,
                    run->one_thread ? serial_for : parallel_for, custom_call, mark},
                   .run = run};
  int32_t outcome = p->host.code.entry(run->arguments, run->results, run->workspace, &c.native);
  if (c.step) change_step(&c, NULL);
  return outcome == NATIVE_CANCELLED ? status_cancelled() : c.failure;
}
