__shared__ int common, single;
__global__ void first() { common = 1; }
__global__ void second() { common = single; }
