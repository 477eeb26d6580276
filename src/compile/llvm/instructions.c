#include "compile/llvm/instructions.h"

#include <assert.h>

#include "base/integers.h"

// ---- Moving lanes

enum { UNDEFINED = -1 };

static llvm_value poison(llvm_type type) { return (llvm_value){type, "poison"}; }
static llvm_value zeros(llvm_type type) { return (llvm_value){type, "zeroinitializer"}; }

// Lanes of `y` are numbered after those of `x`.
static llvm_value shuffle(llvm_writer *w, llvm_value x, llvm_value y, const int *picks, int lanes) {
  text list = {.arena = w->module->arena};
  for (int i = 0; i < lanes; i++) {
    if (i) text_put(&list, ", ");
    write_format(&list, picks[i] == UNDEFINED ? "i32 poison" : "i32 %d", (int64_t)picks[i]);
  }
  return write_value(w, (llvm_type){x.type.element, lanes}, "shufflevector %v, %v, %t <%s>", x, y,
                     (llvm_type){LIR_I32, lanes}, list.data);
}

static llvm_value resize(llvm_writer *w, llvm_value x, int lanes) {
  if (x.type.lanes == lanes) return x;
  int picks[LIR_MAX_LANES];
  for (int i = 0; i < lanes; i++) picks[i] = i < x.type.lanes ? i : UNDEFINED;
  return shuffle(w, x, poison(x.type), picks, lanes);
}

static llvm_value pad(llvm_writer *w, llvm_value x) {
  return resize(w, x, padded_lanes(x.type.lanes));
}

static llvm_value clear_padding(llvm_writer *w, llvm_value x, int lanes) {
  if (x.type.lanes <= lanes) return x;
  int picks[LIR_MAX_LANES];
  for (int i = 0; i < x.type.lanes; i++) picks[i] = i < lanes ? i : x.type.lanes + i;
  return shuffle(w, x, zeros(x.type), picks, x.type.lanes);
}

llvm_value drop_spare_registers(llvm_writer *w, llvm_value x, int lanes) {
  if (x.type.lanes == lanes) return x;
  int per_register = 8 * w->module->target->vector_bytes / lir_bits(x.type.element);
  return clear_padding(w, x, (int)round_up(lanes, per_register));
}

static llvm_value extract(llvm_writer *w, llvm_value x, int64_t lane) {
  if (x.type.lanes == 1) return x;
  return write_value(w, scalar_of(x.type.element), "extractelement %v, i32 %d", x, lane);
}

static llvm_value insert(llvm_writer *w, llvm_value into, llvm_value x, int64_t lane) {
  return write_value(w, into.type, "insertelement %v, %v, i32 %d", into, x, lane);
}

static llvm_value spread(llvm_writer *w, llvm_value x, int lanes) {
  if (lanes == 1) return x;
  llvm_value first = insert(w, poison((llvm_type){x.type.element, lanes}), x, 0);
  return write_value(w, first.type, "shufflevector %v, %v, %v", first, poison(first.type),
                     zeros((llvm_type){LIR_I32, lanes}));
}

// Adds to `so_far`, which holds the lanes of the operands before `first`, those of the next one or
// two. LLVM's shuffles take two vectors of one width, so others are shuffled and then blended.
static llvm_value pick_from(llvm_writer *w, const lir_node *node, const llvm_value *operands,
                            int first, int count, llvm_value so_far) {
  int lanes = so_far.type.lanes, picks[LIR_MAX_LANES], blend[LIR_MAX_LANES], taken = 0, last = 0;
  llvm_value x = operands[first];
  for (int i = 0; i < lanes; i++) {
    int64_t source = i < node->lanes ? node->constants[2 * i] - first : count;
    bool wanted = source >= 0 && source < count;
    picks[i] = wanted ? (int)(source * x.type.lanes + node->constants[2 * i + 1]) : UNDEFINED;
    blend[i] = wanted ? lanes + i : source < 0 ? i : UNDEFINED;
    taken += wanted;
    if (wanted) last = i;
  }
  if (x.type.lanes == 1 && taken == 1) return insert(w, so_far, x, last);
  x = x.type.lanes == 1
          ? spread(w, x, lanes)
          : shuffle(w, x, count == 2 ? operands[first + 1] : poison(x.type), picks, lanes);
  return first ? shuffle(w, so_far, x, blend, lanes) : x;
}

