#include "bayes/target/preparation.h"

#include <math.h>
#include <string.h>

#include "base/handles.h"
#include "bayes/matrices.h"
#include "ir/tensor.h"

// Uses the evaluator for a small program, since it finishes sooner than compiling would.
hilo_executable *compile_for_few_runs(arena *owner, hilo_device *device, const hilo_module *module,
                                      double work) {
  enum { MOST_EVALUATED = 200000 };
  hilo_executable *program = NULL;
  if (work <= MOST_EVALUATED) {
    hilo_device *evaluator = arena_device(owner, hilo_device_client(device), "reference");
    hilo_status_free(hilo_executable_compile(evaluator, module, NULL, &program));
  }
  if (!program) return arena_compile(owner, device, module, NULL);
  arena_defer(owner, release_executable, program);
  return program;
}

hilo_executable *compile_preparation(arena *owner, hilo_device *device, const model *m) {
  const hilo_module *module = m->condensed.preparation;
  return module ? compile_for_few_runs(owner, device, module, m->condensed.work) : NULL;
}

// The R of each group's QR factorization, by Givens rotations. `tensors` are the groups of the
// rows, and then the blocks of columns. An element that is not finite makes only its own column of
// its own group NaN, since the model may select that away.
static hilo_tensor *factor(arena *owner, arena *scratch, factor_size s,
                           hilo_tensor *const *tensors) {
  int64_t area = (int64_t)s.columns * s.columns;
  double *factors = NEW_ARRAY(scratch, double, (s.groups * area));
  double *row = NEW_ARRAY(scratch, double, s.columns);
  bool *is_nan = NEW_ARRAY(scratch, bool, (s.groups * s.columns));
  const int64_t *groups = hilo_tensor_data(tensors[0]);
  for (int64_t i = 0; i < s.rows; i++) {
    double *next = row;
    *next++ = 1;
    for (int p = 1; p <= s.blocks; p++) {
      size_t bytes = hilo_tensor_size(tensors[p]) / (size_t)s.rows;
      next = mempcpy(next, (const char *)hilo_tensor_data(tensors[p]) + (size_t)i * bytes, bytes);
    }
    for (int column = 0; column < s.columns; column++) {
      if (isfinite(row[column])) continue;
      is_nan[groups[i] * s.columns + column] = true;
      row[column] = 0;
    }
    matrix_add_row(factors + groups[i] * area, s.columns, row);
  }
  const int64_t shape[] = {s.columns, s.columns, s.groups};
  hilo_tensor *tensor = arena_tensor(owner, (hilo_shape){HILO_F64, 3, shape});
  double *to = hilo_tensor_data(tensor);
  for (int64_t column = 0; column < s.columns; column++) {
    for (int64_t at = column; at < area; at += s.columns) {
      for (int64_t group = 0; group < s.groups; group++) {
        *to++ = is_nan[group * s.columns + column] ? NAN : factors[group * area + at];
      }
    }
  }
  return tensor;
}

hilo_tensor **prepare_inputs(arena *owner, hilo_executable *preparation, const model *m,
                             hilo_tensor *const *data) {
  hilo_tensor **inputs = NEW_ARRAY(owner, hilo_tensor *, model_input_count(m)), **next = inputs;
  for (size_t i = 0; i < m->data_count; i++) *next++ = data[i];
  if (!preparation) return inputs;
  arena *scratch = arena_child(owner);
  hilo_tensor **results = arena_run(scratch, preparation, data);
  for (size_t i = 0; i < m->condensed.precomputed_count; i++) {
    *next++ = arena_adopt_tensor(owner, hilo_tensor_retain(*results++));
  }
  for (size_t i = 0; i < m->condensed.factor_count; i++) {
    *next++ = factor(owner, scratch, m->condensed.factors[i], results);
    results += 1 + m->condensed.factors[i].blocks;
  }
  arena_clear(scratch);
  return inputs;
}
