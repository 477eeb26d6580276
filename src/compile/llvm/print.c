// The pass `llvm`: functions and control flow. Each function, parallel scope and segment of the
// loop IR becomes an LLVM function, which is called a unit here. A unit loads what it needs of
// other units' values: from the frame that split.h describes, or from its parallel scope's
// captures.
#include <stddef.h>
#include <string.h>

#include "base/attempt.h"
#include "base/integers.h"
#include "compile/llvm/instructions.h"
#include "compile/llvm/llvm.h"
#include "compile/target/abi.h"

typedef struct llvm_printer {
  module_writer module;
  module_writer gpu;  // where kernels go, if there are `kernels`
  llvm_kernels *kernels;
  lir *program;
  node_place *placements;  // by id
  llvm_value *values;      // by id, as the unit that makes each knows it
  table routines;          // from a name to its scope
} llvm_printer;

// The values that a parallel scope uses from outside, in order of first use.
typedef struct capture {
  const lir_node *node;
  int64_t offset;
} capture;

typedef struct capture_list {
  LIST(capture *) list;
  table by_id;
  int64_t bytes;
  int64_t shared_bytes;  // of a GPU kernel
} capture_list;

typedef struct unit {
  llvm_printer *printer;
  llvm_writer w;
  const lir_scope *function;  // or parallel scope
  const lir_node *segment;    // its first node, or NULL for the function itself
  capture_list *captures;     // of the parallel scope, or NULL
  text done, current;      // the instructions before the outermost node being printed, and its own
  int position;            // of that node
  table fetched;           // from an id to the llvm_value that `done` loaded
  LIST(int64_t) slots;     // of a segment: where in the frame each of its accesses goes
  int64_t outgoing_bytes;  // the most that any of its parallel scopes captures
  bool can_fail;
} unit;

// Parameters and allocas that units refer to.
static const llvm_value kCaptures = {{LIR_PTR, 1}, "%captures"}, kFrame = {{LIR_PTR, 1}, "%frame"},
                        kSlots = {{LIR_PTR, 1}, "%slots"}, kOutgoing = {{LIR_PTR, 1}, "%outgoing"};

static void print_nodes(unit *u, const lir_node *first, bool outermost);

static const node_place *place(const unit *u, const lir_node *node) {
  return &u->printer->placements[node->id];
}

// ---- Values that pass between units

static llvm_value advance(unit *u, llvm_value pointer, int64_t bytes) {
  return write_value(&u->w, pointer.type, "getelementptr i8, %v, i64 %d", pointer, bytes);
}

// Every slot is aligned for a pointer, and has a byte for each lane of an i1.
static llvm_value load_slot(unit *u, llvm_value address, llvm_type type) {
  llvm_type held = {type.element == LIR_I1 ? LIR_I8 : type.element, type.lanes};
  llvm_value value = write_value(&u->w, held, "load %t, %v, align 8", held, address);
  return type.element == LIR_I1 ? write_value(&u->w, type, "trunc %v to %t", value, type) : value;
}

static void store_slot(unit *u, llvm_value address, llvm_value value) {
  llvm_type bytes = {LIR_I8, value.type.lanes};
  if (value.type.element == LIR_I1)
    value = write_value(&u->w, bytes, "sext %v to %t", value, bytes);
  write_effect(&u->w, "store %v, %v, align 8", value, address);
}

// A segment reads its offsets from a table, so that segments that do the same work are equal.
static llvm_value frame_address(unit *u, int64_t offset) {
  if (!u->segment) return advance(u, kFrame, offset);
  llvm_value entry = advance(u, kSlots, u->slots.count * (int64_t)sizeof offset);
  PUSH(u->w.module->arena, u->slots, offset);
  llvm_value bytes = load_slot(u, entry, scalar_of(LIR_I64));
  return write_value(&u->w, kFrame.type, "getelementptr i8, %v, %v", kFrame, bytes);
}

static llvm_value capture_address(unit *u, const lir_node *node) {
  arena *a = u->w.module->arena;
  capture_list *all = u->captures;
  capture **known = (capture **)table_slot(a, &all->by_id, &node->id, sizeof node->id);
  if (!*known) {
    *known = COPY_ARRAY(a, capture, (&(capture){node, all->bytes}), 1);
    all->bytes += slot_bytes(node);
    PUSH(a, all->list, *known);
  }
  return advance(u, kCaptures, (*known)->offset);
}

