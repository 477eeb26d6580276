// Tests that run on every device, and the programs and shorthands that they share.
#ifndef HILO_TESTS_SUPPORT_DEVICES_H
#define HILO_TESTS_SUPPORT_DEVICES_H

#include <stdatomic.h>
#include <stdbool.h>

#include "hilo/hilo.h"
#include "support/test.h"

// What a device may lack.
enum {
  CUSTOM_CALLS = 1,
  SERIALIZATION = 2,
  CANCELLATION = 4,
  FORKING = 8,
  HOST_MEMORY = 16,
  OVERLAPPING_RUNS = 32,  // on one device
};

// The custom call @gate copies its operand once `needed` calls have arrived, or gives up after many
// seconds. So work can be held back, and can be shown to run at the same time as other work.
typedef struct gate {
  atomic_int arrived, needed;
} gate;

// A fresh client for each test. It also has the custom call @refuse, which fails with its config.
typedef struct fixture {
  hilo_client *client;
  hilo_device *device;
  hilo_device *sibling;  // NULL if the device has none
  unsigned abilities;
  gate gate;  // closed at first
} fixture;

// A test with a fixture called `f`. It is skipped on a device that lacks any of `needs`.
#define DEVICE_TEST(name, needs)                           \
  static void name##_body(fixture *f);                     \
  static void name(void **state) {                         \
    if ((needs) & ~((fixture *)*state)->abilities) skip(); \
    name##_body(*state);                                   \
  }                                                        \
  static void name##_body(fixture *f)

#define ON_DEVICE(name) cmocka_unit_test_setup_teardown(name, open_fixture, close_fixture)

// Whether the device's compiler lets results take the memory of donated arguments.
bool has_aliases(const fixture *f);

int open_fixture(void **state);
int close_fixture(void **state);

// False, saying why, for a plugin that is not installed or that this build cannot test.
bool can_test_on(const char *name);

// Runs the tests on each device, or on the one that HILO_TEST_DEVICE names. Returns the failures.
int run_on_devices(const struct CMUnitTest *tests, size_t count);
int run_on_device(const char *only, const struct CMUnitTest *tests, size_t count);

// Opens the device that the tests are now running on, in another client.
hilo_status *open_test_device(hilo_client *client, hilo_device **out_device);

void open_gate(fixture *f);

// Returns once the counter has reached `count`, and fails the test if that takes many seconds.
void await_count(const atomic_int *counter, int count);

// Programs on a tensor<4xf32> x. The first gives 2x + 1, and the second x + y and x * y.
extern const char kAffine[], kSumAndProduct[], kGated[], kRefusing[], kEndless[];

// A program that gives x + 1 for a vector of `length` f32. The text lasts until the next call.
const char *increment_program(int length);

// These fail the test on any error. The caller releases what they return.
hilo_executable *compile_text(hilo_device *device, const char *source);
hilo_buffer *launch_on(hilo_stream *stream, hilo_executable *executable, hilo_buffer *argument);
hilo_event *record(hilo_stream *stream);
hilo_stream *new_stream(hilo_device *device);

// The vector `first`, `first + step`, and so on.
hilo_buffer *upload_ramp(hilo_device *device, int length, float first, float step);
bool holds_ramp(hilo_buffer *buffer, float first, float step);

hilo_memory_statistics memory_of(hilo_device *device);

// Each releases any number of handles.
#define RELEASE_ALL(type, ...)                                                    \
  do {                                                                            \
    type *handles_[] = {__VA_ARGS__};                                             \
    for (int i_ = 0; i_ < COUNT_OF(handles_); i_++) type##_release(handles_[i_]); \
  } while (0)

#endif
