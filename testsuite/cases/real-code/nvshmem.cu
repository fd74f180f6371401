// Calls functions of libnvshmem_device.a for a thread, a warp and a block. Most of the library is then unreachable.
#include <nvshmem.h>
#include <nvshmemx.h>

__global__ void shift(int *inbox, float *values, size_t count) {
  int next = (nvshmem_my_pe() + 1) % nvshmem_n_pes();
  nvshmem_int_p(inbox, nvshmem_int_atomic_fetch_add(inbox + 1, 1, next), next);
  nvshmemx_float_put_block(values, values + count, count, next);
  nvshmemx_float_get_nbi_warp(values + count, values, count, next);
  nvshmem_quiet();
}

void launch(int *inbox, float *values) { shift<<<1, 64>>>(inbox, values, 8); }
