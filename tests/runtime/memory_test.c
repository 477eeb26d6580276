#include <assert.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/text.h"
#include "support/devices.h"
#include "support/remote.h"
#include "support/sanitized.h"

enum { LENGTH = 1 << 14, BYTES = LENGTH * sizeof(float), FITTING = 6, WORKING_SET = 4 * FITTING };

// Rounds of x = x + 1 on many buffers over two streams, with every other update donating.
static void update_working_set(fixture *f) {
  hilo_executable *increment = compile_text(f->device, increment_program(LENGTH));
  hilo_stream *streams[] = {NULL, new_stream(f->device)};
  hilo_buffer *x[WORKING_SET];
  for (int i = 0; i < WORKING_SET; i++) x[i] = upload_ramp(f->device, LENGTH, (float)(100 * i), 1);
  for (int round = 0; round < 4; round++) {
    for (int i = 0; i < WORKING_SET; i++) {
      hilo_launch_options options = {sizeof options, .stream = streams[i / 2 % 2],
                                     .donate = (bool[]){(i + round) % 2}};
      hilo_buffer *y = NULL;
      REQUIRE_OK(hilo_executable_launch(increment, &options, &x[i], 1, &y, 1, NULL));
      hilo_buffer_release(x[i]);
      x[i] = y;
    }
  }
  REQUIRE_OK(hilo_buffer_await_all(x, WORKING_SET, HILO_FOREVER));
  assert_true(memory_of(f->device).spilled >= (WORKING_SET - FITTING) * BYTES);
  for (int i = 0; i < WORKING_SET; i++) {
    assert_true(holds_ramp(x[i], (float)(100 * i + 4), 1));
    hilo_buffer_release(x[i]);
  }
  hilo_stream_release(streams[1]);
  hilo_executable_release(increment);
}

DEVICE_TEST(a_working_set_of_four_times_the_budget_gives_the_right_results, 0) {
  hilo_device_set_budget(f->device, FITTING * BYTES);
  update_working_set(f);
  hilo_memory_statistics after = memory_of(f->device);
  assert_true(after.peak <= FITTING * BYTES && after.cached <= FITTING * BYTES);
}

DEVICE_TEST(a_device_that_runs_out_within_its_budget_is_relieved_too, 0) {
  if (!remote_state_of(f->device)) skip();
  remote_state_of(f->device)->limit = FITTING * BYTES;
  update_working_set(f);
}

DEVICE_TEST(two_runs_take_turns_on_a_device_that_has_room_for_one, 0) {
  remote_state *remote = remote_state_of(f->device);
  if (!remote) skip();
  assert(remote);  // cmocka does not declare that skip() never returns
  hilo_executable *increment = compile_text(f->device, increment_program(LENGTH));
  hilo_stream *other = new_stream(f->device);
  hilo_buffer *x[] = {upload_ramp(f->device, LENGTH, 0, 1), upload_ramp(f->device, LENGTH, 5, 1)};
  remote->limit = 2 * BYTES;
  remote->runs_to_gather = 2;
  hilo_buffer *y[] = {launch_on(NULL, increment, x[0]), launch_on(other, increment, x[1])};
  REQUIRE_OK(hilo_buffer_await_all(y, 2, 60));
  assert_true(holds_ramp(y[0], 1, 1) && holds_ramp(y[1], 6, 1));
  RELEASE_ALL(hilo_buffer, x[0], x[1], y[0], y[1]);
  hilo_stream_release(other);
  hilo_executable_release(increment);
}

DEVICE_TEST(copies_on_many_streams_share_room_for_one_buffer, 0) {
  hilo_device_set_budget(f->device, BYTES);
  hilo_buffer *sources[WORKING_SET], *copies[WORKING_SET];
  for (int i = 0; i < WORKING_SET; i++) sources[i] = upload_ramp(f->device, LENGTH, (float)i, 1);
  for (int i = 0; i < WORKING_SET; i++) {
    hilo_stream *stream = new_stream(f->device);
    REQUIRE_OK(hilo_buffer_copy(sources[WORKING_SET - 1 - i], f->device, stream, &copies[i]));
    hilo_stream_release(stream);
  }
  for (int i = 0; i < WORKING_SET; i++) {
    assert_true(holds_ramp(copies[i], (float)(WORKING_SET - 1 - i), 1));
    RELEASE_ALL(hilo_buffer, sources[i], copies[i]);
  }
}

