// The rules of collectives. Their groups are checked once the number of replicas is known.
#include "ir/rules/rule.h"

static const ir_type *result_elements(const checker *c, int index) {
  return c->op->region_count ? c->op->regions[0]->results[0]->type : operand(c, index);
}

static void check_operands(const checker *c, const char *groups) {
  REQUIRE(c, c->op->operand_count, "it needs an operand");
  REQUIRE(c, attrs_find(c->op->attrs, groups), "the attribute '%s' is missing", groups);
  if (c->op->region_count) check_combiner(c, c->op->regions[0], 1);
}

void rule_process_id(checker *c) { yield_tensor(c, ELEMENTS(HILO_U32), NULL, 0); }

void rule_collective(checker *c) {
  bool is_permute = c->op->code == OP_COLLECTIVE_PERMUTE;
  check_operands(c, is_permute ? "source_target_pairs" : "replica_groups");
  int count = c->op->operand_count;
  if (has_dynamic_root(c->op)) {
    const ir_type *roots = operand(c, --count);
    REQUIRE(c, count, "it needs an operand before its roots");
    REQUIRE(c, roots->dtype == HILO_I32 && roots->rank == 1 && sizes_agree(roots->dims[0], count),
            "its last operand must be a tensor<%dxi32>", count);
  }
  for (int i = 0; i < count; i++) {
    yield_tensor(c, result_elements(c, i), operand(c, i)->dims, operand(c, i)->rank);
  }
}

static int64_t *size_along(const checker *c, dims *shape, const char *attribute) {
  return &shape->at[read_int(c, attribute, 0, shape->count - 1)];
}

static void cut(const checker *c, int64_t *size, int64_t parts) {
  if (*size == HILO_DYNAMIC) return;
  REQUIRE(c, *size % parts == 0, "%" PRId64 " elements cannot be cut into %" PRId64 " equal parts",
          *size, parts);
  *size /= parts;
}

static void repeat(const checker *c, int64_t *size, int64_t parts) {
  REQUIRE(c, *size <= MAX_ELEMENTS / parts, "a dimension is longer than 2^48");
  if (*size != HILO_DYNAMIC) *size *= parts;
}

// The result's size depends on the number of replicas, which is not known yet, so the declared size
// is accepted.
void rule_gather_or_scatter(checker *c) {
  check_operands(c, "replica_groups");
  bool gathers = c->op->code == OP_ALL_GATHER;
  const ir_type *groups = attrs_find(c->op->attrs, "replica_groups")->type;
  for (int i = 0; i < c->op->operand_count; i++) {
    dims shape = type_dims(operand(c, i));
    int64_t *size = size_along(c, &shape, gathers ? "all_gather_dim" : "scatter_dimension");
    if (c->declared.at) {
      *size = HILO_DYNAMIC;
    } else {
      REQUIRE(c, groups && groups->rank == 2 && groups->count > 0, "it needs its result's type");
      (gathers ? repeat : cut)(c, size, groups->dims[1]);
    }
    yield_tensor(c, result_elements(c, i), shape.at, shape.count);
  }
}

void rule_all_to_all(checker *c) {
  check_operands(c, "replica_groups");
  int64_t parts = read_int(c, "split_count", 1, MAX_ELEMENTS);
  for (int i = 0; i < c->op->operand_count; i++) {
    dims shape = type_dims(operand(c, i));
    cut(c, size_along(c, &shape, "split_dimension"), parts);
    repeat(c, size_along(c, &shape, "concat_dimension"), parts);
    yield_tensor(c, operand(c, i), shape.at, shape.count);
  }
}
