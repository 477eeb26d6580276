// The part of PJRT's C ABI that Hilo uses, as of version 0.81, for both sides of it.
//
// Names are those of OpenXLA's pjrt_c_api.h, which documents them, and against which
// tests/devices/pjrt/abi_test.py checks every member, constant and slot declared here.
#ifndef HILO_FORMATS_ABI_PJRT_H
#define HILO_FORMATS_ABI_PJRT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "hilo/status.h"
#include "hilo/tensor.h"

enum { PJRT_API_MAJOR = 0, PJRT_API_MINOR = 81 };

// Handles, which each plugin defines for itself.
typedef struct PJRT_Buffer PJRT_Buffer;
typedef struct PJRT_Client PJRT_Client;
typedef struct PJRT_Device PJRT_Device;
typedef struct PJRT_DeviceDescription PJRT_DeviceDescription;
typedef struct PJRT_Error PJRT_Error;
typedef struct PJRT_Event PJRT_Event;
typedef struct PJRT_Executable PJRT_Executable;
typedef struct PJRT_ExecuteContext PJRT_ExecuteContext;
typedef struct PJRT_LoadedExecutable PJRT_LoadedExecutable;
typedef struct PJRT_Memory PJRT_Memory;

// The values of members that are declared `int` below.
enum {
  PJRT_Error_Code_CANCELLED = 1,
  PJRT_Error_Code_INVALID_ARGUMENT = 3,
  PJRT_Error_Code_DEADLINE_EXCEEDED = 4,
  PJRT_Error_Code_NOT_FOUND = 5,
  PJRT_Error_Code_RESOURCE_EXHAUSTED = 8,
  PJRT_Error_Code_UNIMPLEMENTED = 12,
  PJRT_Error_Code_INTERNAL = 13,

  PJRT_Buffer_Type_PRED = 1,
  PJRT_Buffer_Type_S8 = 2,
  PJRT_Buffer_Type_S16 = 3,
  PJRT_Buffer_Type_S32 = 4,
  PJRT_Buffer_Type_S64 = 5,
  PJRT_Buffer_Type_U8 = 6,
  PJRT_Buffer_Type_U16 = 7,
  PJRT_Buffer_Type_U32 = 8,
  PJRT_Buffer_Type_U64 = 9,
  PJRT_Buffer_Type_F16 = 10,
  PJRT_Buffer_Type_F32 = 11,
  PJRT_Buffer_Type_F64 = 12,
  PJRT_Buffer_Type_BF16 = 13,
  PJRT_Buffer_Type_C64 = 14,
  PJRT_Buffer_Type_C128 = 15,
  PJRT_Buffer_Type_F8E5M2 = 16,
  PJRT_Buffer_Type_F8E4M3FN = 17,
  PJRT_Buffer_Type_F8E4M3B11FNUZ = 18,
  PJRT_Buffer_Type_F8E5M2FNUZ = 19,
  PJRT_Buffer_Type_F8E4M3FNUZ = 20,
  PJRT_Buffer_Type_S4 = 21,
  PJRT_Buffer_Type_U4 = 22,
  PJRT_Buffer_Type_TOKEN = 23,
  PJRT_Buffer_Type_S2 = 24,
  PJRT_Buffer_Type_U2 = 25,
  PJRT_Buffer_Type_F8E4M3 = 26,
  PJRT_Buffer_Type_F8E3M4 = 27,
  PJRT_Buffer_Type_F8E8M0FNU = 28,
  PJRT_Buffer_Type_F4E2M1FN = 29,

  PJRT_NamedValue_kString = 0,
  PJRT_NamedValue_kInt64 = 1,
  PJRT_NamedValue_kInt64List = 2,
  PJRT_NamedValue_kFloat = 3,
  PJRT_NamedValue_kBool = 4,
  PJRT_HostBufferSemantics_kImmutableOnlyDuringCall = 0,
  PJRT_HostBufferSemantics_kImmutableZeroCopy = 2,
  PJRT_Buffer_MemoryLayout_Type_Tiled = 0,
};

// Element types, each way. 0 stands for one that the other side lacks.
int pjrt_type_of(hilo_dtype dtype);
hilo_dtype dtype_of_pjrt(int type);

