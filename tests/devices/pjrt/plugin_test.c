// Finding and loading plugins, and their failures, with copies of the mock in a folder of our own.
#include <dlfcn.h>
#include <ftw.h>
#include <gnu/lib-names.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "devices/cuda/driver.h"
#include "mock.h"
#include "support/devices.h"

#define PACKAGES "env[1]/lib/python3.99/site-packages/"
#define CUDA_PLUGIN(version) PACKAGES "jax_plugins/xla_cuda" #version "/xla_cuda_plugin.so"

static char folder[32];
static hilo_client *client;

static const char kIdentity[] =
    "func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> { return %x : tensor<4xf32> }";

// Lasts until the next call.
static const char *absolute(const char *path) {
  static char whole[PATH_MAX];
  snprintf(whole, sizeof whole, "%s/%s", folder, path);
  return whole;
}

static void renew_client(const char *cache) {
  hilo_client_release(client);
  REQUIRE_OK(hilo_client_create(&(hilo_client_options){sizeof(hilo_client_options), .cache = cache},
                                &client));
}

// A test starts in an empty folder, with no Python in sight.
static int enter_folder(void **state) {
  (void)state;
  snprintf(folder, sizeof folder, "/tmp/hilo-pjrt-XXXXXX");
  if (!mkdtemp(folder) || chdir(folder) || clearenv()) return 1;
  renew_client("off");
  return 0;
}

static int remove_entry(const char *path, const struct stat *facts, int kind, struct FTW *walk) {
  (void)facts, (void)kind, (void)walk;
  return remove(path);
}

