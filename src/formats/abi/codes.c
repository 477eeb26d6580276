// Element types and error codes, between Hilo, PJRT and the FFI.
#include "formats/abi/xla_ffi.h"
#include "ir/dtype.h"

// The two ABIs give a type the same name, but not always the same number.
enum { IN_PJRT, IN_FFI };
#define XLA_TYPE(name) {PJRT_Buffer_Type_##name, XLA_FFI_DataType_##name}

static const int kTypes[DTYPE_COUNT][2] = {
    [HILO_BOOL] = XLA_TYPE(PRED),
    [HILO_I8] = XLA_TYPE(S8),
    [HILO_I16] = XLA_TYPE(S16),
    [HILO_I32] = XLA_TYPE(S32),
    [HILO_I64] = XLA_TYPE(S64),
    [HILO_U8] = XLA_TYPE(U8),
    [HILO_U16] = XLA_TYPE(U16),
    [HILO_U32] = XLA_TYPE(U32),
    [HILO_U64] = XLA_TYPE(U64),
    [HILO_F16] = XLA_TYPE(F16),
    [HILO_BF16] = XLA_TYPE(BF16),
    [HILO_F32] = XLA_TYPE(F32),
    [HILO_F64] = XLA_TYPE(F64),
    [HILO_C64] = XLA_TYPE(C64),
    [HILO_C128] = XLA_TYPE(C128),
    [HILO_I2] = XLA_TYPE(S2),
    [HILO_I4] = XLA_TYPE(S4),
    [HILO_U2] = XLA_TYPE(U2),
    [HILO_U4] = XLA_TYPE(U4),
    [HILO_F4E2M1FN] = XLA_TYPE(F4E2M1FN),
    [HILO_F8E3M4] = XLA_TYPE(F8E3M4),
    [HILO_F8E4M3] = XLA_TYPE(F8E4M3),
    [HILO_F8E4M3FN] = XLA_TYPE(F8E4M3FN),
    [HILO_F8E4M3FNUZ] = XLA_TYPE(F8E4M3FNUZ),
    [HILO_F8E4M3B11FNUZ] = XLA_TYPE(F8E4M3B11FNUZ),
    [HILO_F8E5M2] = XLA_TYPE(F8E5M2),
    [HILO_F8E5M2FNUZ] = XLA_TYPE(F8E5M2FNUZ),
    [HILO_F8E8M0FNU] = XLA_TYPE(F8E8M0FNU),
};

static hilo_dtype find_dtype(int abi, int type) {
  for (int dtype = 0; dtype < DTYPE_COUNT; dtype++) {
    if (kTypes[dtype][abi] == type) return (hilo_dtype)dtype;
  }
  return HILO_NO_DTYPE;
}

int pjrt_type_of(hilo_dtype dtype) { return kTypes[dtype][IN_PJRT]; }
int ffi_type_of(hilo_dtype dtype) { return kTypes[dtype][IN_FFI]; }
hilo_dtype dtype_of_pjrt(int type) { return find_dtype(IN_PJRT, type); }
hilo_dtype dtype_of_ffi(int type) { return find_dtype(IN_FFI, type); }

static const int kErrorCodes[] = {
    [HILO_INVALID] = PJRT_Error_Code_INVALID_ARGUMENT,
    [HILO_UNSUPPORTED] = PJRT_Error_Code_UNIMPLEMENTED,
    [HILO_NOT_FOUND] = PJRT_Error_Code_NOT_FOUND,
    [HILO_OUT_OF_MEMORY] = PJRT_Error_Code_RESOURCE_EXHAUSTED,
    [HILO_CANCELLED] = PJRT_Error_Code_CANCELLED,
    [HILO_TIMED_OUT] = PJRT_Error_Code_DEADLINE_EXCEEDED,
    [HILO_FAILED] = PJRT_Error_Code_INTERNAL,
};

int pjrt_code_of(hilo_code code) { return kErrorCodes[code <= HILO_FAILED ? code : HILO_FAILED]; }

hilo_code code_of_pjrt(int code) {
  hilo_code own = HILO_INVALID;
  while (own < HILO_FAILED && kErrorCodes[own] != code) own++;
  return own;
}