// Joins a power of two of equal vectors.
static llvm_value join(llvm_writer *w, const llvm_value *parts, int count) {
  if (count == 1) return parts[0];
  llvm_value low = join(w, parts, count / 2), high = join(w, parts + count / 2, count / 2);
  int picks[LIR_MAX_LANES];
  for (int i = 0; i < 2 * low.type.lanes; i++) picks[i] = i;
  return shuffle(w, low, high, picks, 2 * low.type.lanes);
}

// Left to itself, LLVM builds each register of a transpose from all the sources. This network takes
// a step for each bit of a register's number, which it trades for a bit of the lane's.
static llvm_value transpose(llvm_writer *w, const lir_node *node, const llvm_value *operands) {
  int width = 8 * w->module->target->vector_bytes / lir_bits(node->type);
  int count = node->lanes / width, picks[LIR_MAX_LANES];
  llvm_value registers[LIR_MAX_LANES], parts[LIR_MAX_LANES];
  for (int r = 0; r < count; r++) {
    for (int i = 0; i < width / count; i++) parts[i] = operands[r + i * count];
    registers[r] = join(w, parts, width / count);
  }
  for (int bit = count / 2; bit; bit /= 2) {
    for (int r = 0; r < count; r++) {
      for (int i = 0; i < width; i++)
        picks[i] = (i & bit ? width : 0) + (r & bit ? i | bit : i & ~bit);
      parts[r] = shuffle(w, registers[r & ~bit], registers[r | bit], picks, width);
    }
    for (int r = 0; r < count; r++) registers[r] = parts[r];
  }
  return join(w, registers, count);
}

static llvm_value pick(llvm_writer *w, const lir_node *node, const llvm_value *operands) {
  if (lir_is_transpose(w->module->target, node)) return transpose(w, node, operands);
  if (node->lanes == 1) return extract(w, operands[0], node->constants[1]);
  llvm_value result = poison(type_of_node(node));
  for (int i = 0, count; i < node->operand_count; i += count) {
    int width = operands[i].type.lanes;
    count = width > 1 && i + 1 < node->operand_count && operands[i + 1].type.lanes == width ? 2 : 1;
    result = pick_from(w, node, operands, i, count, result);
  }
  return result;
}

// ---- Arithmetic

// For each op, an instruction or an intrinsic: on signed integers, on i1 if that differs, on
// floats.
static const struct {
  const char *integers, *booleans, *floats;
} kSpellings[] = {
    [LIR_ADD] = {"add", NULL, "fadd"},
    [LIR_SUB] = {"sub", NULL, "fsub"},
    [LIR_MUL] = {"mul", NULL, "fmul"},
    [LIR_DIV] = {"sdiv", "udiv", "fdiv"},
    [LIR_REM] = {"srem", "urem", "frem"},
    [LIR_MIN] = {"smin", "umin", "fcmp olt"},
    [LIR_MAX] = {"smax", "umax", "fcmp ogt"},
    [LIR_UDIV] = {.integers = "udiv"},
    [LIR_UREM] = {.integers = "urem"},
    [LIR_UMIN] = {.integers = "umin"},
    [LIR_UMAX] = {.integers = "umax"},
    [LIR_AND] = {.integers = "and"},
    [LIR_OR] = {.integers = "or"},
    [LIR_XOR] = {.integers = "xor"},
    [LIR_SHL] = {.integers = "shl"},
    [LIR_LSHR] = {.integers = "lshr"},
    [LIR_ASHR] = {.integers = "ashr"},
    [LIR_EQ] = {"icmp eq", NULL, "fcmp oeq"},
    [LIR_NE] = {"icmp ne", NULL, "fcmp une"},
    [LIR_LT] = {"icmp slt", "icmp ult", "fcmp olt"},
    [LIR_LE] = {"icmp sle", "icmp ule", "fcmp ole"},
    [LIR_ULT] = {.integers = "icmp ult"},
    [LIR_ULE] = {.integers = "icmp ule"},
    [LIR_ABS] = {"abs", NULL, "fabs"},
    [LIR_SQRT] = {.floats = "sqrt"},
    [LIR_FLOOR] = {.floats = "floor"},
    [LIR_CEIL] = {.floats = "ceil"},
    [LIR_TRUNCATE] = {.floats = "trunc"},
    [LIR_ROUND_EVEN] = {.floats = "roundeven"},
    [LIR_POPCOUNT] = {.integers = "ctpop"},
    [LIR_LEADING_ZEROS] = {.integers = "ctlz"},
    [LIR_FMA] = {.floats = "fma"},
};

