// The pass `loops`: from the plan to the loop IR. Each stage becomes a vectorized loop nest, whose
// body computes the values that were inlined into it. For x * s, with x: f32[1024] and s a scalar:
//
//   multiply over 1024                     %13: f32x16 = pick %s
//     reads %x, %s                         loop (%15: i64 = 0) {
//     inlines %0 broadcast_in_dim    =>      %18: f32x16 = load (x + 16 * %15)
//     writes %1 in result 0                  %19: f32x16 = mul %18, %13
//                                            store (result + 16 * %15), %19
//                                            ... next, while below 64
//                                          }
//
// program.c walks the steps. stage.c and matmul.c make the loops, element.c makes their bodies, and
// storage.c knows where each value is kept. This header has the state that they share.
#ifndef HILO_COMPILE_LOOPS_EMITTER_H
#define HILO_COMPILE_LOOPS_EMITTER_H

#include "compile/plan/plan.h"
#include "compile/target/code.h"
#include "compile/vector/access.h"
#include "compile/vector/region.h"

typedef struct value_state {
  lir_node **chunks;    // in registers: vectors of chunk_lanes() elements, the last perhaps shorter
  lir_node *address;    // in memory, where its sink writes it
  lir_node *pointer;    // in memory, to read it by: see lir_freeze()
  lir_node *forwarded;  // a matmul's result, at the element that its epilogue is working on
} value_state;

typedef LIST(lir_node *) node_list;
typedef struct emitter emitter;

// The parts of a step that depend on where it runs: on a CPU, in a GPU kernel, or on its host.
typedef struct backend {
  node_list (*block)(emitter *e, const block_plan *block);
  // How values enter and leave a loop or a branch. Tiny ones travel as chunks, and large ones are
  // in their buffers already. The sender is the current step.
  node_list (*send)(emitter *e, ir_value *const *values, int count);
  void (*receive)(emitter *e, const step *control, ir_value *const *values,
                  lir_node *const *chunks);
  void (*work)(emitter *e, const step *s);  // a stage, a matmul or a call
  void (*copy)(emitter *e, lir_node *to, lir_node *from, int64_t bytes);
  void (*poll)(emitter *e);         // gives up if the run is cancelled
  void (*synchronize)(emitter *e);  // optional: comes before a store of registers
} backend;

// Takes over the loads and stores of a stage's elements, so that a GPU can combine them.
typedef struct accessor {
  lir_node *(*load)(struct accessor *self, const ir_value *value, lir_node *pointer, affine offset);
  void (*store)(struct accessor *self, const ir_value *value, affine offset, lir_node *element);
} accessor;

struct emitter {
  const backend *backend;
  lir *lir;
  const plan *plan;
  compiled_code *code;
  bool profile;
  value_state *values;   // by value id
  lir_node **addresses;  // by buffer id, where it is not the planned one
  lir_node *arguments, *results, *workspace, *context;
  capture_reader captures;
  table repeats;       // what find_repeats() found, by step
  const step *step;    // being emitted
  int loop_depth;      // of the program's own loops
  table elements;      // computed in this step, by value and position
  accessor *accessor;  // or NULL
};

static inline value_state *state_of(const emitter *e, const ir_value *value) {
  return &e->values[value->id];
}

// ---- program.c

// Emits the entry function, and fills in all of `code` but the code itself.
void emit_program(lir *l, const plan *p, bool profile, compiled_code *code);

// Parts of that, for the GPU. begin_entry() begins the entry function. begin_plan() only sets up
// the emitter, for a plan whose buffers' addresses the caller gives.
void begin_entry(emitter *e, lir *l, const plan *p, const backend *b, compiled_code *code);
void begin_plan(emitter *e, lir *l, const plan *p, const backend *b);

// Both return the chunks of the block's tiny results, unless it is the function's body.
node_list emit_block(emitter *e, const block_plan *block);
node_list emit_step(emitter *e, const step *s);

// The CPU's `send` and `receive`. The chunks of all the tiny values follow each other in one list.
node_list send_chunks(emitter *e, ir_value *const *values, int count);
void receive_chunks(emitter *e, const step *control, ir_value *const *values,
                    lir_node *const *chunks);

void emit_copies(emitter *e, const step *s);
void emit_custom_call(emitter *e, const ir_op *op);
void poll_context(emitter *e);

// An array of the values' addresses, on the stack.
lir_node *address_array(emitter *e, ir_value *const *values, int count);

// Tells the profiler that `s` begins.
void mark_step(emitter *e, const step *s);

// Calls the function at this offset in the context, with the context and the `arguments`. Unless it
// returns 0, the entry fails.
void call_context(emitter *e, size_t offset, lir_node *const *arguments, int count);

