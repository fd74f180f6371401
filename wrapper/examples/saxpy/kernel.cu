// A kernel that calls a function in another file.
extern "C" __device__ float scale(float factor, float value);

extern "C" __global__ void saxpy(float a, const float *x, float *y) {
  unsigned i = threadIdx.x;
  y[i] += scale(a, x[i]);
}
