int outer(int);
extern int (*volatile hook)(int);
__attribute__((amdgpu_kernel)) void direct(int *out) { out[0] = outer(out[1]); }
__attribute__((amdgpu_kernel)) void pointer(int *out) { out[0] = hook(out[1]); }
__attribute__((amdgpu_kernel)) void leaf(int *out) { out[0] = 1; }
