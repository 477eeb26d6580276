// The extensions of PJRT that Hilo uses or serves. A plugin's table begins a list of them.
//
// Names are those of OpenXLA's pjrt_c_api_{ffi,layouts,shardings,stream}_extension.h. No package
// holds these headers, so only the tests that run JAX and XLA's plugin check the declarations.
#ifndef HILO_FORMATS_ABI_PJRT_EXTENSIONS_H
#define HILO_FORMATS_ABI_PJRT_EXTENSIONS_H

#include "formats/abi/xla_ffi.h"

enum {
  PJRT_Extension_Type_Stream = 3,
  PJRT_Extension_Type_Layouts = 4,
  PJRT_Extension_Type_FFI = 5,
  PJRT_Extension_Type_Shardings = 19,
};

// Outputs stand on lines of their own, after the inputs.
// clang-format off

// Registering the handlers of custom calls, and bringing data to them in a run's context.
typedef struct PJRT_FFI_Type_Info {
  void (*deleter)(void *); void *serialize, *deserialize;
} PJRT_FFI_Type_Info;
typedef struct PJRT_FFI_UserData { int64_t type_id; void *data; } PJRT_FFI_UserData;
PJRT_CALL(FFI_Type_Register, const char *type_name; size_t type_name_size; int64_t type_id;
          const PJRT_FFI_Type_Info *type_info;);
PJRT_CALL(FFI_UserData_Add, PJRT_ExecuteContext *context; PJRT_FFI_UserData user_data;);
typedef struct PJRT_FFI_Register_Handler_Args {
  size_t struct_size; const char *target_name; size_t target_name_size; XLA_FFI_Handler *handler;
  const char *platform_name; size_t platform_name_size; int traits;
} PJRT_FFI_Register_Handler_Args;
typedef PJRT_Error *PJRT_FFI_Register_Handler(PJRT_FFI_Register_Handler_Args *args);

typedef struct PJRT_FFI_Extension {
  PJRT_Extension_Base base;
  PJRT_FFI_Type_Register *type_register;
  PJRT_FFI_UserData_Add *user_data_add;
  PJRT_FFI_Register_Handler *register_handler;
} PJRT_FFI_Extension;

// The layouts of arrays. Each is a handle, which is serialized as XLA's text, such as "{1,0}".
typedef struct PJRT_Layouts_MemoryLayout PJRT_Layouts_MemoryLayout;
PJRT_CALL(Layouts_MemoryLayout_Destroy, PJRT_Layouts_MemoryLayout *layout;);
PJRT_CALL(Layouts_MemoryLayout_Serialize, PJRT_Layouts_MemoryLayout *layout;
          const char *serialized_bytes; size_t serialized_bytes_size; void *serialized_layout;
          void (*serialized_layout_deleter)(void *););
PJRT_CALL(Layouts_PJRT_Client_GetDefaultLayout, void *client_or_topology; int type;
          const int64_t *dims; size_t num_dims;
          PJRT_Layouts_MemoryLayout *layout;);
PJRT_CALL(Layouts_PJRT_Buffer_MemoryLayout, PJRT_Buffer *buffer;
          PJRT_Layouts_MemoryLayout *layout;);
PJRT_CALL(Layouts_PJRT_Executable_GetLayouts, PJRT_Executable *executable;
          size_t num_layouts; PJRT_Layouts_MemoryLayout **layouts;);

typedef struct PJRT_Layouts_Extension {
  PJRT_Extension_Base base;
  PJRT_Layouts_MemoryLayout_Destroy *destroy;
  PJRT_Layouts_MemoryLayout_Serialize *serialize;
  PJRT_Layouts_PJRT_Client_GetDefaultLayout *of_client;
  PJRT_Layouts_PJRT_Buffer_MemoryLayout *of_buffer;
  PJRT_Layouts_PJRT_Client_GetDefaultLayout *of_topology;
  PJRT_Layouts_PJRT_Executable_GetLayouts *of_outputs, *of_parameters;
} PJRT_Layouts_Extension;

// How an executable's arrays are spread: an OpSharding protocol buffer for each, or NULL for none.
PJRT_CALL(Shardings_PJRT_Executable_Shardings, PJRT_Executable *executable;
          size_t num_shardings; const char *const *shardings; const size_t *sharding_sizes;);

typedef struct PJRT_Shardings_Extension {
  PJRT_Extension_Base base;
  PJRT_Shardings_PJRT_Executable_Shardings *of_parameters, *of_outputs;
} PJRT_Shardings_Extension;

// Ordering a buffer with the work on another library's CUDA stream, as DLPack asks.
typedef struct PJRT_Wait_Until_Buffer_Ready_On_Stream_Args {
  size_t struct_size; intptr_t stream; PJRT_Buffer *buffer;
} PJRT_Wait_Until_Buffer_Ready_On_Stream_Args;
typedef PJRT_Error *PJRT_Wait_Until_Buffer_Ready_On_Stream(
    PJRT_Wait_Until_Buffer_Ready_On_Stream_Args *args);

typedef struct PJRT_Stream_Extension {
  PJRT_Extension_Base base;
  PJRT_Error *(*get_stream)(void *args);
  PJRT_Wait_Until_Buffer_Ready_On_Stream *wait_stream;
} PJRT_Stream_Extension;
// clang-format on

#endif
