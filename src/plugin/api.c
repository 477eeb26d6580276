// The table of functions, and errors.
#include "formats/programs/bytecode/bytecode.h"
#include "plugin/plugin.h"

void serve_Error_Destroy(PJRT_Error_Destroy_Args *args) {
  hilo_status_free((hilo_status *)args->error);
}

void serve_Error_Message(PJRT_Error_Message_Args *args) {
  SET_STRING(message, hilo_status_message((const hilo_status *)args->error));
}

ANSWER(Error_GetCode, args->code = pjrt_code_of(hilo_status_code((const hilo_status *)args->error)))

// The range of StableHLO versions that the plugin reports. A client that is newer still serializes
// its programs in the newest of these.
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

static PJRT_Error *refuse(void *args) {
  (void)args;
  return as_error(status_new(HILO_UNSUPPORTED, "Hilo does not have this function of PJRT"));
}

#define FILL_SLOT(name) .PJRT_##name = serve_##name,
#define REFUSE_SLOTS(first, count) .PJRT_##first = {[0 ...(count) - 1] = (void (*)(void))refuse},

static const PJRT_Stream_Extension kStreamExtension = {
    {sizeof kStreamExtension, PJRT_Extension_Type_Stream,
     (PJRT_Extension_Base *)&kLayoutsExtension},
    refuse,
    serve_Wait_Until_Buffer_Ready_On_Stream};

static const PJRT_FFI_Extension kFfiExtension = {
    {sizeof kFfiExtension, PJRT_Extension_Type_FFI, (PJRT_Extension_Base *)&kStreamExtension},
    serve_FFI_Type_Register,
    serve_FFI_UserData_Add,
    serve_FFI_Register_Handler};

// Clients use the extensions for layouts and shardings only from this version on. Without those,
// they would ask for the optimized program at every compilation.
enum { SERVED_MINOR_VERSION = 93 };

// The slots that follow those of PJRT_Api are PJRT_Client_CreateErrorBuffer to
// PJRT_Buffer_DonateWithControlDependency, and then some that clients first test for NULL, without
// looking at the table's size.
static const struct {
  PJRT_Api api;
  void (*refused[8])(void), (*absent[128])(void);
} kTable = {.api = {offsetof(__typeof__(kTable), absent), (PJRT_Extension_Base *)&kFfiExtension,
                    .pjrt_api_version = {sizeof(PJRT_Api_Version), .major_version = PJRT_API_MAJOR,
                                         .minor_version = SERVED_MINOR_VERSION},
                    PJRT_SLOTS(FILL_SLOT, FILL_SLOT, REFUSE_SLOTS)},
            .refused = {[0 ... 7] = (void (*)(void))refuse}};

const PJRT_Api *GetPjrtApi(void) { return &kTable.api; }
