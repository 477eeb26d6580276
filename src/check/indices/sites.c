// Marking the ops whose indices must be in range. That is all of those that take indices, unless
// the user gave a mode such as "clip", or JAX's own code counts on the clamp or the drop.
//
// Marking inlines the calls itself, since a call's name and attributes tell what its ops mean.
#include "check/indices/sites.h"

#include <string.h>

#include "ir/append/emit.h"
#include "rewrite/functions.h"
#include "rewrite/induction.h"
#include "rewrite/replace.h"
#include "rewrite/rewrite.h"
#include "transform/legalize/legalize.h"
#include "transform/passes.h"

static const char kChecked[] = "hilo.checked";
static const char kDropsNegative[] = "hilo.drops_negative";

bool is_checked(const ir_op *op) { return attrs_find(op->attrs, kChecked); }

bool drops_negative_indices(const ir_op *op) { return attrs_find(op->attrs, kDropsNegative); }

const char *site_name(const ir_op *op) { return attrs_string(op->attrs, kChecked, op->name); }

bool is_range_guard(const ir_op *select) { return attrs_find(select->attrs, RANGE_GUARD); }

const ir_value *before_views(const ir_value *x) {
  while (defined_by(x, OP_RESHAPE) || defined_by(x, OP_BROADCAST_IN_DIM) ||
         defined_by(x, OP_CONVERT)) {
    x = x->op->operands[0];
  }
  return x;
}

const ir_value *before_wrapping(const ir_value *x) {
  x = before_views(x);
  const ir_op *sum = defined_by(x, OP_SELECT) ? defined_by(x->op->operands[1], OP_ADD) : NULL;
  if (!sum) return x;
  const ir_value *is_negative = x->op->operands[0], *index = x->op->operands[2];
  const ir_op *test = defined_by(is_negative, OP_COMPARE);
  // JAX compares a NumPy array while it traces.
  bool wraps = test ? comparison_of(test) == COMPARE_LT && test->operands[0] == index
                    : defined_by(is_negative, OP_CONSTANT) && sum->operands[0] == index;
  return wraps ? before_views(index) : x;
}

bool was_wrapped(const ir_value *indices) {
  const ir_value *x = before_views(indices);
  if (defined_by(x, OP_CONCATENATE) || defined_by(x, OP_TRANSPOSE)) {
    for (int i = 0; i < x->op->operand_count; i++) {
      if (was_wrapped(x->op->operands[i])) return true;
    }
  }
  return before_wrapping(x) != x;
}

// JAX lowers a gather that fills as select(all(i >= 0 and i <= last), gather(x, i), fill). Returns
// that gather, or NULL for any other op.
static const ir_op *filled_gather(const ir_op *op) {
  const ir_op *gather = op->code == OP_SELECT ? defined_by(op->operands[1], OP_GATHER) : NULL;
  if (!gather) return NULL;
  const ir_value *inside = before_views(op->operands[0]);
  if (defined_by(inside, OP_REDUCE)) inside = inside->op->operands[0];
  const ir_op *both = defined_by(inside, OP_AND);
  const ir_op *test = both ? defined_by(both->operands[1], OP_COMPARE) : NULL;
  bool matches = test && comparison_of(test) == COMPARE_LE &&
                 before_views(test->operands[0]) == before_views(gather->operands[1]);
  return matches ? gather : NULL;
}

// Whether `fill` is JAX's default fill value: NaN, true, or the integer farthest from zero.
static bool is_default_fill(const ir_value *fill) {
  scalar x;
  if (!value_is_splat(fill, &x)) return false;
  const dtype_info *type = dtype_of(fill->type->dtype);
  if (type->kind & KIND_INEXACT) return x.re != x.re;
  if (type->kind == KIND_BOOL) return x.u;
  if (type->kind == KIND_SIGNED) return x.u == UINT64_MAX << (type->bits - 1);
  return x.u == UINT64_MAX >> (64 - type->bits);
}

// JAX appends a number to tell the copies of a function apart.
static bool is_named(const ir_function *function, const char *name) {
  return strncmp(function->name, name, strlen(name)) == 0;
}

// jnp.take() and jnp.take_along_axis() fill by default. One that does not was given another mode.
static bool takes_without_filling(const ir_function *function) {
  if (!is_named(function, "_take") && !is_named(function, "take_along_axis")) return false;
  FOR_EACH_OP (op, function->body) {
    if (filled_gather(op)) return false;
  }
  return !function->is_public;
}

static bool is_zero(const ir_value *x) {
  scalar element;
  return value_is_splat(before_views(x), &element) && !element.u;
}

