// The table of functions, and errors.
#include "formats/bytecode/bytecode.h"
#include "plugin/plugin.h"

void serve_Error_Destroy(PJRT_Error_Destroy_Args *args) {
  hilo_status_free((hilo_status *)args->error);
}

void serve_Error_Message(PJRT_Error_Message_Args *args) {
  SET_STRING(message, hilo_status_message((const hilo_status *)args->error));
}

static int code_of(hilo_code code) {
  switch (code) {
    case HILO_INVALID: return PJRT_Error_Code_INVALID_ARGUMENT;
    case HILO_UNSUPPORTED: return PJRT_Error_Code_UNIMPLEMENTED;
    case HILO_NOT_FOUND: return PJRT_Error_Code_NOT_FOUND;
    case HILO_OUT_OF_MEMORY: return PJRT_Error_Code_RESOURCE_EXHAUSTED;
    case HILO_CANCELLED: return PJRT_Error_Code_CANCELLED;
    case HILO_TIMED_OUT: return PJRT_Error_Code_DEADLINE_EXCEEDED;
    default: return PJRT_Error_Code_INTERNAL;
  }
}

ANSWER(Error_GetCode, args->code = code_of(hilo_status_code((const hilo_status *)args->error)))

// Clients write their programs in the version that is asked for here, however new they are.
static const int64_t kOldestVersion[] = {1, 0, 0}, kNewestVersion[] = NEWEST_STABLEHLO;

#define VERSION_ATTRIBUTE(key, version)                                \
  {sizeof(PJRT_NamedValue),        .name = (key),                      \
   .name_size = sizeof(key) - 1,   .type = PJRT_NamedValue_kInt64List, \
   .int64_array_value = (version), .value_size = 3}

static const PJRT_NamedValue kAttributes[] = {
    VERSION_ATTRIBUTE("stablehlo_current_version", kNewestVersion),
    VERSION_ATTRIBUTE("stablehlo_minimum_version", kOldestVersion),
};

ANSWER(Plugin_Initialize, )
ANSWER(Plugin_Attributes, args->attributes = kAttributes;
       args->num_attributes = COUNT_OF(kAttributes))

// A context carries data for custom calls, which this plugin's clients cannot register.
ANSWER(ExecuteContext_Create, args->context = NULL)
ANSWER(ExecuteContext_Destroy, )

static PJRT_Error *refuse(void *args) {
  (void)args;
  return as_error(status_new(HILO_UNSUPPORTED, "Hilo does not have this function of PJRT"));
}

#define FILL_SLOT(name) .PJRT_##name = serve_##name,
#define REFUSE_SLOTS(first, count) .PJRT_##first = {[0 ...(count) - 1] = (void (*)(void))refuse},

// Later clients test some of their newer slots for NULL without looking at the table's size.
static const struct {
  PJRT_Api api;
  void *later[128];
} kTable = {.api = {sizeof(PJRT_Api),
                    .pjrt_api_version = {sizeof(PJRT_Api_Version), .major_version = PJRT_API_MAJOR,
                                         .minor_version = PJRT_API_MINOR},
                    PJRT_SLOTS(FILL_SLOT, FILL_SLOT, REFUSE_SLOTS)}};

const PJRT_Api *GetPjrtApi(void) { return &kTable.api; }