// ---- storage.c

lir_node *context_field(emitter *e, size_t offset);
lir_node *constant_address(emitter *e, int64_t number);
lir_node *buffer_address(emitter *e, buffer *b);
lir_node *value_address(emitter *e, const ir_value *value);
lir_node **addresses_of(emitter *e, ir_value *const *values, int count);

// Makes `s` the current step. Call it outside the step's fusion group, which then captures the
// addresses.
void begin_step(emitter *e, const step *s);

// Says that the value's buffer now holds it, so that loads from it may be shared and hoisted.
void publish(emitter *e, const ir_value *value);

// Finds the addresses of a step's outputs, outside its fusion group; and publishes those outputs.
void locate_outputs(emitter *e, const step *s);
void publish_outputs(emitter *e, const step *s);

// Calls begin_step() and locate_outputs() for each stage.
void locate_group(emitter *e, const fusion_group *group);

// Makes `s` the current step inside a task of its fusion group. An output that only that group
// reads is kept in `scratch`, for one task's rows. Its address is set back by the offset of the
// task's first row, so it is indexed as if it were whole.
void begin_stage_of_task(emitter *e, const step *s, lir_node *scratch, lir_node *task);

int chunk_count(const emitter *e, const ir_value *value);

// The position of the elements in one chunk of a tiny value, and how many there are.
affine *chunk_position(emitter *e, const ir_value *value, int chunk, int *out_lanes);

// Says that these chunks hold a tiny value, and stores them too if the plan wants that.
void set_chunks(emitter *e, const ir_value *value, lir_node *const *chunks);

// One element of a constant, bit for bit.
lir_node *constant_element(lir *l, const hilo_tensor *data, int64_t index);

// Reads a value that is not inline. An offset out of range gives anything, but is safe.
lir_node *read_stored(emitter *e, const ir_value *value, affine offset);

// ---- element.c

// The value at a position, computing whatever is inline. It is a scalar if the same in all lanes.
lir_node *element(emitter *e, const ir_value *value, const affine *at);

// Calls element() on each of several values of one shape.
lir_node **elements_at(emitter *e, ir_value *const *values, int count, const affine *at);

// The one element of a value that has one.
lir_node *scalar_element(emitter *e, const ir_value *value);

// For a stored value or a view of one: the address of its memory, and the element's offset there.
// NULL for any other value.
lir_node *locate_element(emitter *e, const ir_value *value, const affine *at, affine *out_offset);

// Roughly the offset that an element is loaded from, for telling which elements are near each other
// in memory. It follows first operands through views, pads and elementwise ops.
affine offset_of_source(emitter *e, const ir_value *value, const affine *at);

// Like element(), but always computes the value from its op, even if the plan stores it.
lir_node *compute_element(emitter *e, const ir_value *value, const affine *at);

// Takes the inputs of a reduce at a position into `sums`, one for each.
void accumulate(emitter *e, const ir_op *reduce, const affine *at, lir_node **sums);

// A dynamic_slice's or dynamic_update_slice's start along one axis, clamped to 0 to `last`.
affine clamped_start(emitter *e, const ir_value *start, int64_t last);

// The position in a gather's or scatter's operand that goes with a position in its slices. Only a
// scatter's can be out of range.
affine *indexed_position(emitter *e, const ir_op *op, const affine *at);

// ---- repeats.c

// Finds the steps of the plan that can share their code.
void find_repeats(emitter *e);

// A matmul, or the fusion group that a stage begins: in place, or as a call of shared code.
void emit_loops(emitter *e, const step *s);

// ---- stage.c, matmul.c

void emit_fusion_group(emitter *e, const fusion_group *group);
void emit_matmul(emitter *e, const step *s);

// Does what each sink of the current stage does, at a position in `shape`, which has as many
// elements as its domain. `sums` has a value to update for each of the stage's sums.
void run_sinks(emitter *e, const affine *at, dims shape, lir_node **sums);

// Like run_sinks(), but only for the SINK_MAPs of the current step.
void store_maps(emitter *e, const affine *at, dims shape);
lir_node **compute_maps(emitter *e, const affine *at, dims shape);  // without storing them

// A *sum* is a result of a reduce, whatever its region does. Only one with a known combiner has an
// identity, and can be combined.
static inline ir_opcode combiner_of_sum(const ir_value *sum) {
  return combiner_of(sum->op->regions[0]);
}
lir_node *init_of_sum(emitter *e, const ir_value *sum);
lir_node *identity_of_sum(lir *l, const ir_value *sum);
lir_node *combine_sums(lir *l, const ir_value *sum, lir_node *x, lir_node *y);

#endif