static const char *spelling(lir_op op, lir_type type) {
  const char *word = lir_is_float(type) ? kSpellings[op].floats : kSpellings[op].integers;
  assert(word);
  return type == LIR_I1 && kSpellings[op].booleans ? kSpellings[op].booleans : word;
}

static llvm_value binary(llvm_writer *w, lir_op op, llvm_type type, llvm_value x, llvm_value y) {
  return write_value(w, type, "%s %v, %n", spelling(op, x.type.element), x, y);
}

static llvm_value choose(llvm_writer *w, llvm_value condition, llvm_value x, llvm_value y) {
  return write_value(w, x.type, "select %v, %v, %v", condition, x, y);
}

static llvm_value intrinsic(llvm_writer *w, lir_op op, const llvm_value *arguments, int count) {
  arena *a = w->module->arena;
  llvm_type type = arguments[0].type;
  const char *symbol =
      arena_printf(a, "llvm.%s.%s", spelling(op, type.element), type_suffix(a, type));
  return write_import(w, type, symbol, arguments, count);
}

// LLVM's scalar evolution seeks a closed form for every scalar that follows from a loop's counter,
// and for a hash of the counter that takes exponential time. Arithmetic that may wrap cannot be an
// index, so it is hidden from that analysis.
static llvm_value hide_mixing(llvm_writer *w, const lir_node *node, llvm_value x) {
  bool wraps = !lir_is_float(node->type) && node->high == INT64_MAX >> (64 - lir_bits(node->type));
  bool mixes = node->operands[0]->op != LIR_CONSTANT && node->operands[1]->op != LIR_CONSTANT;
  return node->lanes == 1 && wraps && mixes ? write_value(w, x.type, "freeze %v", x) : x;
}

static bool fits_32_bits(const lir_node *node) { return node->low >= 0 && node->high <= INT32_MAX; }

// A GPU has no instructions for dividing 64 bits, not even by a constant.
static llvm_value divide_narrowly(llvm_writer *w, lir_op op, const llvm_value *operands) {
  llvm_value x[2];
  for (int i = 0; i < 2; i++)
    x[i] = write_value(w, scalar_of(LIR_I32), "trunc %v to i32", operands[i]);
  return write_value(w, operands[0].type, "zext %v to i64", binary(w, op, x[0].type, x[0], x[1]));
}

// The padding is left out, as it could trap or call fmod.
static llvm_value divide(llvm_writer *w, const lir_node *node, const llvm_value *operands) {
  if (w->module->target->is_gpu && node->type == LIR_I64 && fits_32_bits(node->operands[0]) &&
      fits_32_bits(node->operands[1])) {
    return divide_narrowly(w, node->op, operands);
  }
  llvm_value x = resize(w, operands[0], node->lanes), y = resize(w, operands[1], node->lanes);
  return pad(w, binary(w, node->op, x.type, x, y));
}

static const char *conversion(lir_op op, lir_type from, lir_type to) {
  if (from == LIR_PTR) return "ptrtoint";
  if (to == LIR_PTR) return "inttoptr";
  if (op == LIR_BITCAST) return "bitcast";
  bool is_signed = op == LIR_CAST && to != LIR_I1, widens = lir_bits(to) > lir_bits(from);
  if (lir_is_float(from) && lir_is_float(to)) return widens ? "fpext" : "fptrunc";
  if (lir_is_float(from)) return is_signed ? "fptosi" : "fptoui";
  if (lir_is_float(to)) return is_signed ? "sitofp" : "uitofp";
  return !widens ? "trunc" : is_signed ? "sext" : "zext";
}

static llvm_value any_lane(llvm_writer *w, llvm_value mask, int lanes) {
  arena *a = w->module->arena;
  mask = clear_padding(w, mask, lanes);
  const char *symbol = arena_printf(a, "llvm.vector.reduce.or.%s", type_suffix(a, mask.type));
  return write_import(w, scalar_of(LIR_I1), symbol, &mask, 1);
}

