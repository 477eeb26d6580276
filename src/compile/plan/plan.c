#include "compile/plan/phases.h"

// Numbers the steps in the order of the text. The stages of a fusion group share one time.
static int set_times(block_plan *block, int now) {
  block->begin = now++;
  for (int i = 0; i < block->steps.count; i++) {
    step *s = block->steps.at[i];
    if (s->group && s->group->stages.at[0] != s) now--;
    s->begin = now++;
    for (int r = 0; r < s->region_count; r++) now = set_times(s->regions[r], now);
    s->end = now - 1;
  }
  block->end = now - 1;
  return now;
}

static plan *plan_buffers(arena *a, const ir_function *function, int64_t block_work, int tiny) {
  plan *p = NEW(a, plan);
  *p = (plan){.arena = a, .function = function, .tiny = tiny, .for_gpu = block_work > 0};
  p->values = NEW_ARRAY(a, value_plan, function->value_count);
  p->block_work = block_work;
  survey(p);
  fuse(p);
  if (p->for_gpu) {
    group_for_blocks(p, p->body, block_work);
  } else {
    group_stages(p, p->body);
  }
  set_times(p->body, 0);
  assign_buffers(p);
  return p;
}

plan *make_plan(arena *a, const ir_function *function, int64_t block_work) {
  plan *p = plan_buffers(a, function, block_work, TINY);
  lay_out_workspace(p);
  return p;
}

plan *make_warp_plan(arena *a, const ir_function *function, int64_t scratch_bytes) {
  plan *p = plan_buffers(a, function, INT64_MAX, 1);
  lay_out_scratch(p, scratch_bytes);
  lay_out_workspace(p);
  return p;
}

bool is_short_reduction(int tiny, const ir_op *op) {
  enum { TINY_PRODUCTS = 128 };
  const ir_value *input = op->operands[0];
  int64_t length = input->type->count / op->results[0]->type->count;
  return length <= SHORT_AXIS || fits_registers(tiny, input) ||
         (fits_registers(tiny, op->results[0]) && length <= TINY &&
          input->type->count <= TINY_PRODUCTS && defined_by(input, OP_MULTIPLY));
}

const ir_op *fusible_product(const plan *p, const ir_value *value) {
  const value_plan *v = plan_of(p, value);
  bool native = value->type->dtype == HILO_F32 || value->type->dtype == HILO_F64;
  return native && v->use_count == 1 && v->place == PLACE_INLINE ? defined_by(value, OP_MULTIPLY)
                                                                 : NULL;
}
