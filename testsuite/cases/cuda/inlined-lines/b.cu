static __device__ int thrice(int x) { return x * x + 3; }
__device__ int other(int x) { return thrice(x) ^ 5; }
