// What the stand-ins for cuSOLVER and for cuBLAS's factorizations share: queueing a batch of
// problems, whose arithmetic the host's LAPACK does.
#ifndef HILO_TESTS_DEVICES_CUDA_STAND_IN_PROBLEMS_H
#define HILO_TESTS_DEVICES_CUDA_STAND_IN_PROBLEMS_H

#include "devices/cuda/stand_in/stand_in.h"

enum { MOST_ARRAYS = 4 };

typedef struct device_array {
  void *at;
  size_t bytes;  // for each problem
  bool is_list;  // `at` holds each problem's address
} device_array;

typedef struct problems problems;

// Solves one problem, and returns its status.
typedef int solving(const problems *p, void *const *arrays);

struct problems {
  solving *solve;
  char type;      // s, d, c or z
  char flags[4];  // LAPACK's letters
  int count, m, n, k;
  device_array arrays[MOST_ARRAYS];
  int *info;  // for each problem, or NULL
  void *work;
  size_t work_bytes;
};

EXPORTED CUresult queue_problems(CUstream stream, const problems *p);

// Calls the LAPACK routine of this type and name. The arguments end with a NULL.
EXPORTED void call_lapack(char type, const char *name, const void *const *arguments);
#define LAPACK(type, name, ...) call_lapack(type, name, (const void *[]){__VA_ARGS__, NULL})

// Plenty for any work array of the host's routines, as an address that free() takes.
EXPORTED void *host_work(const problems *p, int *out_count);

EXPORTED solving solve_getrf;

static inline bool is_complex(char type) { return type == 'c' || type == 'z'; }
static inline size_t real_bytes(char type) { return type == 's' || type == 'c' ? 4 : 8; }
static inline size_t element_bytes(char type) { return real_bytes(type) << is_complex(type); }

// Hilo's matrices are dense, so another leading dimension is a mistake.
static inline device_array matrix_at(const void *at, char type, int rows, int columns,
                                     int leading) {
  if (leading != rows) broken("a leading dimension is not a column's length");
  return (device_array){(void *)at, element_bytes(type) * (size_t)rows * (size_t)columns, false};
}

static inline device_array vector_at(const void *at, size_t bytes, int length) {
  return (device_array){(void *)at, bytes * (size_t)length, false};
}

static inline device_array listed(device_array array) {
  array.is_list = true;
  return array;
}

static inline int lesser(int m, int n) { return m < n ? m : n; }
static inline char triangle_letter(cublasFillMode_t uplo) { return "LU"[uplo]; }

// X(LAPACK's letter, the one in NVIDIA's names, symmetric or Hermitian, orthogonal or unitary)
#define FOR_EACH_TYPE(X) X('s', S, sy, or) X('d', D, sy, or) X('c', C, he, un) X('z', Z, he, un)

// A definition of an exported function.
#define FUNCTION(result, name, ...)  \
  EXPORTED result name(__VA_ARGS__); \
  result name(__VA_ARGS__)

#endif