const ir_value *before_counting(const ir_value *x) {
  x = before_wrapping(x);
  const ir_op *raise = defined_by(x, OP_MAXIMUM);
  return raise && is_zero(raise->operands[0]) ? before_views(raise->operands[1]) : x;
}

// nonzero() and repeat(), and with them tril_indices() and unique(), count the values of a running
// sum, and mean to drop those past their length.
static bool counts_as_jax_does(const ir_op *op) {
  if (op->code != OP_SCATTER || combiner_of(op->regions[0]) != OP_ADD ||
      !is_zero(op->operands[0])) {
    return false;
  }
  const ir_op *source = before_counting(op->operands[1])->op;
  return source && is_cumulative(source) && dtype_is(op->operands[0]->type->dtype, KIND_INTEGER) &&
         value_is_splat(before_views(op->operands[2]), &(scalar){0});
}

// segment_sum() and the like do not count a negative index from the end, so that it can mark
// padding. A single index that was not wrapped proves nothing: JAX wraps x.at[-5] while it traces.
static bool may_be_padded(const ir_op *scatter) {
  const ir_value *indices = scatter->operands[scatter->result_count];
  return !was_wrapped(indices) &&
         before_views(indices)->type->count > indexing_of(scatter).index_map.count;
}

// The indexing mode and the source location that an op gets from the calls that enclose it.
typedef struct call_context {
  enum { NO_MODE, MAY_LEAVE_RANGE, PROMISED_IN_RANGE } mode;
  const ir_location *location;  // the innermost with a frame of the user's, or NULL
} call_context;

typedef struct marker {
  const hilo_module *module;
  call_context context;
  bool has_sites;
} marker;

static const char *note_of(const ir_op *op, const char *name) {
  return attrs_string(attrs_dictionary(op->attrs, "mhlo.frontend_attributes"), name, NULL);
}

// The Python package notes on an op, or on a call around it, the mode that the user wrote.
static call_context context_of(call_context outer, const ir_op *op) {
  const char *mode = note_of(op, "hilo_index_mode");
  if (mode)
    outer.mode = strcmp(mode, "promise_in_bounds") != 0 ? MAY_LEAVE_RANGE : PROMISED_IN_RANGE;
  if (user_frame(op->location)) outer.location = op->location;
  return outer;
}

// A builder whose ops bypass mark_op(). `location` may be NULL.
static ir_builder plain_builder(const ir_builder *b, const ir_location *location) {
  ir_builder plain = without_rewrite(b);
  if (location) plain.location = location;
  return plain;
}

static bool append_with(ir_builder *b, const ir_op *op, ir_attr mark, const ir_location *location,
                        ir_value **out_results) {
  ir_builder plain = plain_builder(b, location);
  ir_attrs attrs = attrs_with(b->arena, op->attrs, mark);
  replace_as(&plain, op, op->code, op->operands, op->operand_count, attrs, out_results);
  return true;
}

// `index` clamped to [0, size), by a gather that is checked and that messages call `name`.
static ir_value *checked_choice(ir_builder *plain, ir_value *index, int64_t size,
                                const char *name) {
  marker *m = plain->state;
  m->has_sites = true;
  ir_value *chosen = emit_take(plain, emit_iota(plain, index->type->dtype, DIMS(size), 0), index);
  chosen->op->attrs = attrs_with(plain->arena, chosen->op->attrs, attr_string(kChecked, name));
  return chosen;
}

// lax.switch() clamps its index though nobody asked it to. Returns that clamp, checked; or NULL if
// `clamp` does not end at a constant.
static ir_value *checked_switch(ir_builder *b, const ir_op *clamp, const ir_location *location) {
  wide_int least, most;
  if (!value_is_integer(before_views(clamp->operands[0]), &least) || least ||
      !value_is_integer(before_views(clamp->operands[2]), &most) || most < 0 || most >= INT32_MAX) {
    return NULL;
  }
  ir_builder plain = plain_builder(b, location);
  return checked_choice(&plain, clamp->operands[1], (int64_t)most + 1, "lax.switch");
}

