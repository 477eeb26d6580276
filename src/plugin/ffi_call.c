// Calling an FFI handler for a custom call.
//
// A handler sees the op as it was written, but Hilo passes row-major arrays with a byte for each
// narrow element. So tokens are put back, transposed shapes are restored, narrow elements are
// packed, and an operand that the op aliases to a result is copied there first.
#include <fnmatch.h>
#include <stdlib.h>

#include "base/integers.h"
#include "formats/programs/text/parse.h"
#include "ir/custom_call.h"
#include "plugin/ffi.h"

enum { OPERANDS, RESULTS };
enum { NONE = -1, ALIGNMENT = 64 };

// One operand or result of the handler.
typedef struct handler_value {
  XLA_FFI_Buffer buffer;  // without its data
  int array;              // its position among the call's operands or results; NONE for a token
  hilo_dtype dtype;
  int64_t count;
  int64_t packed_at;  // an offset in a run's memory; NONE if the handler uses the array itself
  int alias;          // the position of the result whose memory it shares, or NONE
} handler_value;

typedef struct handler_site {
  arena arena;
  PJRT_Client *client;
  const hilo_custom_call *call;  // without its arrays
  XLA_FFI_Handler_Bundle handlers;
  handler_state state;
  XLA_FFI_Attrs attrs;
  LIST(handler_value) values;  // the operands, and then the results
  int operand_count;
  int *kinds;  // of each value, as a frame lists them
  int64_t packed_size;
} handler_site;

static _Thread_local int holding_depth;

bool is_holding_device_streams(void) { return holding_depth; }

// Running.

static hilo_status *invoke(handler_site *site, XLA_FFI_Handler *handler, int stage,
                           XLA_FFI_InvokeContext *context, XLA_FFI_Buffer **buffers) {
  int operands = site->operand_count, results = site->values.count - operands;
  XLA_FFI_CallFrame frame = {
      offsetof(XLA_FFI_CallFrame, future),  // handlers insist on the size that their header gives
      NULL,
      XLA_FFI_GetApi(),
      context,
      stage,
      {sizeof frame.args, NULL, operands, site->kinds, buffers},
      {sizeof frame.rets, NULL, results, site->kinds + operands, buffers + operands},
      site->attrs,
      NULL};
  hilo_status *status = (hilo_status *)handler(&frame);
  PJRT_Event *future = (PJRT_Event *)frame.future;
  if (!status && future) status = event_await(future);
  event_release(future);
  return status;
}

// Gives each buffer its data. The results come first, since an operand may share theirs.
static void place_buffers(const handler_site *site, const hilo_custom_call *call, uint8_t *packed,
                          XLA_FFI_Buffer **buffers) {
  for (int i = site->values.count - 1; i >= 0; i--) {
    const handler_value *p = &site->values.at[i];
    if (p->array == NONE) continue;
    bool is_operand = i < site->operand_count;
    void *array = is_operand ? (void *)call->operands[p->array] : call->results[p->array];
    void *data = p->packed_at == NONE ? array : packed + p->packed_at;
    if (p->alias != NONE) data = buffers[p->alias]->data;
    buffers[i]->data = data;
    if (!is_operand || data == array || !p->count) continue;
    if (p->packed_at == NONE) {
      memcpy(data, array, (size_t)p->count * hilo_dtype_size(p->dtype));
    } else {
      int bits = dtype_of(p->dtype)->bits;
      regroup_bits(data, 8, array, bits, p->count * bits);
    }
  }
}

static const PJRT_Device *device_of(const PJRT_Client *client, const hilo_device *own) {
  int id = 0;
  while (client->devices.at[id]->own != own) id++;
  return client->devices.at[id];
}

