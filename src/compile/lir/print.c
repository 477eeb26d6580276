// The loop IR as text. A node prints as its op in lir.h, then its operands, and `f32x8` is a vector
// of 8 floats. This adds up 1000 of them:
//
//   %7 = loop (%5: i64 = 0, %6: f32x8 = 0.0) {
//     %8: ptr = offset %4, %5 x 4 bytes
//     %9: f32x8 = load %8
//     %10: f32x8 = add %6, %9
//     %11: i64 = add %5, 8
//     %12: i1 = lt %11, 1000
//     while %12, else exit with %11, %10
//     next %11, %10
//   }
//   %13: f32x8 = result %7 #1
#include <assert.h>
#include <inttypes.h>
#include <string.h>

#include "base/text.h"
#include "compile/lir/lir.h"

typedef struct lir_printer {
  text out;
  int *numbers;  // by node id
  int next_number;
} lir_printer;

// In the order of lir_op.
static const char *const kOpNames[] = {
    "constant",   "parameter", "result",        "local",  "data",
    "shared",     "add",       "sub",           "mul",    "div",
    "rem",        "min",       "max",           "udiv",   "urem",
    "umin",       "umax",      "and",           "or",     "xor",
    "shl",        "lshr",      "ashr",          "eq",     "ne",
    "lt",         "le",        "ult",           "ule",    "neg",
    "abs",        "sqrt",      "floor",         "ceil",   "truncate",
    "round_even", "popcount",  "leading_zeros", "cast",   "unsigned_cast",
    "bitcast",    "fma",       "select",        "pick",   "any",
    "offset",     "math",      "load",          "gather", "store",
    "scatter",    "prefetch",  "poll",          "atomic", "freeze",
    "bound",      "call",      "loop",          "while",  "branch",
    "parallel",   "fail"};
static_assert(COUNT_OF(kOpNames) == LIR_FAIL + 1, "each op needs a name");

static void print_lane(text *out, lir_type type, int64_t bits) {
  float narrow = 0;
  double wide = 0;
  memcpy(&narrow, &(int32_t){(int32_t)bits}, sizeof narrow);
  memcpy(&wide, &bits, sizeof wide);
  size_t start = out->length;
  if (type == LIR_F32) text_printf(out, "%.9g", (double)narrow);
  if (type == LIR_F64) text_printf(out, "%.17g", wide);
  if (!lir_is_float(type)) {
    text_printf(out, "%" PRId64, bits);
  } else if (!strpbrk(out->data + start, ".en")) {
    text_put(out, ".0");
  }
}

static void print_operand(lir_printer *p, const lir_node *node) {
  int64_t same = 0;
  if (lir_is_constant(node, &same)) {
    print_lane(&p->out, node->type, same);
  } else if (node->op == LIR_CONSTANT) {
    for (int i = 0; i < node->lanes; i++) {
      text_put(&p->out, i ? " " : "<");
      print_lane(&p->out, node->type, node->constants[i]);
    }
    text_put(&p->out, ">");
  } else if (node->op == LIR_DATA) {
    text_printf(&p->out, "data(%" PRId64 " bytes)", node->immediate);
  } else {
    text_printf(&p->out, "%%%d", p->numbers[node->id]);
  }
}

// An absent mask is left out.
static void print_operands(lir_printer *p, const char *before, lir_node *const *nodes, int count) {
  for (int i = 0; i < count; i++) {
    if (!nodes[i]) continue;
    text_put(&p->out, i ? ", " : before);
    print_operand(p, nodes[i]);
  }
}

static void print_definition(lir_printer *p, const lir_node *node) {
  text_printf(&p->out, "%%%d", p->numbers[node->id] = p->next_number++);
  if (node->type == LIR_PTR) {
    text_put(&p->out, ": ptr");
  } else if (node->type != LIR_VOID) {
    text_printf(&p->out, ": %c%d", lir_is_float(node->type) ? 'f' : 'i', lir_bits(node->type));
  }
  if (node->lanes > 1) text_printf(&p->out, "x%d", node->lanes);
}

