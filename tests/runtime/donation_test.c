// Donated arguments that are updated in place, and those that must not be.
#include <stdlib.h>
#include <string.h>

#include "base/handles.h"
#include "support/agreement.h"
#include "support/devices.h"
#include "support/programs.h"

// ---- The forms of update. In the source, S is a state, R one of its rows, and I an index.

#define ROW_SCATTER(x, index, row, combine)                                            \
  "\"stablehlo.scatter\"(" x ", " index ", " row ") ({ ^bb0(%p: !E, %q: !E): " combine \
  " })\n"                                                                              \
  "  {scatter_dimension_numbers = #stablehlo.scatter<update_window_dims = [0, 1],\n"   \
  "   scatter_dims_to_operand_dims = [0], index_vector_dim = 0>} : (!S, !I, !R) -> !S\n"
#define SET "stablehlo.return %q : !E"
#define ADD "%pq = stablehlo.add %p, %q : !E stablehlo.return %pq : !E"
#define UPDATE(x, row, i) \
  "stablehlo.dynamic_update_slice " x ", " row ", " i ", %c0 : (!S, !R, !I, !I) -> !S\n"
#define ROW(x, i) \
  "stablehlo.dynamic_slice " x ", " i ", %c0, sizes = [1, 64] : (!S, !I, !I) -> !R\n"
#define COUNT_TO(limit)                                                  \
  "cond { %go = stablehlo.compare LT, %k, " limit                        \
  " : (!I, !I) -> tensor<i1> stablehlo.return %go : tensor<i1> } do {\n" \
  "%next = stablehlo.add %k, %c1 : !I\n"
#define RESHAPE(x, from, to) "stablehlo.reshape " x " : (" from ") -> " to "\n"
#define BLOCK "tensor<40x64x$0>"

// Each body takes the states %x and %y, %row and %i, and gives the states %u and %v, and a row.
typedef struct form {
  const char *name, *body;
  const char *sources;  // for %u and %v: x or y if it takes that memory, ? for either, - for none
} form;

// clang-format off
#define SCAN(trips) \
    "%none = stablehlo.constant dense<0.0> : !S\n%all = stablehlo.constant dense<" trips "> : !I\n" \
    "%r:3 = stablehlo.while(%k = %c0, %s = %none, %h = %row) : !I, !S, !R " COUNT_TO("%all") \
    "%old = " ROW("%x", "%k") \
    "%key = stablehlo.slice %h [0:1, 0:4] : (!R) -> tensor<1x4x$0>\n" \
    "%new = stablehlo.dynamic_update_slice %old, %key, %c0, %i\n" \
    "  : (!R, tensor<1x4x$0>, !I, !I) -> !R\n" \
    "%g = stablehlo.subtract %new, %h : !R\n%t = " UPDATE("%s", "%new", "%k") \
    "stablehlo.return %next, %t, %g : !I, !S, !R }\n" \
    "return %r#1, %y, %r#2"

