// Enough device code that slimming frees whole pages, of 64 KiB too. -DNAME names the kernel.
#include "../offload/gpu/rt.h"
struct Table {
  unsigned words[18000] = {};
  constexpr Table() {
    unsigned state = 1;
    for (unsigned &word : words) word = (state = state * 1664525 + 1013904223) >> 12;
  }
};
static __device__ Table table = Table();
__global__ void NAME(unsigned *out) { *out = table.words[LANE]; }
// By then, the last module has registered the device link.
__attribute__((destructor)) static void launch() { NAME<<<1, 1>>>(nullptr); }
