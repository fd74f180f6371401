__global__ void by_address(int *out) { *out = 1; }
