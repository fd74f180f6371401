// This copy loses at once, and yet the address that a variable holds counts.
template <class T> __global__ void fill(T *out) { *out = 1; }
__device__ void (*chosen)(int *) = fill<int>;
