__attribute__((amdgpu_kernel)) __attribute__((weak)) void run(int *out, long extra) { out[0] = extra; }
