template <class T> __device__ __noinline__ T tuned(T x) { return x * VALUE; }
template <class T> __constant__ T knob = VALUE;
__device__ int helper(int);
