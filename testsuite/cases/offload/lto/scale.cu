__device__ float scale(float x) { return 2 * x; }
__device__ float shift(float x) { return x + 5; }