static const form kForms[] = {
    {"updates of a slice",
     "%u = " UPDATE("%x", "%row", "%i") "%v = " UPDATE("%y", "%row", "%c1") "return %u, %v, %row",
     "xy"},
    {"scatters",
     "%u = " ROW_SCATTER("%x", "%i", "%row", SET) "%v = " ROW_SCATTER("%y", "%i", "%row", ADD)
     "return %u, %v, %row", "xy"},
    {"arguments that trade places", "return %y, %x, %row", "yx"},
    {"an update under another shape",
     "%flat = " RESHAPE("%x", "!S", "tensor<4096x$0>") "%r = " RESHAPE("%row", "!R", "tensor<64x$0>")
     "%new = stablehlo.dynamic_update_slice %flat, %r, %i\n"
     "  : (tensor<4096x$0>, tensor<64x$0>, !I) -> tensor<4096x$0>\n"
     "%u = " RESHAPE("%new", "tensor<4096x$0>", "!S") "return %u, %y, %row", "xy"},
    {"old rows that are read after several updates",
     "%a = " UPDATE("%x", "%row", "%i") "%first = " ROW("%x", "%i")
     "%b = " UPDATE("%a", "%first", "%c1") "%second = " ROW("%x", "%c1")
     "%u = " UPDATE("%b", "%second", "%c0") "%new = " ROW("%u", "%i") "%old = " ROW("%x", "%j")
     "%sum = stablehlo.add %new, %old : !R\n"
     "return %u, %y, %sum", "xy"},
    {"a loop",
     "%r:2 = stablehlo.while(%k = %c0, %s = %x) : !I, !S " COUNT_TO("%j")
     "%old = " ROW("%s", "%k") "%t = " ROW_SCATTER("%s", "%next", "%old", ADD)
     "stablehlo.return %next, %t : !I, !S }\n"
     "return %r#1, %y, %row", "xy"},
    {"branches",
     "%old = " ROW("%x", "%i")
     "%r:2 = \"stablehlo.case\"(%i) ({ stablehlo.return %x, %y : !S, !S },\n"
     "{ %a = " UPDATE("%x", "%row", "%i") "stablehlo.return %a, %y : !S, !S },\n"
     "{ %b = " UPDATE("%y", "%row", "%j") "stablehlo.return %x, %b : !S, !S }) : (!I) -> (!S, !S)\n"
     "%new = " ROW("%r#0", "%i") "%sum = stablehlo.add %new, %old : !R\n"
     "return %r#0, %r#1, %sum", "xy"},
    {"an update of one state that needs the other's old contents",
     "%from_y = " ROW("%y", "%i") "%u = " UPDATE("%x", "%from_y", "%i")
     "%from_x = " ROW("%x", "%i") "%v = " UPDATE("%y", "%from_x", "%i") "return %u, %v, %row", "xy"},
    {"an update that is returned with its operand",
     "%u = " UPDATE("%x", "%row", "%i") "return %u, %x, %row", "yx"},
    // The rest are for real numbers.
    {"a step with momentum",
     "%v = stablehlo.add %y, %x : !S\n%u = stablehlo.subtract %x, %v : !S\nreturn %u, %v, %row", "??"},
    {"updates of most rows",
     "%b = stablehlo.broadcast_in_dim %row, dims = [0, 1] : (!R) -> " BLOCK "\n"
     "%u = stablehlo.dynamic_update_slice %x, %b, %i, %c0 : (!S, " BLOCK ", !I, !I) -> !S\n"
     "%v = stablehlo.dynamic_update_slice %y, %b, %c1, %c0 : (!S, " BLOCK ", !I, !I) -> !S\n"
     "return %u, %v, %row", "??"},
    {"a scan over stacked caches", SCAN("64"), "xy"},
    {"a scan that leaves out a row", SCAN("63"), "-y"},
    {"results that need all of both states to the end",
     "%a = stablehlo.reverse %x, dims = [0] : !S\n%b = stablehlo.transpose %y, dims = [1, 0] : (!S) -> !S\n"
     "%u = stablehlo.add %a, %b : !S\n%v = stablehlo.multiply %a, %b : !S\nreturn %u, %v, %row", "--"},
};
// clang-format on

enum { COMPLEX_FORMS = 9, ARGUMENTS = 4, RESULTS = 3, SIDE = 64 };

static hilo_module *program_of(arena *a, const form *f, const char *dtype) {
  return PARSE_WITH(
      a,
      arena_printf(a,
                   "!S = tensor<64x64x$0>\n!R = tensor<1x64x$0>\n"
                   "!E = tensor<$0>\n!I = tensor<i32>\n"
                   "func.func @main(%%x: !S, %%y: !S, %%row: !R, %%i: !I) -> (!S, !S, !R) {\n"
                   "%%c0 = stablehlo.constant dense<0> : !I\n"
                   "%%c1 = stablehlo.constant dense<1> : !I\n"
                   "%%j = stablehlo.add %%i, %%c1 : !I\n%s : !S, !S, !R\n}",
                   f->body),
      dtype);
}

// NULL where a map would be a copy.
static const void *address_of(const fixture *f, hilo_buffer *buffer) {
  const void *data = NULL;
  REQUIRE_OK(hilo_buffer_map(buffer, &data));
  hilo_buffer_unmap(buffer);
  return f->abilities & HOST_MEMORY ? data : NULL;
}

typedef struct trial {
  fixture *fixture;
  const form *form;
  const char *dtype;
} trial;

