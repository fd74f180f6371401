// Both line tables name inlined functions, so the second has an offset into .debug_str.
__device__ int other(int);
static __device__ int twice(int x) { return x * x + 2; }
__global__ void run(int *out) { *out = other(twice(*out)); }
