// Making a module fit for a plugin: one function, @main, for one device.
//
// XLA aborts or hangs on much that is well formed, such as recursion, marks of sharding or layout
// that do not fit, and talk with devices that are not there. All of that is dropped or refused
// here. The last pass, `export`, also asks for full precision:
//
//   before   func @f(%x)    { dot_general %x, %x {mhlo.sharding = "{replicated}"} }
//   after    func @main(%x) { dot_general %x, %x, precision = [HIGHEST, HIGHEST] }
#include <string.h>

#include "devices/pjrt/pjrt.h"
#include "ir/custom_call.h"
#include "ir/signature.h"
#include "rewrite/rewrite.h"
#include "transform/collectives/collectives.h"
#include "transform/legalize/legalize.h"
#include "transform/linalg/fortran.h"

static const char *const kCommunicatingOps[] = {"infeed", "outfeed", "recv", "send"};

typedef struct exporter {
  const hilo_device *device;
  arena *owner;  // of the sites
  call_sites *sites;
} exporter;

static bool communicates(const ir_op *op) {
  const char *dot = strchr(op->name, '.');
  for (int i = 0; dot && opcode_is(op->code, NOT_RUN) && i < COUNT_OF(kCommunicatingOps); i++) {
    if (!strcmp(dot + 1, kCommunicatingOps[i])) return true;
  }
  return opcode_is(op->code, COLLECTIVE);
}

static void check_op_travels(const ir_op *op) {
  if (communicates(op)) {
    fail_at(op->location, HILO_UNSUPPORTED,
            "the op %s is not supported: each run on a plugin's device stands alone", op->name);
  }
  if (op->code == OP_BITCAST_CONVERT &&
      (op->operands[0]->type->dtype == HILO_BOOL) != (op->results[0]->type->dtype == HILO_BOOL)) {
    fail_at(op->location, HILO_UNSUPPORTED,
            "a plugin cannot bitcast to or from i1, which XLA takes for a byte");
  }
}

// Keeps only the op's own attributes. Other tools' have a dialect's prefix, as mhlo.sharding does.
static ir_attrs own_attrs(arena *a, ir_attrs attrs) {
  ir_attr *kept = NEW_ARRAY(a, ir_attr, attrs.count);
  int count = 0;
  for (int i = 0; i < attrs.count; i++) {
    if (!strchr(attrs.at[i].name, '.')) kept[count++] = attrs.at[i];
  }
  return (ir_attrs){kept, count};
}

// Whatever accuracy the op asks for, it gets Hilo's. By default a GPU would multiply f32 in TF32,
// and a TPU in bf16.
static ir_attrs with_full_accuracy(arena *a, ir_opcode code, ir_attrs attrs) {
  static const ir_attr kHighest[] = {
      {.kind = ATTR_ENUM, .string = "HIGHEST", .type_name = "precision"},
      {.kind = ATTR_ENUM, .string = "HIGHEST", .type_name = "precision"}};
  if (code != OP_DOT && code != OP_DOT_GENERAL && code != OP_CONVOLUTION) {
    return attrs_without(a, attrs, "result_accuracy");
  }
  return attrs_with(
      a, attrs_without(a, attrs, "algorithm"),
      (ir_attr){"precision_config", ATTR_LIST, COUNT_OF(kHighest), .items = kHighest});
}

static ir_attr row_major_layouts(arena *a, const char *name, ir_value *const *values, int count) {
  return call_layouts(a, name, ir_types_of(a, values, count), count, NO_MATRICES);
}

// Notes the call's site, and returns the attributes of a call of the handler in its place.
static ir_attrs redirect_call(arena *a, const exporter *e, const ir_op *call) {
  enum { TYPED_FFI = 4 };
  call_site site = call_site_of(e->owner, e->device, call);
  require_custom_calls(e->device, &site, call->location);
  ir_attr number = attr_int("site", e->sites->count);
  PUSH(e->owner, *e->sites, site);
  ir_attr attrs[] = {
      attr_string("call_target_name", HANDLER_NAME),
      {"api_version", ATTR_INT, .integer = TYPED_FFI, .type_name = "i32"},
      {"backend_config", ATTR_DICTIONARY, 1, .items = COPY_ARRAY(a, ir_attr, &number, 1)},
      attr_bool("has_side_effect", op_has_effects(call)),
      row_major_layouts(a, "operand_layouts", call->operands, call->operand_count),
      row_major_layouts(a, "result_layouts", call->results, call->result_count),
  };
  return (ir_attrs){COPY_ARRAY(a, ir_attr, attrs, COUNT_OF(attrs)), COUNT_OF(attrs)};
}

