// The file that jax.export's serialize() writes: a FlatBuffers table around a portable artifact,
// and perhaps around another such table for the VJP.
#include <string.h>

#include "formats/file.h"
#include "formats/programs/bytecode/bytecode.h"
#include "ir/append/emit.h"
#include "ir/composites.h"
#include "ir/rules/verify.h"
#include "ir/signature.h"

// The fields of JAX's table `Exported` that Hilo needs.
enum {
  FIELD_NAME = 1,
  FIELD_PLATFORMS = 9,
  FIELD_MODULE = 13,
  FIELD_CONVENTION = 14,
  FIELD_KEPT = 15,
  FIELD_VJP = 17
};
enum { NEWEST_CONVENTION = 10, HIGHEST_ORDER = 8 };

typedef struct export_file {
  arena *scratch;
  const char *name;
  span bytes;
} export_file;

// One exported function.
typedef struct exported {
  hilo_module *module;
  ir_function *main;
  span kept;    // which of the Python function's arguments @main takes, in 16 bits each
  int leading;  // arguments of @main before those: the index of a platform, and tokens
} exported;

static uint64_t load_at(span bytes, uint64_t at, int size) {
  return load_little_endian((const uint8_t *)bytes.start + at, size);
}

// The format has no mark of its own. It starts with the offset of its table, which follows closely
// and starts with the distance to its list of fields.
bool is_jax_export(span bytes) {
  enum { FARTHEST = 256 };
  uint64_t root = bytes.length < 4 ? 0 : load_at(bytes, 0, 4);
  if (root < 4 || root > FARTHEST || root % 4 || root + 4 > bytes.length) return false;
  uint64_t fields = root - (uint64_t)(int32_t)load_at(bytes, root, 4);
  if (fields >= root) return fields > root && fields < INT32_MAX && root < 16;  // shared with a VJP
  uint64_t size = load_at(bytes, fields, 2);
  return fields + size == root && size > 4 + 2 * FIELD_MODULE;
}

static _Noreturn void fail_damaged(const export_file *f, const char *what) {
  fail(HILO_INVALID, "%s: this export of JAX's is damaged or cut short: %s", f->name, what);
}

static void check_range(const export_file *f, uint64_t at, uint64_t size) {
  if (at > f->bytes.length || size > f->bytes.length - at) {
    fail_damaged(f, "a part of it lies beyond its end");
  }
}

static uint64_t load(const export_file *f, uint64_t at, int size) {
  check_range(f, at, (uint64_t)size);
  return load_at(f->bytes, at, size);
}

// Where a field of the table at `start` is, or 0 if it is absent.
static uint64_t find_field(const export_file *f, uint64_t start, int field) {
  uint64_t fields = start - (uint64_t)(int32_t)load(f, start, 4), place = 4 + 2 * (uint64_t)field;
  uint64_t offset = place < load(f, fields, 2) ? load(f, fields + place, 2) : 0;
  return offset ? start + offset : 0;
}

static uint64_t follow(const export_file *f, uint64_t at) { return at + load(f, at, 4); }

static span read_vector(const export_file *f, uint64_t start, int field, uint64_t item_size) {
  uint64_t at = find_field(f, start, field);
  if (!at) return (span){"", 0};
  at = follow(f, at);
  uint64_t size = load(f, at, 4) * item_size;
  check_range(f, at + 4, size);
  return (span){f->bytes.start + at + 4, size};
}

static int kept_index(const exported *e, int argument) {
  return (int)load_at(e->kept, 2 * (uint64_t)(argument - e->leading), 2);
}

static ir_value **emit_call(ir_builder *b, const ir_function *callee, ir_value *const *operands) {
  const ir_block *body = callee->body;
  return ir_append(
      b, &(ir_draft){.code = OP_CALL,
                     .operands = operands,
                     .operand_count = body->argument_count,
                     .attrs = ATTRS(attr_symbol("callee", callee->name)),
                     .result_types = ir_types_of(b->arena, body->results, body->result_count),
                     .result_count = body->result_count});
}

