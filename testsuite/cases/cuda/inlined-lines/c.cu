// Nothing of this file stays.
__device__ int unused(int x) { return x + 1; }
