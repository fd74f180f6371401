// Builds as CUDA, and as HIP without an SDK. The tests know its line numbers.
#include "portable.h"
__device__ int counter = 3;
__constant__ int table[4] = {1, 2, 3, 4};
static __device__ INLINE int inner(int x) {
  return x * x + table[x & 3];
}
static __device__ INLINE int outer(int x) {
  return inner(x) ^ inner(x + counter);
}
__device__ __attribute__((noinline)) double ratio(double a, double b) { return a / b; }
__global__ void scale(int *values, double *out) {
  __shared__ volatile int tile[64];
  tile[values[0]] = outer(values[1]);
  out[0] = ratio(tile[values[2]], out[1]);
}
template __global__ void fill<int>(int *);
