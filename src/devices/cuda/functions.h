// The functions that Hilo calls: X(name, what its symbol adds to that, parameters...).
#ifndef HILO_DEVICES_CUDA_FUNCTIONS_H
#define HILO_DEVICES_CUDA_FUNCTIONS_H

// clang-format off
#define DRIVER_FUNCTIONS(X)                                                                  \
  X(cuDriverGetVersion, , int *)                                                             \
  X(cuInit, , unsigned)                                                                      \
  X(cuGetErrorName, , CUresult, const char **)                                               \
  X(cuGetErrorString, , CUresult, const char **)                                             \
  X(cuDeviceGetCount, , int *)                                                               \
  X(cuDeviceGet, , CUdevice *, int)                                                          \
  X(cuDeviceGetName, , char *, int, CUdevice)                                                \
  X(cuDeviceGetAttribute, , int *, CUdevice_attribute, CUdevice)                             \
  X(cuDeviceTotalMem, _v2, size_t *, CUdevice)                                               \
  X(cuDevicePrimaryCtxRetain, , CUcontext *, CUdevice)                                       \
  X(cuDevicePrimaryCtxRelease, _v2, CUdevice)                                                \
  X(cuCtxPushCurrent, _v2, CUcontext)                                                        \
  X(cuCtxPopCurrent, _v2, CUcontext *)                                                       \
  X(cuCtxGetDevice, , CUdevice *)                                                            \
  X(cuMemAlloc, _v2, CUdeviceptr *, size_t)                                                  \
  X(cuMemFree, _v2, CUdeviceptr)                                                             \
  X(cuMemHostAlloc, , void **, size_t, unsigned)                                             \
  X(cuMemHostGetDevicePointer, _v2, CUdeviceptr *, void *, unsigned)                         \
  X(cuMemFreeHost, , void *)                                                                 \
  X(cuMemcpyHtoDAsync, _v2, CUdeviceptr, const void *, size_t, CUstream)                     \
  X(cuMemcpyDtoHAsync, _v2, void *, CUdeviceptr, size_t, CUstream)                           \
  X(cuMemcpyDtoDAsync, _v2, CUdeviceptr, CUdeviceptr, size_t, CUstream)                      \
  X(cuStreamCreate, , CUstream *, unsigned)                                                  \
  X(cuStreamDestroy, _v2, CUstream)                                                          \
  X(cuStreamSynchronize, , CUstream)                                                         \
  X(cuStreamWaitEvent, , CUstream, CUevent, unsigned)                                        \
  X(cuEventCreate, , CUevent *, unsigned)                                                    \
  X(cuEventDestroy, _v2, CUevent)                                                            \
  X(cuEventRecord, , CUevent, CUstream)                                                      \
  X(cuEventQuery, , CUevent)                                                                 \
  X(cuEventSynchronize, , CUevent)                                                           \
  X(cuEventElapsedTime, , float *, CUevent, CUevent) /* _v2 needs CUDA 12.8 */               \
  X(cuModuleLoadDataEx, , CUmodule *, const void *, unsigned, CUjit_option *, void **)       \
  X(cuModuleUnload, , CUmodule)                                                              \
  X(cuModuleGetFunction, , CUfunction *, CUmodule, const char *)                             \
  X(cuLaunchKernel, , CUfunction, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, \
    unsigned, CUstream, void **, void **)

#define BLAS_FUNCTIONS(X)                                                                    \
  X(cublasCreate, _v2, cublasHandle_t *)                                                     \
  X(cublasDestroy, _v2, cublasHandle_t)                                                      \
  X(cublasSetStream, _v2, cublasHandle_t, CUstream)                                          \
  X(cublasSetMathMode, , cublasHandle_t, cublasMath_t)                                       \
  X(cublasGemmStridedBatchedEx, , cublasHandle_t, cublasOperation_t, cublasOperation_t, int, \
    int, int, const void *, const void *, cudaDataType, int, long long, const void *,        \
    cudaDataType, int, long long, const void *, void *, cudaDataType, int, long long, int,   \
    cublasComputeType_t, cublasGemmAlgo_t)

// Those that do the arithmetic are in solver_routines.h.
#define SOLVER_FUNCTIONS(X)                                                                  \
  X(cusolverDnCreate, , cusolverDnHandle_t *)                                                \
  X(cusolverDnDestroy, , cusolverDnHandle_t)                                                 \
  X(cusolverDnSetStream, , cusolverDnHandle_t, CUstream)                                     \
  X(cusolverDnCreateSyevjInfo, , syevjInfo_t *)                                              \
  X(cusolverDnDestroySyevjInfo, , syevjInfo_t)                                               \
  X(cusolverDnCreateGesvdjInfo, , gesvdjInfo_t *)                                            \
  X(cusolverDnDestroyGesvdjInfo, , gesvdjInfo_t)
// clang-format on

#endif