// Maps the arguments of a function and of its VJP onto those of the new @main. The VJP takes the
// Python function's arguments and then a cotangent for each result, and returns a cotangent for
// each argument. JAX drops unused arguments from each of the two, so @main takes the union of those
// kept.
typedef struct joining {
  exported primal, vjp;
  int python_count;
  int *places;                  // of each of Python's arguments in the new @main, or -1
  LIST(const ir_type *) types;  // of the new @main's arguments
} joining;

static void place_arguments(const export_file *f, joining *j) {
  const ir_block *primal = j->primal.main->body, *vjp = j->vjp.main->body;
  const ir_type **types = NEW_ARRAY(f->scratch, const ir_type *, j->python_count);
  bool fits = j->vjp.leading == j->primal.leading;
  for (int i = j->vjp.leading; i < vjp->argument_count; i++) {
    int index = kept_index(&j->vjp, i);
    fits &= index < j->python_count + primal->result_count;
    if (index < j->python_count) types[index] = vjp->arguments[i]->type;
  }
  for (int i = 0; i < primal->argument_count; i++) {
    if (i < j->primal.leading) {
      PUSH(f->scratch, j->types, primal->arguments[i]->type);
    } else if (kept_index(&j->primal, i) < j->python_count) {
      types[kept_index(&j->primal, i)] = primal->arguments[i]->type;
    } else {
      fits = false;
    }
  }
  if (!fits) fail_damaged(f, "its VJP does not fit its function");
  j->places = NEW_ARRAY(f->scratch, int, j->python_count);
  for (int i = 0; i < j->python_count; i++) {
    j->places[i] = types[i] ? j->types.count : -1;
    if (types[i]) PUSH(f->scratch, j->types, types[i]);
  }
}

// The place in the new @main of an argument that is not a cotangent.
static int place_of(const joining *j, const exported *e, int argument) {
  return argument < e->leading ? argument : j->places[kept_index(e, argument)];
}

static ir_builder begin_part(const joining *j, const char *suffix, const ir_type *const *types,
                             int count) {
  hilo_module *module = j->primal.module;
  const char *name = arena_printf(&module->arena, "%s.%s", j->primal.main->name, suffix);
  return ir_begin_function(module, name, false, types, count);
}

// rule(arguments..., results..., cotangents...). JAX gives an integer a cotangent of booleans, and
// Hilo one of its own type. Neither is ever read.
static const ir_function *build_rule(const joining *j) {
  arena *a = &j->primal.module->arena;
  const ir_block *primal = j->primal.main->body, *vjp = j->vjp.main->body;
  int count = j->types.count, results = primal->result_count;
  const ir_type **types = NEW_ARRAY(a, const ir_type *, count + 2 * results);
  for (int i = 0; i < count + 2 * results; i++) {
    types[i] = i < count ? j->types.at[i] : primal->results[(i - count) % results]->type;
  }
  ir_builder b = begin_part(j, "rule", types, count + 2 * results);
  ir_value **given = b.block->arguments, **operands = NEW_ARRAY(a, ir_value *, vjp->argument_count);
  for (int i = 0; i < vjp->argument_count; i++) {
    int result = i < j->vjp.leading ? -1 : kept_index(&j->vjp, i) - j->python_count;
    operands[i] = given[result < 0 ? place_of(j, &j->vjp, i) : count + results + result];
    if (result >= 0 && vjp->arguments[i]->type->dtype == HILO_BOOL) {
      operands[i] = emit_convert(&b, operands[i], HILO_BOOL);
    }
  }
  ir_value **cotangents = emit_call(&b, j->vjp.main, operands);
  ir_value **returned = COPY_ARRAY(a, ir_value *, given, count);
  for (int i = 0; i < j->python_count; i++) {
    if (j->places[i] >= 0 && dtype_is(given[j->places[i]]->type->dtype, KIND_INEXACT)) {
      returned[j->places[i]] = cotangents[i];
    }
  }
  ir_end_block(&b, returned, count);
  return b.function;
}

