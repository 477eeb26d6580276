#include "evaluate/routine.h"

#include "base/integers.h"
#include "ir/geometry.h"

typedef struct routine_builder {
  arena *arena;
  const hilo_module *module;
  const evaluate_host *host;
  table variables_by_value;  // the first of each value's variables
  table routines_by_function;
} routine_builder;

typedef LIST(variable *) variables;

typedef struct places {
  int count;
  hilo_tensor **at;
} places;

static void release_places(void *object) {
  const places *held = object;
  for (int i = 0; i < held->count; i++) hilo_tensor_release(held->at[i]);
}

static hilo_tensor **new_places(routine_builder *p, int count) {
  places *held = NEW(p->arena, places);
  *held = (places){count, NEW_ARRAY(p->arena, hilo_tensor *, count)};
  arena_defer(p->arena, release_places, held);
  return held->at;
}

static int count_tensors(const ir_type *type) {
  int count = type->kind == TYPE_TENSOR;
  for (int i = 0; i < type->member_count; i++) count += count_tensors(type->members[i]);
  return count;
}

static void add_variables(routine_builder *p, variables *list, const ir_type *type) {
  for (int i = 0; i < type->member_count; i++) add_variables(p, list, type->members[i]);
  if (type->kind != TYPE_TENSOR) return;
  PUSH(p->arena, *list, NEW(p->arena, variable));
  list->at[list->count - 1]->type = type;
}

// Gives each value its variables from `list`, in order: one for a tensor, several for a tuple.
static void bind(routine_builder *p, ir_value *const *values, int count, variable **list) {
  for (int i = 0, first = 0; i < count; first += count_tensors(values[i++]->type)) {
    table_put(p->arena, &p->variables_by_value, values[i],
              list ? (const void *)(list + first) : NULL);
  }
}

static variables look_up(routine_builder *p, ir_value *const *values, int count) {
  variables list = {0};
  for (int i = 0; i < count; i++) {
    variable **first = table_get(&p->variables_by_value, values[i]);
    for (int k = 0, n = count_tensors(values[i]->type); k < n; k++) PUSH(p->arena, list, first[k]);
  }
  return list;
}

// New variables, which live until the next step of `r` unless something later uses them.
static variables define(routine_builder *p, routine *r, ir_value *const *values, int count,
                        hilo_tensor ***out_places) {
  variables list = {0};
  for (int i = 0; i < count; i++) add_variables(p, &list, values[i]->type);
  *out_places = new_places(p, list.count);
  for (int i = 0; i < list.count; i++) {
    list.at[i]->place = *out_places + i;
    list.at[i]->home = r;
    list.at[i]->last_step = r->steps.count;
  }
  bind(p, values, count, list.at);
  return list;
}

static op_step *add_step(routine_builder *p, routine *r, const ir_op *op, ir_value *const *operands,
                         int count) {
  variables sources = look_up(p, operands, count);
  PUSH(p->arena, r->steps,
       (op_step){.op = op,
                 .operand_count = sources.count,
                 .sources = sources.at,
                 .operands = new_places(p, sources.count),
                 .scratch = r->scratch});
  for (int i = 0; i < sources.count; i++) {
    // A value that a region captures has to outlast the op that holds the region.
    variable *v = sources.at[i];
    v->last_step = (int)max_i64(v->last_step, v->home->steps.count - (v->home == r));
  }
  return &r->steps.at[r->steps.count - 1];
}

static routine *begin_routine(routine_builder *p, ir_value *const *arguments, int count) {
  routine *r = NEW(p->arena, routine);
  *r = (routine){.host = p->host, .combiner = OP_UNKNOWN, .scratch = arena_child(p->arena)};
  variables parameters = define(p, r, arguments, count, &r->arguments);
  r->parameters = parameters.at;
  r->argument_count = parameters.count;
  return r;
}

static void schedule_deaths(routine *r, variable *const *list, int count) {
  for (int i = 0; i < count; i++) {
    op_step *last = &r->steps.at[list[i]->last_step];
    list[i]->next_dead = last->dead;
    last->dead = list[i];
  }
}

static routine *end_routine(routine_builder *p, routine *r, ir_value *const *results, int count) {
  add_step(p, r, NULL, results, count);
  schedule_deaths(r, r->parameters, r->argument_count);
  for (int i = 0; i < r->steps.count; i++) {
    schedule_deaths(r, r->steps.at[i].targets, r->steps.at[i].result_count);
  }
  return r;
}

static bool only_renames(const ir_op *op) {
  if (op->code == OP_CONVERT) return type_equal(op->operands[0]->type, op->results[0]->type);
  return op->code == OP_TUPLE || op->code == OP_GET_TUPLE_ELEMENT || op->code == OP_AFTER_ALL ||
         op->code == OP_CREATE_TOKEN || op->code == OP_OPTIMIZATION_BARRIER ||
         op->code == OP_SHARDING_CONSTRAINT;
}

static void rename_operands(routine_builder *p, const ir_op *op) {
  variable **list = look_up(p, op->operands, op->operand_count).at;
  if (list && op->code == OP_GET_TUPLE_ELEMENT) {
    int64_t index = attrs_int(op->attrs, "index", 0);
    for (int i = 0; i < index; i++) list += count_tensors(op->operands[0]->type->members[i]);
  }
  bind(p, op->results, op->result_count, list);
}

static routine *prepare_block(routine_builder *p, const ir_block *block);

static routine *prepare_callee(routine_builder *p, const ir_function *function) {
  routine *r = table_get(&p->routines_by_function, function);
  if (r) return r;
  r = prepare_block(p, function->body);
  table_put(p->arena, &p->routines_by_function, function, r);
  return r;
}

static void add_op(routine_builder *p, routine *r, const ir_op *op) {
  if (only_renames(op)) {
    rename_operands(p, op);
    return;
  }
  op_step *s = add_step(p, r, op, op->operands, op->operand_count);
  s->regions = NEW_ARRAY(p->arena, routine *, op->region_count + 1);
  for (int i = 0; i < op->region_count; i++) s->regions[i] = prepare_block(p, op->regions[i]);
  const ir_function *callee = module_callee(p->module, op);
  if (callee) s->regions[0] = prepare_callee(p, callee);
  variables targets = define(p, r, op->results, op->result_count, &s->results);
  s->targets = targets.at;
  s->result_count = targets.count;
}

static routine *prepare_block(routine_builder *p, const ir_block *block) {
  routine *r = begin_routine(p, block->arguments, block->argument_count);
  r->combiner = combiner_of(block);
  FOR_EACH_OP (op, block) add_op(p, r, op);
  return end_routine(p, r, block->results, block->result_count);
}

routine *routine_of_function(arena *a, const hilo_module *module, const ir_function *function,
                             const evaluate_host *host) {
  return prepare_block(&(routine_builder){.arena = a, .module = module, .host = host},
                       function->body);
}

routine *routine_of_op(arena *a, const ir_op *op, const evaluate_host *host) {
  routine_builder p = {.arena = a, .host = host};
  routine *r = begin_routine(&p, op->operands, op->operand_count);
  add_op(&p, r, op);
  return end_routine(&p, r, op->results, op->result_count);
}
