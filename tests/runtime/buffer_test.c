#include <string.h>

#include "support/devices.h"
#include "support/remote.h"

static const hilo_shape kVector = {HILO_F32, 1, (const int64_t[]){4}};

static void count_release(void *counter) { ++*(atomic_int *)counter; }

DEVICE_TEST(every_element_type_comes_back_as_it_went, 0) {
  const int64_t sizes[] = {2, 3, 0};
  for (hilo_dtype dtype = HILO_BOOL; dtype <= HILO_C128; dtype++) {
    for (int rank = 0; rank <= 3; rank++) {
      uint8_t sent[96], received[96] = {0};
      for (int i = 0; i < 96; i++) sent[i] = (uint8_t)(dtype == HILO_BOOL ? i % 2 : i + (int)dtype);
      size_t size = hilo_dtype_size(dtype) * (size_t[]){1, 2, 6, 0}[rank];
      hilo_buffer *buffer = NULL;
      REQUIRE_OK(
          hilo_buffer_upload(f->device, (hilo_shape){dtype, rank, sizes}, sent, size, &buffer));
      hilo_shape shape = hilo_buffer_shape(buffer);
      assert_true(shape.dtype == dtype && shape.rank == rank && shape.dims != sizes);
      assert_memory_equal(shape.dims, sizes, (size_t)rank * sizeof *sizes);
      assert_int_equal(hilo_buffer_size(buffer), size);
      assert_ptr_equal(hilo_buffer_device(buffer), f->device);
      assert_int_equal(hilo_buffer_poll(buffer), HILO_STATE_READY);
      REQUIRE_OK(hilo_buffer_download(buffer, received, size));
      assert_memory_equal(sent, received, size);
      hilo_buffer_release(buffer);
    }
  }
}

DEVICE_TEST(an_upload_is_a_copy, 0) {
  float values[] = {1, 2, 3, 4};
  hilo_buffer *buffer = NULL;
  REQUIRE_OK(hilo_buffer_upload(f->device, kVector, values, sizeof values, &buffer));
  values[0] = -1;
  assert_true(holds_ramp(buffer, 1, 1));
  hilo_event *filled = NULL;
  REQUIRE_OK(hilo_buffer_event(buffer, &filled));
  assert_int_equal(hilo_event_poll(filled), HILO_STATE_READY);
  hilo_buffer_release(buffer);
  hilo_event_release(filled);
}

DEVICE_TEST(typed_helpers_check_the_type, 0) {
  const int64_t two = 2;
  double reals[] = {0.1, -1e300}, real_copy[2];
  uint64_t words[] = {UINT64_MAX, 7}, word_copy[2];
  hilo_buffer *a = NULL, *b = NULL, *none = NULL;
  REQUIRE_OK(hilo_buffer_upload_f64(f->device, 1, &two, reals, 2, &a));
  REQUIRE_OK(hilo_buffer_upload_u64(f->device, 1, &two, words, 2, &b));
  REQUIRE_OK(hilo_buffer_download_f64(a, real_copy, 2));
  REQUIRE_OK(hilo_buffer_download_u64(b, word_copy, 2));
  assert_memory_equal(reals, real_copy, sizeof reals);
  assert_memory_equal(words, word_copy, sizeof words);
  REQUIRE_ERROR(hilo_buffer_download_u64(a, word_copy, 2), "tensor<2xf64>, not one of ui64");
  REQUIRE_ERROR(hilo_buffer_download_f64(a, real_copy, 1), "has 16 bytes");
  size_t wraps_to_two = ((size_t)1 << 61) + 2;
  REQUIRE_ERROR(hilo_buffer_upload_f64(f->device, 1, &two, reals, wraps_to_two, &none), "16 bytes");
  RELEASE_ALL(hilo_buffer, a, b);
}

