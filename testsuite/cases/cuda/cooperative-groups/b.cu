#include <cooperative_groups.h>
#include <cooperative_groups/memcpy_async.h>
#include <cooperative_groups/reduce.h>
namespace cg = cooperative_groups;
__device__ int tile_sum(int *in) {
  __shared__ int staged[64];
  auto block = cg::this_thread_block();
  cg::memcpy_async(block, staged, in, sizeof staged);
  cg::wait(block);
  return cg::reduce(cg::tiled_partition<16>(block), staged[threadIdx.x], cg::plus<int>()) + blockIdx.z;
}
