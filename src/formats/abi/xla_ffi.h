// XLA's foreign function interface (FFI), as of version 0.6, for both sides of it: how a runtime
// calls the handler of a custom call, and what the handler may ask of the runtime.
//
// Names are those of OpenXLA's ffi/api/c_api.h, which documents them, and against which
// tests/devices/pjrt/abi_test.py checks all that is declared here.
#ifndef HILO_FORMATS_ABI_XLA_FFI_H
#define HILO_FORMATS_ABI_XLA_FFI_H

#include "formats/abi/pjrt.h"

enum { XLA_FFI_API_MAJOR = 0, XLA_FFI_API_MINOR = 6 };

// Handles, which each runtime defines for itself. Error codes are PJRT's.
typedef struct XLA_FFI_Api XLA_FFI_Api;
typedef struct XLA_FFI_Error XLA_FFI_Error;
typedef struct XLA_FFI_Future XLA_FFI_Future;
typedef struct XLA_FFI_InvokeContext XLA_FFI_InvokeContext;

// The values of members that are declared `int` below.
enum {
  XLA_FFI_Extension_Metadata = 1,
  XLA_FFI_ExecutionStage_INSTANTIATE = 0,
  XLA_FFI_ExecutionStage_EXECUTE = 3,
  XLA_FFI_ArgType_BUFFER = 1,
  XLA_FFI_RetType_BUFFER = 1,
  XLA_FFI_AttrType_ARRAY = 1,
  XLA_FFI_AttrType_DICTIONARY = 2,
  XLA_FFI_AttrType_SCALAR = 3,
  XLA_FFI_AttrType_STRING = 4,

  XLA_FFI_DataType_PRED = 1,
  XLA_FFI_DataType_S8 = 2,
  XLA_FFI_DataType_S16 = 3,
  XLA_FFI_DataType_S32 = 4,
  XLA_FFI_DataType_S64 = 5,
  XLA_FFI_DataType_U8 = 6,
  XLA_FFI_DataType_U16 = 7,
  XLA_FFI_DataType_U32 = 8,
  XLA_FFI_DataType_U64 = 9,
  XLA_FFI_DataType_F16 = 10,
  XLA_FFI_DataType_F32 = 11,
  XLA_FFI_DataType_F64 = 12,
  XLA_FFI_DataType_C64 = 15,
  XLA_FFI_DataType_BF16 = 16,
  XLA_FFI_DataType_TOKEN = 17,
  XLA_FFI_DataType_C128 = 18,
  XLA_FFI_DataType_F8E5M2 = 19,
  XLA_FFI_DataType_F8E4M3FN = 20,
  XLA_FFI_DataType_S4 = 21,
  XLA_FFI_DataType_U4 = 22,
  XLA_FFI_DataType_F8E4M3B11FNUZ = 23,
  XLA_FFI_DataType_F8E5M2FNUZ = 24,
  XLA_FFI_DataType_F8E4M3FNUZ = 25,
  XLA_FFI_DataType_S2 = 26,
  XLA_FFI_DataType_U2 = 27,
  XLA_FFI_DataType_F8E4M3 = 28,
  XLA_FFI_DataType_F8E3M4 = 29,
  XLA_FFI_DataType_F4E2M1FN = 32,
  XLA_FFI_DataType_F8E8M0FNU = 33,
};

// Element types, each way. 0 stands for one that the other side lacks.
int ffi_type_of(hilo_dtype dtype);
hilo_dtype dtype_of_ffi(int type);

#define FFI_STRUCT(name, ...)                                            \
  typedef struct XLA_FFI_##name {                                        \
    size_t struct_size;                                                  \
    PJRT_Extension_Base *extension_start; /* laid out as the FFI's is */ \
    __VA_ARGS__                                                          \
  } XLA_FFI_##name