DEVICE_TEST(a_wrong_array_is_refused, 0) {
  float values[4] = {0};
  hilo_buffer *buffer = NULL;
  hilo_event *done = NULL;
  const int64_t negative = -1, huge[] = {INT64_C(1) << 40, INT64_C(1) << 40};
  hilo_device *d = f->device;
  REQUIRE_ERROR(hilo_buffer_upload(d, kVector, values, 12, &buffer), "the array has 12");
  REQUIRE_ERROR(hilo_buffer_upload(d, kVector, NULL, 16, &buffer), "NULL");
  REQUIRE_ERROR(hilo_buffer_upload(NULL, kVector, values, 16, &buffer), "`device` is NULL");
  REQUIRE_ERROR(hilo_buffer_upload(d, (hilo_shape){0}, values, 4, &buffer), "element type");
  REQUIRE_ERROR(hilo_buffer_upload_f32(d, 1, &negative, values, 4, &buffer), "negative");
  REQUIRE_ERROR(hilo_buffer_upload_f32(d, 2, huge, values, 4, &buffer), "too large");
  REQUIRE_ERROR(hilo_buffer_borrow(d, NULL, kVector, values, 4, NULL, NULL, &buffer), "16 bytes");
  assert_null(buffer);
  buffer = upload_ramp(d, 5, 0, 1);
  REQUIRE_ERROR(hilo_buffer_download(buffer, values, sizeof values), "tensor<5xf32> has 20 bytes");
  REQUIRE_ERROR(hilo_buffer_queue_download(buffer, NULL, values, sizeof values, &done), "20 bytes");
  hilo_buffer_release(buffer);
}

DEVICE_TEST(a_borrow_is_released_once_when_nothing_needs_it, 0) {
  _Alignas(float) char bytes[20];
  for (int offset = 0; offset < 2; offset++) {
    memcpy(bytes + offset, (float[]){1, 2, 3, 4}, 16);
    atomic_int releases = 0;
    hilo_buffer *x = NULL;
    REQUIRE_OK(hilo_buffer_borrow(f->device, NULL, kVector, bytes + offset, 16, count_release,
                                  &releases, &x));
    const void *view = NULL;
    REQUIRE_OK(hilo_buffer_map(x, &view));
    bool in_place = f->abilities & HOST_MEMORY;
    assert_true((view == bytes + offset) == in_place);
    assert_int_equal(releases, !in_place);
    assert_int_equal(memory_of(f->device).used == 0, in_place);
    assert_memory_equal(view, bytes + offset, 16);
    hilo_buffer_unmap(x);
    hilo_executable *affine = compile_text(f->device, kAffine);
    hilo_buffer *y = launch_on(NULL, affine, x);
    hilo_buffer_release(x);
    hilo_executable_release(affine);
    assert_true(holds_ramp(y, 3, 2));
    assert_int_equal(releases, 1);
    hilo_buffer_release(y);
  }
}

DEVICE_TEST(copies_cross_between_devices, 0) {
  hilo_device *reference = NULL;
  REQUIRE_OK(hilo_device_open(f->client, "reference", &reference));
  hilo_buffer *x = upload_ramp(f->device, 1000, 5, 2), *away = NULL, *back = NULL, *again = NULL;
  REQUIRE_OK(hilo_buffer_copy(x, reference, NULL, &away));
  hilo_buffer_release(x);
  REQUIRE_OK(hilo_buffer_copy(away, f->device, NULL, &back));
  REQUIRE_OK(hilo_buffer_copy(back, f->device, NULL, &again));
  assert_ptr_equal(hilo_buffer_device(away), reference);
  assert_true(holds_ramp(again, 5, 2));
  if (f->sibling) {
    REQUIRE_ERROR(hilo_buffer_copy(back, f->sibling, hilo_device_stream(f->device), &x),
                  "the stream is on");
  }
  RELEASE_ALL(hilo_buffer, away, back, again);
  hilo_device_release(reference);
}

DEVICE_TEST(a_queued_download_follows_the_work, CUSTOM_CALLS) {
  hilo_executable *gated = compile_text(f->device, kGated);
  hilo_buffer *x = upload_ramp(f->device, 4, 1, 1), *y = launch_on(NULL, gated, x);
  hilo_stream *copies = new_stream(f->device);
  float values[4] = {0};
  hilo_event *done = NULL;
  REQUIRE_OK(hilo_buffer_queue_download(y, copies, values, sizeof values, &done));
  RELEASE_ALL(hilo_buffer, x, y);
  hilo_stream_release(copies);
  hilo_executable_release(gated);
  assert_int_equal(hilo_event_poll(done), HILO_STATE_PENDING);
  open_gate(f);
  REQUIRE_OK(hilo_event_await(done, HILO_FOREVER));
  assert_memory_equal(values, ((float[]){1, 2, 3, 4}), sizeof values);
  hilo_event_release(done);
}

