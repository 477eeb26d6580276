// Ops that are described in StableHLO's own terms.
#include <string.h>

#include "base/options.h"
#include "builder/request.h"
#include "formats/programs/text/parse.h"
#include "ir/rules/verify.h"

static ir_value **unwrap_any(hilo_builder *b, const hilo_value *values, size_t count) {
  ir_value **unwrapped = NEW_ARRAY(b->scratch, ir_value *, builder_count(values, count));
  for (size_t i = 0; i < count; i++) unwrapped[i] = builder_unwrap_any(b, values[i]);
  return unwrapped;
}

static ir_block *trace_region(hilo_builder *b, ir_opcode code, const hilo_region *region) {
  ir_value **like = unwrap_any(b, region->like, region->argument_count);
  traced f = {region->callback, region->state, (int)region->argument_count,
              builder_count(region, region->result_count)};
  const ir_type **types = ir_types_of(b->scratch, like, f.argument_count);
  bool captures = code == OP_UNKNOWN || op_is_control(&(ir_op){.code = code});
  return (captures ? builder_trace_region : builder_trace_isolated)(b, f, types);
}

static hilo_value build_described(hilo_builder *b, const op_request *r) {
  if (!r->details) fail(HILO_INVALID, "the description is NULL");
  hilo_op_description description = {0};
  fail_if(read_options(r->details, &description, sizeof description));
  const hilo_op_description *op = &description;
  if (!op->name || !strchr(op->name, '.') || strstr(op->name, ".return")) {
    fail(HILO_INVALID, "it needs an op's full name, such as \"stablehlo.add\"");
  }
  size_t length = strlen(op->name);
  ir_draft draft = {.code = opcode_named(op->name, length),
                    .name = arena_string(b->ir.arena, op->name, length),
                    .operands = unwrap_any(b, op->operands, op->operand_count),
                    .operand_count = (int)op->operand_count,
                    .region_count = builder_count(op->regions, op->region_count)};
  parse_draft(b->scratch, b->ir.module, op->attributes, op->result_types, &draft);
  ir_block **regions = NEW_ARRAY(b->scratch, ir_block *, draft.region_count);
  for (int i = 0; i < draft.region_count; i++)
    regions[i] = trace_region(b, draft.code, &op->regions[i]);
  draft.regions = regions;
  ir_value **results = ir_append(&b->ir, &draft);
  check_call(b->scratch, b->ir.module, b->ir.block->last);
  int count = b->ir.block->last->result_count;
  if ((size_t)count != r->result_count) {
    if (draft.code == OP_UNKNOWN && !draft.result_types) {
      fail(HILO_INVALID, "Hilo does not know %s; if that is the op's name, give its result types",
           op->name);
    }
    fail(HILO_INVALID, "%s has %d results here, not %zu%s", op->name, count, r->result_count,
         count || draft.result_types ? "" : "; give their types");
  }
  builder_wrap_all(b, results, count, r->results);
  return kNothing;
}

void hilo_op(hilo_builder *b, const hilo_op_description *op, hilo_value *out_results,
             size_t result_count) {
  BUILD(b, build_described, .details = op, RESULTS(out_results, result_count));
}
