// No CUDA file launches or names these kernels. Only table.cc does, as in NCCL's table of collectives.
__device__ int scale(int);
__global__ void first(int *out) { out[0] = scale(1); }
__global__ void second(int *out) { out[1] = scale(2); }
