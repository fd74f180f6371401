// A kernel whose callee, in another file, has LDS, a stack frame and many registers.
#include "../gpu/rt.h"
__device__ int exchange(int);
__global__ void entry(int *out) {
  __attribute__((shared)) int row[16];
  row[LANE & 15] = *out;
  __builtin_amdgcn_s_barrier();
  *out = exchange(row[~LANE & 15]);
}
int main() { entry<<<1, 64>>>(nullptr); }
