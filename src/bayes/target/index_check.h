// Refusing a model with an index that is out of range: see check/indices/indices.h. All of
// these may fail(), and do so too if the check cannot be made.
#ifndef HILO_BAYES_TARGET_INDEX_CHECK_H
#define HILO_BAYES_TARGET_INDEX_CHECK_H

#include "bayes/target/target.h"
#include "hilo/executable.h"

typedef struct index_check index_check;

// Compiles the quick part of the check, for the density and for a gradient of the model's own.
// `owner` holds the result, and must not outlive the model or the device.
const index_check *prepare_index_check(arena *owner, hilo_device *device, const model *m);

// `start` has a position in each row, or is NULL. It and the data must fit the model.
void check_model_indices(arena *owner, const index_check *check, const hilo_tensor *start,
                         hilo_tensor *const *data);

// Whether any index depends on the position, so that more positions are worth checking.
bool indices_vary(const index_check *check);

// For one run of any program, whose first `varying_count` arguments are not data.
void check_program_indices(arena *owner, hilo_device *device, const hilo_module *module,
                           int varying_count, hilo_tensor *const *arguments);

// The model's own reason for rejecting these arguments, or NULL: see hilo_reject_if().
const char *find_rejection(arena *scratch, hilo_device *device, const model *m,
                           hilo_tensor *const *arguments);

#endif