static hilo_status *run_handler(void *state, const hilo_custom_call *call) {
  handler_site *site = state;
  size_t count = (size_t)site->values.count;
  void *memory = NULL;  // the packed arrays, the buffers, and a pointer to each buffer
  size_t size = (size_t)site->packed_size + count * (sizeof(XLA_FFI_Buffer) + sizeof(void *));
  if (posix_memalign(&memory, ALIGNMENT, size + 1)) return status_out_of_memory();
  uint8_t *packed = memory;
  XLA_FFI_Buffer *each = (XLA_FFI_Buffer *)(packed + site->packed_size);
  XLA_FFI_Buffer **buffers = (XLA_FFI_Buffer **)(each + count);
  for (size_t i = 0; i < count; i++) {
    each[i] = site->values.at[i].buffer;
    buffers[i] = &each[i];
  }
  place_buffers(site, call, packed, buffers);

  const run_context *run = call->context;
  XLA_FFI_InvokeContext context = {site->client, &site->state, run,
                                   device_of(site->client, call->device)};
  holding_depth += run->holds_device_streams;
  hilo_status *status =
      invoke(site, site->handlers.execute, XLA_FFI_ExecutionStage_EXECUTE, &context, buffers);
  holding_depth -= run->holds_device_streams;

  for (int i = site->operand_count; i < site->values.count && !status; i++) {
    const handler_value *p = &site->values.at[i];
    if (p->packed_at == NONE) continue;
    int bits = dtype_of(p->dtype)->bits;
    regroup_bits(call->results[p->array], bits, each[i].data, 8, p->count * bits);
  }
  free(memory);
  return status;
}

// Binding.

static void add_array(handler_site *site, hilo_shape shape, const ir_attr *transpositions,
                      int position) {
  dims sizes = dims_from(shape.dims, shape.rank);
  if (transpositions) {
    const ir_attr *axes = &transpositions->items[position];
    sizes = dims_take(sizes, dims_inverse(dims_from(axes->ints, axes->count)));
  }
  handler_value p = {{sizeof p.buffer, NULL, ffi_type_of(shape.dtype), NULL, shape.rank,
                      COPY_ARRAY(&site->arena, int64_t, sizes.at, sizes.count)},
                     position,
                     shape.dtype,
                     dims_product(sizes),
                     NONE,
                     NONE};
  if (!p.buffer.dtype) {
    fail(HILO_UNSUPPORTED, "XLA's FFI has no elements of type %s", hilo_dtype_name(shape.dtype));
  }
  if (shape.dtype != HILO_BOOL && dtype_of(shape.dtype)->bits < 8 &&
      site->handlers.execute != call_python) {
    p.packed_at = site->packed_size;
    site->packed_size += round_up(p.count, ALIGNMENT);  // handlers may assume a byte for each
  }
  PUSH(&site->arena, site->values, p);
}

static void add_values(handler_site *site, ir_attrs attrs, int side, const hilo_shape *shapes,
                       size_t count) {
  static const handler_value kToken = {{sizeof(XLA_FFI_Buffer), .dtype = XLA_FFI_DataType_TOKEN},
                                       .array = NONE,
                                       .packed_at = NONE,
                                       .alias = NONE};
  const ir_attr *tokens = attrs_find(attrs, kTokenNotes[side]);
  const ir_attr *transpositions = attrs_find(attrs, kTranspositionNotes[side]);
  int token_count = tokens ? (int)tokens->count : 0;
  for (int token = 0, array = 0; token < token_count || array < (int)count;) {
    if (token < token_count && (tokens->ints[token] == token + array || array == (int)count)) {
      PUSH(&site->arena, site->values, kToken);
      token++;
    } else {
      add_array(site, shapes[array], transpositions, array);
      array++;
    }
  }
}

// The number that follows `key` in an alias's text; 0 if there is none, as in an empty list.
static long number_after(const char *alias, const char *key) {
  const char *at = strstr(alias, key);
  return at ? strtol(at + strlen(key) + strspn(at + strlen(key), " =["), NULL, 10) : 0;
}

