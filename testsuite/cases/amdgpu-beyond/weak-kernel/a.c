__attribute__((amdgpu_kernel)) __attribute__((weak)) void run(int *out) { out[0] = 1; }
