// Prints "ok" if the kernels of table.cc are in the image, and run.
#include <stdio.h>
extern void *kernels[2];
__device__ int scale(int x) { return 7 * x; }
__global__ void third(int *out) { out[2] = scale(3); }
int main() {
  int *out, got[3] = {};
  void *arguments[] = {&out};
  cudaMalloc(&out, sizeof got);
  for (void *kernel : kernels)
    if (cudaError_t error = cudaLaunchKernel(kernel, 1, 1, arguments)) return puts(cudaGetErrorName(error)), 1;
  third<<<1, 1>>>(out);
  cudaMemcpy(got, out, sizeof got, cudaMemcpyDeviceToHost);
  bool ok = got[0] == 7 && got[1] == 14 && got[2] == 21;
  printf(ok ? "ok\n" : "wrong: %d %d %d\n", got[0], got[1], got[2]);
  return !ok;
}
