// Prints "ok" if two equal tables that lie 9 MiB apart arrive whole. Only a zstd window that is wider
// than fatbinary's reaches from one to the other.
#include <stdio.h>
constexpr unsigned next(unsigned state) { return state * 1664525 + 1013904223; }
constexpr int COUNT = 4096;
struct Table {
  unsigned words[COUNT] = {};
  constexpr Table() {
    unsigned state = 1;
    for (unsigned &word : words) word = state = next(state);
  }
};
__device__ Table first = Table();
__device__ char between[9 << 20] = {1};
__device__ Table second = Table();

__global__ void sum(unsigned *out) {
  *out = between[0] + between[threadIdx.x + (8 << 20)];
  for (int i = 0; i < COUNT; i++) *out += (first.words[i] + 3 * second.words[i]) * i;
}

int main() {
  unsigned *out, got = 0, expected = 1, state = 1;
  for (int i = 0; i < COUNT; i++) expected += 4 * (state = next(state)) * i;
  cudaMalloc(&out, sizeof got);
  sum<<<1, 1>>>(out);
  cudaError_t error = cudaMemcpy(&got, out, sizeof got, cudaMemcpyDeviceToHost);
  puts(error == cudaSuccess && got == expected ? "ok" : cudaGetErrorString(cudaGetLastError()));
  return got != expected;
}
