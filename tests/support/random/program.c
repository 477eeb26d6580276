// A program is a series of moves, each of which takes values from the pool and adds some.
#include "support/random/generator.h"

static const struct {
  void (*make)(generator *g);
  int weight;
  bool nests;
} kMoves[] = {
    {move_elementwise, 22, false},
    {move_view, 22, false},
    {move_reduce, 7, false},
    {move_rows, 4, false},
    {move_argmax, 2, false},
    {move_window, 5, false},
    {move_select_and_scatter, 1, false},
    {move_inexact_sum, 2, false},
    {move_dot, 7, false},
    {move_convolution, 3, false},
    {move_triangular, 1, false},
    {move_gather, 4, false},
    {move_scatter, 3, false},
    {move_sort, 2, false},
    {move_update, 5, true},
    {move_state, 5, true},
    {move_loop, 8, true},
    {move_branch, 2, true},
    {move_call, 2, true},
};

// Gives a move its own numbers, so that those of the other moves do not depend on it.
static void make_move(generator *g, void (*make)(generator *g)) {
  uint64_t key = draw(g), resumed = g->state;
  for (int i = 0; i < g->omitted.count; i++) {
    if (g->omitted.at[i] == key) return;
  }
  PUSH(g->arena, g->program->moves, key);
  g->state = key;
  make(g);
  g->state = resumed;
}

static void any_move(generator *g) {
  for (;;) {
    int64_t m = between(g, 0, COUNT_OF(kMoves) - 1);
    if (chance(g, 4 * kMoves[m].weight) && (!kMoves[m].nests || g->scope.depth < DEEPEST)) {
      kMoves[m].make(g);
      return;
    }
  }
}

void make_moves(generator *g, int64_t count) {
  for (int64_t i = 0; i < count; i++) make_move(g, any_move);
}

ir_value **append(generator *g, ir_opcode code, ir_value *const *operands, int count,
                  ir_block *region, ir_attrs attrs) {
  return ir_append(g->b, &(ir_draft){.code = code,
                                     .operands = operands,
                                     .operand_count = count,
                                     .regions = &region,
                                     .region_count = region != NULL,
                                     .attrs = attrs});
}

ir_value **begin_scalar_region(generator *g, const hilo_dtype *dtypes, int count) {
  const ir_type **types = NEW_ARRAY(g->arena, const ir_type *, count);
  for (int i = 0; i < count; i++) types[i] = type_tensor(g->b->arena, dtypes[i], NO_DIMS);
  return ir_begin_block(g->b, types, count)->arguments;
}

ir_value *compare_pair(generator *g, comparison direction, ir_value *const *pair, bool total) {
  if (!total) return emit_compare(g->b, direction, pair[0], pair[1]);
  return append(g, OP_COMPARE, pair, 2, NULL,
                ATTRS(attr_enum("comparison_direction", comparison_name(direction)),
                      attr_enum("compare_type", "TOTALORDER")))[0];
}

// The last of the pool: all that nothing has used, and some that something has. So an argument, a
// constant or a value in the middle of a fusion may be a result, and twice.
static void return_last(generator *g) {
  pooled_term last = g->pool.at[g->pool.count - 1];
  int times = !last.used || chance(g, 10);
  times += chance(g, 2);
  for (int i = 0; i < times; i++) PUSH(g->arena, g->results, last.term);
}

static scope outermost_scope(generator *g) {
  int64_t size_class = between(g, 0, 11);
  int64_t largest = size_class < 4    ? 16
                    : size_class < 11 ? ONE_OF(g, int, 40, 150, 600, 3000, 12000)
                                      : ONE_OF(g, int, 100000, 100000, 200000, 500000);
  return (scope){.largest = largest, .work = max_i64(2 * largest, 20000)};
}

random_program generate_program(arena *owner, uint64_t seed, move_list omitted) {
  random_program program = {.module = module_new(owner, NULL)};
  ir_builder b = ir_begin_function(program.module, "main", true, NULL, 0);
  program.main = b.function;
  generator g = {.arena = owner, .b = &b, .program = &program, .omitted = omitted, .state = seed};
  g.favourite = some_dtype(&g, KIND_ANY);
  g.scope = outermost_scope(&g);
  make_moves(&g, between(&g, 3, g.scope.largest > 50000 ? 8 : 14));

  for (; g.pool.count; g.pool.count--) {
    g.state = g.pool.at[g.pool.count - 1].key;
    make_move(&g, return_last);
  }
  ir_value **results = NEW_ARRAY(owner, ir_value *, g.results.count);
  for (int i = 0; i < g.results.count; i++) {
    results[i] = g.results.at[i].value;
    PUSH(owner, program.looseness, g.results.at[i].loose);
  }
  ir_end_block(&b, results, g.results.count);
  return program;
}