static llvm_value offset(llvm_writer *w, llvm_value pointer, llvm_value index, int64_t scale) {
  return write_value(w, (llvm_type){LIR_PTR, index.type.lanes}, "getelementptr [%d x i8], %v, %v",
                     scale, pointer, index);
}

// ---- Memory. `stored` is NULL in a load.

// Masking without branches: the lanes that are off get the address of spare memory, where loads
// read zeros and stores do no harm.
static llvm_value divert(llvm_writer *w, llvm_value addresses, llvm_value mask, bool stores) {
  static const int64_t kZero = 0;
  if (stores && !w->spare) w->spare = write_alloca(w, sizeof kZero, sizeof kZero).name;
  llvm_value elsewhere = stores ? (llvm_value){scalar_of(LIR_PTR), w->spare}
                                : data_value(w->module, &kZero, sizeof kZero);
  return choose(w, mask, addresses, spread(w, elsewhere, addresses.type.lanes));
}

static int64_t alignment_of(const llvm_writer *w, llvm_type type, bool is_store) {
  if (w->module->target->is_gpu) return type.lanes * lir_bits(type.element) / 8;
  return !is_store && w->module->target->loads_unaligned ? 1 : lir_bits(type.element) / 8;
}

static llvm_value masked_access(llvm_writer *w, const lir_node *node, llvm_value where,
                                llvm_value mask, const llvm_value *stored) {
  static const char *const kNames[2][2] = {{"load", "store"}, {"gather", "scatter"}};
  arena *a = w->module->arena;
  llvm_type type = stored ? stored->type : type_of_node(node);
  const char *symbol =
      arena_printf(a, "llvm.masked.%s.%s.%s", kNames[where.type.lanes > 1][stored != NULL],
                   type_suffix(a, type), type_suffix(a, where.type));
  llvm_value alignment = integer_value(w->module, LIR_I32, alignment_of(w, type, stored));
  if (!stored) {
    return write_import(w, type, symbol, (llvm_value[]){where, alignment, mask, zeros(type)}, 4);
  }
  return write_import(w, scalar_of(LIR_VOID), symbol,
                      (llvm_value[]){*stored, where, alignment, mask}, 4);
}

static llvm_value consecutive_access(llvm_writer *w, const lir_node *node, llvm_value address,
                                     llvm_value mask, const llvm_value *stored) {
  if (mask.name && node->lanes > 1) {
    return masked_access(w, node, address, clear_padding(w, mask, node->lanes), stored);
  }
  if (mask.name) address = divert(w, address, mask, stored);
  llvm_type type = {stored ? stored->type.element : node->type, node->lanes};
  int64_t alignment = alignment_of(w, type, stored);
  if (!stored)
    return pad(w, write_value(w, type, "load %t, %v, align %d", type, address, alignment));
  return write_value(w, scalar_of(LIR_VOID), "store %v, %v, align %d",
                     resize(w, *stored, node->lanes), address, alignment);
}

static llvm_value scattered_access(llvm_writer *w, const lir_node *node,
                                   const llvm_value *operands) {
  const llvm_value *stored = node->op == LIR_SCATTER ? &operands[3] : NULL;
  lir_type element = stored ? stored->type.element : node->type;
  llvm_value addresses = offset(w, operands[0], operands[1], lir_bits(element) / 8);
  llvm_value mask = operands[2];
  const target *t = w->module->target;
  bool has_instruction =
      t->fast_gathers && lir_bits(element) >= 32 && (!stored || t->vector_bytes == 64);
  if (mask.name && has_instruction) {
    return masked_access(w, node, addresses, clear_padding(w, mask, node->lanes), stored);
  }
  if (mask.name) addresses = divert(w, addresses, mask, stored);
  int64_t used[LIR_MAX_LANES];
  int lanes = addresses.type.lanes;
  for (int i = 0; i < lanes; i++) used[i] = i < node->lanes;
  mask = constant_value(w->module, (llvm_type){LIR_I1, lanes}, used, lanes);
  return masked_access(w, node, addresses, mask, stored);
}

