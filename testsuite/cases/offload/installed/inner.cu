// A launch from a kernel needs the device runtime.
__device__ int leaf();
__global__ void child() {}
__global__ void parent() { child<<<1, leaf()>>>(); }
void inner() { parent<<<1, 1>>>(); }