static void run_form(arena *a, const trial *t, const hilo_module *module, hilo_executable *e,
                     hilo_tensor **inputs, const bool *donate) {
  fixture *f = t->fixture;
  hilo_buffer *arguments[ARGUMENTS], *results[RESULTS];
  for (int i = 0; i < ARGUMENTS; i++) {
    REQUIRE_OK(hilo_buffer_upload(f->device, inputs[i]->shape, inputs[i]->data,
                                  hilo_tensor_size(inputs[i]), &arguments[i]));
  }
  const void *x = address_of(f, arguments[0]), *y = address_of(f, arguments[1]);
  REQUIRE_OK(hilo_executable_launch(
      e, &(hilo_launch_options){sizeof(hilo_launch_options), .donate = donate}, arguments,
      ARGUMENTS, results, RESULTS, NULL));
  hilo_tensor *outputs[RESULTS];
  for (int i = 0; i < RESULTS; i++) {
    outputs[i] = arena_tensor(a, hilo_buffer_shape(results[i]));
    REQUIRE_OK(hilo_buffer_download(results[i], outputs[i]->data, hilo_buffer_size(results[i])));
  }
  require_close_results(module, inputs, evaluate_main(a, module, inputs), outputs, EXACTLY);
  for (int i = 0; x && donate[0] && donate[1] && i < 2; i++) {
    const void *at = address_of(f, results[i]);
    int source = at == x ? 'x' : at == y ? 'y' : '-';
    char wanted = t->form->sources[i];
    if (wanted == '?' ? source == '-' : source != wanted)
      fail(HILO_FAILED, "result %d has the memory of %c, not of %c", i, source, wanted);
  }
  for (int i = 0; i < ARGUMENTS; i++) {
    hilo_tensor *kept = arena_tensor(a, inputs[i]->shape);
    if (!donate[i]) {
      REQUIRE_OK(hilo_buffer_download(arguments[i], kept->data, hilo_tensor_size(kept)));
      assert_memory_equal(kept->data, inputs[i]->data, hilo_tensor_size(kept));
    }
    hilo_buffer_release(arguments[i]);
  }
  RELEASE_ALL(hilo_buffer, results[0], results[1], results[2]);
}

static void check_form(arena *a, void *state) {
  const trial *t = state;
  const hilo_module *module = program_of(a, t->form, t->dtype);
  hilo_executable *e = NULL;
  fail_if(hilo_executable_compile(t->fixture->device, module, NULL, &e));
  arena_defer(a, release_executable, e);
  hilo_tensor **inputs = sample_arguments(a, module);
  size_t state_size = hilo_tensor_size(inputs[0]), reused = 0;
  REQUIRE_OK(hilo_executable_alias_size(e, (bool[ARGUMENTS]){true, true}, &reused));
  size_t paired = (size_t)(t->form->sources[0] != '-') + (t->form->sources[1] != '-');
  if (reused != paired * state_size || hilo_executable_workspace_size(e) >= state_size)
    fail(HILO_FAILED, "%zu bytes are reused, and the workspace has %zu", reused,
         hilo_executable_workspace_size(e));
  static const int32_t kIndices[] = {0, 1, 2, 37, SIDE, -3};
  for (int k = 0; k < COUNT_OF(kIndices); k++) {
    *(int32_t *)inputs[3]->data = kIndices[k];
    run_form(a, t, module, e, inputs, (bool[ARGUMENTS]){true, true});
    run_form(a, t, module, e, inputs, (bool[ARGUMENTS]){k % 3 == 1, k % 3 == 2, k % 2});
  }
}

DEVICE_TEST(each_form_of_update_keeps_its_memory, 0) {
  if (!has_aliases(f)) skip();
  for (int i = 0; i < COUNT_OF(kForms) + COMPLEX_FORMS; i++) {
    trial t = {f, &kForms[i % COUNT_OF(kForms)], i < COUNT_OF(kForms) ? "f32" : "complex<f32>"};
    REQUIRE_OK(status_prefix(attempt(check_form, &t), "%s, of %s", t.form->name, t.dtype));
  }
}

// ---- Memory that something else can see.

enum { LENGTH = 1024, BYTES = LENGTH * sizeof(float) };

static const hilo_launch_options kDonating = {sizeof kDonating,
                                              .donate = (const bool[]){true, false}};