// Error codes, each way. One that the other side lacks becomes its code for any failure.
int pjrt_code_of(hilo_code code);
hilo_code code_of_pjrt(int code);

typedef struct PJRT_Extension_Base {
  size_t struct_size;
  int type;
  struct PJRT_Extension_Base *next;
} PJRT_Extension_Base;

// Structs grow at their ends from one version to the next, so each begins with its size.
#define PJRT_STRUCT(name, ...)            \
  typedef struct PJRT_##name {            \
    size_t struct_size;                   \
    PJRT_Extension_Base *extension_start; \
    __VA_ARGS__                           \
  } PJRT_##name

// A function takes its inputs and gives its outputs in one struct. An error is the caller's.
#define PJRT_FUNCTION(result, name, ...) \
  PJRT_STRUCT(name##_Args, __VA_ARGS__); \
  typedef result PJRT_##name(PJRT_##name##_Args *args)
#define PJRT_CALL(name, ...) PJRT_FUNCTION(PJRT_Error *, name, __VA_ARGS__)

// Outputs stand on lines of their own, after the inputs.
// clang-format off
PJRT_STRUCT(Api_Version, int major_version, minor_version;);
PJRT_STRUCT(NamedValue, const char *name; size_t name_size; int type;
            union { const char *string_value; int64_t int64_value; const int64_t *int64_array_value;
                    float float_value; bool bool_value; };
            size_t value_size;);
PJRT_CALL(Plugin_Initialize, );
PJRT_CALL(Plugin_Attributes,
          const PJRT_NamedValue *attributes; size_t num_attributes;);

PJRT_FUNCTION(void, Error_Destroy, PJRT_Error *error;);
PJRT_FUNCTION(void, Error_Message, const PJRT_Error *error;
              const char *message; size_t message_size;);
PJRT_CALL(Error_GetCode, const PJRT_Error *error;
          int code;);

PJRT_CALL(Event_Destroy, PJRT_Event *event;);
PJRT_CALL(Event_Await, PJRT_Event *event;);
PJRT_CALL(Event_Error, PJRT_Event *event;);
PJRT_CALL(Event_IsReady, PJRT_Event *event;
          bool is_ready;);
PJRT_CALL(Event_OnReady, PJRT_Event *event; void (*callback)(PJRT_Error *, void *);
          void *user_arg;);

// Clients and devices.
PJRT_CALL(Client_Create, const PJRT_NamedValue *create_options; size_t num_options;
          void *kv_get_callback, *kv_get_user_arg, *kv_put_callback, *kv_put_user_arg;
          PJRT_Client *client;
          void *kv_try_get_callback, *kv_try_get_user_arg;);
PJRT_CALL(Client_Destroy, PJRT_Client *client;);
PJRT_CALL(Client_PlatformName, PJRT_Client *client;
          const char *platform_name; size_t platform_name_size;);
PJRT_CALL(Client_PlatformVersion, PJRT_Client *client;
          const char *platform_version; size_t platform_version_size;);
PJRT_CALL(Client_AddressableDevices, PJRT_Client *client;
          PJRT_Device *const *addressable_devices; size_t num_addressable_devices;);
PJRT_CALL(Client_Devices, PJRT_Client *client;
          PJRT_Device *const *devices; size_t num_devices;);
PJRT_CALL(Client_ProcessIndex, PJRT_Client *client;
          int process_index;);
PJRT_CALL(Client_LookupDevice, PJRT_Client *client; int id;
          PJRT_Device *device;);
PJRT_CALL(Client_LookupAddressableDevice, PJRT_Client *client; int local_hardware_id;
          PJRT_Device *addressable_device;);
PJRT_CALL(Client_AddressableMemories, PJRT_Client *client;
          PJRT_Memory *const *addressable_memories; size_t num_addressable_memories;);
PJRT_CALL(Client_DefaultDeviceAssignment, PJRT_Client *client; int num_replicas, num_partitions;
          size_t default_assignment_size; int *default_assignment;);
PJRT_CALL(Device_IsAddressable, PJRT_Device *device;
          bool is_addressable;);
PJRT_CALL(Device_LocalHardwareId, PJRT_Device *device;
          int local_hardware_id;);
PJRT_CALL(Device_AddressableMemories, PJRT_Device *device;
          PJRT_Memory *const *memories; size_t num_memories;);
PJRT_CALL(Device_DefaultMemory, PJRT_Device *device;
          PJRT_Memory *memory;);
PJRT_CALL(Device_GetDescription, PJRT_Device *device;
          PJRT_DeviceDescription *device_description;);
PJRT_CALL(DeviceDescription_Kind, PJRT_DeviceDescription *device_description;
          const char *device_kind; size_t device_kind_size;);
PJRT_CALL(DeviceDescription_Id, PJRT_DeviceDescription *device_description;
          int id;);
PJRT_CALL(DeviceDescription_ProcessIndex, PJRT_DeviceDescription *device_description;
          int process_index;);
PJRT_CALL(DeviceDescription_Attributes, PJRT_DeviceDescription *device_description;
          size_t num_attributes; const PJRT_NamedValue *attributes;);
PJRT_CALL(DeviceDescription_DebugString, PJRT_DeviceDescription *device_description;
          const char *debug_string; size_t debug_string_size;);
PJRT_CALL(DeviceDescription_ToString, PJRT_DeviceDescription *device_description;
          const char *to_string; size_t to_string_size;);
PJRT_CALL(Memory_Id, PJRT_Memory *memory;
          int id;);
PJRT_CALL(Memory_Kind, PJRT_Memory *memory;
          const char *kind; size_t kind_size;);
PJRT_CALL(Memory_Kind_Id, PJRT_Memory *memory;
          int kind_id;);
PJRT_CALL(Memory_DebugString, PJRT_Memory *memory;
          const char *debug_string; size_t debug_string_size;);
PJRT_CALL(Memory_ToString, PJRT_Memory *memory;
          const char *to_string; size_t to_string_size;);
PJRT_CALL(Memory_AddressableByDevices, PJRT_Memory *memory;
          PJRT_Device *const *devices; size_t num_devices;);

#define PJRT_OPTIONAL(name) int64_t name; bool name##_is_set
PJRT_CALL(Device_MemoryStats, PJRT_Device *device;
          int64_t bytes_in_use; PJRT_OPTIONAL(peak_bytes_in_use); PJRT_OPTIONAL(num_allocs);
          PJRT_OPTIONAL(largest_alloc_size); PJRT_OPTIONAL(bytes_limit);
          PJRT_OPTIONAL(bytes_reserved); PJRT_OPTIONAL(peak_bytes_reserved);
          PJRT_OPTIONAL(bytes_reservable_limit); PJRT_OPTIONAL(largest_free_block_bytes);
          PJRT_OPTIONAL(pool_bytes); PJRT_OPTIONAL(peak_pool_bytes););

// Buffers.
PJRT_STRUCT(Buffer_MemoryLayout_Tiled, const int64_t *minor_to_major; size_t minor_to_major_size;
            const int64_t *tile_dims; const size_t *tile_dim_sizes; size_t num_tiles;);
PJRT_STRUCT(Buffer_MemoryLayout, PJRT_Buffer_MemoryLayout_Tiled tiled; int type;);
PJRT_CALL(Client_BufferFromHostBuffer, PJRT_Client *client; const void *data; int type;
          const int64_t *dims; size_t num_dims; const int64_t *byte_strides;
          size_t num_byte_strides; int host_buffer_semantics; PJRT_Device *device;
          PJRT_Memory *memory; PJRT_Buffer_MemoryLayout *device_layout;
          PJRT_Event *done_with_host_buffer; PJRT_Buffer *buffer;);
PJRT_CALL(Client_CreateViewOfDeviceBuffer, PJRT_Client *client; void *device_buffer_ptr;
          const int64_t *dims; size_t num_dims; int element_type; PJRT_Buffer_MemoryLayout *layout;
          PJRT_Device *device; void (*on_delete_callback)(void *, void *);
          void *on_delete_callback_arg; intptr_t stream;
          PJRT_Buffer *buffer;
          PJRT_Memory *memory;);
PJRT_CALL(Buffer_ToHostBuffer, PJRT_Buffer *src; PJRT_Buffer_MemoryLayout *host_layout; void *dst;
          size_t dst_size;
          PJRT_Event *event;);
PJRT_CALL(Buffer_ReadyEvent, PJRT_Buffer *buffer;
          PJRT_Event *event;);
PJRT_CALL(Buffer_IsDeleted, PJRT_Buffer *buffer;
          bool is_deleted;);
PJRT_CALL(Buffer_Destroy, PJRT_Buffer *buffer;);
PJRT_CALL(Buffer_Delete, PJRT_Buffer *buffer;);
PJRT_CALL(Buffer_ElementType, PJRT_Buffer *buffer;
          int type;);
PJRT_CALL(Buffer_Dimensions, PJRT_Buffer *buffer;
          const int64_t *dims; size_t num_dims;);
PJRT_CALL(Buffer_UnpaddedDimensions, PJRT_Buffer *buffer;
          const int64_t *unpadded_dims; size_t num_dims;);
PJRT_CALL(Buffer_DynamicDimensionIndices, PJRT_Buffer *buffer;
          const size_t *dynamic_dim_indices; size_t num_dynamic_dims;);
PJRT_CALL(Buffer_GetMemoryLayout, PJRT_Buffer *buffer;
          PJRT_Buffer_MemoryLayout layout;);
PJRT_CALL(Buffer_OnDeviceSizeInBytes, PJRT_Buffer *buffer;
          size_t on_device_size_in_bytes;);
PJRT_CALL(Buffer_Device, PJRT_Buffer *buffer;
          PJRT_Device *device;);
PJRT_CALL(Buffer_Memory, PJRT_Buffer *buffer;
          PJRT_Memory *memory;);
PJRT_CALL(Buffer_IsOnCpu, PJRT_Buffer *buffer;
          bool is_on_cpu;);
PJRT_CALL(Buffer_CopyToDevice, PJRT_Buffer *buffer; PJRT_Device *dst_device;
          PJRT_Buffer *dst_buffer;);
PJRT_CALL(Buffer_CopyToMemory, PJRT_Buffer *buffer; PJRT_Memory *dst_memory;
          PJRT_Buffer *dst_buffer;);
PJRT_CALL(Buffer_UnsafePointer, PJRT_Buffer *buffer;
          uintptr_t buffer_pointer;);
PJRT_CALL(Buffer_OpaqueDeviceMemoryDataPointer, PJRT_Buffer *buffer;
          void *device_memory_ptr;);
PJRT_CALL(Buffer_IncreaseExternalReferenceCount, PJRT_Buffer *buffer;);
PJRT_CALL(Buffer_DecreaseExternalReferenceCount, PJRT_Buffer *buffer;);

// Executables.
PJRT_STRUCT(Program, char *code; size_t code_size; const char *format; size_t format_size;);
PJRT_CALL(Client_Compile, PJRT_Client *client; const PJRT_Program *program;
          const char *compile_options; size_t compile_options_size;
          PJRT_LoadedExecutable *executable;);
PJRT_CALL(LoadedExecutable_Destroy, PJRT_LoadedExecutable *executable;);
PJRT_CALL(LoadedExecutable_GetExecutable, PJRT_LoadedExecutable *loaded_executable;
          PJRT_Executable *executable;);
PJRT_CALL(LoadedExecutable_Delete, PJRT_LoadedExecutable *executable;);
PJRT_CALL(LoadedExecutable_IsDeleted, PJRT_LoadedExecutable *executable;
          bool is_deleted;);
PJRT_CALL(LoadedExecutable_AddressableDevices, PJRT_LoadedExecutable *executable;
          PJRT_Device *const *addressable_devices; size_t num_addressable_devices;);
PJRT_CALL(LoadedExecutable_GetDeviceAssignment, PJRT_LoadedExecutable *executable;
          const char *serialized_bytes; size_t serialized_bytes_size;
          void *serialized_device_assignment; void (*serialized_device_assignment_deleter)(void *););
PJRT_CALL(Executable_Destroy, PJRT_Executable *executable;);
PJRT_CALL(Executable_OptimizedProgram, PJRT_Executable *executable; PJRT_Program *program;);
PJRT_CALL(Executable_NumOutputs, PJRT_Executable *executable;
          size_t num_outputs;);
PJRT_CALL(Executable_Name, PJRT_Executable *executable;
          const char *executable_name; size_t executable_name_size;);
PJRT_CALL(Executable_NumReplicas, PJRT_Executable *executable;
          size_t num_replicas;);
PJRT_CALL(Executable_NumPartitions, PJRT_Executable *executable;
          size_t num_partitions;);
PJRT_CALL(Executable_SizeOfGeneratedCodeInBytes, PJRT_Executable *executable;
          int64_t size_in_bytes;);
PJRT_CALL(Executable_OutputElementTypes, PJRT_Executable *executable;
          int *output_types; size_t num_output_types;);
PJRT_CALL(Executable_OutputDimensions, PJRT_Executable *executable;
          size_t num_outputs; const int64_t *dims; const size_t *dim_sizes;);
PJRT_CALL(Executable_OutputMemoryKinds, PJRT_Executable *executable;
          size_t num_outputs; const char *const *memory_kinds; const size_t *memory_kind_sizes;);
PJRT_CALL(Executable_GetCompiledMemoryStats, PJRT_Executable *executable;
          int64_t generated_code_size_in_bytes, argument_size_in_bytes, output_size_in_bytes,
              alias_size_in_bytes, temp_size_in_bytes, host_generated_code_size_in_bytes,
              host_argument_size_in_bytes, host_output_size_in_bytes, host_alias_size_in_bytes,
              host_temp_size_in_bytes, peak_memory_in_bytes;);
PJRT_CALL(Executable_GetCostAnalysis, PJRT_Executable *executable;
          size_t num_properties; const PJRT_NamedValue *properties;);
PJRT_CALL(Executable_Serialize, const PJRT_Executable *executable;
          const char *serialized_bytes; size_t serialized_bytes_size; void *serialized_executable;
          void (*serialized_executable_deleter)(void *););
PJRT_CALL(Executable_DeserializeAndLoad, PJRT_Client *client; const char *serialized_executable;
          size_t serialized_executable_size;
          PJRT_LoadedExecutable *loaded_executable;
          const char *overridden_serialized_compile_options;
          size_t overridden_serialized_compile_options_size;);

// Running.
PJRT_CALL(ExecuteContext_Create, PJRT_ExecuteContext *context;);
PJRT_CALL(ExecuteContext_Destroy, PJRT_ExecuteContext *context;);
PJRT_STRUCT(ExecuteOptions, void *send_callbacks, *recv_callbacks;
            size_t num_send_ops, num_recv_ops; int launch_id;
            const int64_t *non_donatable_input_indices; size_t num_non_donatable_input_indices;
            PJRT_ExecuteContext *context; const char *call_location; size_t num_tasks;
            int *task_ids; int64_t *incarnation_ids;);
PJRT_CALL(LoadedExecutable_Execute, PJRT_LoadedExecutable *executable; PJRT_ExecuteOptions *options;
          PJRT_Buffer *const *const *argument_lists; size_t num_devices, num_args;
          PJRT_Buffer **const *output_lists; PJRT_Event **device_complete_events;
          PJRT_Device *execute_device;);
// clang-format on

// The table of functions: USED(name) for those that Hilo calls and serves, SERVED(name) for those
// that it only serves, and OTHERS(first, count) for a run of slots that it has no use for.
#define PJRT_SLOTS(USED, SERVED, OTHERS)        \
  USED(Error_Destroy)                           \
  USED(Error_Message)                           \
  USED(Error_GetCode)                           \
  USED(Plugin_Initialize)                       \
  USED(Plugin_Attributes)                       \
  USED(Event_Destroy)                           \
  SERVED(Event_IsReady)                         \
  SERVED(Event_Error)                           \
  USED(Event_Await)                             \
  SERVED(Event_OnReady)                         \
  USED(Client_Create)                           \
  USED(Client_Destroy)                          \
  USED(Client_PlatformName)                     \
  SERVED(Client_ProcessIndex)                   \
  USED(Client_PlatformVersion)                  \
  SERVED(Client_Devices)                        \
  USED(Client_AddressableDevices)               \
  SERVED(Client_LookupDevice)                   \
  SERVED(Client_LookupAddressableDevice)        \
  SERVED(Client_AddressableMemories)            \
  USED(Client_Compile)                          \
  SERVED(Client_DefaultDeviceAssignment)        \
  USED(Client_BufferFromHostBuffer)             \
  SERVED(DeviceDescription_Id)                  \
  SERVED(DeviceDescription_ProcessIndex)        \
  SERVED(DeviceDescription_Attributes)          \
  USED(DeviceDescription_Kind)                  \
  SERVED(DeviceDescription_DebugString)         \
  SERVED(DeviceDescription_ToString)            \
  USED(Device_GetDescription)                   \
  SERVED(Device_IsAddressable)                  \
  SERVED(Device_LocalHardwareId)                \
  SERVED(Device_AddressableMemories)            \
  SERVED(Device_DefaultMemory)                  \
  USED(Device_MemoryStats)                      \
  SERVED(Memory_Id)                             \
  SERVED(Memory_Kind)                           \
  SERVED(Memory_DebugString)                    \
  SERVED(Memory_ToString)                       \
  SERVED(Memory_AddressableByDevices)           \
  USED(Executable_Destroy)                      \
  SERVED(Executable_Name)                       \
  SERVED(Executable_NumReplicas)                \
  SERVED(Executable_NumPartitions)              \
  USED(Executable_NumOutputs)                   \
  SERVED(Executable_SizeOfGeneratedCodeInBytes) \
  SERVED(Executable_GetCostAnalysis)            \
  SERVED(Executable_OutputMemoryKinds)          \
  SERVED(Executable_OptimizedProgram)           \
  USED(Executable_Serialize)                    \
  USED(LoadedExecutable_Destroy)                \
  USED(LoadedExecutable_GetExecutable)          \
  SERVED(LoadedExecutable_AddressableDevices)   \
  SERVED(LoadedExecutable_Delete)               \
  SERVED(LoadedExecutable_IsDeleted)            \
  USED(LoadedExecutable_Execute)                \
  USED(Executable_DeserializeAndLoad)           \
  OTHERS(LoadedExecutable_Fingerprint, 1)       \
  USED(Buffer_Destroy)                          \
  SERVED(Buffer_ElementType)                    \
  SERVED(Buffer_Dimensions)                     \
  SERVED(Buffer_UnpaddedDimensions)             \
  SERVED(Buffer_DynamicDimensionIndices)        \
  SERVED(Buffer_GetMemoryLayout)                \
  SERVED(Buffer_OnDeviceSizeInBytes)            \
  SERVED(Buffer_Device)                         \
  SERVED(Buffer_Memory)                         \
  SERVED(Buffer_Delete)                         \
  USED(Buffer_IsDeleted)                        \
  SERVED(Buffer_CopyToDevice)                   \
  USED(Buffer_ToHostBuffer)                     \
  SERVED(Buffer_IsOnCpu)                        \
  USED(Buffer_ReadyEvent)                       \
  SERVED(Buffer_UnsafePointer)                  \
  SERVED(Buffer_IncreaseExternalReferenceCount) \
  SERVED(Buffer_DecreaseExternalReferenceCount) \
  SERVED(Buffer_OpaqueDeviceMemoryDataPointer)  \
  OTHERS(CopyToDeviceStream_Destroy, 13)        \
  SERVED(Executable_OutputElementTypes)         \
  SERVED(Executable_OutputDimensions)           \
  SERVED(Buffer_CopyToMemory)                   \
  SERVED(Client_CreateViewOfDeviceBuffer)       \
  OTHERS(Executable_Fingerprint, 2)             \
  USED(Executable_GetCompiledMemoryStats)       \
  SERVED(Memory_Kind_Id)                        \
  USED(ExecuteContext_Create)                   \
  USED(ExecuteContext_Destroy)                  \
  OTHERS(Buffer_CopyRawToHost, 17)              \
  SERVED(LoadedExecutable_GetDeviceAssignment)

#define PJRT_USED_SLOT(name) PJRT_##name *PJRT_##name;
#define PJRT_OTHER_SLOTS(first, count) void (*PJRT_##first[count])(void);
PJRT_STRUCT(Api, PJRT_Api_Version pjrt_api_version;
            PJRT_SLOTS(PJRT_USED_SLOT, PJRT_USED_SLOT, PJRT_OTHER_SLOTS));

// Where the table ends in version 0.54, which has all that Hilo calls.
#define PJRT_SHORTEST_TABLE offsetof(PJRT_Api, PJRT_Buffer_CopyRawToHost)

// The entry point that every plugin exports.
__attribute__((visibility("default"))) const PJRT_Api *GetPjrtApi(void);

#endif