static bool export_op(ir_builder *b, const ir_op *op, ir_value **out_results) {
  exporter *e = b->state;
  check_op_travels(op);
  if (op->code == OP_SHARDING_CONSTRAINT) return replace_with(op, op->operands, out_results);
  ir_draft draft = ir_draft_of(b->arena, op);
  if (op_calls_out(op)) {
    draft.code = OP_CUSTOM_CALL;
    draft.attrs = redirect_call(b->arena, e, op);
  } else {
    draft.attrs = with_full_accuracy(b->arena, op->code, own_attrs(b->arena, op->attrs));
  }
  ir_builder plain = without_rewrite(b);
  replace_by(&plain, &draft, out_results);
  return true;
}

// An argument that the program offers for reuse stays on offer, but the plugin picks the result.
static const ir_attrs *donors(arena *a, const ir_function *entry) {
  static const ir_attr kDonor = {"jax.buffer_donor", ATTR_BOOL, .integer = true};
  ir_attrs *each = NEW_ARRAY(a, ir_attrs, entry->body->argument_count);
  for (int i = 0; i < entry->body->argument_count; i++) {
    if (argument_is_donor(entry, i)) each[i] = (ir_attrs){&kDonor, 1};
  }
  return each;
}

static replacement *choose_workaround(const ir_op *op) {
  replacement *chosen = choose_for_reductions(op);
  if (!chosen) chosen = choose_for_indexing(op);
  if (!chosen) chosen = choose_for_products(op);
  return chosen ? chosen : choose_for_integers(op);
}

static const hilo_device *device_of(const pipeline *p) { return ((exporter *)p->state)->device; }

// With more than one process, `export` refuses the collectives.
static void lower_lone_collectives(pipeline *p) {
  if (p->replica_count == 1) p->module = lower_collectives(p->arena, p->module);
}

static void avoid_unreachable_lapack(pipeline *p) {
  if (!makes_custom_calls(device_of(p))) p->module = avoid_lapack(p->arena, p->module);
}

static void expand_newer(pipeline *p) {
  p->module = expand_newer_ops(p->arena, p->module, family_of(device_of(p))->plugin);
}

// Rewrites the ops for which XLA's answer is not Hilo's. For example, XLA misreads narrow indices:
//
//   before   dynamic_slice %table, %i                   (%i is a ui8)
//   after    dynamic_slice %table, (convert %i : i64)
static hilo_module *apply_workarounds(arena *owner, const hilo_module *module) {
  return replace_ops(owner, module, choose_workaround);
}

static void export_entry(pipeline *p) {
  const ir_function *entry = pipeline_entry(p);
  ir_function plain = {.name = "main",
                       .is_public = true,
                       .body = entry->body,
                       .argument_attrs = donors(p->arena, entry),
                       .location = entry->location};
  hilo_module *exported = module_new(p->arena, NULL);
  exported->metadata = p->module->metadata;
  rewrite_function(exported, &plain, export_op, p->state);
  p->module = exported;
  p->entry = plain.name;
}

static const pass kPjrtPasses[] = {
    {.rows = kSignaturePasses},
    {"inline", .run = inline_entry},  // one function
    {"resolve", .rewrite = resolve},  // shorthand and known custom calls as ordinary ops
    {"collectives", .run = lower_lone_collectives},
    {"factorizations", .run = avoid_unreachable_lapack},  // if the plugin cannot call LAPACK
    {"lapack", .rewrite = bind_lapack},                   // calls of the Fortran routines
    {"newer", .run = expand_newer},                       // ops that the plugin is too old to read
    {"workarounds", .rewrite = apply_workarounds},        // ops to which XLA gives another answer
    {"export", .run = export_entry},                      // one @main, without foreign attributes
    {0},
};

const char *export_program(arena *owner, call_sites *sites, const hilo_device *device, pipeline *p,
                           const char *last) {
  exporter e = {device, owner, .sites = sites};
  p->state = COPY_ARRAY(p->arena, exporter, &e, 1);
  return print_pipeline(p, kPjrtPasses, last);
}