// Loads a value from the frame or the captures. If the value was computed before the outermost node
// being printed, the load goes ahead of that node, and so stays out of its loops.
static llvm_value fetch(unit *u, const lir_node *node) {
  bool captured = node->scope->function != u->function;
  if (!captured && place(u, node)->position > u->position) {
    return load_slot(u, frame_address(u, place(u, node)->slot), type_of_node(node));
  }
  arena *a = u->w.module->arena;
  llvm_value **known = (llvm_value **)table_slot(a, &u->fetched, &node->id, sizeof node->id);
  if (!*known) {
    text *out = u->w.out;
    u->w.out = &u->done;
    llvm_value address =
        captured ? capture_address(u, node) : frame_address(u, place(u, node)->slot);
    *known = NEW(a, llvm_value);
    **known = load_slot(u, address, type_of_node(node));
    u->w.out = out;
  }
  return **known;
}

static llvm_value value_of(unit *u, const lir_node *node) {
  if (!node) return (llvm_value){0};
  llvm_value *value = &u->printer->values[node->id];
  if (node->scope) {
    bool own = node->scope->function == u->function && place(u, node)->segment == u->segment;
    return own ? *value : fetch(u, node);
  }
  if (!value->name) {
    *value = node->op == LIR_DATA
                 ? data_value(u->w.module, node->constants, node->immediate)
                 : constant_value(u->w.module, type_of_node(node), node->constants, node->lanes);
  }
  return *value;
}

static llvm_value *values_of(unit *u, lir_node *const *nodes, int count) {
  llvm_value *values = NEW_ARRAY(u->w.module->arena, llvm_value, count);
  for (int i = 0; i < count; i++) values[i] = value_of(u, nodes[i]);
  return values;
}

static void define(unit *u, const lir_node *node, llvm_value value) {
  const node_place *p = place(u, node);
  if (p->leaves_block || p->leaves_segment) value = drop_spare_registers(&u->w, value, node->lanes);
  u->printer->values[node->id] = value;
  if (p->leaves_segment) store_slot(u, frame_address(u, p->slot), value);
}

static void define_results(unit *u, const lir_node *owner, const llvm_value *values) {
  for (const lir_node *node = owner->next; node && node->op == LIR_RESULT; node = node->next) {
    if (node->live) define(u, node, values[node->immediate]);
  }
}

// ---- Units

static unit *begin_unit(llvm_printer *p, const lir_scope *function, const lir_node *segment,
                        capture_list *captured) {
  arena *a = p->module.arena;
  unit *u = NEW(a, unit);
  module_writer *m = captured && p->kernels ? &p->gpu : &p->module;
  *u = (unit){.printer = p,
              .w = {.module = m, .allocas = {.arena = a}, .block = "%start"},
              .function = function,
              .segment = segment,
              .captures = captured,
              .done = {.arena = a},
              .current = {.arena = a}};
  u->w.out = &u->done;
  return u;
}

// All of a definition that follows the function's name.
static text end_unit(unit *u, const char *parameters, const char *returned) {
  text out = {.arena = u->w.module->arena};
  write_format(&out, "(%s) #0 {\nstart:\n%s", parameters, text_string(&u->w.allocas));
  if (u->outgoing_bytes) {
    write_format(&out, "  %n = alloca [%d x i8], align 8\n", kOutgoing, u->outgoing_bytes);
  }
  write_format(&out, "%s  ret %s\n}\n", text_string(&u->done), returned);
  return out;
}

static text print_function(llvm_printer *p, const lir_scope *function, capture_list *captured) {
  arena *a = p->module.arena;
  unit *u = begin_unit(p, function, NULL, captured);
  int64_t frame_bytes = split_function(a, u->w.module->target, function, p->placements);
  write_format(&u->w.allocas, "  %n = alloca [%d x i8], align %d\n", kFrame, frame_bytes,
               (int64_t)(frame_bytes ? 64 : 1));
  text parameters = {.arena = a};
  if (captured) write_format(&parameters, "%v", kCaptures);
  for (int i = 0; i < function->parameter_count; i++) {
    llvm_value parameter = {type_of_node(function->parameters[i]), new_name(&u->w)};
    write_format(&parameters, parameters.length ? ", %v" : "%v", parameter);
    define(u, function->parameters[i], parameter);
  }
  print_nodes(u, function->first, true);
  if (captured && p->kernels) {
    captured->bytes = max_i64(captured->bytes, 8);
    captured->shared_bytes = u->w.shared_bytes;
    parameters.length = 0;
    write_format(&parameters, "ptr byval([%d x i8]) align 8 %n", captured->bytes, kCaptures);
  }
  bool is_entry = function == p->program->functions.at[0];
  return end_unit(u, text_string(&parameters), is_entry ? "i32 0" : "void");
}