// It calls `primal`, and ends with an unused call to the rule: see ir/composites.h.
static const ir_function *build_decomposition(const joining *j, const ir_function *primal) {
  const ir_function *rule = build_rule(j);
  ir_builder b = begin_part(j, "with_rule", j->types.at, j->types.count);
  int count = j->types.count, result_count = primal->body->result_count;
  ir_value **operands = NEW_ARRAY(b.arena, ir_value *, primal->body->argument_count);
  for (int i = 0; i < primal->body->argument_count; i++) {
    operands[i] = b.block->arguments[place_of(j, &j->primal, i)];
  }
  ir_value **results = emit_call(&b, primal, operands);
  operands = NEW_ARRAY(b.arena, ir_value *, count + 2 * result_count);
  for (int i = 0; i < count + 2 * result_count; i++) {
    operands[i] = i < count ? b.block->arguments[i] : results[(i - count) % result_count];
  }
  emit_call(&b, rule, operands);
  ir_end_block(&b, results, result_count);
  return b.function;
}

// Moves the body of @main to a private function, and returns that.
static const ir_function *move_body(const exported *e) {
  ir_function *primal = COPY_ARRAY(&e->module->arena, ir_function, e->main, 1);
  primal->name = arena_printf(&e->module->arena, "%s.primal", e->main->name);
  primal->is_public = false;
  module_add_function(e->module, primal);
  return primal;
}

// Gives @main a new body, which is one composite with the operands and results of `decomposition`.
static void call_as_composite(const exported *e, const ir_function *decomposition, ir_attrs more) {
  arena *a = &e->module->arena;
  ir_function *main = e->main;
  const ir_block *body = decomposition->body;
  ir_builder b = {.module = e->module, .arena = a, .function = main, .location = main->location};
  main->value_count = 0;
  main->body = ir_begin_block(&b, ir_types_of(a, body->arguments, body->argument_count),
                              body->argument_count);
  for (int i = 0; i < body->argument_count; i++) {
    b.block->arguments[i]->location = body->arguments[i]->location;
  }
  ir_attrs attrs = attrs_with(a, more, attr_symbol("decomposition", decomposition->name));
  ir_draft composite = {.code = OP_COMPOSITE,
                        .operands = b.block->arguments,
                        .operand_count = body->argument_count,
                        .attrs = attrs_with(a, attrs, attr_string("name", CUSTOM_VJP)),
                        .result_types = ir_types_of(a, body->results, body->result_count),
                        .result_count = body->result_count};
  ir_end_block(&b, ir_append(&b, &composite), body->result_count);
}

static void wrap_main(const joining *j) {
  const ir_function *primal = move_body(&j->primal);
  const ir_function *decomposition = build_decomposition(j, primal);
  ir_value **arguments = decomposition->body->arguments;
  ir_attrs *attrs = NEW_ARRAY(&j->primal.module->arena, ir_attrs, j->types.count);
  for (int i = 0; i < j->types.count; i++) arguments[i]->location = NULL;
  for (int i = 0; i < primal->body->argument_count; i++) {
    arguments[place_of(j, &j->primal, i)]->location = primal->body->arguments[i]->location;
    if (primal->argument_attrs) attrs[place_of(j, &j->primal, i)] = primal->argument_attrs[i];
  }
  j->primal.main->argument_attrs = attrs;
  call_as_composite(&j->primal, decomposition, (ir_attrs){0});
}

// Makes differentiating @main an error, with this message.
static void refuse_derivative(const exported *e, const char *reason) {
  ir_attr refusal = attr_string(REFUSAL, reason);
  ir_attr notes = {"composite_attributes", ATTR_DICTIONARY, 1,
                   .items = COPY_ARRAY(&e->module->arena, ir_attr, &refusal, 1)};
  call_as_composite(e, move_body(e), ATTRS(notes));
}

static bool declares(const hilo_module *module, const char *declaration) {
  for (int i = 0; i < module->declarations.count; i++) {
    if (!strcmp(module->declarations.at[i], declaration)) return true;
  }
  return false;
}

