// Loops, branches and calls.
#include "support/random/generator.h"

enum { MOST_CARRIED = 6, MOST_BRANCHES = 3 };

typedef struct terms {
  int count;
  term at[MOST_CARRIED + 2];  // a loop adds its counter and its limit
} terms;

// What to restore on leaving a region.
typedef struct outside {
  scope scope;
  int pool_count;
} outside;

static void add(terms *list, term x) { list->at[list->count++] = x; }

static terms just(term x) {
  terms list = {0};
  add(&list, x);
  return list;
}

static ir_value **values_of(generator *g, const terms *list) {
  ir_value **values = NEW_ARRAY(g->arena, ir_value *, list->count);
  for (int i = 0; i < list->count; i++) values[i] = list->at[i].value;
  return values;
}

static const ir_type **types_of(generator *g, const terms *list) {
  return ir_types_of(g->arena, values_of(g, list), list->count);
}

// Other values, of which the same is known.
static terms rebound(terms list, ir_value *const *values) {
  for (int i = 0; i < list.count; i++) list.at[i].value = values[i];
  return list;
}

static void offer_all(generator *g, terms list) {
  for (int i = 0; i < list.count; i++) offer(g, list.at[i]);
}

static outside enter(generator *g) {
  outside before = {g->scope, g->pool.count};
  g->scope.depth++;
  return before;
}

static ir_block *leave(generator *g, outside before, const terms *results) {
  g->scope = before.scope;
  g->pool.count = before.pool_count;
  return ir_end_block(g->b, values_of(g, results), results->count);
}

// Claims less about x, so that more of what is computed from it conforms as it is.
static term loosened(generator *g, term x) {
  if (term_is(x, KIND_BITS)) return x;
  x.bound = term_is(x, KIND_FLOAT) && chance(g, 35) ? INFINITY : fmax(x.bound, 100);
  if (chance(g, 50)) x.loose |= LOOSE_ZERO;
  if (isinf(x.bound) && chance(g, 80)) x.loose |= LOOSE_NAN;
  return x;
}

// With runs of one type, which can be swapped, and sometimes one value twice.
static terms some_state(generator *g) {
  terms state = {0};
  int64_t count = between(g, 1, 4);
  do {
    term x = loosened(g, pick(g, 0));
    add(&state, x);
    while (state.count < MOST_CARRIED && chance(g, 35)) {
      add(&state, chance(g, 30) ? x : conformed(g, obtain_like(g, x), x));
    }
  } while (state.count < count);
  return state;
}

static terms branched(generator *g, terms state);
static terms looped(generator *g, terms state);

// Something of the same type, made from x or instead of it.
static term changed(generator *g, term x) {
  bool is_large = term_count(x) > 2 * g->scope.largest, may_nest = g->scope.depth < DEEPEST;
  switch (between(g, 0, is_large ? 6 : 13)) {
    case 0: return x;
    case 1: return may_nest ? branched(g, just(x)).at[0] : x;
    case 2: return may_nest && chance(g, 40) ? looped(g, just(x)).at[0] : x;
    case 3: return term_rank(x) && !is_large ? scattered(g, x) : slice_updated(g, x);
    case 4: return slice_updated(g, slice_updated(g, x));
    case 5:
    case 6: return slice_updated(g, x);
    case 7: return obtain_like(g, x);
    case 8: return rearranged(g, x);
    case 9: return mixed(g, x, rearranged(g, x));
    default: return mixed(g, x, obtain_like(g, x));
  }
}

static terms next_state(generator *g, terms state) {
  terms next = state;
  for (int i = 0; i + 1 < state.count; i++) {
    if (!type_equal(state.at[i].value->type, state.at[i + 1].value->type) || chance(g, 35))
      continue;
    term first = next.at[i];
    next.at[i] = next.at[i + 1];
    if (chance(g, 80)) next.at[i + 1] = first;
  }
  for (int i = 0; i < state.count; i++) {
    term x = chance(g, 20) ? next.at[i] : changed(g, next.at[i]);
    next.at[i] = conformed(g, x, state.at[i]);
    if (chance(g, 30)) offer(g, next.at[i]);
    bool twins = i && type_equal(next.at[i].value->type, next.at[i - 1].value->type);
    if (twins && chance(g, 8)) next.at[i] = conformed(g, next.at[i - 1], state.at[i]);
  }
  return next;
}

