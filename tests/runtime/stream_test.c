#include <signal.h>
#include <unistd.h>

#include "base/splitmix.h"
#include "support/devices.h"

// An argument and the usual programs, released together.
typedef struct kit {
  hilo_buffer *x;
  hilo_executable *affine, *gated, *refusing;
  hilo_stream *first, *second;
} kit;

static kit new_kit(fixture *f) {
  return (kit){upload_ramp(f->device, 4, 1, 1), compile_text(f->device, kAffine),
               compile_text(f->device, kGated), compile_text(f->device, kRefusing),
               new_stream(f->device),           new_stream(f->device)};
}

static void release_kit(kit *k) {
  RELEASE_ALL(hilo_stream, k->first, k->second);
  RELEASE_ALL(hilo_executable, k->affine, k->gated, k->refusing);
  hilo_buffer_release(k->x);
}

static hilo_code code_of(hilo_status *status) {
  hilo_code code = hilo_status_code(status);
  hilo_status_free(status);
  return code;
}

DEVICE_TEST(a_launch_returns_at_once_and_runs_unasked, CUSTOM_CALLS) {
  kit k = new_kit(f);
  hilo_buffer *y = launch_on(NULL, k.gated, k.x), *z = launch_on(NULL, k.affine, y);
  await_count(&f->gate.arrived, 1);
  assert_int_equal(hilo_buffer_poll(z), HILO_STATE_PENDING);
  assert_int_equal(code_of(hilo_buffer_await(z, 0)), HILO_TIMED_OUT);
  assert_int_equal(code_of(hilo_buffer_await(y, 0.01)), HILO_TIMED_OUT);
  open_gate(f);
  REQUIRE_OK(hilo_buffer_await(z, 60));
  assert_int_equal(hilo_buffer_poll(y), HILO_STATE_READY);
  assert_true(holds_ramp(z, 3, 2));
  RELEASE_ALL(hilo_buffer, y, z);
  release_kit(&k);
}

DEVICE_TEST(work_starts_unasked_after_a_spell_of_waiting_for_each_launch, CUSTOM_CALLS) {
  kit k = new_kit(f);
  open_gate(f);
  for (int round = 1; round <= 20; round++) {
    for (int i = 0; i < 50; i++) {
      hilo_buffer *y = launch_on(NULL, k.affine, k.x);
      REQUIRE_OK(hilo_buffer_await(y, HILO_FOREVER));
      hilo_buffer_release(y);
    }
    usleep((unsigned)(round % 4) * 1000);
    hilo_buffer *unasked = launch_on(NULL, k.gated, k.x);
    await_count(&f->gate.arrived, round);
    REQUIRE_OK(hilo_buffer_await(unasked, HILO_FOREVER));
    hilo_buffer_release(unasked);
  }
  release_kit(&k);
}

DEVICE_TEST(independent_streams_overlap, CUSTOM_CALLS | OVERLAPPING_RUNS) {
  kit k = new_kit(f);
  for (int round = 1; round <= 20; round++) {
    f->gate.needed = 3 * round;
    hilo_buffer *y[] = {launch_on(NULL, k.gated, k.x), launch_on(k.first, k.gated, k.x),
                        launch_on(k.second, k.gated, k.x)};
    REQUIRE_OK(hilo_buffer_await_all(y, 3, HILO_FOREVER));
    RELEASE_ALL(hilo_buffer, y[0], y[1], y[2]);
  }
  release_kit(&k);
}

DEVICE_TEST(a_stream_waits_for_an_event_and_the_host_does_not, CUSTOM_CALLS | OVERLAPPING_RUNS) {
  kit k = new_kit(f);
  hilo_buffer *held = launch_on(k.first, k.gated, k.x);
  hilo_event *point = record(k.first);
  hilo_buffer *before = launch_on(k.second, k.affine, k.x);
  REQUIRE_OK(hilo_stream_wait(k.second, point));
  hilo_event_release(point);
  hilo_buffer *after = launch_on(k.second, k.affine, k.x);
  assert_true(holds_ramp(before, 3, 2));
  assert_int_equal(code_of(hilo_buffer_await(after, 0.02)), HILO_TIMED_OUT);
  open_gate(f);
  assert_true(holds_ramp(after, 3, 2));
  assert_int_equal(hilo_buffer_poll(held), HILO_STATE_READY);
  RELEASE_ALL(hilo_buffer, held, before, after);
  release_kit(&k);
}