static void return_if(unit *u, llvm_value condition, llvm_value outcome) {
  const char *failed = new_name(&u->w), *onward = new_name(&u->w);
  write_effect(&u->w, "br %v, label %s, label %s, !prof !0", condition, failed, onward);
  begin_block(&u->w, failed);
  write_effect(&u->w, u->w.module->target->is_gpu ? "ret void" : "ret %v", outcome);
  begin_block(&u->w, onward);
  u->can_fail = true;
}

static void call_segment(unit *u, const lir_node *first) {
  module_writer *m = u->w.module;
  unit *inner = begin_unit(u->printer, u->function, first, u->captures);
  print_nodes(inner, first, true);
  text definition = end_unit(inner, "ptr %captures, ptr %frame, ptr %slots", "i32 0");
  const char *name = share_global(m, "define internal i32 ", "segment", &definition);
  llvm_value arguments[] = {
      u->captures ? kCaptures : (llvm_value){kCaptures.type, "poison"}, kFrame,
      data_value(m, inner->slots.at, inner->slots.count * (int64_t)sizeof *inner->slots.at)};
  llvm_value outcome = write_call(&u->w, scalar_of(LIR_I32), name, arguments, COUNT_OF(arguments));
  if (!inner->can_fail) return;
  return_if(u, write_value(&u->w, scalar_of(LIR_I1), "icmp ne %v, 0", outcome), outcome);
}

static llvm_value context_member(unit *u, llvm_value context, size_t offset) {
  return load_slot(u, advance(u, context, (int64_t)offset), scalar_of(LIR_PTR));
}

static void pass_captures(unit *u, const capture_list *captured) {
  u->outgoing_bytes = max_i64(u->outgoing_bytes, max_i64(captured->bytes, 1));
  for (int i = 0; i < captured->list.count; i++) {
    llvm_value value = value_of(u, captured->list.at[i]->node);
    store_slot(u, advance(u, kOutgoing, captured->list.at[i]->offset), value);
  }
}

// Returns its number.
static int64_t print_gpu_kernel(llvm_printer *p, const lir_node *node, capture_list *captured) {
  text definition = print_function(p, node->body, captured);
  if (captured->bytes > GPU_PARAMETER_BYTES) {
    fail(HILO_UNSUPPORTED,
         "a loop or an op uses more than %d arrays, which is too many for a GPU kernel",
         GPU_PARAMETER_BYTES / 8);
  }
  gpu_kernel k = {NULL, (int32_t)node->operands[1]->low, (int32_t)captured->shared_bytes,
                  (int32_t)captured->bytes};
  int64_t registers = node->operands[2]->low;
  text_printf(&definition, "; %d threads, %d shared bytes, register limit %d\n", k.threads,
              k.shared_bytes, (int)registers);
  int64_t **number =
      (int64_t **)table_slot(p->gpu.arena, &p->gpu.shared, definition.data, definition.length);
  if (!*number) {
    *number = COPY_ARRAY(p->gpu.arena, int64_t, &(int64_t){p->kernels->list.count}, 1);
    k.name = arena_printf(p->program->arena, "kernel_%d", p->kernels->list.count);
    PUSH(p->program->arena, p->kernels->list, k);
    write_format(&p->gpu.globals, "define ptx_kernel void @%s%s\n", k.name, definition.data);
    if (registers) {  // metadata 0 is kRarely
      write_format(&p->gpu.globals,
                   "!nvvm.annotations = !{!%d}\n!%d = !{ptr @%s, !\"maxnreg\", i32 %d}\n\n",
                   **number + 1, **number + 1, k.name, registers);
    }
  }
  return **number;
}

static void launch_gpu_kernel(unit *u, const lir_node *node, llvm_value context) {
  module_writer *m = u->w.module;
  capture_list captured = {0};
  llvm_value number = integer_value(m, LIR_I64, print_gpu_kernel(u->printer, node, &captured));
  pass_captures(u, &captured);
  llvm_value launch = context_member(u, context, offsetof(gpu_context, launch));
  llvm_value arguments[] = {context, number, kOutgoing, integer_value(m, LIR_I64, node->immediate)};
  llvm_value outcome =
      write_call(&u->w, scalar_of(LIR_I32), launch.name, arguments, COUNT_OF(arguments));
  return_if(u, write_value(&u->w, scalar_of(LIR_I1), "icmp ne %v, 0", outcome),
            integer_value(m, LIR_I32, NATIVE_CALL_FAILED));
}

