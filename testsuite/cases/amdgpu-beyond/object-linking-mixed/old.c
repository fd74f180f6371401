static __attribute__((address_space(3), loader_uninitialized)) volatile int own[16];
int new_function(int);
static int old_function(int i) { __asm__ volatile("v_mov_b32 v89, 0" ::: "v89"); return i; }
int (*volatile hook)(int) = old_function;
__attribute__((amdgpu_kernel)) void old_kernel(int *out) { own[out[1]] = new_function(out[2]); }
