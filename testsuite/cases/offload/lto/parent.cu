// Needs the device runtime.
__global__ void child() {}
__global__ void parent() { child<<<1, 1>>>(); }
void launch_parent() { parent<<<1, 1>>>(); }