DEVICE_TEST(the_least_recently_used_buffer_is_spilled_and_a_mapped_one_never, 0) {
  hilo_device_set_budget(f->device, 7 * BYTES);
  hilo_buffer *mapped = upload_ramp(f->device, LENGTH, 0, 1);
  const void *view = NULL;
  REQUIRE_OK(hilo_buffer_map(mapped, &view));
  hilo_buffer *touched = upload_ramp(f->device, 4 * LENGTH, 1, 1);
  hilo_buffer *stale = upload_ramp(f->device, 2 * LENGTH, 2, 1);
  assert_true(holds_ramp(touched, 1, 1));
  hilo_buffer *newcomer = upload_ramp(f->device, LENGTH, 3, 1);
  assert_int_equal(memory_of(f->device).spilled, 2 * BYTES);
  assert_true(((const float *)view)[LENGTH - 1] == LENGTH - 1);
  hilo_buffer_unmap(mapped);

  REQUIRE_OK(hilo_buffer_map(stale, &view));
  hilo_executable *increment = compile_text(f->device, increment_program(2 * LENGTH));
  hilo_buffer *y = launch_on(NULL, increment, stale);
  assert_true(holds_ramp(y, 3, 1));
  assert_true(((const float *)view)[1] == 3);
  RELEASE_ALL(hilo_buffer, mapped, touched, stale, newcomer, y);
  hilo_executable_release(increment);
}

DEVICE_TEST(a_map_on_the_device_brings_a_buffer_back_and_keeps_it_there, 0) {
  hilo_device_set_budget(f->device, 2 * BYTES);
  hilo_buffer *x = upload_ramp(f->device, LENGTH, 0, 1);
  hilo_buffer_release(upload_ramp(f->device, 2 * LENGTH, 1, 1));
  assert_int_equal(memory_of(f->device).spilled, BYTES);
  const void *address = NULL;
  if (remote_state_of(f->device) || after_prefix(hilo_device_name(f->device), "pjrt")) {
    REQUIRE_ERROR(hilo_buffer_map_on_device(x, &address), "does not give the addresses");
  } else {
    REQUIRE_OK(hilo_buffer_map_on_device(x, &address));
    hilo_buffer *others[] = {upload_ramp(f->device, LENGTH, 2, 1),
                             upload_ramp(f->device, LENGTH, 3, 1)};
    hilo_buffer_release(others[0]);
    assert_int_equal(memory_of(f->device).spilled, 0);
    if (f->abilities & HOST_MEMORY) assert_true(((const float *)address)[7] == 7);
    hilo_buffer_release(others[1]);
    hilo_buffer_unmap(x);
  }
  assert_true(holds_ramp(x, 0, 1));
  hilo_buffer_release(x);
}

DEVICE_TEST(work_that_cannot_fit_fails_and_harms_nothing, 0) {
  hilo_executable *increment = compile_text(f->device, increment_program(LENGTH));
  hilo_buffer *x = upload_ramp(f->device, LENGTH, 0, 1), *none = NULL;
  hilo_device_set_budget(f->device, BYTES + BYTES / 2);
  static float zeros[2 * LENGTH];
  REQUIRE_ERROR(
      hilo_buffer_upload_f32(f->device, 1, &(int64_t){2 * LENGTH}, zeros, 2 * LENGTH, &none),
      "is out of memory");
  assert_int_equal(memory_of(f->device).spills, 0);
  hilo_buffer *failed = launch_on(NULL, increment, x);
  hilo_status *status = hilo_buffer_await(failed, HILO_FOREVER);
  assert_int_equal(hilo_status_code(status), HILO_OUT_OF_MEMORY);
  hilo_status_free(status);
  hilo_device_set_budget(f->device, 0);
  hilo_buffer *y = launch_on(NULL, increment, x);
  assert_true(holds_ramp(y, 1, 1));
  RELEASE_ALL(hilo_buffer, x, failed, y);
  hilo_executable_release(increment);
}

DEVICE_TEST(running_work_is_waited_for_before_anything_is_spilled, CUSTOM_CALLS) {
  hilo_executable *gated = compile_text(f->device, kGated),
                  *affine = compile_text(f->device, kAffine);
  hilo_stream *other = new_stream(f->device);
  hilo_buffer *x = upload_ramp(f->device, 4, 0, 1), *idle = upload_ramp(f->device, 4, 0, 1);
  hilo_buffer *donated = upload_ramp(f->device, 4, 0, 1), *held = NULL;
  hilo_launch_options options = {sizeof options, .donate = (bool[]){true}};
  REQUIRE_OK(hilo_executable_launch(gated, &options, &donated, 1, &held, 1, NULL));
  await_count(&f->gate.arrived, 1);
  hilo_device_set_budget(f->device, memory_of(f->device).used);
  hilo_buffer *y = launch_on(other, affine, x);
  REQUIRE_ERROR(hilo_buffer_await(y, 0.02), "in time");
  assert_int_equal(memory_of(f->device).spills, 0);
  open_gate(f);
  assert_true(holds_ramp(y, 1, 2) && holds_ramp(held, 0, 1));
  RELEASE_ALL(hilo_buffer, x, idle, donated, held, y);
  RELEASE_ALL(hilo_executable, gated, affine);
  hilo_stream_release(other);
}

