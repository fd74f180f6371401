// Allocating tensor memory takes variables in reserved shared memory, which the linker lays out.
extern "C" __global__ void run(unsigned *out) {
  __shared__ unsigned address;
  asm volatile("tcgen05.alloc.cta_group::1.sync.aligned.shared::cta.b32 [%0], 32;"
               :: "r"(unsigned(__cvta_generic_to_shared(&address))));
  *out = address;
  asm volatile("tcgen05.dealloc.cta_group::1.sync.aligned.b32 %0, 32;" :: "r"(address));
}
