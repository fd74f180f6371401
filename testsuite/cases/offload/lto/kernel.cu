// Calls a function that only link-time optimization can inline.
__device__ float scale(float);
__global__ void run(float *p) { *p = scale(*p); }
__global__ void never_launched(float *p) { *p = 3; }
void launch() { run<<<1, 1>>>(nullptr); }
