// A grid-wide barrier, and a callee that uses tiles, asynchronous copies and blockIdx.z.
#include <cooperative_groups.h>
extern __device__ int tile_sum(int *);
extern "C" __global__ void run(int *out) {
  auto grid = cooperative_groups::this_grid();
  out[grid.thread_rank()] = tile_sum(out);
  grid.sync();
  out[1]++;
}
extern "C" __global__ void plain(int *out) { out[0] = tile_sum(out); }
