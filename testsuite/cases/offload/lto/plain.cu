// Is compiled without -dlto, and calls into the optimized code.
__device__ float shift(float);
__global__ void plain(float *p) { *p = shift(*p); }
void launch_plain() { plain<<<1, 1>>>(nullptr); }