static void call_parallel(unit *u, const lir_node *node, llvm_value context) {
  module_writer *m = u->w.module;
  capture_list captured = {0};
  text definition = print_function(u->printer, node->body, &captured);
  llvm_value function = {scalar_of(LIR_PTR),
                         share_global(m, "define internal void ", "parallel", &definition)};
  pass_captures(u, &captured);
  llvm_value tasks = integer_value(m, LIR_I64, node->immediate);
  if (node->immediate == 1) {
    llvm_value scratch = context_member(u, context, offsetof(native_context, scratch));
    write_call(&u->w, scalar_of(LIR_VOID), function.name,
               (llvm_value[]){kOutgoing, integer_value(m, LIR_I64, 0), tasks, scratch}, 4);
  } else {
    llvm_value run = context_member(u, context, offsetof(native_context, parallel_for));
    write_call(&u->w, scalar_of(LIR_VOID), run.name,
               (llvm_value[]){context, function, kOutgoing, tasks}, 4);
  }
}

// Routines are printed when first called, since a trial may leave one that nothing calls.
static const char *function_name(llvm_printer *p, const lir_scope *function) {
  module_writer *m = &p->module;
  void **known = table_slot(m->arena, &m->symbols, function->name, strlen(function->name));
  if (*known) return *known;
  const char *name = arena_printf(m->arena, "@%s", function->name);
  *known = (void *)name;
  lir_mark_live(p->program, (lir_scope *)function);
  text definition = print_function(p, function, NULL);
  bool is_entry = function == p->program->functions.at[0];
  write_format(&m->globals, "define %s %s%s\n", is_entry ? "i32" : "internal void", name,
               definition.data);
  return name;
}

static llvm_value print_call(unit *u, const lir_node *node, const llvm_value *operands) {
  llvm_type type = type_of_node(node);
  int count = node->operand_count;
  if (!node->symbol) return write_call(&u->w, type, operands[0].name, operands + 1, count - 1);
  const lir_scope *routine = table_find(&u->printer->routines, node->symbol, strlen(node->symbol));
  if (!routine) return write_import(&u->w, type, node->symbol, operands, count);
  return write_call(&u->w, type, function_name(u->printer, routine), operands, count);
}

// ---- Control flow

// The body is printed first, and then the phis that go before it and name its last block.
static void print_loop(unit *u, const lir_node *node, const llvm_value *initial) {
  llvm_writer *w = &u->w;
  const lir_scope *body = node->body;
  const char *before = w->block, *header = new_name(w), *after = new_name(w);
  write_effect(w, "br label %s", header);
  begin_block(w, header);
  text *outer = w->out, inner = {.arena = w->module->arena};
  w->out = &inner;
  llvm_value *carries = NEW_ARRAY(w->module->arena, llvm_value, body->parameter_count);
  for (int i = 0; i < body->parameter_count; i++) {
    carries[i] = (llvm_value){initial[i].type, new_name(w)};
    define(u, body->parameters[i], carries[i]);
  }

  const lir_node *test = body->first;
  while (test->op != LIR_WHILE) test = test->next;
  print_nodes(u, body->first, false);
  const llvm_value *tested = values_of(u, test->operands, test->operand_count);
  const lir_node *rest = test->next;
  while (rest && !rest->live) rest = rest->next;
  if (rest) {
    const char *onward = new_name(w);
    write_effect(w, "br %v, label %s, label %s", tested[0], onward, after);
    begin_block(w, onward);
    print_nodes(u, rest, false);
  }
  const llvm_value *next = values_of(u, body->results, body->result_count);
  if (rest) {
    write_effect(w, "br label %s", header);
  } else {  // with no block of its own for the way back, the loop ends in a single jump
    write_effect(w, "br %v, label %s, label %s", tested[0], header, after);
  }

  w->out = outer;
  for (int i = 0; i < body->parameter_count; i++) {
    write_effect(w, "%n = phi %t [%n, %s], [%n, %s]", carries[i], carries[i].type, initial[i],
                 before, next[i], w->block);
  }
  text_append(outer, inner.data, inner.length);
  begin_block(w, after);
  define_results(u, node, tested + 1);
}

