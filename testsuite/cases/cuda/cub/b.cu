#include <cub/block/block_scan.cuh>
#include <cub/device/device_reduce.cuh>
__device__ int block_prefix(int x) {
  using Scan = cub::BlockScan<int, 32>;
  __shared__ Scan::TempStorage storage;
  Scan(storage).InclusiveSum(x, x);
  return x;
}
__global__ void nested(void *scratch, size_t size, int *in, int *out) { cub::DeviceReduce::Sum(scratch, size, in, out, 1000); }