#define FFI_FUNCTION(result, name, ...) \
  FFI_STRUCT(name##_Args, __VA_ARGS__); \
  typedef result XLA_FFI_##name(XLA_FFI_##name##_Args *args)
#define FFI_CALL(name, ...) FFI_FUNCTION(XLA_FFI_Error *, name, __VA_ARGS__)

// Outputs stand on lines of their own, after the inputs.
// clang-format off
FFI_STRUCT(Api_Version, int major_version, minor_version;);

// The structs that a handler is given.
typedef struct XLA_FFI_ByteSpan { const char *ptr; size_t len; } XLA_FFI_ByteSpan;
typedef struct XLA_FFI_Scalar { int dtype; void *value; } XLA_FFI_Scalar;
typedef struct XLA_FFI_Array { int dtype; size_t size; void *data; } XLA_FFI_Array;
FFI_STRUCT(Buffer, int dtype; void *data; int64_t rank, *dims;);
FFI_STRUCT(Args, int64_t size; int *types; XLA_FFI_Buffer **args;);
FFI_STRUCT(Rets, int64_t size; int *types; XLA_FFI_Buffer **rets;);
FFI_STRUCT(Attrs, int64_t size; int *types; XLA_FFI_ByteSpan **names; void **attrs;);
FFI_STRUCT(CallFrame, const XLA_FFI_Api *api; XLA_FFI_InvokeContext *ctx; int stage;
           XLA_FFI_Args args; XLA_FFI_Rets rets; XLA_FFI_Attrs attrs;
           XLA_FFI_Future *future;);
typedef XLA_FFI_Error *XLA_FFI_Handler(XLA_FFI_CallFrame *frame);

// A frame with this extension only asks the handler to describe itself.
typedef struct XLA_FFI_Metadata {
  size_t struct_size; XLA_FFI_Api_Version api_version; uint32_t traits;
} XLA_FFI_Metadata;
typedef struct XLA_FFI_Metadata_Extension {
  PJRT_Extension_Base extension_base; XLA_FFI_Metadata *metadata;
} XLA_FFI_Metadata_Extension;

// Registering. Earlier versions have fewer stages in a bundle, so only these four are read.
typedef struct XLA_FFI_Handler_Bundle {
  XLA_FFI_Handler *instantiate, *prepare, *initialize, *execute;
} XLA_FFI_Handler_Bundle;
FFI_STRUCT(TypeInfo, void (*deleter)(void *););
FFI_CALL(Handler_Register, XLA_FFI_ByteSpan name, platform; XLA_FFI_Handler_Bundle bundle;);
FFI_CALL(Type_Register, XLA_FFI_ByteSpan name; int64_t *type_id; const XLA_FFI_TypeInfo *type_info;);

// The functions that a handler may call.
FFI_CALL(Error_Create, const char *message; int errc;);
FFI_FUNCTION(void, Error_GetDetails, XLA_FFI_Error *error;
             const char *message; int errc;);
FFI_FUNCTION(void, Error_Destroy, XLA_FFI_Error *error;);
FFI_CALL(Stream_Get, XLA_FFI_InvokeContext *ctx;
         void *stream;);
FFI_CALL(InvokeContext_Get, XLA_FFI_InvokeContext *ctx; const int64_t *type_id;
         void *data;);
FFI_CALL(InvokeContext_FindExtension, XLA_FFI_InvokeContext *ctx; int64_t extension_type;
         const void *extension;);
FFI_CALL(State_Set, XLA_FFI_InvokeContext *ctx; int stage; const int64_t *type_id; void *state;);
FFI_CALL(State_Get, XLA_FFI_InvokeContext *ctx; int stage; const int64_t *type_id;
         void *state;);
FFI_CALL(DeviceMemory_Allocate, XLA_FFI_InvokeContext *ctx; size_t size, alignment;
         void *data;);
FFI_CALL(DeviceMemory_Free, XLA_FFI_InvokeContext *ctx; size_t size; void *data;);
FFI_CALL(ThreadPool_Schedule, XLA_FFI_InvokeContext *ctx; void (*task)(void *); void *data;);
FFI_CALL(ThreadPool_NumThreads, XLA_FFI_InvokeContext *ctx;
         int64_t *num_threads;);
FFI_CALL(Future_Create,
         XLA_FFI_Future *future;);
FFI_CALL(Future_SetAvailable, XLA_FFI_Future *future;);
FFI_CALL(Future_SetError, XLA_FFI_Future *future; XLA_FFI_Error *error;);
FFI_CALL(RunId_Get, XLA_FFI_InvokeContext *ctx;
         int64_t run_id;);
FFI_CALL(DeviceOrdinal_Get, XLA_FFI_InvokeContext *ctx;
         int32_t device_ordinal;);
FFI_CALL(CustomOptions_Get, XLA_FFI_InvokeContext *ctx;
         const XLA_FFI_Attrs *attrs;);
FFI_CALL(LogicalDeviceInfo_Get, XLA_FFI_InvokeContext *ctx;
         int32_t replica_id, partition_id, replica_count, partition_count;);
// clang-format on

#define FFI_SLOTS(SLOT)             \
  SLOT(Error_Create)                \
  SLOT(Error_GetDetails)            \
  SLOT(Error_Destroy)               \
  SLOT(Handler_Register)            \
  SLOT(Stream_Get)                  \
  SLOT(Type_Register)               \
  SLOT(InvokeContext_Get)           \
  SLOT(State_Set)                   \
  SLOT(State_Get)                   \
  SLOT(DeviceMemory_Allocate)       \
  SLOT(DeviceMemory_Free)           \
  SLOT(ThreadPool_Schedule)         \
  SLOT(ThreadPool_NumThreads)       \
  SLOT(Future_Create)               \
  SLOT(Future_SetAvailable)         \
  SLOT(Future_SetError)             \
  SLOT(RunId_Get)                   \
  SLOT(DeviceOrdinal_Get)           \
  SLOT(InvokeContext_FindExtension) \
  SLOT(CustomOptions_Get)           \
  SLOT(LogicalDeviceInfo_Get)

#define FFI_SLOT(name) XLA_FFI_##name *XLA_FFI_##name;
FFI_STRUCT(Api, XLA_FFI_Api_Version api_version; const void *internal_api; FFI_SLOTS(FFI_SLOT));

// The entry point that a runtime exports, for libraries that register their own handlers.
__attribute__((visibility("default"))) const XLA_FFI_Api *XLA_FFI_GetApi(void);

#endif