static hilo_buffer *donate_to(hilo_executable *e, hilo_buffer *x) {
  hilo_buffer *y = NULL;
  REQUIRE_OK(hilo_executable_launch(e, &kDonating, &x, 1, &y, 1, NULL));
  return y;
}

static bool is_ramp(const float *values) {
  for (int i = 0; i < LENGTH; i++) {
    if (values[i] != (float)i) return false;
  }
  return true;
}

DEVICE_TEST(a_borrowed_array_is_never_written, 0) {
  float values[LENGTH];
  for (int i = 0; i < LENGTH; i++) values[i] = (float)i;
  hilo_executable *increment = compile_text(f->device, increment_program(LENGTH));
  hilo_buffer *x = NULL;
  REQUIRE_OK(hilo_buffer_borrow(f->device, NULL, (hilo_shape){HILO_F32, 1, &(int64_t){LENGTH}},
                                values, BYTES, NULL, NULL, &x));
  hilo_buffer *y = donate_to(increment, x), *z = donate_to(increment, y);
  assert_true(holds_ramp(z, 2, 1));
  assert_true(is_ramp(values));
  RELEASE_ALL(hilo_buffer, x, y, z);
  hilo_executable_release(increment);
}

DEVICE_TEST(a_mapped_buffer_is_never_written, 0) {
  hilo_executable *increment = compile_text(f->device, increment_program(LENGTH));
  hilo_buffer *x = upload_ramp(f->device, LENGTH, 0, 1);
  const void *view = NULL;
  REQUIRE_OK(hilo_buffer_map(x, &view));
  hilo_buffer *y = donate_to(increment, x);
  assert_true(holds_ramp(y, 1, 1));
  assert_true(is_ramp(view));
  hilo_buffer_unmap(x);
  RELEASE_ALL(hilo_buffer, x, y);
  hilo_executable_release(increment);
}

DEVICE_TEST(a_buffer_that_is_passed_twice_is_never_written, 0) {
  hilo_executable *e = compile_text(f->device,
                                    "!V = tensor<1024xf32>\n"
                                    "func.func @main(%x: !V, %y: !V) -> !V {\n"
                                    "  %back = stablehlo.reverse %y, dims = [0] : !V\n"
                                    "  %sum = stablehlo.add %x, %back : !V\n"
                                    "  return %sum : !V\n"
                                    "}");
  for (int both = 0; both < 2; both++) {
    hilo_buffer *x = upload_ramp(f->device, LENGTH, 0, 1), *y = NULL;
    hilo_launch_options options = {sizeof options, .donate = (bool[]){true, both}};
    REQUIRE_OK(hilo_executable_launch(e, &options, (hilo_buffer *[]){x, x}, 2, &y, 1, NULL));
    assert_true(holds_ramp(y, LENGTH - 1, 0));
    RELEASE_ALL(hilo_buffer, x, y);
  }
  hilo_executable_release(e);
}

DEVICE_TEST(a_reader_on_another_stream_gets_the_old_contents, CUSTOM_CALLS | OVERLAPPING_RUNS) {
  hilo_executable *gated = compile_text(f->device, kGated),
                  *increment = compile_text(f->device, increment_program(LENGTH));
  hilo_stream *slow = new_stream(f->device);
  hilo_buffer *x = upload_ramp(f->device, LENGTH, 0, 1), *small = upload_ramp(f->device, 4, 0, 0);
  hilo_buffer *blocker = launch_on(slow, gated, small), *early = launch_on(slow, increment, x);
  hilo_buffer *late = donate_to(increment, x);
  assert_true(holds_ramp(late, 1, 1));
  open_gate(f);
  assert_true(holds_ramp(early, 1, 1));
  RELEASE_ALL(hilo_buffer, x, small, blocker, early, late);
  RELEASE_ALL(hilo_executable, gated, increment);
  hilo_stream_release(slow);
}

// ---- Budgets, failures, and other ways to come by an executable.