static int leave_folder(void **state) {
  (void)state;
  hilo_client_release(client);
  client = NULL;
  return chdir("/") || nftw(folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

static FILE *create_file(const char *path) {
  char parent[PATH_MAX];
  for (const char *slash = path; (slash = strchr(slash + 1, '/'));) {
    snprintf(parent, sizeof parent, "%.*s", (int)(slash - path), path);
    mkdir(parent, 0700);
  }
  FILE *file = fopen(path, "we");
  if (!file) fail_msg("cannot create %s", path);
  fchmod(fileno(file), 0700);
  return file;
}

static void install(const char *path) {
  FILE *from = fopen(MOCK_PLUGIN, "re"), *to = create_file(path);
  if (!from) fail_msg("cannot open the mock");
  assert_true(sendfile(fileno(to), fileno(from), NULL, INT_MAX) > 0);
  fclose(from);
  fclose(to);
}

static bool is_loaded(const char *path) { return dlopen(absolute(path), RTLD_NOW | RTLD_NOLOAD); }

static mock *state_of(const char *path) {
  void *library = dlopen(absolute(path), RTLD_NOW);
  assert_non_null(library);
  return dlsym(library, "mock_state");
}

static mock *install_mock(void) {
  install("mock.so");
  setenv("HILO_PJRT_MOCK", absolute("mock.so"), 1);
  return state_of("mock.so");
}

static hilo_status *try_opening(const char *name) {
  hilo_device *device = NULL;
  hilo_status *status = hilo_device_open(client, name, &device);
  hilo_device_release(device);
  return status;
}

// Lent by the client.
static hilo_device *device_named(const char *name) {
  hilo_device *device = NULL;
  REQUIRE_OK(hilo_device_open(client, name, &device));
  hilo_device_release(device);
  return device;
}

TEST(a_plugin_opens_by_path_or_variable_and_is_initialized_once) {
  mock *m = install_mock();
  hilo_device *second = device_named("pjrt:mock.so:1");
  assert_string_equal(hilo_device_name(second), "pjrt:mock.so:1");
  assert_string_equal(hilo_device_kind(second), "abacus, PJRT 0.81");
  assert_int_equal(memory_of(second).capacity, 1 << 20);
  assert_ptr_equal(device_named("pjrt:mock.so"), device_named("pjrt:mock.so:0"));
  REQUIRE_ERROR(try_opening("pjrt:mock.so:2"), "reference, pjrt:mock.so:0, pjrt:mock.so:1");
  assert_null(hilo_client_device_name(client, 4));
  renew_client("off");
  assert_int_equal(m->handles, 0);
  REQUIRE_OK(try_opening("pjrt:mock"));
  assert_int_equal(m->initializations, 1);
  assert_string_equal(m->option, "");
}

TEST(a_missing_plugin_says_where_hilo_looked_and_how_to_get_one) {
  REQUIRE_ERROR(try_opening("pjrt"), "pjrt:cpu, pjrt:cuda or pjrt:PATH");
  REQUIRE_ERROR(try_opening("pjrt:"), "pjrt:cpu, pjrt:cuda or pjrt:PATH");
  REQUIRE_ERROR(try_opening("pjrt:tpu"), "set HILO_PJRT_TPU");
  REQUIRE_ERROR(try_opening("pjrt:./absent.so"), "no PJRT plugin at ./absent.so");
  REQUIRE_ERROR(try_opening("pjrt:cpu"), "pip install -U xla-cpu-pjrt");
  fclose(create_file(PACKAGES "empty.so"));
  setenv("VIRTUAL_ENV", absolute("env[1]"), 1);
  REQUIRE_ERROR(try_opening("pjrt:cuda"), "pip install -U jax-cuda13-pjrt");
  REQUIRE_ERROR(try_opening("pjrt:cuda"), absolute("env[1]/lib/python3.99/site-packages"));
  REQUIRE_ERROR(try_opening("pjrt:" PACKAGES "empty.so"), "cannot load a PJRT plugin");
  setenv("HILO_PJRT_CPU", "absent.so", 1);
  REQUIRE_ERROR(try_opening("pjrt:cpu"), "at absent.so; set HILO_PJRT_CPU");

  Dl_info libm;
  assert_true(dladdr(dlsym(dlopen(LIBM_SO, RTLD_NOW), "cbrt"), &libm));
  setenv("HILO_PJRT_CPU", libm.dli_fname, 1);
  REQUIRE_ERROR(try_opening("pjrt:cpu"), "is not a PJRT plugin");
}

TEST(an_unfit_plugin_is_refused_before_it_is_called) {
  mock *m = install_mock();
  PJRT_Api fit = *m->api;
  m->api->pjrt_api_version.minor_version = 53;
  REQUIRE_ERROR(try_opening("pjrt:mock"), "mock.so has version 0.53 of PJRT, and Hilo needs 0.54");
  m->api->pjrt_api_version = (PJRT_Api_Version){.major_version = 1, .minor_version = 99};
  REQUIRE_ERROR(try_opening("pjrt:mock"), "a later 0.x; set HILO_PJRT_MOCK");
  *m->api = fit;
  m->api->struct_size = PJRT_SHORTEST_TABLE - sizeof(void *);
  REQUIRE_ERROR(try_opening("pjrt:mock"), "lacks functions");
  assert_int_equal(m->initializations, 0);
  *m->api = fit;
  m->api->PJRT_Client_Create = NULL;
  REQUIRE_ERROR(try_opening("pjrt:mock"), "lacks PJRT_Client_Create");
}

TEST(python_is_asked_for_its_packages) {
  FILE *python = create_file("bin/python3");
  fprintf(python, "#!/bin/sh\necho here\necho %s/there\n", folder);
  fclose(python);
  setenv("PATH", absolute("bin"), 1);
  install("here/xla_plugins/xla_cpu_pjrt/xla_cpu_pjrt.so");
  REQUIRE_ERROR(try_opening("pjrt:cpu"), "there is no plugin");
  install("there/xla_plugins/xla_cpu_pjrt/xla_cpu_pjrt.so");
  REQUIRE_OK(try_opening("pjrt:cpu"));
  REQUIRE_ERROR(try_opening("pjrt:cpu:1"), "there is no device");
}

TEST(cuda_comes_with_the_libraries_of_its_own_version) {
  const char *const for_12 = PACKAGES "nvidia/cublas/lib/libcublasLt.so.12";
  const char *const for_13 = PACKAGES "nvidia/cu13/lib/libcudart.so.13";
  const char *const unneeded = PACKAGES "nvidia/cu13/lib/libcurand.so.10";
  install(for_12);
  install(for_13);
  install(unneeded);
  install(CUDA_PLUGIN(12));
  install(CUDA_PLUGIN(13));
  fclose(create_file(PACKAGES "nvidia/cudnn/lib/libcudnn.so.9"));  // it will not load
  setenv("VIRTUAL_ENV", absolute("env[1]"), 1);
  REQUIRE_OK(try_opening("pjrt:cuda:1"));
  assert_true(is_loaded(for_13) && !is_loaded(for_12) && !is_loaded(unneeded));
  assert_string_equal(state_of(CUDA_PLUGIN(13))->option, "preallocate");

  assert_int_equal(remove(CUDA_PLUGIN(13)), 0);
  renew_client("off");
  REQUIRE_OK(try_opening("pjrt:cuda"));
  assert_true(is_loaded(for_12) && is_loaded(CUDA_PLUGIN(12)));
}

// The device `cuda` finds cuBLAS and cuSOLVER by the same search.
TEST(an_nvidia_library_is_found_for_the_drivers_version_and_not_in_the_current_folder) {
  const nvidia_library library = {"Mock", "mock", 8, 7};
  const cuda_driver for_13 = {.version = 13000}, for_12 = {.version = 12090};
  const char *const newer = PACKAGES "nvidia/cu13/lib/libmock.so.8";
  const char *const older = PACKAGES "nvidia/mock/lib/libmock.so.7";
  install("libmock.so.7");
  install("nvidia/mock/lib/libmock.so.7");
  setenv("VIRTUAL_ENV", absolute("env[1]"), 1);
  assert_null(open_nvidia_library(&for_13, &library));
  install(newer);
  assert_null(open_nvidia_library(&for_12, &library));
  install(older);
  assert_non_null(open_nvidia_library(&for_13, &library));
  assert_true(is_loaded(newer) && !is_loaded(older));
  assert_non_null(open_nvidia_library(&for_12, &library));
  assert_true(is_loaded(older));
}

static hilo_status *compile_save_load_and_run(void) {
  hilo_device *device = NULL;
  hilo_executable *compiled = NULL, *loaded = NULL;
  void *bytes = NULL;
  size_t size = 0;
  float x[4] = {1, 2, 3, 4}, y[4] = {0};
  hilo_status *status = hilo_device_open(client, "pjrt:mock", &device);
  if (!status) status = hilo_executable_compile_text(device, kIdentity, NULL, &compiled);
  if (!status) status = hilo_executable_serialize(compiled, &bytes, &size);
  if (!status) status = hilo_executable_deserialize(device, bytes, size, &loaded);
  if (!status)
    status = hilo_executable_call(loaded, &(hilo_input){x, 16}, 1, &(hilo_output){y, 16}, 1);
  if (!status) assert_memory_equal(x, y, sizeof x);
  free(bytes);
  RELEASE_ALL(hilo_executable, compiled, loaded);
  hilo_device_release(device);
  return status;
}

// A call that ends on a stream's thread may leave that thread to destroy the client.
static void await_no_handles(const volatile mock *m) {
  for (int waits = 0; m->handles && waits < 10000; waits++) usleep(1000);
  assert_int_equal(m->handles, 0);
}

TEST(failing_each_call_of_the_plugin_gives_a_status_and_no_leak) {
  mock *m = install_mock();
  for (int call = 1;; call++) {
    m->countdown = call;
    hilo_status *status = compile_save_load_and_run();
    renew_client("off");
    await_no_handles(m);
    if (m->countdown > 0) {
      REQUIRE_OK(status);
      assert_true(call > 20);
      return;
    }
    REQUIRE_ERROR(status, "the plugin says: injected");
  }
}

TEST(a_plugin_that_runs_out_of_memory_is_relieved_by_spilling) {
  mock *m = install_mock();
  m->most_buffers = 3;
  hilo_device *device = device_named("pjrt:mock");
  hilo_executable *identity = compile_text(device, kIdentity);
  hilo_buffer *x[12], *y[12], *none = NULL;
  for (int i = 0; i < 12; i++) x[i] = upload_ramp(device, 4, (float)i, 1);
  for (int i = 0; i < 12; i++) y[i] = launch_on(NULL, identity, x[i]);
  for (int i = 0; i < 12; i++) assert_true(holds_ramp(y[i], (float)i, 1));
  assert_true(memory_of(device).spills >= 21);

  // A run that has used its argument up is not tried again.
  m->consumes = true;
  hilo_launch_options options = {sizeof options, .donate = (bool[]){true}};
  REQUIRE_OK(hilo_executable_launch(identity, &options, &x[0], 1, &none, 1, NULL));
  REQUIRE_ERROR(hilo_buffer_await(none, HILO_FOREVER), "the mock is full");
  for (int i = 0; i < 12; i++) RELEASE_ALL(hilo_buffer, x[i], y[i]);
  hilo_buffer_release(none);
  hilo_executable_release(identity);
}

static hilo_status *never_called(void *state, const hilo_custom_call *call) {
  (void)state, (void)call;
  return hilo_status_create(HILO_FAILED, "called");
}

TEST(what_a_plugin_cannot_do_is_refused) {
  mock *m = install_mock();
  hilo_executable *e = NULL;
  REQUIRE_OK(hilo_custom_call_register(client, "gate", never_called, NULL));
  hilo_device *remote = device_named("pjrt:mock");
  m->platform = "cpu";
  hilo_device *local = device_named("pjrt:mock.so");
  REQUIRE_ERROR(hilo_executable_compile_text(remote, kGated, NULL, &e),
                "@gate: its arrays are not");
  REQUIRE_ERROR(hilo_executable_compile_text(local, kGated, NULL, &e), "has no FFI extension");
  REQUIRE_ERROR(hilo_executable_compile_text(local, kSumAndProduct, NULL, &e),
                "1 result(s), not 2");

  void *bytes = NULL;
  size_t size = 0;
  e = compile_text(remote, kIdentity);
  REQUIRE_OK(hilo_executable_serialize(e, &bytes, &size));
  hilo_executable_release(e);
  REQUIRE_ERROR(hilo_executable_deserialize(local, bytes, size, &e), "compile it again");
  free(bytes);
}

TEST(the_cache_spares_a_compilation_unless_the_flags_change) {
  mock *m = install_mock();
  const char *const flags[] = {"", "", "--xla_new"};
  for (int i = 0; i < COUNT_OF(flags); i++) {
    setenv("XLA_FLAGS", flags[i], 1);
    renew_client("cache");
    hilo_executable_release(compile_text(device_named("pjrt:mock"), kIdentity));
    assert_int_equal(m->compilations, i < 2 ? 1 : 2);
  }
}

static int count_in(const char *text, const char *word) {
  int count = 0;
  for (; (text = strstr(text, word)); text++) count++;
  return count;
}

TEST(every_product_asks_for_full_precision) {
  const mock *m = install_mock();
  hilo_executable_release(compile_text(
      device_named("pjrt:mock"),
      "!M = tensor<2x2xf32> func.func @main(%x: !M) -> !M {\n"
      "  %a = stablehlo.dot %x, %x, precision = [DEFAULT, HIGH] : (!M, !M) -> !M\n"
      "  %b = stablehlo.dot_general %a, %x, contracting_dims = [1] x [0], algorithm = <\n"
      "    lhs_precision_type = tf32, rhs_precision_type = tf32, accumulation_type = f32,\n"
      "    lhs_component_count = 1, rhs_component_count = 1, num_primitive_operations = 1,\n"
      "    allow_imprecise_accumulation = false> : (!M, !M) -> !M\n"
      "  %c = stablehlo.einsum %b, %x, config = \"ij,jk->ik\" : (!M, !M) -> !M\n"
      "  %d = stablehlo.convolution(%c, %x) dim_numbers = [b, f]x[i, o]->[b, f], window = {}\n"
      "    {batch_group_count = 1, feature_group_count = 1} : (!M, !M) -> !M\n"
      "  %e = stablehlo.exponential %d {result_accuracy = #stablehlo.result_accuracy<ulps = 99,\n"
      "    mode = #stablehlo.result_accuracy_mode<TOLERANCE>>} : !M\n"
      "  return %e : !M }"));
  assert_int_equal(count_in(m->program, "precision = [HIGHEST, HIGHEST]"), 3);
  assert_int_equal(count_in(m->program, "#stablehlo<precision HIGHEST>"), 2);
  assert_int_equal(count_in(m->program, "tf32") + count_in(m->program, "TOLERANCE"), 0);
}

// An argmax, a sum, a clipped update and a square, as JAX writes them.
TEST(ordinary_ops_reach_the_plugin_as_they_are) {
  const mock *m = install_mock();
  static const char kSource[] =
      "!V = tensor<4xi32> !S = tensor<i32> !I = tensor<1xi32> !U = tensor<2xi32>\n"
      "func.func @main(%x: !V, %u: !U, %i: !I) -> !V {\n"
      "  %0 = stablehlo.constant dense<0> : !S %2 = stablehlo.constant dense<2> : !S\n"
      "  %top:2 = stablehlo.reduce(%x init: %0), (%x init: %2) across dimensions = [0]\n"
      "      : (!V, !V, !S, !S) -> (!S, !S) reducer(%a: !S, %c: !S) (%b: !S, %d: !S) {\n"
      "    %more = stablehlo.compare GT, %a, %c : (!S, !S) -> tensor<i1>\n"
      "    %value = stablehlo.select %more, %a, %c : tensor<i1>, !S\n"
      "    %place = stablehlo.select %more, %b, %d : tensor<i1>, !S\n"
      "    stablehlo.return %value, %place : !S, !S }\n"
      "  %sum = stablehlo.reduce(%x init: %0) applies stablehlo.add across dimensions = [0]\n"
      "      : (!V, !S) -> !S\n"
      "  %at = stablehlo.clamp %0, %i, %2 : (!S, !I, !S) -> !I\n"
      "  %y = \"stablehlo.scatter\"(%x, %at, %u) ({ ^bb0(%a: !S, %b: !S): stablehlo.return %b : !S "
      "})\n"
      "      {scatter_dimension_numbers = #stablehlo.scatter<update_window_dims = [0],\n"
      "      scatter_dims_to_operand_dims = [0]>} : (!V, !I, !U) -> !V\n"
      "  %square = stablehlo.power %sum, %2 : !S\n"
      "  return %y : !V }";
  hilo_executable_release(compile_text(device_named("pjrt:mock"), kSource));
  assert_int_equal(count_in(m->program, "= stablehlo."), count_in(kSource, "= stablehlo."));
}

TEST(a_child_is_told_that_the_plugin_stayed_behind) {
  install_mock();
  hilo_device *device = device_named("pjrt:mock");
  pid_t child = fork();
  if (!child) {
    hilo_executable *e = NULL;
    hilo_status *status = hilo_executable_compile_text(device, kIdentity, NULL, &e);
    _exit(!strstr(hilo_status_message(status), "before a fork"));
  }
  int outcome = -1;
  waitpid(child, &outcome, 0);
  assert_int_equal(outcome, 0);
}

#define IN_FOLDER(name) cmocka_unit_test_setup_teardown(name, enter_folder, leave_folder)

int main(void) {
  const struct CMUnitTest tests[] = {
      IN_FOLDER(a_plugin_opens_by_path_or_variable_and_is_initialized_once),
      IN_FOLDER(a_missing_plugin_says_where_hilo_looked_and_how_to_get_one),
      IN_FOLDER(an_unfit_plugin_is_refused_before_it_is_called),
      IN_FOLDER(python_is_asked_for_its_packages),
      IN_FOLDER(cuda_comes_with_the_libraries_of_its_own_version),
      IN_FOLDER(an_nvidia_library_is_found_for_the_drivers_version_and_not_in_the_current_folder),
      IN_FOLDER(failing_each_call_of_the_plugin_gives_a_status_and_no_leak),
      IN_FOLDER(a_plugin_that_runs_out_of_memory_is_relieved_by_spilling),
      IN_FOLDER(what_a_plugin_cannot_do_is_refused),
      IN_FOLDER(the_cache_spares_a_compilation_unless_the_flags_change),
      IN_FOLDER(every_product_asks_for_full_precision),
      IN_FOLDER(ordinary_ops_reach_the_plugin_as_they_are),
      IN_FOLDER(a_child_is_told_that_the_plugin_stayed_behind),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
