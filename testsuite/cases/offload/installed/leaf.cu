// Only device code refers to this file.
__device__ int leaf() { return 2; }
