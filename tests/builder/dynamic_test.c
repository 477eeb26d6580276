// A program that is built with dynamic sizes computes what the same one built with them known does.
#include "base/handles.h"
#include "hilo/hilo.h"
#include "support/agreement.h"
#include "support/programs.h"
#include "support/test.h"

typedef hilo_value formula(hilo_builder *b, hilo_value x);

static hilo_module *held(arena *a, hilo_module *module) {
  arena_defer(a, release_module, module);
  return module;
}

static hilo_status *build(formula *f, hilo_dims shape, hilo_module **out_module) {
  hilo_builder *b = hilo_builder_create();
  hilo_value y = f(b, hilo_argument(b, "x", HILO_F64, shape));
  return hilo_builder_finish(b, &y, 1, out_module);
}

static hilo_module *built(arena *a, formula *f, hilo_dims shape) {
  hilo_module *module = NULL;
  REQUIRE_OK(build(f, shape, &module));
  return held(a, module);
}

// By way of its text, so that the dynamic program must also print and read back.
static void require_same(arena *a, const hilo_module *fixed, const hilo_module *dynamic) {
  hilo_tensor **arguments = sample_arguments(a, fixed);
  hilo_shape shapes[16];
  int count = module_entry(fixed, NULL)->body->argument_count;
  assert_in_range(count, 1, COUNT_OF(shapes));
  for (int i = 0; i < count; i++) shapes[i] = hilo_tensor_shape(arguments[i]);
  hilo_module *settled = NULL;
  dynamic = parse_program(a, print_program(a, dynamic));
  REQUIRE_OK(hilo_module_specialize(dynamic, NULL, shapes, NULL, (size_t)count, &settled));
  require_agreement(a, fixed, held(a, settled), arguments, (tolerance){64, 1});
}

static hilo_value statistics(hilo_builder *b, hilo_value x) {
  hilo_value centered = hilo_subtract(b, x, hilo_mean(b, x, HILO_DIMS(0)));
  hilo_value shares = hilo_add(b, hilo_softmax(b, centered, 1), hilo_full_like(b, x, 2));
  return hilo_divide(b, hilo_multiply(b, shares, hilo_mean(b, x, HILO_ALL_AXES)),
                     hilo_size(b, x, 1));
}

static hilo_value rearranged(hilo_builder *b, hilo_value x) {
  hilo_value padded = hilo_pad(b, x, hilo_scalar(b, 7), HILO_DIMS(1, 0), HILO_DIMS(0, 2));
  hilo_value flipped = hilo_flip(b, hilo_transpose(b, padded, HILO_DIMS(1, 0)), HILO_DIMS(0));
  hilo_value cut = hilo_slice(b, hilo_slice(b, flipped, 1, -1, 2, 0), -3, 100, 1, 1);
  hilo_value parts[] = {
      hilo_reshape(b, hilo_stack(b, (hilo_value[]){cut, cut}, 2, 1), HILO_DIMS(-1)),
      hilo_take(b, x, hilo_integer(b, -1), 0)};
  return hilo_concatenate(b, parts, 2, 0);
}

static hilo_value ordered(hilo_builder *b, hilo_value x) {
  hilo_value order = hilo_argsort(b, hilo_sum(b, x, HILO_DIMS(1)), 0);
  return hilo_take(b, hilo_sort(b, hilo_take(b, x, order, 0), 1), hilo_argmax(b, x, 1), 1);
}

static void writes(hilo_builder *b, void *state, const hilo_value *in, hilo_value *out) {
  (void)state;
  hilo_value x = *in, last = hilo_integer(b, -1);
  x = hilo_put(b, x, last, hilo_sin(b, hilo_take(b, x, hilo_integer(b, 0), 0)), 0);
  x = hilo_put(b, x, hilo_add(b, hilo_size(b, x, 0), hilo_integer(b, 1)), hilo_scalar(b, 9),
               0);  // dropped
  x = hilo_put_add(b, x, last, hilo_max(b, x, HILO_ALL_AXES), 1);
  x = hilo_put_add(b, x, hilo_argmax(b, x, 1), hilo_scalar(b, 2), 1);
  *out = hilo_sum(b, hilo_square(b, x), HILO_ALL_AXES);
}

static hilo_value written(hilo_builder *b, hilo_value x) {
  hilo_value y;
  hilo_value_and_grad(b, writes, NULL, &x, 1, &y, 1, &x);
  return hilo_add(b, x, y);
}

static hilo_value factored(hilo_builder *b, hilo_value x) {
  hilo_value gram = hilo_matmul(b, x, hilo_transpose(b, x, HILO_DIMS(1, 0)));
  hilo_value factor = hilo_cholesky(b, gram);
  return hilo_einsum(b, "ii,ij->j", (hilo_value[]){factor, x}, 2);
}

static void halve(hilo_builder *b, void *state, const hilo_value *in, hilo_value *out) {
  (void)state;
  *out = hilo_multiply(b, hilo_sin(b, *in), hilo_scalar(b, 0.5));
}

static void loop_and_sum(hilo_builder *b, void *state, const hilo_value *in, hilo_value *out) {
  hilo_value y;
  hilo_for(b, hilo_integer(b, 0), hilo_size(b, *in, 0), halve, state, in, 1, &y);
  hilo_if(b, hilo_less(b, hilo_max(b, y, HILO_ALL_AXES), hilo_scalar(b, 1)), halve, halve, state,
          &y, 1, &y, 1);
  *out = hilo_logsumexp(b, y, HILO_ALL_AXES);
}

