#include "program.h"

__device__ void report(const char *what, int value) { printf("%s %u: %d\n", what, threadIdx.x, value); }

// It calls the device library itself, so this object has its own copy of the allocator.
__device__ int sum_and_free(int *list, int length) {
  int *volatile total = reinterpret_cast<int *>(__ockl_dm_alloc(sizeof(int)));
  *total = 0;
  for (int i = 0; i < length; i++) *total += list[i];
  int result = *total;
  free(total);
  free(list);
  return result;
}

__device__ int reverse(int value) {
  extern __shared__ int launched[];
  launched[threadIdx.x] = value;
  __syncthreads();
  return launched[blockDim.x - 1 - threadIdx.x];
}

__device__ double wave(double x) { return sin(x) * blockDim.x; }
