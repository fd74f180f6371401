// Block-wide primitives across files, and a device-wide one that both files instantiate.
#include <cub/block/block_radix_sort.cuh>
#include <cub/device/device_reduce.cuh>
extern __device__ int block_prefix(int);
extern "C" __global__ void run(int *out) {
  using Sort = cub::BlockRadixSort<int, 32, 2>;
  __shared__ Sort::TempStorage storage;
  int keys[2] = {63 - 2 * (int)threadIdx.x, 62 - 2 * (int)threadIdx.x};
  Sort(storage).Sort(keys);
  out[threadIdx.x] = block_prefix(keys[1] - keys[0]);
}
void sum(void *scratch, size_t &size, int *in, int *out) { cub::DeviceReduce::Sum(scratch, size, in, out, 1000); }
