// Calling cuBLAS. It runs on the stand-in driver or on a GPU.
#include "devices/cuda/blas.h"

#include <stdlib.h>
#include <string.h>

#include "ir/tensor.h"
#include "support/cuda.h"
#include "support/devices.h"

enum {
  BATCHES = 2,
  ROWS = 13,
  COLUMNS = 11,
  DEPTH = 9,
  LEADING = 17,
  STRIDE = 251,
  COUNT = BATCHES * STRIDE
};

static int64_t offset_in(const struct gpu_matrix *m, int64_t batch, int64_t row, int64_t column) {
  return batch * m->batch_stride +
         (m->transposed ? column * m->leading + row : row * m->leading + column);
}

static double sample(int matrix, int64_t i) { return (double)((i * i + matrix) % 7 - 3); }

// `given` is what the device gets, and `p` what it means. The results are exact in every type.
static void check_product(queue *q, const gpu_product *given, const gpu_product *p) {
  const cuda_driver *d = q->gpu->driver;
  double data[COUNT], want[COUNT];  // `data` has room for any type
  CUdeviceptr memory[3];
  for (int m = 0; m < 3; m++) {
    hilo_dtype dtype = (hilo_dtype)(m < 2 ? p->operand_dtype : p->result_dtype);
    for (int i = 0; i < COUNT; i++)
      scalar_store(dtype, data, i, (scalar){.re = want[i] = sample(m, i)});
    assert_int_equal(d->cuMemAlloc(&memory[m], sizeof data), 0);
    assert_int_equal(queue_upload(q, memory_at(memory[m]), data, sizeof data), 0);
  }
  for (int i = 0; i < BATCHES * ROWS * COLUMNS; i++) {
    int batch = i / COLUMNS / ROWS, row = i / COLUMNS % ROWS, column = i % COLUMNS;
    double *sum = &want[offset_in(&p->c, batch, row, column)];
    if (!p->accumulates) *sum = 0;
    for (int k = 0; k < DEPTH; k++)
      *sum += sample(0, offset_in(&p->a, batch, row, k)) *
              sample(1, offset_in(&p->b, batch, k, column));
  }
  REQUIRE_OK(
      blas_multiply(q, given, memory_at(memory[0]), memory_at(memory[1]), memory_at(memory[2])));
  assert_int_equal(queue_download(q, data, memory_at(memory[2]), sizeof data), 0);
  for (int m = 0; m < 3; m++) d->cuMemFree(memory[m]);
  for (int i = 0; i < COUNT; i++)
    assert_true(scalar_load((hilo_dtype)p->result_dtype, data, i).re == want[i]);
}

static queue *take_queue_with_blas(const fixture *f) {
  if (!wants_real_gpu()) load_stand_in(true);
  gpu *g = gpu_of(f->device);
  pthread_mutex_lock(&g->programs_lock);
  blas_seek(g);
  pthread_mutex_unlock(&g->programs_lock);
  if (!g->blas_library.handle) skip();
  queue *q = NULL;
  assert_int_equal(queue_take(g, &q), 0);
  return q;
}

DEVICE_TEST(products_of_each_type_are_right_however_they_are_stored, 0) {
  static const hilo_dtype kDtypes[][2] = {{HILO_F16, HILO_F16},   {HILO_F16, HILO_F32},
                                          {HILO_BF16, HILO_BF16}, {HILO_BF16, HILO_F32},
                                          {HILO_F32, HILO_F32},   {HILO_F64, HILO_F64}};
  queue *q = take_queue_with_blas(f);
  for (int i = 0; i < COUNT_OF(kDtypes); i++) {
    for (int form = 0; form < 4; form++) {
      gpu_product p = {0,
                       BATCHES,
                       ROWS,
                       COLUMNS,
                       DEPTH,
                       {STRIDE, LEADING, form % 2},
                       {STRIDE, LEADING, form / 2},
                       {STRIDE, LEADING, 0},
                       kDtypes[i][0],
                       kDtypes[i][1],
                       .accumulates = form == 3};
      check_product(q, &p, &p);
    }
  }
  queue_return(q, false);
}

// The stand-in also checks that the variable is overridden.
DEVICE_TEST(a_product_of_the_first_release_ends_after_its_operands, 0) {
  setenv("CUBLAS_EMULATE_DOUBLE_PRECISION", "1", 1);
  queue *q = take_queue_with_blas(f);
  for (hilo_dtype dtype = HILO_F32; dtype <= HILO_F64; dtype++) {
    gpu_product p = {dtype_of(dtype)->size,
                     BATCHES,
                     ROWS,
                     COLUMNS,
                     DEPTH,
                     {STRIDE, LEADING, 1},
                     {STRIDE, LEADING, 0},
                     {ROWS * COLUMNS, COLUMNS, 0},
                     dtype,
                     dtype,
                     .accumulates = 0};
    gpu_product old = p;
    memset((char *)&old + offsetof(gpu_product, c), 0xFF, sizeof old - offsetof(gpu_product, c));
    check_product(q, &old, &p);
  }
  queue_return(q, false);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      ON_DEVICE(products_of_each_type_are_right_however_they_are_stored),
      ON_DEVICE(a_product_of_the_first_release_ends_after_its_operands),
  };
  return run_on_device("cuda", tests, COUNT_OF(tests));
}