static terms branched(generator *g, terms state) {
  bool is_if = chance(g, 40);
  int count = is_if ? 2 : (int)between(g, 1, MOST_BRANCHES);
  ir_value *selector =
      is_if ? some_predicate(g, NO_DIMS) : some_indices(g, HILO_I32, NO_DIMS, count - 1);
  if (!is_if && g->scope.counter && chance(g, 50)) {
    selector = emit_binary(g->b, OP_REMAINDER, selector, full_like(g, selector, count));
  }
  ir_block *branches[MOST_BRANCHES];
  for (int k = 0; k < count; k++) {
    outside before = enter(g);
    ir_begin_block(g->b, NULL, 0);
    terms results = state;
    if (chance(g, 65)) {
      make_moves(g, between(g, 0, 1));
      results = next_state(g, state);
    }
    branches[k] = leave(g, before, &results);
  }
  return rebound(state, ir_append(g->b, &(ir_draft){.code = is_if ? OP_IF : OP_CASE,
                                                    .operands = &selector,
                                                    .operand_count = 1,
                                                    .regions = branches,
                                                    .region_count = count}));
}

// A loop's counter goes from `start` by `step` for as long as it stands in `direction` to `limit`.
typedef struct counting {
  int64_t trips, step;
  comparison direction;
  ir_value *start, *limit;
} counting;

static counting some_counting(generator *g, term leader) {
  int64_t rows = term_rank(leader) ? term_dims(leader).at[0] : 2;
  int64_t trips = ONE_OF(g, int64_t, 0, 1, 2, 2, 3, 3, 4, 5, 7, 12, 33, rows, rows, rows);
  counting c = {.trips = min_i64(trips, min_i64(100, g->scope.work / 16))};
  c.step = ONE_OF(g, int, 1, 1, 1, 1, 2, -1);
  int64_t first = c.step < 0 ? c.trips : ONE_OF(g, int, 0, 0, 0, 1), end = first + c.trips * c.step;
  c.direction = chance(g, 15) ? COMPARE_NE : c.step < 0 ? COMPARE_GT : COMPARE_LT;
  const ir_type *type = type_tensor(
      g->b->arena, ONE_OF(g, hilo_dtype, HILO_I32, HILO_I32, HILO_I64, HILO_U8), NO_DIMS);
  c.start = emit_full(g->b, type, (double)first);
  c.limit = emit_full(g->b, type, (double)end);
  if (c.direction == COMPARE_LT && chance(g, 25)) {
    c.limit = emit_binary(g->b, OP_MINIMUM, c.limit, some_indices(g, type->dtype, NO_DIMS, end));
  }
  return c;
}

// The carries are the state, the limit and the counter. Data may end the loop early.
static ir_block *loop_condition(generator *g, const terms *carries, const counting *c) {
  outside before = enter(g);
  terms own =
      rebound(*carries, ir_begin_block(g->b, types_of(g, carries), carries->count)->arguments);
  ir_value *limit = chance(g, 70) ? c->limit : own.at[own.count - 2].value;
  term more = {.value = emit_compare(g->b, c->direction, own.at[own.count - 1].value, limit)};
  if (term_count(own.at[0]) && chance(g, 30)) {
    ir_value *sample = converted(g, fitted(g, own.at[0], NO_DIMS), HILO_I32).value;
    sample = emit_binary(g->b, OP_AND, sample, full_like(g, sample, 7));
    sample = emit_compare(g->b, COMPARE_NE, sample, full_like(g, sample, 3));
    more.value = emit_binary(g->b, OP_AND, more.value, sample);
  }
  return leave(g, before, &(terms){1, {more}});
}

static ir_block *loop_body(generator *g, const terms *carries, const counting *c) {
  outside before = enter(g);
  terms state =
      rebound(*carries, ir_begin_block(g->b, types_of(g, carries), carries->count)->arguments);
  state.count -= 2;
  term limit = state.at[state.count], counter = state.at[state.count + 1];
  g->scope.work = max_i64(16, g->scope.work / max_i64(1, c->trips));
  g->scope.largest = min_i64(g->scope.largest, g->scope.work);
  g->scope.counter = counter.value;
  offer_all(g, state);
  offer(g, counter);
  make_moves(g, between(g, 0, 3));
  terms next = next_state(g, state);
  add(&next, limit);
  ir_value *stride = full_like(g, counter.value, fabs((double)c->step));
  add(&next,
      from(counter, emit_binary(g->b, c->step < 0 ? OP_SUBTRACT : OP_ADD, counter.value, stride)));
  return leave(g, before, &next);
}

static terms looped(generator *g, terms state) {
  counting c = some_counting(g, state.at[0]);
  terms carries = state;
  add(&carries, (term){.value = c.limit});
  add(&carries, (term){.value = c.start});
  ir_block *condition = loop_condition(g, &carries, &c);
  ir_block *regions[] = {condition, loop_body(g, &carries, &c)};
  ir_value **results = ir_append(g->b, &(ir_draft){.code = OP_WHILE,
                                                   .operands = values_of(g, &carries),
                                                   .operand_count = carries.count,
                                                   .regions = regions,
                                                   .region_count = 2});
  if (chance(g, 25)) offer(g, (term){.value = results[carries.count - 1]});
  return rebound(state, results);
}

