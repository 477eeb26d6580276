#include "compile/math/expr.h"

#include "base/text.h"

bool expr_is_number(expr x, double *out_number) {
  int64_t bits;
  if (!lir_is_constant(x.node, &bits)) return false;
  hilo_dtype dtype = is_double(x) ? HILO_F64 : HILO_F32;
  uint64_t element = 0;
  bits_store(dtype, &element, 0, (uint64_t)bits);
  *out_number = scalar_load(dtype, &element, 0).re;
  return true;
}

expr call_libm(const char *name, expr x, expr y) {
  const char *symbol = is_double(x) ? name : arena_printf(x.l->arena, "%sf", name);
  return (expr){x.l, lir_math(x.l, symbol, (lir_node *[]){x.node, y.node}, y.node ? 2 : 1)};
}

expr call_libm_in_loop(const char *name, expr x) {
  lir *l = x.l;
  int lanes = x.node->lanes;
  if (lanes == 1) return call_libm(name, x, (expr){0});
  lir_type type = x.node->type;
  lir_node *room = lir_local(l, (int64_t)lanes * format_of(x)->size),
           *zero = lir_int(l, LIR_I64, 0);
  lir_store(l, x.node, room, zero, NULL);
  lir_node *lane = lir_begin_for(l, zero, lir_int(l, LIR_I64, lanes), 1, NULL, 0);
  expr element = {l, lir_load(l, type, 1, room, lane, NULL)};
  lir_store(l, call_libm(name, element, (expr){0}).node, room, lane, NULL);
  lir_end_for(l, NULL);
  return (expr){l, lir_load(l, type, lanes, room, zero, NULL)};
}

expr unless_rare(expr usual, expr rare, expr (*special)(expr x), expr x) {
  lir *l = x.l;
  lir_begin_if(l, lir_any(l, rare.node));
  expr fixed = choose(rare, special(x), usual);
  lir_else(l, &fixed.node, 1);
  lir_end_if(l, &usual.node, 1);
  return usual;
}
