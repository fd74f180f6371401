int odd(int), grow(int), fixed(int);
int even(int i) { return i ? odd(i - 1) * 3 : 1; }
__attribute__((amdgpu_kernel)) void recursive(int *out) { out[0] = odd(out[1]); }
__attribute__((amdgpu_kernel)) void growing(int *out) { out[0] = grow(out[1]); }
__attribute__((amdgpu_kernel)) void bounded(int *out) { out[0] = fixed(out[1]); }