static void print_branch(unit *u, const lir_node *node, llvm_value condition) {
  llvm_writer *w = &u->w;
  const lir_scope *sides[] = {node->body, node->otherwise};
  const char *labels[2];
  for (int i = 0; i < 2; i++) labels[i] = new_name(w);
  const char *after = new_name(w);
  write_effect(w, "br %v, label %s, label %s", condition, labels[0], labels[1]);
  llvm_value *given[2];
  for (int i = 0; i < 2; i++) {
    begin_block(w, labels[i]);
    print_nodes(u, sides[i]->first, false);
    given[i] = values_of(u, sides[i]->results, sides[i]->result_count);
    write_effect(w, "br label %s", after);
    labels[i] = w->block;
  }
  begin_block(w, after);
  for (int i = 0; i < node->body->result_count; i++) {
    llvm_type type = given[0][i].type;
    given[0][i] = write_value(w, type, "phi %t [%n, %s], [%n, %s]", type, given[0][i], labels[0],
                              given[1][i], labels[1]);
  }
  define_results(u, node, given[0]);
}

static void print_node(unit *u, const lir_node *node) {
  if (node->op == LIR_RESULT) return;  // its loop or branch has defined it
  const llvm_value *operands = values_of(u, node->operands, node->operand_count);
  switch (node->op) {
    case LIR_LOOP: print_loop(u, node, operands); break;
    case LIR_BRANCH: print_branch(u, node, operands[0]); break;
    case LIR_PARALLEL:
      (u->printer->kernels ? launch_gpu_kernel : call_parallel)(u, node, operands[0]);
      break;
    case LIR_FAIL:
      return_if(u, operands[0], integer_value(u->w.module, LIR_I32, node->immediate));
      break;
    case LIR_CALL: define(u, node, print_call(u, node, operands)); break;
    case LIR_LOCAL:  // it may outlive a segment
      define(u, node,
             u->segment ? frame_address(u, place(u, node)->storage)
                        : write_alloca(&u->w, node->immediate, 64));
      break;
    default: define(u, node, write_instruction(&u->w, node, operands));
  }
}

// Prints up to the end of the scope or of the unit's segment, or up to a LIR_WHILE.
static void print_nodes(unit *u, const lir_node *first, bool outermost) {
  if (outermost) u->w.out = &u->current;
  for (const lir_node *node = first; node && node->op != LIR_WHILE; node = node->next) {
    if (!node->live) continue;
    const lir_node *segment = place(u, node)->segment;
    if (outermost && u->segment && segment != u->segment) break;
    if (outermost) u->position = place(u, node)->position;
    if (segment == u->segment) {
      print_node(u, node);
    } else if (segment == node) {
      call_segment(u, node);
    }
    if (!outermost) continue;
    text_append(&u->done, u->current.data, u->current.length);
    u->current.length = 0;
  }
}

static const char kRarely[] = "!0 = !{!\"branch_weights\", i32 1, i32 100000}\n";

text llvm_print_with_kernels(lir *program, const target *t, llvm_kernels *kernels) {
  arena *a = arena_child(program->arena);
  llvm_printer p = {
      .module = {.arena = a, .target = t, .globals = {.arena = program->arena}},
      .gpu = {.arena = a, .target = program->target, .globals = {.arena = program->arena}},
      .kernels = kernels,
      .program = program,
      .placements = NEW_ARRAY(a, node_place, program->node_count),
      .values = NEW_ARRAY(a, llvm_value, program->node_count)};
  for (int i = 1; i < program->functions.count; i++) {
    lir_scope *routine = program->functions.at[i];
    *table_slot(a, &p.routines, routine->name, strlen(routine->name)) = routine;
  }
  text *out = &p.module.globals;
  write_format(out, "target triple = \"%s\"\n\n", t->triple);
  if (kernels) {
    write_format(&p.gpu.globals,
                 "target triple = \"%s\"\n\nattributes #0 = { nounwind }\n%s"
                 "@shared = external addrspace(3) global [0 x i8], align 16\n",
                 program->target->triple, kRarely);
  }
  function_name(&p, program->functions.at[0]);
  if (kernels) kernels->module = p.gpu.globals;
  const char *gathers = t->fast_gathers ? "+fast-gather" : "+prefer-no-gather,+prefer-no-scatter";
  write_format(out,
               "attributes #0 = { noinline nounwind \"target-cpu\"=\"%s\" \"tune-cpu\"=\"%s\" "
               "\"target-features\"=\"%s\" }\n%s",
               t->cpu, t->tune, t->vector_bytes >= 32 ? gathers : "", kRarely);
  arena_clear(a);
  return *out;
}

text llvm_print(lir *program) { return llvm_print_with_kernels(program, program->target, NULL); }