// On `cuda`, each run may begin before the last has ended.
DEVICE_TEST(a_chain_over_two_streams_needs_room_for_one_buffer, 0) {
  if (!has_aliases(f)) skip();
  enum { STEPS = 40 };
  hilo_executable *increment = compile_text(f->device, increment_program(LENGTH));
  hilo_stream *streams[] = {new_stream(f->device), new_stream(f->device)};
  hilo_buffer *x = upload_ramp(f->device, LENGTH, 0, 1);
  hilo_device_set_budget(f->device, 2 * BYTES - 1);
  for (int i = 0; i < STEPS; i++) {
    hilo_launch_options options = {sizeof options, streams[i % 2], .donate = kDonating.donate};
    hilo_buffer *y = NULL;
    REQUIRE_OK(hilo_executable_launch(increment, &options, &x, 1, &y, 1, NULL));
    hilo_buffer_release(x);
    x = y;
  }
  assert_true(holds_ramp(x, STEPS, 1));
  assert_int_equal(memory_of(f->device).spills, 0);
  hilo_buffer_release(x);
  RELEASE_ALL(hilo_stream, streams[0], streams[1]);
  hilo_executable_release(increment);
}

DEVICE_TEST(a_spilled_buffer_is_restored_and_then_updated, 0) {
  if (!has_aliases(f)) skip();
  hilo_executable *increment = compile_text(f->device, increment_program(LENGTH));
  hilo_device_set_budget(f->device, 2 * BYTES - 1);
  hilo_buffer *x = upload_ramp(f->device, LENGTH, 0, 1),
              *other = upload_ramp(f->device, LENGTH, 5, 0);
  assert_int_equal(memory_of(f->device).spilled, BYTES);
  hilo_buffer *y = donate_to(increment, x);
  assert_true(holds_ramp(y, 1, 1));
  assert_true(holds_ramp(other, 5, 0));
  RELEASE_ALL(hilo_buffer, x, y, other);
  hilo_executable_release(increment);
}

// The second result has room only once the gated run has given up its own.
DEVICE_TEST(a_run_that_waits_for_memory_keeps_its_argument, CUSTOM_CALLS | HOST_MEMORY) {
  if (!has_aliases(f)) skip();
  hilo_executable *gated = compile_text(f->device, kGated),
                  *e = compile_text(f->device,
                                    "!V = tensor<1024xf32>\n"
                                    "func.func @main(%x: !V) -> (!V, !V) {\n"
                                    "  %y = stablehlo.negate %x : !V\n"
                                    "  return %x, %y : !V, !V\n"
                                    "}");
  hilo_stream *slow = new_stream(f->device);
  hilo_buffer *small = upload_ramp(f->device, 4, 0, 0), *x = upload_ramp(f->device, LENGTH, 0, 1);
  hilo_buffer *blocker = launch_on(slow, gated, small), *results[2];
  hilo_buffer_poll(blocker);
  await_count(&f->gate.arrived, 1);
  hilo_device_set_budget(f->device, 2 * BYTES);
  REQUIRE_OK(hilo_executable_launch(e, &kDonating, &x, 1, results, 2, NULL));
  REQUIRE_ERROR(hilo_buffer_await(results[0], 0.05), "in time");
  open_gate(f);
  assert_true(holds_ramp(results[0], 0, 1));
  assert_true(holds_ramp(results[1], 0, -1));
  RELEASE_ALL(hilo_buffer, small, x, blocker, results[0], results[1]);
  RELEASE_ALL(hilo_executable, gated, e);
  hilo_stream_release(slow);
}

DEVICE_TEST(a_failed_run_frees_what_was_donated, CUSTOM_CALLS) {
  hilo_executable *e = compile_text(
      f->device,
      "!V = tensor<1024xf32>\n"
      "func.func @main(%x: !V) -> !V {\n"
      "  %y = stablehlo.negate %x : !V\n"
      "  %z = stablehlo.custom_call @refuse(%y) {backend_config = \"not today\"} : (!V) -> !V\n"
      "  return %z : !V\n"
      "}");
  hilo_buffer *x = upload_ramp(f->device, LENGTH, 0, 1), *y = donate_to(e, x);
  REQUIRE_ERROR(hilo_buffer_await(y, HILO_FOREVER), "not today");
  REQUIRE_ERROR(hilo_buffer_await(x, HILO_FOREVER), "donated");
  assert_int_equal(memory_of(f->device).used, 0);
  RELEASE_ALL(hilo_buffer, x, y);
  hilo_executable_release(e);
}

