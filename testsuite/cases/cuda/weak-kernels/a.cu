// This copy of `fill` has more registers than b.cu's, which replaces it. Its inlined function gives .debug_line a
// table with addends, and nvlink then takes back the copy's line entry.
__device__ volatile int values[40];
static __device__ int square(int x) { return x * x + values[0]; }
template <class T> __global__ void fill(T *out) {
  T held[40];
#pragma unroll
  for (int i = 0; i < 40; i++) held[i] = square(values[i]);
#pragma unroll
  for (int i = 0; i < 40; i++) values[i] = held[39 - i];
}
template __global__ void fill(int *);