static hilo_value looped(hilo_builder *b, hilo_value x) {
  hilo_call(b, "inner", loop_and_sum, NULL, &x, 1, &x, 1);
  return x;
}

static void slope_norm(hilo_builder *b, void *state, const hilo_value *in, hilo_value *out) {
  hilo_grad(b, loop_and_sum, state, in, 1, out);
  *out = hilo_sum(b, hilo_square(b, *out), HILO_ALL_AXES);
}

static hilo_value second_derivative(hilo_builder *b, hilo_value x) {
  hilo_grad(b, slope_norm, NULL, &x, 1, &x);
  return x;
}

static hilo_value network(hilo_builder *b, hilo_value x) {
  hilo_weights *w = hilo_weights_create(b);
  x = hilo_conv(b, w, "conv", hilo_expand_dims(b, x, HILO_DIMS(-1)), 4,
                hilo_square_window(3, 1, 1));
  x = hilo_layer_norm(b, w, "norm", hilo_max_pool(b, x, hilo_square_window(2, 1, 0)));
  x = hilo_global_pool(b, hilo_multi_head_attention(b, w, "attention", x, x, 2, NULL));
  return hilo_cross_entropy(b, x, hilo_argmin(b, x, 1));
}

ARENA_TEST(ops_agree_with_their_static_forms) {
  formula *formulas[] = {statistics, rearranged, ordered,           factored,
                         looped,     network,    second_derivative, written};
  for (int i = 0; i < COUNT_OF(formulas); i++) {
    hilo_module *any = built(scratch, formulas[i], HILO_DIMS(HILO_DYNAMIC, HILO_DYNAMIC));
    hilo_module *rows = built(scratch, formulas[i], HILO_DIMS(HILO_DYNAMIC, 7));
    require_same(scratch, built(scratch, formulas[i], HILO_DIMS(1, 2)), any);
    require_same(scratch, built(scratch, formulas[i], HILO_DIMS(4, 7)), any);
    require_same(scratch, built(scratch, formulas[i], HILO_DIMS(3, 7)), rows);
  }
}

ARENA_TEST(derivatives_and_batches_wait_for_sizes) {
  hilo_module *modules[] = {built(scratch, looped, HILO_DIMS(3, 2)),
                            built(scratch, looped, HILO_DIMS(HILO_DYNAMIC, 2))};
  for (hilo_derivative kind = HILO_VALUE_AND_GRAD; kind <= HILO_VJP; kind++) {
    hilo_module *derived[2], *batched[2], *any_batch = NULL;
    for (int i = 0; i < 2; i++) {
      REQUIRE_OK(hilo_module_differentiate(modules[i], NULL, kind, (size_t[]){0}, 1, &derived[i]));
      const int axes[] = {-2, kind == HILO_VJP ? HILO_NOT_MAPPED : 0};
      REQUIRE_OK(hilo_module_vmap(held(scratch, derived[i]), NULL, 4, axes, kind < HILO_JVP ? 1 : 2,
                                  NULL, 0, &batched[i]));
      held(scratch, batched[i]);
      if (i) continue;
      REQUIRE_OK(hilo_module_vmap(derived[0], NULL, HILO_DYNAMIC, axes, kind < HILO_JVP ? 1 : 2,
                                  NULL, 0, &any_batch));
    }
    require_same(scratch, derived[0], derived[1]);
    require_same(scratch, batched[0], batched[1]);
    require_same(scratch, batched[0], held(scratch, any_batch));
  }
}

static const hilo_module *callee;

static hilo_value calling(hilo_builder *b, hilo_value x) {
  hilo_call_module(b, callee, NULL, &x, 1, &x, 1);
  return x;
}

ARENA_TEST(a_dynamic_module_is_called_at_any_size) {
  callee = built(scratch, statistics, HILO_DIMS(HILO_DYNAMIC, HILO_DYNAMIC));
  hilo_module *fixed = built(scratch, statistics, HILO_DIMS(3, 2));
  require_agreement(scratch, fixed, built(scratch, calling, HILO_DIMS(3, 2)),
                    sample_arguments(scratch, fixed), (tolerance){64, 1});
  require_same(scratch, fixed, built(scratch, calling, HILO_DIMS(HILO_DYNAMIC, 2)));
}

static hilo_value running_sum(hilo_builder *b, hilo_value x) { return hilo_cumsum(b, x, 0); }

static hilo_value counted(hilo_builder *b, hilo_value x) {
  return hilo_integer(b, hilo_value_dim(b, x, 0));
}

TEST(what_needs_a_size_now_says_so) {
  hilo_module *module = NULL;
  hilo_dims shape = HILO_DIMS(HILO_DYNAMIC);
  REQUIRE_ERROR(build(running_sum, shape, &module), "a size that is dynamic in tensor<?xf64>");
  REQUIRE_ERROR(build(counted, shape, &module), "hilo_value_dim: it needs a size that is dynamic");
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(ops_agree_with_their_static_forms),
      cmocka_unit_test(derivatives_and_batches_wait_for_sizes),
      cmocka_unit_test(a_dynamic_module_is_called_at_any_size),
      cmocka_unit_test(what_needs_a_size_now_says_so),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
