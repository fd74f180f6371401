#include "../gpu/rt.h"
__device__ __attribute__((noinline)) int exchange(int x) {
  __attribute__((shared)) int tile[64];
  volatile int frame[64];
  frame[x & 63] = tile[LANE & 63] = x;
#ifdef __HIP_DEVICE_COMPILE__
  __asm__ volatile("" ::: "v100", "memory");
#endif
  return tile[x & 63] + frame[LANE & 63];
}