static void require_doubling_in_place(const fixture *f, hilo_executable *e) {
  hilo_buffer *x = upload_ramp(f->device, LENGTH, 0, 1);
  const void *before = address_of(f, x);
  hilo_buffer *y = donate_to(e, x);
  assert_true(holds_ramp(y, 0, 2));
  assert_ptr_equal(address_of(f, y), before);
  RELEASE_ALL(hilo_buffer, x, y);
  hilo_executable_release(e);
}

#define DOUBLING(type) \
  "!V = " type "\nfunc.func @main(%x: !V) -> !V { %y = stablehlo.add %x, %x : !V return %y : !V }"

DEVICE_TEST(dynamic_and_loaded_executables_update_in_place, SERIALIZATION) {
  if (!has_aliases(f)) skip();
  require_doubling_in_place(f, compile_text(f->device, DOUBLING("tensor<?xf32>")));
  hilo_executable *e = compile_text(f->device, DOUBLING("tensor<1024xf32>"));
  void *data = NULL;
  size_t size = 0, reused = 0;
  REQUIRE_OK(hilo_executable_serialize(e, &data, &size));
  hilo_executable_release(e);
  REQUIRE_OK(hilo_executable_deserialize(f->device, data, size, &e));
  free(data);
  REQUIRE_OK(hilo_executable_alias_size(e, kDonating.donate, &reused));
  assert_int_equal(reused, BYTES);
  require_doubling_in_place(f, e);
}

DEVICE_TEST(replicas_donate_together_or_not_at_all, 0) {
  if (!f->sibling) skip();
  hilo_executable *e = compile_text(f->device, increment_program(LENGTH));
  hilo_device *devices[] = {f->device, f->sibling};
  hilo_buffer *x[] = {upload_ramp(f->device, LENGTH, 0, 1), upload_ramp(f->sibling, LENGTH, 7, 1)},
              *y[2];
  hilo_launch_options on_stream = {sizeof on_stream, .stream = hilo_device_stream(f->device)};
  REQUIRE_ERROR(hilo_executable_launch_replicas_with(e, &on_stream, devices, 2, x, 1, y, 1, NULL),
                "own streams");
  hilo_event *done[2];
  REQUIRE_ERROR(hilo_executable_launch_replicas_with(e, &kDonating, devices, 2,
                                                     (hilo_buffer *[]){x[0], NULL}, 1, y, 1, done),
                "replica 1");
  assert_true(!done[0] && !done[1]);
  const void *before[] = {address_of(f, x[0]), address_of(f, x[1])};
  REQUIRE_OK(hilo_executable_launch_replicas_with(e, &kDonating, devices, 2, x, 1, y, 1, done));
  for (int r = 0; r < 2; r++) {
    REQUIRE_OK(hilo_event_await(done[r], HILO_FOREVER));
    hilo_event_release(done[r]);
    assert_true(holds_ramp(y[r], r ? 8 : 1, 1));
    if (has_aliases(f)) assert_ptr_equal(address_of(f, y[r]), before[r]);
    REQUIRE_ERROR(hilo_buffer_await(x[r], HILO_FOREVER), "donated");
  }
  RELEASE_ALL(hilo_buffer, x[0], x[1], y[0], y[1]);
  hilo_executable_release(e);
}

int main(void) {
  const struct CMUnitTest device_tests[] = {
      ON_DEVICE(each_form_of_update_keeps_its_memory),
      ON_DEVICE(a_borrowed_array_is_never_written),
      ON_DEVICE(a_mapped_buffer_is_never_written),
      ON_DEVICE(a_buffer_that_is_passed_twice_is_never_written),
      ON_DEVICE(a_reader_on_another_stream_gets_the_old_contents),
      ON_DEVICE(a_chain_over_two_streams_needs_room_for_one_buffer),
      ON_DEVICE(a_spilled_buffer_is_restored_and_then_updated),
      ON_DEVICE(a_run_that_waits_for_memory_keeps_its_argument),
      ON_DEVICE(a_failed_run_frees_what_was_donated),
      ON_DEVICE(dynamic_and_loaded_executables_update_in_place),
      ON_DEVICE(replicas_donate_together_or_not_at_all),
  };
  return run_on_devices(device_tests, COUNT_OF(device_tests));
}
