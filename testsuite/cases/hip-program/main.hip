#include "program.h"

extern "C" __global__ void prints(int *out) { report("thread", out[threadIdx.x]); }

extern "C" __global__ void allocates(int *out) { out[threadIdx.x] = sum_and_free(make_list(out[0]), out[0]); }

extern "C" __global__ void computes(double *out) { out[blockIdx.x * blockDim.x + threadIdx.x] = wave(out[0]); }

extern "C" __global__ void shares(int *out) {
  __shared__ int own[8];
  own[threadIdx.x] = 100 * threadIdx.x;
  __syncthreads();
  int total = block_sum(threadIdx.x + 1);
  int mirrored = reverse(threadIdx.x);
  out[threadIdx.x] = own[7 - threadIdx.x] + total + 1000 * mirrored;
}

int main() {
  int *out = nullptr;
  shares<<<1, 8, 32>>>(out);
}
