__device__ int unused = 1;
