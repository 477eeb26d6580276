// A bundle's arrays as the buffers of a program's arguments.
#include "base/attempt.h"
#include "base/handles.h"
#include "base/options.h"
#include "formats/binding/binding.h"
#include "formats/binding/constants.h"
#include "formats/values/convert.h"
#include "ir/tensor.h"
#include "layers/bundle.h"

typedef struct binding_job {
  const hilo_bundle *bundle;
  const hilo_signature *signature;
  hilo_device *device;
  hilo_bind_options options;
  hilo_buffer **buffers;
} binding_job;

static const array_holder kCaller = {.name = "the caller", .is_archive = true};

static void skip(binder *b, const char *name) {
  bool is_branch = false;
  for (int i = 0; i < b->argument_count; i++) {
    if (!is_in_branch(b->signature, i, name)) continue;
    b->choices[i].holder = &kCaller;
    is_branch = true;
  }
  if (!is_branch) b->choices[find_argument(b->signature, "skip", name)].holder = &kCaller;
}

static void require_all_bound(const binder *b, const array_holder *bundle) {
  int first = 0, missing = 0;
  for (int i = b->argument_count; i--;) {
    if (!lacks_value(b, i)) continue;
    first = i;
    missing++;
  }
  if (!missing) return;
  text out = {.arena = b->arena};
  text_printf(&out, "no array binds to %s, a %s", describe_argument(b->arena, b->signature, first),
              hilo_signature_argument(b->signature, (size_t)first)->type);
  if (missing > 1) text_printf(&out, ", nor to %d more", missing - 1);
  list_keys(&out, b, bundle);
  fail(HILO_NOT_FOUND, "%s\nList the arguments that you supply yourself in `skip`.", out.data);
}

static hilo_tensor *copy_of(arena *owner, const hilo_tensor *tensor) {
  hilo_tensor *copy = NULL;
  fail_if(tensor_copy(tensor, &copy));
  return arena_adopt_tensor(owner, copy);
}

// A buffer's contents must never change. So it shares a tensor's memory only if the user cannot
// write to that tensor: one mapped from a file, or a copy made here.
static hilo_tensor *read_argument(arena *scratch, const binding_job *r, int index,
                                  const char *key) {
  hilo_tensor *tensor = bundle_find(r->bundle, key);
  const char *origin = arena_printf(scratch, "'%s' in the bundle", key);
  check_dimensions(scratch, r->signature, index, origin, tensor->shape);
  const hilo_parameter *argument = hilo_signature_argument(r->signature, (size_t)index);
  const char *name = describe_argument(scratch, r->signature, index);
  if (!argument->shape.dtype)
    fail(HILO_UNSUPPORTED, "%s is a %s, which no array can be", name, argument->type);
  if (tensor->shape.dtype != argument->shape.dtype) {
    if (tensor->mapping) tensor = copy_of(scratch, tensor);  // which aligns it
    tensor = convert_argument(scratch, arena_printf(scratch, "%s, from %s", name, origin), tensor,
                              argument->shape.dtype);
  } else if (!tensor->mapping || r->options.copy) {
    tensor = copy_of(scratch, tensor);
  }
  fail_if(hilo_signature_check_fixed(r->signature, (size_t)index, tensor));
  return tensor;
}

static void bind_all(arena *a, void *state) {
  const binding_job *r = state;
  LIST(const char *) keys = {0};
  for (const char *key; (key = hilo_bundle_name(r->bundle, (size_t)keys.count));)
    PUSH(a, keys, key);
  array_holder bundle = {.name = "the bundle",
                         .keys = keys.at,
                         .count = keys.count,
                         .is_archive = true,
                         .by_name = true};
  binder b = binder_new(a, r->signature, "a rule", false);
  binder_add(&b, &bundle);
  for (const char *const *at = r->options.rules; at && *at; at++) bind_by_rule(&b, *at);
  for (const char *const *at = r->options.skip; at && *at; at++) skip(&b, *at);
  bind_by_name(&b);
  require_all_bound(&b, &bundle);
  check_defaults(&b);
  for (int k = 0; k < keys.count; k++) {
    const hilo_named_constant *constant = constant_of_key(&b, &bundle, k);
    if (constant) check_constant(constant, "the bundle", bundle_find(r->bundle, keys.at[k]));
  }
  arena *scratch = arena_child(a);
  for (int i = 0; i < b.argument_count; i++) {
    const array_choice *choice = &b.choices[i];
    if (choice->holder == &kCaller) continue;
    hilo_tensor *tensor =
        choice->holder
            ? read_argument(scratch, r, i, bundle.keys[choice->index])
            : copy_of(scratch, hilo_signature_argument(r->signature, (size_t)i)->default_value);
    r->buffers[i] = hilo_buffer_retain(arena_borrow(scratch, r->device, tensor));
    // Uploading one array at a time keeps one copy on the host, and reports a full device here.
    fail_if(hilo_buffer_await(r->buffers[i], HILO_FOREVER));
    arena_clear(scratch);
  }
}

hilo_status *hilo_bundle_bind(const hilo_bundle *bundle, const hilo_signature *signature,
                              hilo_device *device, const hilo_bind_options *options,
                              hilo_buffer **out_arguments, size_t argument_count) {
  if (argument_count) REQUIRE_ARGUMENT(out_arguments);
  for (size_t i = 0; i < argument_count; i++) out_arguments[i] = NULL;
  REQUIRE_ARGUMENT(bundle);
  REQUIRE_ARGUMENT(signature);
  REQUIRE_ARGUMENT(device);
  if (argument_count != hilo_signature_argument_count(signature)) {
    return status_new(HILO_INVALID, "@%s takes %zu arguments, but there is room for %zu",
                      hilo_signature_name(signature), hilo_signature_argument_count(signature),
                      argument_count);
  }
  binding_job r = {
      .bundle = bundle, .signature = signature, .device = device, .buffers = out_arguments};
  RETURN_IF_ERROR(read_options(options, &r.options, sizeof r.options));
  hilo_status *status = attempt(bind_all, &r);
  for (size_t i = 0; status && i < argument_count; i++) {
    hilo_buffer_release(out_arguments[i]);
    out_arguments[i] = NULL;
  }
  return status;
}