static llvm_value prefetch(llvm_writer *w, llvm_value address) {
  enum { FOR_READING = 0, INTO_ALL_CACHES = 3, AS_DATA = 1 };
  module_writer *m = w->module;
  llvm_value arguments[] = {address, integer_value(m, LIR_I32, FOR_READING),
                            integer_value(m, LIR_I32, INTO_ALL_CACHES),
                            integer_value(m, LIR_I32, AS_DATA)};
  return write_import(w, scalar_of(LIR_VOID), "llvm.prefetch.p0", arguments, COUNT_OF(arguments));
}

static llvm_value atomic(llvm_writer *w, lir_op op, const llvm_value *x) {
  const char *name = op == LIR_MIN   ? "min"
                     : op == LIR_MAX ? "max"
                                     : spelling(op, x[1].type.element);
  return write_value(w, x[1].type, "atomicrmw %s %v, %v monotonic", name, x[0], x[1]);
}

llvm_value write_instruction(llvm_writer *w, const lir_node *node, const llvm_value *operands) {
  assert(operands);
  const llvm_value *x = operands;
  llvm_type type = type_of_node(node);
  lir_op op = node->op;
  bool floats = lir_is_float(node->type);
  switch (op) {
    case LIR_DIV:
      if (floats) return binary(w, op, type, x[0], x[1]);
      return divide(w, node, x);
    case LIR_REM:
    case LIR_UDIV:
    case LIR_UREM: return divide(w, node, x);
    case LIR_MIN:
    case LIR_MAX:
      if (!floats) return intrinsic(w, op, x, 2);
      return choose(w, binary(w, op, (llvm_type){LIR_I1, type.lanes}, x[0], x[1]), x[0], x[1]);
    case LIR_UMIN:
    case LIR_UMAX:
    case LIR_SQRT:
    case LIR_FLOOR:
    case LIR_CEIL:
    case LIR_TRUNCATE:
    case LIR_ROUND_EVEN:
    case LIR_POPCOUNT: return intrinsic(w, op, x, node->operand_count);
    case LIR_ABS:
    case LIR_LEADING_ZEROS:  // the flag asks that no integer give poison
      return intrinsic(w, op, (llvm_value[]){x[0], zeros(scalar_of(LIR_I1))}, floats ? 1 : 2);
    case LIR_NEG:
      if (floats) return write_value(w, type, "fneg %v", x[0]);
      return binary(w, LIR_SUB, type, zeros(type), x[0]);
    case LIR_CAST:
    case LIR_UNSIGNED_CAST:
    case LIR_BITCAST:
      return write_value(w, type, "%s %v to %t", conversion(op, x[0].type.element, node->type),
                         x[0], type);
    case LIR_FMA:
      if (floats && w->module->target->has_fma) return intrinsic(w, op, x, 3);
      return binary(w, LIR_ADD, type, binary(w, LIR_MUL, type, x[0], x[1]), x[2]);
    case LIR_ADD:
    case LIR_SUB:
    case LIR_MUL: return hide_mixing(w, node, binary(w, op, type, x[0], x[1]));
    case LIR_SELECT: return choose(w, x[0], x[1], x[2]);
    case LIR_PICK: return pick(w, node, x);
    case LIR_ANY: return any_lane(w, x[0], node->operands[0]->lanes);
    case LIR_OFFSET: return offset(w, x[0], x[1], node->immediate);
    case LIR_MATH: return write_import(w, type, node->symbol, x, node->operand_count);
    case LIR_LOAD: return consecutive_access(w, node, x[0], x[1], NULL);
    case LIR_STORE: return consecutive_access(w, node, x[0], x[1], &x[2]);
    case LIR_GATHER:
    case LIR_SCATTER: return scattered_access(w, node, x);
    case LIR_PREFETCH: return prefetch(w, x[0]);
    case LIR_POLL: return write_value(w, type, "load atomic i32, %v monotonic, align 4", x[0]);
    case LIR_ATOMIC: return atomic(w, (lir_op)node->immediate, x);
    case LIR_SHARED:
      w->shared_bytes = max_i64(w->shared_bytes, node->immediate);
      return (llvm_value){type, "addrspacecast (ptr addrspace(3) @shared to ptr)"};
    case LIR_FREEZE:
    case LIR_BOUND: return x[0];
    default: assert(op >= LIR_ADD && op <= LIR_ULE); return binary(w, op, type, x[0], x[1]);
  }
}
