// Every kind of variable that HIP registers.
#include "../gpu/rt.h"
template <class T, int dimensions> struct __attribute__((device_builtin_surface_type)) surface { void *object; };
template <class T, int dimensions, int normalized> struct __attribute__((device_builtin_texture_type)) texture { void *object; };
surface<float, 2> canvas;
texture<float, 3, 1> volume;
texture<int, 1, 0> line;
__device__ double plain[3] = {1, 2, 3};
__constant__ short fixed = 5;
alignas(64) MANAGED char shared_with_host[100];
extern __device__ int bias;
template <class T> __global__ void fill(T *out) { *out = T(plain[LANE] + fixed + bias + shared_with_host[1]); }
int main() {
  void *address;
  hipGetSymbolAddress(&address, &bias);
  fill<<<1, 1>>>(&plain[0]);
  fill<<<1, 1>>>((int *)nullptr);
}
