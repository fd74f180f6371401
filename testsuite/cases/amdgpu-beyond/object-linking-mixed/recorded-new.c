__attribute__((address_space(3), loader_uninitialized)) volatile int tile[32];
extern int (*volatile hook)(int);
int new_function(int i) { return tile[i]; }
__attribute__((amdgpu_kernel)) void new_kernel(int *out) { out[0] = hook(out[1]); }