// jax.nn.one_hot() gives zeros for a class that is out of range, and models count on that for
// padding and for a reference level. So it is checked only where data run from 1 to exactly the
// number of classes, which leaves class 0 empty. Returns its operand, with that check.
static ir_value *checked_one_hot(ir_builder *b, const ir_function *callee, ir_value *x,
                                 const ir_location *location) {
  int64_t size = 0;
  FOR_EACH_OP (op, callee->body) {
    if (op->code == OP_IOTA) size = op->results[0]->type->count;
  }
  const ir_value *source = before_views(x);
  while (defined_by(source, OP_SLICE)) source = before_views(source->op->operands[0]);
  bool is_data = source->op ? source->op->code == OP_CONSTANT : !source->block->depth;
  if (!is_data || size < 2 || x->type->count <= size || !dtype_is(x->type->dtype, KIND_INTEGER)) {
    return x;
  }
  ir_builder plain = plain_builder(b, location);
  b = &plain;
  dims axes = dims_range(0, x->type->rank);
  ir_value *wide = emit_convert(b, x, HILO_I64);
  ir_value *from_one = emit_binary(
      b, OP_AND,
      emit_compare(b, COMPARE_EQ, emit_reduce(b, OP_MINIMUM, wide, axes), emit_index(b, 1)),
      emit_compare(b, COMPARE_EQ, emit_reduce(b, OP_MAXIMUM, wide, axes), emit_index(b, size)));
  from_one = emit_broadcast(b, from_one, value_dims(x), NO_DIMS);
  ir_value *suspect = emit_select(b, from_one, wide, emit_full(b, wide->type, 0));
  ir_value *checked = checked_choice(b, suspect, size, "jax.nn.one_hot");
  return emit_select(b, from_one, emit_convert(b, checked, x->type->dtype), x);
}

static bool mark_op(ir_builder *b, const ir_op *op, ir_value **out_results) {
  marker *m = b->state;
  const ir_function *callee = module_callee(m->module, op);
  if (callee) {
    call_context outer = m->context;
    if (outer.mode == NO_MODE && takes_without_filling(callee)) m->context.mode = MAY_LEAVE_RANGE;
    m->context = context_of(m->context, op);
    ir_value **arguments = COPY_ARRAY(b->arena, ir_value *, op->operands, op->operand_count);
    if (op->operand_count == 1 && is_named(callee, "_one_hot")) {
      arguments[0] = checked_one_hot(b, callee, arguments[0], m->context.location);
    }
    replace_with(op, inline_block(b, callee->body, arguments), out_results);
    m->context = outer;
    return true;
  }
  call_context here = context_of(m->context, op);
  const ir_op *filled = filled_gather(b->original);
  if (filled &&
      (is_default_fill(op->operands[2]) || context_of(here, filled).mode == PROMISED_IN_RANGE)) {
    return append_with(b, op, attr_bool(RANGE_GUARD, true), NULL, out_results);
  }
  // vmap() turns a switch into selects, so the Python package marks its clamp with an attribute.
  if (op->code == OP_CLAMP && note_of(op, "hilo_switch")) {
    return (out_results[0] = checked_switch(b, op, here.location));
  }
  if (op->code == OP_CASE && defined_by(op->operands[0], OP_CLAMP)) {
    ir_value *index = checked_switch(b, op->operands[0]->op, here.location);
    if (index) op->operands[0] = index;  // the op is new, and in no block yet
  }
  if (!takes_indices(op)) return false;
  if (here.mode == MAY_LEAVE_RANGE || counts_as_jax_does(op)) return false;
  m->has_sites = true;
  // JAX batches a dynamic_update_slice as a scatter, and clamps its indices first.
  ir_op site = *op;
  site.operands = COPY_ARRAY(b->arena, ir_value *, op->operands, op->operand_count);
  ir_value **indices = &site.operands[op->result_count];
  if (op->code == OP_SCATTER && here.mode == PROMISED_IN_RANGE && defined_by(*indices, OP_CLAMP)) {
    *indices = (*indices)->op->operands[1];
  }
  if (op->code == OP_SCATTER && here.mode == NO_MODE && may_be_padded(op)) {
    site.attrs = attrs_with(b->arena, op->attrs, attr_bool(kDropsNegative, true));
  }
  return append_with(b, &site, attr_string(kChecked, op->name), here.location, out_results);
}

// Whether a region on single elements, such as a reduction's, holds a site.
static bool hides_site(const ir_block *block, bool is_hidden) {
  FOR_EACH_OP (op, block) {
    if (is_hidden && is_checked(op)) return true;
    for (int r = 0; r < op->region_count; r++) {
      if (hides_site(op->regions[r], is_hidden || !op_is_control(op))) return true;
    }
  }
  return false;
}

// Marking comes before the passes, since the ops that those make may count on clamping.
const hilo_module *mark_sites(arena *owner, const hilo_module *module, const ir_function *entry) {
  run_passes(owner, module, entry, "inline");  // refuses calls that are too deep or too many
  marker m = {.module = module};
  hilo_module *marked = module_without(owner, module, entry);
  entry = rewrite_function(marked, entry, mark_op, &m);
  if (!m.has_sites) return NULL;
  const hilo_module *normal = run_passes(owner, marked, entry, "normalize");
  bool needs_loops = hides_site(module_entry(normal, entry->name)->body, false);
  return needs_loops ? expand(owner, normal) : normal;
}
