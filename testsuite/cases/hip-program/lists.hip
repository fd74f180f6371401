#include "program.h"

__device__ int *make_list(int length) {
  int *list = static_cast<int *>(malloc(length * sizeof(int)));
  for (int i = 0; list && i < length; i++) list[i] = i;
  return list;
}

__device__ int block_sum(int value) {
  __shared__ int values[8];
  values[threadIdx.x] = value;
  __syncthreads();
  int total = 0;
  for (unsigned i = 0; i < blockDim.x; i++) total += values[i];
  return total;
}

__device__ double unused(double x) { return tgamma(x); }
