// Before CUDA 13.5 only the PTX has this alignment.
extern __shared__ __align__(64) volatile int pool[];
extern "C" __global__ void run(int *out) { __shared__ volatile int own[5]; own[*out] = 1; pool[0] = own[1]; }