DEVICE_TEST(buffers_order_work_across_streams, 0) {
  hilo_executable *increment = compile_text(f->device, increment_program(4));
  hilo_stream *streams[] = {NULL, new_stream(f->device), new_stream(f->device)};
  hilo_buffer *x = upload_ramp(f->device, 4, 0, 1);
  for (int i = 0; i < 3000; i++) {
    hilo_buffer *y = launch_on(streams[i % 3], increment, x);
    hilo_buffer_release(x);
    x = y;
  }
  assert_true(holds_ramp(x, 3000, 1));
  hilo_buffer_release(x);
  RELEASE_ALL(hilo_stream, streams[1], streams[2]);
  hilo_executable_release(increment);
}

// A result may fail only if its run, or one that led to it, was cancelled.
DEVICE_TEST(random_launches_donations_and_cancellations_keep_the_results_right, 0) {
  enum { LENGTH = 64, SLOTS = 6, ROUNDS = 30, LAUNCHES = 40 };
  hilo_executable *increment = compile_text(f->device, increment_program(LENGTH));
  hilo_stream *streams[] = {NULL, NULL, new_stream(f->device)};
  uint64_t draws = 0;
  for (int round = 0; round < ROUNDS; round++) {
    hilo_device_set_budget(f->device, round % 3 == 2 ? 4 * sizeof(float[LENGTH]) : 0);
    struct slot {
      hilo_buffer *buffer;
      float first;
      bool may_fail;
    } slots[SLOTS];
    for (int i = 0; i < SLOTS; i++) {
      float first = 100.f * (float)i;
      slots[i] = (struct slot){upload_ramp(f->device, LENGTH, first, 1), first, false};
    }
    hilo_event *done = NULL;
    for (int i = 0; i < LAUNCHES; i++) {
      struct slot *from = &slots[splitmix(1, draws++) % SLOTS];
      bool donates = splitmix(1, draws++) % 2;
      struct slot *to = donates ? from : &slots[splitmix(1, draws++) % SLOTS];
      hilo_launch_options options = {sizeof options, .stream = streams[splitmix(1, draws++) % 3],
                                     .donate = &donates};
      hilo_buffer *y = NULL;
      hilo_event *before = done;
      REQUIRE_OK(hilo_executable_launch(increment, &options, &from->buffer, 1, &y, 1, &done));
      hilo_buffer_release(to->buffer);
      *to = (struct slot){y, from->first + 1, from->may_fail};
      if (before && splitmix(1, draws++) % 8 == 0)
        hilo_status_free(hilo_event_await(before, HILO_FOREVER));
      hilo_event_release(before);
      if (splitmix(1, draws++) % 32) continue;
      hilo_event_cancel(done);
      to->may_fail = true;
    }
    hilo_event_release(done);
    for (int i = 0; i < SLOTS; i++) {
      hilo_code code = code_of(hilo_buffer_await(slots[i].buffer, HILO_FOREVER));
      assert_true(code == HILO_CANCELLED ? slots[i].may_fail
                                         : holds_ramp(slots[i].buffer, slots[i].first, 1));
      hilo_buffer_release(slots[i].buffer);
    }
  }
  hilo_stream_release(streams[2]);
  hilo_executable_release(increment);
}

