#define LDS __attribute__((address_space(3), loader_uninitialized))
LDS volatile int left[25], right[5], own[2];
int from_rest(int);
__attribute__((amdgpu_kernel)) void with_left(int *out) { left[out[1]] = from_rest(out[2]); }
__attribute__((amdgpu_kernel)) void with_right(int *out) { right[out[1]] = from_rest(out[2]); }
__attribute__((amdgpu_kernel)) void apart(int *out) { own[out[1]] = 1; }