// `[1:4-7]` is lanes 4 to 7 of operand 1. A scalar that is spread to all lanes needs no list.
static void print_picked_lanes(text *out, const lir_node *pick) {
  if (pick->operand_count == 1 && pick->operands[0]->lanes == 1) return;
  for (int i = 0; i < pick->lanes; i++) {
    const int64_t *first = &pick->constants[2 * i], *last = first;
    for (; i + 1 < pick->lanes && last[2] == last[0] && last[3] == last[1] + 1; i++) last += 2;
    text_printf(out, "%s%" PRId64 ":%" PRId64, first == pick->constants ? " [" : " ", first[0],
                first[1]);
    if (last != first) text_printf(out, "-%" PRId64, last[1]);
  }
  text_put(out, "]");
}

// Prints a node's fields other than its operands.
static void print_details(text *out, const lir_node *node) {
  int64_t n = node->immediate;
  switch (node->op) {
    case LIR_RESULT: text_printf(out, " #%" PRId64, n); break;
    case LIR_LOCAL:
    case LIR_SHARED: text_printf(out, " %" PRId64 " bytes", n); break;
    case LIR_OFFSET: text_printf(out, " x %" PRId64 " bytes", n); break;
    case LIR_BOUND: text_printf(out, " from %" PRId64 " to %" PRId64, node->low, node->high); break;
    case LIR_FAIL: text_printf(out, " with %" PRId64, n); break;
    case LIR_ATOMIC: text_printf(out, " by %s", kOpNames[n]); break;
    case LIR_PARALLEL:
      text_printf(
          out,
          node->operand_count == 1 ? ", %" PRId64 " tasks" : " threads, up to %" PRId64 " blocks",
          n);
      break;
    case LIR_PICK: print_picked_lanes(out, node); break;
    default: break;
  }
}

static void print_scope(lir_printer *p, const lir_scope *scope);

static void print_node(lir_printer *p, const lir_node *node) {
  if (node->type != LIR_VOID || (node->body && node->body->result_count)) {
    print_definition(p, node);
    text_put(&p->out, " = ");
  }
  text_put(&p->out, kOpNames[node->op]);
  if (node->symbol) text_printf(&p->out, " @%s", node->symbol);
  if (node->op == LIR_WHILE) {
    print_operands(p, " ", node->operands, 1);
    print_operands(p, ", else exit with ", node->operands + 1, node->operand_count - 1);
  } else if (node->op != LIR_LOOP) {
    print_operands(p, " ", node->operands, node->operand_count);
  }
  print_details(&p->out, node);
  if (node->body) print_scope(p, node->body);
  if (node->otherwise && (node->otherwise->first || node->otherwise->result_count)) {
    text_put(&p->out, " else");
    print_scope(p, node->otherwise);
  }
}

static void print_scope(lir_printer *p, const lir_scope *scope) {
  int indent = 2 * scope->depth;
  for (int i = 0; i < scope->parameter_count; i++) {
    text_put(&p->out, i ? ", " : " (");
    print_definition(p, scope->parameters[i]);
    if (scope->kind == SCOPE_LOOP) print_operands(p, " = ", &scope->owner->operands[i], 1);
  }
  text_put(&p->out, scope->parameter_count ? ") {\n" : " {\n");
  for (const lir_node *node = scope->first; node; node = node->next) {
    if (!node->live) continue;
    text_printf(&p->out, "%*s", indent + 2, "");
    print_node(p, node);
    text_put(&p->out, "\n");
  }
  if (scope->result_count) {
    text_printf(&p->out, "%*s%s", indent + 2, "", scope->kind == SCOPE_LOOP ? "next" : "yield");
    print_operands(p, " ", scope->results, scope->result_count);
    text_put(&p->out, "\n");
  }
  text_printf(&p->out, "%*s}", indent, "");
}

const char *lir_print(lir *l) {
  lir_printer p = {{.arena = l->arena}, .numbers = NEW_ARRAY(l->arena, int, l->node_count)};
  for (int i = 0; i < l->functions.count; i++) {
    lir_mark_live(l, l->functions.at[i]);
    text_printf(&p.out, "%sfunction @%s", i ? "\n" : "", l->functions.at[i]->name);
    p.next_number = 0;
    print_scope(&p, l->functions.at[i]);
    text_put(&p.out, "\n");
  }
  return p.out.data;
}