DEVICE_TEST(a_failed_download_is_reported, 0) {
  if (!remote_state_of(f->device)) skip();
  remote_state *remote = remote_state_of(f->device);
  hilo_buffer *x = upload_ramp(f->device, 4, 1, 1);
  float values[4];
  const void *view = NULL;
  hilo_event *done = NULL;
  remote->downloads_fail = true;
  REQUIRE_ERROR(hilo_buffer_download_f32(x, values, 4), "the link is down");
  REQUIRE_ERROR(hilo_buffer_map(x, &view), "the link is down");
  REQUIRE_OK(hilo_buffer_queue_download(x, NULL, values, sizeof values, &done));
  REQUIRE_ERROR(hilo_event_await(done, HILO_FOREVER), "the link is down");
  remote->downloads_fail = false;
  assert_true(holds_ramp(x, 1, 1));
  hilo_event_release(done);
  hilo_buffer_release(x);
}

static hilo_buffer *launch_donating(hilo_executable *executable, hilo_buffer *x) {
  hilo_launch_options options = {sizeof options, .donate = (bool[]){true}};
  hilo_buffer *y = NULL;
  REQUIRE_OK(hilo_executable_launch(executable, &options, &x, 1, &y, 1, NULL));
  return y;
}

DEVICE_TEST(a_donated_buffer_gives_up_its_memory_and_cannot_be_used, 0) {
  hilo_executable *affine = compile_text(f->device, kAffine);
  hilo_buffer *x = upload_ramp(f->device, 4, 0, 1), *none = NULL;
  uint64_t one_buffer = memory_of(f->device).used;
  hilo_buffer *y = launch_donating(affine, x);
  float values[4];
  const void *view = NULL;
  hilo_event *event = NULL;
  REQUIRE_ERROR(hilo_executable_launch(affine, NULL, &x, 1, &none, 1, NULL), "donated");
  REQUIRE_ERROR(hilo_buffer_download_f32(x, values, 4), "donated");
  REQUIRE_ERROR(hilo_buffer_queue_download(x, NULL, values, sizeof values, &event), "donated");
  REQUIRE_ERROR(hilo_buffer_copy(x, f->device, NULL, &none), "donated");
  REQUIRE_ERROR(hilo_buffer_map(x, &view), "donated");
  REQUIRE_ERROR(hilo_buffer_await(x, HILO_FOREVER), "donated");
  REQUIRE_ERROR(hilo_buffer_event(x, &event), "donated");
  assert_int_equal(hilo_buffer_poll(x), HILO_STATE_FAILED);
  assert_true(holds_ramp(y, 1, 2));
  assert_int_equal(memory_of(f->device).used, one_buffer);
  if (remote_state_of(f->device)) assert_int_equal(remote_state_of(f->device)->consumed, 1);
  RELEASE_ALL(hilo_buffer, x, y);
  hilo_executable_release(affine);
}

DEVICE_TEST(donation_spares_earlier_readers, CUSTOM_CALLS | OVERLAPPING_RUNS) {
  hilo_executable *gated = compile_text(f->device, kGated),
                  *affine = compile_text(f->device, kAffine);
  hilo_stream *slow = new_stream(f->device);
  hilo_buffer *x = upload_ramp(f->device, 4, 0, 1), *other = upload_ramp(f->device, 4, 9, 0);
  hilo_buffer *blocker = launch_on(slow, gated, other), *early = launch_on(slow, affine, x);
  const void *view = NULL;
  REQUIRE_OK(hilo_buffer_map(x, &view));
  hilo_buffer *late = launch_donating(affine, x), *overwriter = launch_on(NULL, affine, late);
  assert_true(holds_ramp(overwriter, 3, 4));
  assert_memory_equal(view, ((float[]){0, 1, 2, 3}), 16);
  hilo_buffer_unmap(x);
  open_gate(f);
  assert_true(holds_ramp(early, 1, 2));
  RELEASE_ALL(hilo_buffer, x, other, blocker, early, late, overwriter);
  RELEASE_ALL(hilo_executable, gated, affine);
  hilo_stream_release(slow);
}

int main(void) {
  const struct CMUnitTest device_tests[] = {
      ON_DEVICE(every_element_type_comes_back_as_it_went),
      ON_DEVICE(an_upload_is_a_copy),
      ON_DEVICE(typed_helpers_check_the_type),
      ON_DEVICE(a_wrong_array_is_refused),
      ON_DEVICE(a_borrow_is_released_once_when_nothing_needs_it),
      ON_DEVICE(copies_cross_between_devices),
      ON_DEVICE(a_queued_download_follows_the_work),
      ON_DEVICE(a_failed_download_is_reported),
      ON_DEVICE(a_donated_buffer_gives_up_its_memory_and_cannot_be_used),
      ON_DEVICE(donation_spares_earlier_readers),
  };
  return run_on_devices(device_tests, COUNT_OF(device_tests));
}