DEVICE_TEST(a_failure_reaches_what_depends_on_it_and_nothing_else, CUSTOM_CALLS) {
  kit k = new_kit(f);
  hilo_buffer *bad = launch_on(k.first, k.refusing, k.x), *copy = NULL;
  hilo_buffer *unrelated = launch_on(k.first, k.affine, k.x);
  hilo_buffer *reader = launch_on(NULL, k.affine, bad);
  REQUIRE_OK(hilo_buffer_copy(reader, f->device, NULL, &copy));
  hilo_event *failed = record(k.first), *clean = record(k.first);
  REQUIRE_OK(hilo_stream_wait(k.second, failed));
  hilo_buffer *waiter = launch_on(k.second, k.affine, k.x);
  hilo_event *passed_on = record(k.second);
  hilo_buffer *recovered = launch_on(k.second, k.affine, k.x);

  const char *cause = "the custom call @refuse: not today";
  float values[4];
  REQUIRE_ERROR(hilo_buffer_download_f32(copy, values, 4), cause);
  REQUIRE_ERROR(hilo_buffer_await(waiter, HILO_FOREVER), cause);
  REQUIRE_ERROR(hilo_event_await(failed, HILO_FOREVER), cause);
  REQUIRE_ERROR(hilo_event_await(passed_on, HILO_FOREVER), cause);
  REQUIRE_OK(hilo_event_await(clean, HILO_FOREVER));
  assert_int_equal(hilo_buffer_poll(reader), HILO_STATE_FAILED);
  assert_true(holds_ramp(unrelated, 3, 2) && holds_ramp(recovered, 3, 2));
  RELEASE_ALL(hilo_buffer, bad, copy, unrelated, reader, waiter, recovered);
  RELEASE_ALL(hilo_event, failed, clean, passed_on);
  release_kit(&k);
}

DEVICE_TEST(awaiting_many_waits_for_all_and_gives_the_first_error,
            CUSTOM_CALLS | OVERLAPPING_RUNS) {
  kit k = new_kit(f);
  hilo_buffer *y[] = {launch_on(NULL, k.refusing, k.x), launch_on(k.first, k.gated, k.x),
                      launch_on(k.first, k.affine, k.x)};
  hilo_event *last = NULL;
  REQUIRE_OK(hilo_buffer_event(y[2], &last));
  hilo_event_cancel(last);
  REQUIRE_ERROR(hilo_buffer_await(y[0], HILO_FOREVER), "not today");
  assert_int_equal(code_of(hilo_buffer_await_all(y, 3, 0.01)), HILO_TIMED_OUT);
  open_gate(f);
  REQUIRE_ERROR(hilo_buffer_await_all(y, 3, HILO_FOREVER), "not today");
  assert_int_equal(hilo_event_poll(last), HILO_STATE_FAILED);
  assert_int_equal(code_of(hilo_buffer_await_all(y + 1, 2, HILO_FOREVER)), HILO_CANCELLED);
  hilo_event_release(last);
  RELEASE_ALL(hilo_buffer, y[0], y[1], y[2]);
  release_kit(&k);
}

static hilo_event *_Atomic interrupted;

static void interrupt(int signal) {
  (void)signal;
  hilo_event_cancel(interrupted);  // NOLINT(*-signal-handler,cert-*): it takes no lock
}

DEVICE_TEST(a_running_loop_is_cancelled, CANCELLATION) {
  hilo_executable *endless = compile_text(f->device, kEndless);
  hilo_buffer *x = upload_ramp(f->device, 4, 1, 1), *y = NULL;
  for (int by_signal = 0; by_signal < 2; by_signal++) {
    hilo_event *done = NULL;
    REQUIRE_OK(hilo_executable_launch(endless, NULL, &x, 1, &y, 1, &done));
    assert_int_equal(code_of(hilo_event_await(done, 0.02)), HILO_TIMED_OUT);
    interrupted = done;
    signal(SIGUSR1, interrupt);
    by_signal ? (void)raise(SIGUSR1) : hilo_event_cancel(done);
    assert_int_equal(code_of(hilo_buffer_await(y, 60)), HILO_CANCELLED);
    hilo_event_release(done);
    hilo_buffer_release(y);
  }
  hilo_buffer_release(x);
  hilo_executable_release(endless);
}

typedef struct tally {
  atomic_int calls, failures;
} tally;

static void count_call(void *state, const hilo_status *status) {
  tally *t = state;
  t->failures += status != NULL;
  t->calls++;
}

