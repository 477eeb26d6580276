#include "formats/abi/pjrt.h"

#include "ir/dtype.h"

static const int kBufferTypes[DTYPE_COUNT] = {
    [HILO_BOOL] = PJRT_Buffer_Type_PRED,
    [HILO_I8] = PJRT_Buffer_Type_S8,
    [HILO_I16] = PJRT_Buffer_Type_S16,
    [HILO_I32] = PJRT_Buffer_Type_S32,
    [HILO_I64] = PJRT_Buffer_Type_S64,
    [HILO_U8] = PJRT_Buffer_Type_U8,
    [HILO_U16] = PJRT_Buffer_Type_U16,
    [HILO_U32] = PJRT_Buffer_Type_U32,
    [HILO_U64] = PJRT_Buffer_Type_U64,
    [HILO_F16] = PJRT_Buffer_Type_F16,
    [HILO_BF16] = PJRT_Buffer_Type_BF16,
    [HILO_F32] = PJRT_Buffer_Type_F32,
    [HILO_F64] = PJRT_Buffer_Type_F64,
    [HILO_C64] = PJRT_Buffer_Type_C64,
    [HILO_C128] = PJRT_Buffer_Type_C128,
    [HILO_I2] = PJRT_Buffer_Type_S2,
    [HILO_I4] = PJRT_Buffer_Type_S4,
    [HILO_U2] = PJRT_Buffer_Type_U2,
    [HILO_U4] = PJRT_Buffer_Type_U4,
    [HILO_F4E2M1FN] = PJRT_Buffer_Type_F4E2M1FN,
    [HILO_F8E3M4] = PJRT_Buffer_Type_F8E3M4,
    [HILO_F8E4M3] = PJRT_Buffer_Type_F8E4M3,
    [HILO_F8E4M3FN] = PJRT_Buffer_Type_F8E4M3FN,
    [HILO_F8E4M3FNUZ] = PJRT_Buffer_Type_F8E4M3FNUZ,
    [HILO_F8E4M3B11FNUZ] = PJRT_Buffer_Type_F8E4M3B11FNUZ,
    [HILO_F8E5M2] = PJRT_Buffer_Type_F8E5M2,
    [HILO_F8E5M2FNUZ] = PJRT_Buffer_Type_F8E5M2FNUZ,
    [HILO_F8E8M0FNU] = PJRT_Buffer_Type_F8E8M0FNU,
};

int pjrt_type_of(hilo_dtype dtype) { return kBufferTypes[dtype]; }

hilo_dtype dtype_of_pjrt(int type) {
  for (int dtype = 0; dtype < DTYPE_COUNT; dtype++) {
    if (kBufferTypes[dtype] == type) return (hilo_dtype)dtype;
  }
  return HILO_NO_DTYPE;
}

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
