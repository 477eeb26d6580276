// The public handles' release functions, in the form that arena_defer() takes.
#ifndef HILO_BASE_RELEASE_H
#define HILO_BASE_RELEASE_H

#include "hilo/draws.h"
#include "hilo/executable.h"

static inline void release_buffer(void *buffer) { hilo_buffer_release(buffer); }
static inline void release_client(void *client) { hilo_client_release(client); }
static inline void release_device(void *device) { hilo_device_release(device); }
static inline void release_draws(void *draws) { hilo_draws_release(draws); }
static inline void release_executable(void *executable) { hilo_executable_release(executable); }
static inline void release_module(void *module) { hilo_module_release(module); }
static inline void release_signature(void *signature) { hilo_signature_release(signature); }
static inline void release_status(void *status) { hilo_status_free(status); }
static inline void release_tensor(void *tensor) { hilo_tensor_release(tensor); }

#endif
