#include "support/agreement.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "evaluate/evaluate.h"
#include "ir/append/emit.h"
#include "support/test.h"

hilo_tensor **sample_arguments(arena *a, const hilo_module *module) {
  const ir_block *body = module_entry(module, NULL)->body;
  hilo_tensor **arguments = NEW_ARRAY(a, hilo_tensor *, body->argument_count);
  unsigned short seed[3] = {1, 2, 3};
  for (int k = 0; k < body->argument_count; k++) {
    hilo_tensor *t = arguments[k] = arena_tensor(a, type_shape(body->arguments[k]->type));
    hilo_dtype dtype = t->shape.dtype;
    double low = dtype_is(dtype, KIND_INEXACT) ? -2 : 0;
    for (int64_t i = 0; i < t->count; i++) {
      scalar z = {.re = low + 4 * erand48(seed)};
      z.im = low + 4 * erand48(seed);
      if (dtype == HILO_BOOL) z.re = z.re < 2;
      scalar_store(dtype, t->data, i, scalar_convert(HILO_C128, dtype, z));
    }
  }
  return arguments;
}

hilo_tensor **evaluate_main(arena *a, const hilo_module *module, hilo_tensor *const *arguments) {
  const ir_function *entry = module_entry(module, NULL);
  hilo_tensor **results = NEW_ARRAY(a, hilo_tensor *, entry->body->result_count);
  REQUIRE_OK(evaluate_function(module, entry, arguments, &(evaluate_host){0}, results));
  for (int k = 0; k < entry->body->result_count; k++) arena_adopt_tensor(a, results[k]);
  return results;
}

static bool floats_agree(hilo_dtype dtype, double want, double got, tolerance allowed) {
  if (isnan(want) || isnan(got)) return isnan(want) && isnan(got);
  if (want == got) return allowed.floor > 0 || signbit(want) == signbit(got);
  if (isinf(want)) return false;
  const dtype_info *format = dtype_of(dtype);
  double smallest_normal = ldexp(1, 2 - (1 << (format->exponent_bits - 1)));
  int exponent = ilogb(fmax(fmax(fabs(want), allowed.floor), smallest_normal));
  return fabs(want - got) <= allowed.ulps * ldexp(1, exponent - format->mantissa_bits);
}

static bool elements_agree(hilo_dtype dtype, scalar want, scalar got, tolerance allowed) {
  if (!dtype_is(dtype, KIND_INEXACT)) return want.u == got.u;
  hilo_dtype part = dtype_of(dtype)->part;
  return floats_agree(part, want.re, got.re, allowed) &&
         floats_agree(part, want.im, got.im, allowed);
}

static void print_element(const char *label, const hilo_tensor *t, int64_t i) {
  scalar z = scalar_convert(t->shape.dtype, HILO_C128, scalar_load(t->shape.dtype, t->data, i));
  print_error(" %s (%.17g, %.17g)", label, z.re, z.im);
}

void require_close_results(const hilo_module *module, hilo_tensor *const *arguments,
                           hilo_tensor *const *want, hilo_tensor *const *got, tolerance allowed) {
  const ir_block *body = module_entry(module, NULL)->body;
  int differences = 0;
  for (int k = 0; k < body->result_count; k++) {
    hilo_dtype dtype = want[k]->shape.dtype;
    for (int64_t i = 0; i < want[k]->count; i++) {
      if (elements_agree(dtype, scalar_load(dtype, want[k]->data, i),
                         scalar_load(dtype, got[k]->data, i), allowed)) {
        continue;
      }
      if (++differences > 8) continue;
      print_error("result %d, element %ld:", k, (long)i);
      print_element("wanted", want[k], i);
      print_element("got", got[k], i);
      if (body->argument_count && i < arguments[0]->count)
        print_element("first argument", arguments[0], i);
      print_error("\n");
    }
  }
  if (differences) {
    fail_msg("%d elements differ, in a program that ends with %s on %s", differences,
             body->last->name, hilo_dtype_name(want[0]->shape.dtype));
  }
}

void require_agreement(arena *a, const hilo_module *original, const hilo_module *rewritten,
                       hilo_tensor *const *arguments, tolerance allowed) {
  const ir_block *body = module_entry(original, NULL)->body;
  for (int k = 0; k < body->result_count; k++) {
    assert_true(
        type_equal(body->results[k]->type, module_entry(rewritten, NULL)->body->results[k]->type));
  }
  hilo_tensor **want = evaluate_main(a, original, arguments);
  require_close_results(original, arguments, want, evaluate_main(a, rewritten, arguments), allowed);
}

hilo_module *elementwise_program(arena *a, const char *name, int operand_count, hilo_dtype dtype,
                                 int64_t count) {
  hilo_module *module = module_new(a, NULL);
  const ir_type *type = type_tensor(&module->arena, dtype, DIMS(count));
  ir_builder b =
      ir_begin_function(module, "main", true, (const ir_type *[]){type, type, type}, operand_count);
  ir_value *result = emit_op(&b, opcode_named(name, strlen(name)), b.block->arguments,
                             operand_count, (ir_attrs){0}, NULL);
  ir_end_block(&b, &result, 1);
  return module;
}
