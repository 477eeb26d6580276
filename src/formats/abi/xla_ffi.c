#include "formats/abi/xla_ffi.h"

#include "ir/dtype.h"

static const int kDataTypes[DTYPE_COUNT] = {
    [HILO_BOOL] = XLA_FFI_DataType_PRED,
    [HILO_I8] = XLA_FFI_DataType_S8,
    [HILO_I16] = XLA_FFI_DataType_S16,
    [HILO_I32] = XLA_FFI_DataType_S32,
    [HILO_I64] = XLA_FFI_DataType_S64,
    [HILO_U8] = XLA_FFI_DataType_U8,
    [HILO_U16] = XLA_FFI_DataType_U16,
    [HILO_U32] = XLA_FFI_DataType_U32,
    [HILO_U64] = XLA_FFI_DataType_U64,
    [HILO_F16] = XLA_FFI_DataType_F16,
    [HILO_BF16] = XLA_FFI_DataType_BF16,
    [HILO_F32] = XLA_FFI_DataType_F32,
    [HILO_F64] = XLA_FFI_DataType_F64,
    [HILO_C64] = XLA_FFI_DataType_C64,
    [HILO_C128] = XLA_FFI_DataType_C128,
    [HILO_I2] = XLA_FFI_DataType_S2,
    [HILO_I4] = XLA_FFI_DataType_S4,
    [HILO_U2] = XLA_FFI_DataType_U2,
    [HILO_U4] = XLA_FFI_DataType_U4,
    [HILO_F4E2M1FN] = XLA_FFI_DataType_F4E2M1FN,
    [HILO_F8E3M4] = XLA_FFI_DataType_F8E3M4,
    [HILO_F8E4M3] = XLA_FFI_DataType_F8E4M3,
    [HILO_F8E4M3FN] = XLA_FFI_DataType_F8E4M3FN,
    [HILO_F8E4M3FNUZ] = XLA_FFI_DataType_F8E4M3FNUZ,
    [HILO_F8E4M3B11FNUZ] = XLA_FFI_DataType_F8E4M3B11FNUZ,
    [HILO_F8E5M2] = XLA_FFI_DataType_F8E5M2,
    [HILO_F8E5M2FNUZ] = XLA_FFI_DataType_F8E5M2FNUZ,
    [HILO_F8E8M0FNU] = XLA_FFI_DataType_F8E8M0FNU,
};

int ffi_type_of(hilo_dtype dtype) { return kDataTypes[dtype]; }

hilo_dtype dtype_of_ffi(int type) {
  for (int dtype = 0; dtype < DTYPE_COUNT; dtype++) {
    if (kDataTypes[dtype] == type) return (hilo_dtype)dtype;
  }
  return HILO_NO_DTYPE;
}
