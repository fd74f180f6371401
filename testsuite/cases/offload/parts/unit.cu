// File number SELF of a large program. Its kernel calls a function with LDS in file number NEXT.
#include "../gpu/rt.h"
#define PASTE(name, number) name##number
#define OF(name, number) PASTE(name, number)

template <int taps> static __device__ __attribute__((noinline)) float filter(const float *data, int stride) {
  float sum = 0;
#pragma unroll
  for (int i = 0; i < taps; i++) sum = sum * 0.5f + data[i * stride] / (i + SELF + 1);
  return sum;
}

__device__ float OF(step, NEXT)(const float *, int);
__device__ __attribute__((noinline)) float OF(step, SELF)(const float *data, int stride) {
  __attribute__((shared)) float tile[64];
  tile[LANE & 63] = filter<16>(data, stride);
  __builtin_amdgcn_s_barrier();
  return tile[stride & 63] + filter<24>(data, stride + 1);
}

__global__ void OF(kernel, SELF)(float *data, int stride) {
  data[LANE] = filter<32>(data, stride) + OF(step, SELF)(data, stride) + OF(step, NEXT)(data, stride);
}

#if SELF == 0
int main() { kernel0<<<1, 64>>>(nullptr, 1); }
#endif
