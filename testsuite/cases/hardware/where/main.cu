// Prints real device addresses of its symbols, and waits for a line on standard input.
#include <cuda_runtime.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
__device__ int first[4] = {1}, second[64] = {2}, zeroed[16];
__constant__ int table[8] = {3};
__managed__ int tally;
extern "C" __device__ __noinline__ int helper(int x) { return x + table[x & 7] + first[0] + second[x] + zeroed[x]; }
extern "C" __device__ __noinline__ int other(int x) { return x * tally; }
extern "C" __global__ void run(void **out) { out[0] = (void *)helper, out[1] = (void *)other; }
int main() {
  void **out, *functions[2], *address, *host;
  cudaMalloc(&out, sizeof functions);
  cudaMallocHost(&host, 1 << 20);
  run<<<1, 1>>>(out);
  cudaMemcpy(functions, out, sizeof functions, cudaMemcpyDeviceToHost);
#define SHOW(symbol) cudaGetSymbolAddress(&address, symbol), printf(#symbol " %p\n", address)
  SHOW(first), SHOW(second), SHOW(zeroed), SHOW(table);
  printf("helper %p\nother %p\ntally %p\ncudaMalloc %p\ncudaMallocHost %p\n", functions[0], functions[1], &tally, out, host);
  fclose(stdout);
  return getchar() == EOF;
}
