template <class T> __global__ void fill(T *out) { *out = 1; }
template __global__ void fill(int *);
