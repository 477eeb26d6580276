// The contract between a program compiled for a GPU and whatever runs it.
//
// Such a program is a host function, which is a native_entry, and the PTX of its kernels. All data
// lives on the device: the arguments, the results, the constants and the workspace are device
// addresses, in arrays that are the host's. The host function never reads through one. It only
// runs loops and branches, and calls its context, which queues the work in order on one stream.
// Work may still be queued when it returns.
#ifndef HILO_COMPILE_TARGET_GPU_ABI_H
#define HILO_COMPILE_TARGET_GPU_ABI_H

#include "compile/target/abi.h"
#include "lapack/lapack.h"

enum {
  GPU_OLDEST_CAPABILITY = 70,   // one PTX serves this compute capability, 7.0, and all later ones
  GPU_OLDEST_DRIVER = 12010,    // as cuDriverGetVersion() counts; the first to read PTX 8.1
  GPU_ALIGNMENT = 256,          // of the workspace
  GPU_VECTOR_BYTES = 16,        // the widest load or store, and the alignment that an array needs
  GPU_SHARED_BYTES = 48 << 10,  // the most shared memory that a block takes
  GPU_PARAMETER_BYTES = 32760,  // the most that a kernel takes
};

// A kernel has one parameter: an array of `parameter_bytes`, aligned to 8. Its grid and its blocks
// have one dimension.
typedef struct gpu_kernel {
  const char *name;
  int32_t threads;       // of each block, exactly; never too many for the kernel's registers
  int32_t shared_bytes;  // dynamic shared memory of each block
  int32_t parameter_bytes;
} gpu_kernel;

// For each batch, c = a b. `c` overlaps neither operand. Sizes and strides count elements, and all
// but the batch strides fit an int.
typedef struct gpu_product {
  // 0; or, in code from the first release, the size of f32 or f64. The struct then ends after `b`:
  // all three matrices have that type, and `c` is dense.
  int64_t element_bytes;
  int64_t batches, rows, columns, depth;
  struct gpu_matrix {
    int64_t batch_stride;
    int64_t leading;     // from one stored row to the next; at least a stored row's length
    int64_t transposed;  // 0: `a` is stored as rows x depth, and `b` as depth x columns
  } a, b, c;             // `c` is never transposed
  // Each is a hilo_dtype. f32 and f64 are multiplied and summed in full precision. f16 and bf16 are
  // summed in f32, and the result has either type.
  int64_t operand_dtype, result_dtype;
  int64_t accumulates;  // 1: the product is added to `c`, which is otherwise not read
} gpu_product;

typedef struct gpu_context gpu_context;

// Each function returns 0 for success. After any other value the entry returns NATIVE_CALL_FAILED
// at once. What a function is lent in the host's memory lasts only for the call.
struct gpu_context {
  // The entry is given its address. `scratch` and `parallel_for` are not used, and a custom call's
  // operands and results are device addresses.
  native_context native;

  // The device address of an i32 that is 0 until the run is cancelled. Long loops in kernels read
  // it now and then, and give up. The results are then garbage, though the entry may return
  // NATIVE_DONE.
  const void *stop;

  // Queues a kernel on any number of blocks from 1 to `most_blocks`, which is below 2^31. The
  // results do not depend on that number.
  int32_t (*launch)(gpu_context *context, int64_t kernel, const void *parameters,
                    int64_t most_blocks);

  // Queues a copy on the device. The two do not overlap, and `bytes` is positive.
  int32_t (*copy)(gpu_context *context, void *to, const void *from, int64_t bytes);

  // Waits for all that is queued, and brings at most 8 bytes to the host.
  int32_t (*read)(gpu_context *context, void *to_host, const void *from, int64_t bytes);

  // Queues a product. NULL where there is no library for it: the program's own kernel then runs.
  int32_t (*gemm)(gpu_context *context, const gpu_product *product, const void *a, const void *b,
                  void *c);

  // Sets `*out_found` to 1 if the GPU's libraries have a routine such as "dgetrf_", and else to 0.
  int32_t (*has_routine)(gpu_context *context, const char *symbol, int32_t *out_found);

  // Queues a routine: that of the GPU's libraries if they have it, and else that of the host's
  // LAPACK, on copies. `work` is the device's memory, and takes the place of the call's own.
  int32_t (*lapack)(gpu_context *context, const fortran_call *call, void *const *operands,
                    void *const *results, void *work, int64_t work_bytes);
};

#endif