DEVICE_TEST(the_free_list_is_reused_bounded_and_purged, HOST_MEMORY) {
  for (int i = 0; i < 10; i++) hilo_buffer_release(upload_ramp(f->device, LENGTH, 0, 1));
  hilo_memory_statistics s = memory_of(f->device);
  assert_true(s.allocations == 1 && s.reuses == 9 && s.cached == BYTES && s.peak == BYTES);
  hilo_device_set_budget(f->device, 2 * BYTES);
  hilo_buffer_release(upload_ramp(f->device, 2 * LENGTH, 0, 1));
  s = memory_of(f->device);
  assert_true(s.cached == 2 * BYTES && s.spills == 0);
  hilo_device_purge(f->device);
  assert_int_equal(memory_of(f->device).cached, 0);
  hilo_device_set_budget(f->device, 0);
  for (int i = 0; i < 40; i++)
    hilo_buffer_release(upload_ramp(f->device, (1 << 19) + 16 * i, 0, 0));
  assert_true(memory_of(f->device).cached <= 64 << 20);
}

DEVICE_TEST(large_buffers_are_aligned_and_staggered, HOST_MEMORY) {
  hilo_buffer *x[8];
  uint64_t lines_taken = 0;
  for (int i = 0; i < COUNT_OF(x); i++) {
    const void *data = NULL;
    x[i] = upload_ramp(f->device, i % 2 ? LENGTH : 1 << 19, 0, 0);
    REQUIRE_OK(hilo_buffer_map(x[i], &data));
    assert_int_equal((uintptr_t)data % 64, 0);
    lines_taken |= UINT64_C(1) << ((uintptr_t)data % 4096 / 64);
  }
  assert_int_equal(__builtin_popcountll(lines_taken), COUNT_OF(x));
  for (int i = 0; i < COUNT_OF(x); i++) hilo_buffer_release(x[i]);
}

static long resident_kilobytes(void) {
  long pages = 0;
  FILE *file = fopen("/proc/self/statm", "re");
  if (!file) fail_msg("cannot read /proc/self/statm");
  char line[100] = "";
  if (fgets(line, sizeof line, file)) pages = strtol(strchr(line, ' '), NULL, 10);
  fclose(file);
  assert_true(pages > 0);
  return pages * (sysconf(_SC_PAGESIZE) / 1024);
}

// Sanitizers hold freed memory back, and find leaks themselves.

DEVICE_TEST(a_million_launches_leave_memory_flat, 0) {
  enum { SETTLING = 2000 };
  bool is_compiled = !strcmp(hilo_device_name(f->device), "cpu:0");
  bool is_slow = IS_SANITIZED || strstr(hilo_device_kind(f->device), "stand-in");
  int launches = is_slow ? 2 * SETTLING : is_compiled ? 1000000 : 100000;
  hilo_executable *increment = compile_text(f->device, increment_program(4));
  hilo_buffer *x = upload_ramp(f->device, 4, 0, 1);
  long settled = 0;
  for (int i = 1; i <= launches; i++) {
    hilo_buffer *y = launch_on(NULL, increment, x);
    hilo_buffer_release(x);
    x = y;
    if (i % 100 < 50) REQUIRE_OK(hilo_buffer_await(x, HILO_FOREVER));
    if (i == SETTLING) settled = resident_kilobytes();
  }
  assert_true(holds_ramp(x, (float)launches, 1));
  if (!IS_SANITIZED) assert_true(resident_kilobytes() - settled < 512);
  if (f->abilities & HOST_MEMORY) assert_true(memory_of(f->device).allocations < 200);
  hilo_buffer_release(x);
  hilo_executable_release(increment);
}

int main(void) {
  const struct CMUnitTest device_tests[] = {
      ON_DEVICE(a_working_set_of_four_times_the_budget_gives_the_right_results),
      ON_DEVICE(a_device_that_runs_out_within_its_budget_is_relieved_too),
      ON_DEVICE(copies_on_many_streams_share_room_for_one_buffer),
      ON_DEVICE(the_least_recently_used_buffer_is_spilled_and_a_mapped_one_never),
      ON_DEVICE(a_map_on_the_device_brings_a_buffer_back_and_keeps_it_there),
      ON_DEVICE(work_that_cannot_fit_fails_and_harms_nothing),
      ON_DEVICE(running_work_is_waited_for_before_anything_is_spilled),
      ON_DEVICE(the_free_list_is_reused_bounded_and_purged),
      ON_DEVICE(large_buffers_are_aligned_and_staggered),
      ON_DEVICE(a_million_launches_leave_memory_flat),
      ON_DEVICE(two_runs_take_turns_on_a_device_that_has_room_for_one),
  };
  return run_on_devices(device_tests, COUNT_OF(device_tests));
}
