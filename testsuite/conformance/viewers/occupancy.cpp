// Asks NVIDIA's occupancy calculator about each line of standard input:
//   SM REGISTERS SHARED BARRIERS SMALLEST_BLOCK LARGEST_BLOCK
// and prints the most warps in flight over those block sizes, and the warps that there is room for.
#include <algorithm>
#include <cstdio>
#include <cuda/devices>
#include <cuda_occupancy.h>

int main() {
  int sm, smallest, largest;
  cudaOccFuncAttributes kernel;
  while (scanf("%d %d %zu %d %d %d", &sm, &kernel.numRegs, &kernel.sharedSizeBytes, &kernel.numBlockBarriers,
               &smallest, &largest) == 6) {
    auto traits = cuda::arch_traits_for(cuda::compute_capability{sm});
    cudaOccDeviceProp device;
    device.computeMajor = sm / 10;
    device.computeMinor = sm % 10;
    device.maxThreadsPerBlock = kernel.maxThreadsPerBlock = traits.max_threads_per_block;
    device.maxThreadsPerMultiprocessor = traits.max_threads_per_multiprocessor;
    device.regsPerBlock = traits.max_registers_per_block;
    device.regsPerMultiprocessor = traits.max_registers_per_multiprocessor;
    device.warpSize = traits.warp_size;
    device.sharedMemPerBlock = traits.max_shared_memory_per_block;
    device.sharedMemPerMultiprocessor = traits.max_shared_memory_per_multiprocessor;
    device.sharedMemPerBlockOptin = traits.max_shared_memory_per_block_optin;
    device.reservedSharedMemPerBlock = traits.reserved_shared_memory_per_block;
    device.numSms = 1;
    cudaOccDeviceState state;
    int most = 0;
    for (int threads = smallest; threads <= largest; threads++) {
      cudaOccResult result;
      if (cudaOccMaxActiveBlocksPerMultiprocessor(&result, &device, &kernel, &state, threads, 0)) return 1;
      most = std::max(most, result.activeBlocksPerMultiprocessor * ((threads + 31) / 32));
    }
    printf("%d %d\n", most, traits.max_warps_per_multiprocessor);
  }
}