// As in `#stablehlo.output_operand_alias<output_tuple_indices = [1], operand_index = 0, ...>`.
static void add_aliases(handler_site *site, ir_attrs attrs) {
  const ir_attr *aliases = attrs_find(attrs, "output_operand_aliases");
  for (int64_t i = 0; aliases && aliases->kind == ATTR_LIST && i < aliases->count; i++) {
    const char *alias = aliases->items[i].kind == ATTR_OPAQUE ? aliases->items[i].string : "";
    long operand = number_after(alias, "operand_index");
    long result = number_after(alias, "output_tuple_indices");
    handler_value *values = site->values.at, *results = values + site->operand_count;
    if (operand < 0 || operand >= site->operand_count || result < 0 ||
        result >= site->values.count - site->operand_count ||
        values[operand].dtype != results[result].dtype ||
        values[operand].count != results[result].count) {
      fail(HILO_INVALID, "%s does not name an operand and a result of one type", alias);
    }
    values[operand].alias = site->operand_count + (int)result;
  }
}

// The module holds what is read.
static ir_attrs read_dictionary(arena *scratch, hilo_module *holder, const char *dictionary) {
  ir_draft draft = {.code = OP_UNKNOWN, .name = "its attributes"};
  size_t length = strlen(dictionary);
  if (length < 2 || dictionary[0] != '{' || dictionary[length - 1] != '}') return (ir_attrs){0};
  parse_draft(scratch, holder, arena_string(scratch, dictionary + 1, length - 2), NULL, &draft);
  return draft.attrs;
}

static void instantiate(arena *scratch, handler_site *site) {
  XLA_FFI_Buffer **buffers = NEW_ARRAY(scratch, XLA_FFI_Buffer *, site->values.count);
  for (int i = 0; i < site->values.count; i++) buffers[i] = &site->values.at[i].buffer;
  XLA_FFI_InvokeContext context = {site->client, &site->state, NULL, NULL};
  hilo_status *status = invoke(site, site->handlers.instantiate, XLA_FFI_ExecutionStage_INSTANTIATE,
                               &context, buffers);
  void (*deleter)(void *) = find_deleter(site->state.type_id);
  if (deleter) arena_defer(&site->arena, deleter, site->state.data);
  fail_if(status);
}

static void describe_site(arena *scratch, void *state) {
  handler_site *site = state;
  const hilo_custom_call *call = site->call;
  hilo_module *holder = module_new(&site->arena, NULL);
  site->attrs = ffi_attributes(&site->arena, read_dictionary(scratch, holder, call->config));
  ir_attrs attrs = read_dictionary(scratch, holder, call->attributes);
  add_values(site, attrs, OPERANDS, call->operand_shapes, call->operand_count);
  site->operand_count = site->values.count;
  add_values(site, attrs, RESULTS, call->result_shapes, call->result_count);
  add_aliases(site, attrs);
  site->kinds = NEW_ARRAY(&site->arena, int, site->values.count);
  for (int i = 0; i < site->values.count; i++) {
    site->kinds[i] = i < site->operand_count ? XLA_FFI_ArgType_BUFFER : XLA_FFI_RetType_BUFFER;
  }
  if (site->handlers.instantiate) instantiate(scratch, site);
}

static void release_site(void *own_site) {
  handler_site *site = own_site;
  arena_clear(&site->arena);
  free(site);
}

// As on XLA's CPU back end, the stages `prepare` and `initialize` never run. jaxlib's own handler
// of Python callbacks needs an `instantiate` stage that jaxlib does not give out.
hilo_status *bind_handler(void *client, const hilo_custom_call *call,
                          hilo_custom_binding *out_binding) {
  XLA_FFI_Handler_Bundle bundle = fnmatch("xla_ffi*_python_cpu_callback", call->name, 0)
                                      ? find_handler(call->name)
                                      : (XLA_FFI_Handler_Bundle){.execute = call_python};
  if (!bundle.execute) return NULL;
  handler_site *site = malloc(sizeof *site);
  if (!site) return status_out_of_memory();
  *site = (handler_site){.client = client, .call = call, .handlers = bundle};
  hilo_status *status = attempt(describe_site, site);
  if (status) {
    release_site(site);
  } else {
    *out_binding = (hilo_custom_binding){run_handler, site, release_site};
  }
  return status;
}