void move_update(generator *g) {
  term x = loosened(g, pick(g, 1));
  term updated = slice_updated(g, x);
  if (chance(g, 40)) updated = changed(g, updated);
  offer(g, chance(g, 25) ? mixed(g, updated, x) : updated);
}

// Takes a row out of one stack, updates it, and puts it into another, or the same.
static term row_updated(generator *g, term source, term target, ir_value *index) {
  ir_value *starts[MOST_AXES];
  dims sizes = term_dims(source);
  sizes.at[0] = 1;
  for (int d = 0; d < sizes.count; d++) starts[d] = d ? full_like(g, index, 0) : index;
  term row = from(source, emit_dynamic_slice(g->b, source.value, starts, sizes));
  if (chance(g, 70))
    row.value = emit_reshape(g->b, row.value, dims_from(sizes.at + 1, sizes.count - 1));
  for (int64_t n = between(g, 1, 2); n > 0; n--) {
    row = chance(g, 50) ? scattered(g, row) : slice_updated(g, row);
    if (chance(g, 30)) offer(g, row);
  }
  ir_value *update = emit_reshape(g->b, conformed(g, row, target).value, sizes);
  return from(target, emit_dynamic_update_slice(g->b, target.value, update, starts));
}

// The same for each row in turn, or for all but the last.
static term scanned(generator *g, term source) {
  const ir_type *type =
      type_tensor(g->b->arena, ONE_OF(g, hilo_dtype, HILO_I32, HILO_I64), NO_DIMS);
  counting c = {.trips = term_dims(source).at[0] - chance(g, 15), .step = 1, COMPARE_LT};
  c.limit = emit_full(g->b, type, (double)c.trips);
  terms carries = just(from(source, full_like(g, source.value, 0)));
  add(&carries, (term){.value = c.limit});
  add(&carries, (term){.value = emit_full(g->b, type, 0)});
  ir_block *regions[] = {loop_condition(g, &carries, &c), NULL};
  outside before = enter(g);
  terms next =
      rebound(carries, ir_begin_block(g->b, types_of(g, &carries), carries.count)->arguments);
  g->scope.largest = g->scope.work = term_count(source) / term_dims(source).at[0];
  ir_value *counter = g->scope.counter = next.at[2].value;
  next.at[0] = row_updated(g, source, next.at[0], counter);
  next.at[2].value = emit_binary(g->b, OP_ADD, counter, full_like(g, counter, 1));
  regions[1] = leave(g, before, &next);
  return from(source, ir_append(g->b, &(ir_draft){.code = OP_WHILE,
                                                  .operands = values_of(g, &carries),
                                                  .operand_count = carries.count,
                                                  .regions = regions,
                                                  .region_count = 2})[0]);
}

// A new argument, as a caller would donate it, and what becomes of it.
void move_state(generator *g) {
  hilo_dtype dtype = some_dtype(g, KIND_ANY);
  int64_t rows = between(g, 2, 12), length = max_i64(g->scope.largest / rows, 20);
  dims shape = dims_join(DIMS(rows), shape_of_about(g, (int)between(g, 1, 3), length));
  term x = loosened(g, fresh(g, dtype, shape)), next = x;
  for (int64_t n = between(g, 1, 3); n > 0 && term_count(x); n--) {
    switch (between(g, 0, 4)) {
      case 0: next = scanned(g, next); break;
      case 1:
        next = row_updated(g, next, next, some_indices(g, HILO_I32, NO_DIMS, rows - 1));
        break;
      default: next = conformed(g, changed(g, next), x);
    }
  }
  offer(g, next);
  if (chance(g, 20)) offer(g, x);
}

void move_loop(generator *g) { offer_all(g, looped(g, some_state(g))); }

void move_branch(generator *g) { offer_all(g, branched(g, some_state(g))); }

// The function maps a state to the next, so it can be called on its own results.
void move_call(generator *g) {
  terms state = some_state(g);
  hilo_module *module = g->b->module;
  const char *name = arena_printf(&module->arena, "f%d", module->functions.count);
  ir_builder *caller = g->b,
             callee = ir_begin_function(module, name, false, types_of(g, &state), state.count);
  outside before = enter(g);
  g->b = &callee;
  g->scope.first_visible = g->pool.count;
  g->scope.counter = NULL;
  terms parameters = rebound(state, callee.block->arguments);
  offer_all(g, parameters);
  make_moves(g, between(g, 0, 2));
  terms results = next_state(g, parameters);
  leave(g, before, &results);
  g->b = caller;

  for (int64_t calls = between(g, 1, 2); calls > 0; calls--) {
    state = rebound(state, ir_append(g->b, &(ir_draft){.code = OP_CALL,
                                                       .operands = values_of(g, &state),
                                                       .operand_count = state.count,
                                                       .attrs = ATTRS(attr_symbol("callee", name)),
                                                       .result_types = types_of(g, &state),
                                                       .result_count = state.count}));
  }
  offer_all(g, state);
}
