__attribute__((address_space(3), loader_uninitialized)) volatile int near[8000];
int lookup(int);
__attribute__((amdgpu_kernel)) void run(int *out) { near[out[1]] = lookup(out[2]); }