DEVICE_TEST(callbacks_run_once_when_the_work_ends, CUSTOM_CALLS) {
  kit k = new_kit(f);
  tally t = {0};
  hilo_buffer *y = launch_on(NULL, k.gated, k.x), *bad = launch_on(NULL, k.refusing, y);
  hilo_event *events[2];
  REQUIRE_OK(hilo_buffer_event(y, &events[0]));
  REQUIRE_OK(hilo_buffer_event(bad, &events[1]));
  for (int i = 0; i < 4; i++) REQUIRE_OK(hilo_event_notify(events[i % 2], count_call, &t));
  assert_int_equal(t.calls, 0);
  open_gate(f);
  await_count(&t.calls, 4);
  REQUIRE_OK(hilo_event_notify(events[1], count_call, &t));
  assert_true(t.calls == 5 && t.failures == 3);
  RELEASE_ALL(hilo_event, events[0], events[1]);
  RELEASE_ALL(hilo_buffer, y, bad);
  release_kit(&k);
}

DEVICE_TEST(idle_streams_and_events_are_reused_and_busy_ones_are_not, CUSTOM_CALLS) {
  kit k = new_kit(f);
  hilo_stream *busy = new_stream(f->device);
  hilo_buffer *y = launch_on(busy, k.gated, k.x), *bad = launch_on(busy, k.refusing, y);
  hilo_stream_release(busy);
  hilo_stream *fresh = new_stream(f->device);
  assert_ptr_not_equal(fresh, busy);
  open_gate(f);
  REQUIRE_ERROR(hilo_buffer_await(bad, HILO_FOREVER), "not today");
  hilo_stream *reused = new_stream(f->device);
  assert_ptr_equal(reused, busy);
  hilo_event *first = record(reused);
  REQUIRE_OK(hilo_event_await(first, HILO_FOREVER));
  hilo_event_release(first);
  hilo_event *second = record(reused);
  assert_ptr_equal(first, second);
  REQUIRE_OK(hilo_event_await(second, HILO_FOREVER));
  hilo_event_release(second);
  RELEASE_ALL(hilo_stream, fresh, reused);
  RELEASE_ALL(hilo_buffer, y, bad);
  release_kit(&k);
}

DEVICE_TEST(work_outlives_every_handle, CUSTOM_CALLS) {
  static float values[4];
  static tally t;
  values[3] = 0;
  t.calls = 0;
  kit k = new_kit(f);
  hilo_buffer *y = launch_on(k.first, k.gated, k.x), *z = launch_on(k.second, k.affine, y);
  hilo_event *done = NULL;
  REQUIRE_OK(hilo_buffer_queue_download(z, NULL, values, sizeof values, &done));
  REQUIRE_OK(hilo_event_notify(done, count_call, &t));
  hilo_client_release(f->client);
  RELEASE_ALL(hilo_device, f->device, f->sibling);
  f->client = NULL;
  f->device = f->sibling = NULL;
  release_kit(&k);
  RELEASE_ALL(hilo_buffer, z, y);
  hilo_event_release(done);
  open_gate(f);
  await_count(&t.calls, 1);
  assert_true(values[3] == 9);
}

int main(void) {
  const struct CMUnitTest device_tests[] = {
      ON_DEVICE(a_launch_returns_at_once_and_runs_unasked),
      ON_DEVICE(work_starts_unasked_after_a_spell_of_waiting_for_each_launch),
      ON_DEVICE(independent_streams_overlap),
      ON_DEVICE(a_stream_waits_for_an_event_and_the_host_does_not),
      ON_DEVICE(buffers_order_work_across_streams),
      ON_DEVICE(random_launches_donations_and_cancellations_keep_the_results_right),
      ON_DEVICE(a_failure_reaches_what_depends_on_it_and_nothing_else),
      ON_DEVICE(awaiting_many_waits_for_all_and_gives_the_first_error),
      ON_DEVICE(a_running_loop_is_cancelled),
      ON_DEVICE(callbacks_run_once_when_the_work_ends),
      ON_DEVICE(idle_streams_and_events_are_reused_and_busy_ones_are_not),
      ON_DEVICE(work_outlives_every_handle),
  };
  return run_on_devices(device_tests, COUNT_OF(device_tests));
}
