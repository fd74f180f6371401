__device__ int spare = 7;