static void join(const export_file *f, exported primal, exported vjp) {
  joining j = {.primal = primal, .vjp = vjp, .python_count = vjp.main->body->result_count};
  place_arguments(f, &j);
  hilo_module *module = primal.module;
  module->base = hilo_module_retain(vjp.module);
  for (int i = 0; i < vjp.module->functions.count; i++) {
    vjp.module->functions.at[i]->is_public = false;
    module_add_function(module, vjp.module->functions.at[i]);
  }
  for (int i = 0; i < vjp.module->declarations.count; i++) {
    const char *declaration = vjp.module->declarations.at[i];
    if (!declares(module, declaration)) PUSH(&module->arena, module->declarations, declaration);
  }
  wrap_main(&j);
  check_calls(f->scratch, module);
}

static bool takes_tokens(const exported *e) {
  return e->leading && e->main->body->arguments[e->leading - 1]->type->kind == TYPE_TOKEN;
}

// The functions of the VJP of order 2 are called vjp.vjp.NAME.
static exported read_exported(const export_file *f, uint64_t start, int order, const char *prefix) {
  uint64_t at = find_field(f, start, FIELD_CONVENTION);
  int convention = at ? (int)load(f, at, 2) : 0;
  if (convention > NEWEST_CONVENTION) {
    fail(HILO_UNSUPPORTED,
         "%s: this has version %d of JAX's calling convention; Hilo reads up to %d", f->name,
         convention, NEWEST_CONVENTION);
  }
  read_vector(f, start, FIELD_NAME, 1);  // it ends the file, so any cut shows here
  span artifact = read_vector(f, start, FIELD_MODULE, 1);
  if (!is_bytecode(artifact)) fail_damaged(f, "it holds no program");
  exported e = {.module = read_bytecode(f->scratch, f->name, artifact, prefix),
                .kept = read_vector(f, start, FIELD_KEPT, 2)};
  e.main = module_find_function(e.module, arena_printf(f->scratch, "%smain", prefix));
  if (!e.main || e.kept.length / 2 > (size_t)e.main->body->argument_count) {
    fail_damaged(f, "it has no @main with the arguments that it lists");
  }
  e.leading = e.main->body->argument_count - (int)(e.kept.length / 2);
  at = find_field(f, start, FIELD_VJP);
  if (at && takes_tokens(&e)) {
    refuse_derivative(&e, "Hilo cannot use the serialized VJP of a function with ordered effects");
  } else if (at && order == HIGHEST_ORDER) {
    refuse_derivative(&e, "Hilo does not read serialized VJPs of so high an order");
  } else if (at) {
    const char *longer = arena_printf(f->scratch, "vjp.%s", prefix);
    join(f, e, read_exported(f, follow(f, at), order + 1, longer));
  }
  return e;
}

// The place of a platform among those of an export, or -1.
static int64_t find_platform(const export_file *f, uint64_t start, const char *name) {
  span list = read_vector(f, start, FIELD_PLATFORMS, 4);
  for (uint64_t i = 0; i < list.length / 4; i++) {
    uint64_t at = follow(f, (uint64_t)(list.start - f->bytes.start) + 4 * i), size = load(f, at, 4);
    check_range(f, at + 4, size);
    if (size == strlen(name) && !memcmp(f->bytes.start + at + 4, name, size)) return (int64_t)i;
  }
  return -1;
}

static void note_platform(const export_file *f, uint64_t start, hilo_module *module) {
  int64_t index = find_platform(f, start, "hilo");
  if (index < 0) index = find_platform(f, start, "cpu");
  if (index < 0) return;
  module->attrs = attrs_with(&module->arena, module->attrs, attr_int(PLATFORM_INDEX, index));
}

hilo_module *read_jax_export(arena *scratch, const char *name, span bytes) {
  export_file f = {scratch, name, bytes};
  exported e = read_exported(&f, follow(&f, 0), 0, "");
  if (takes_platform_index(e.main)) note_platform(&f, follow(&f, 0), e.module);
  return e.module;
}
