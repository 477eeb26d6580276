// Checking what a builder refuses.
#ifndef HILO_TESTS_SUPPORT_REFUSALS_H
#define HILO_TESTS_SUPPORT_REFUSALS_H

#include "hilo/hilo.h"
#include "support/test.h"

static inline hilo_status *finish(hilo_builder *b, hilo_value result) {
  hilo_module *module = NULL;
  hilo_status *status = hilo_builder_finish(b, &result, 1, &module);
  assert_true(!status != !module);
  hilo_module_release(module);
  return status;
}

// The expression sees a builder `b` and its weights `w`; x is f32 (2, 3), and n is i32 (3).
#define REFUSES(words, ...)                                           \
  do {                                                                \
    hilo_builder *b = hilo_builder_create();                          \
    hilo_weights *w __attribute__((unused)) = hilo_weights_create(b); \
    hilo_value x = hilo_argument(b, "x", HILO_F32, HILO_DIMS(2, 3));  \
    hilo_value n = hilo_argument(b, "n", HILO_I32, HILO_DIMS(3));     \
    (void)n, (void)(__VA_ARGS__);                                     \
    REQUIRE_ERROR(finish(b, x), words);                               \
  } while (0)

#endif
