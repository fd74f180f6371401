void mix(void);
__attribute__((amdgpu_kernel)) void run(void) { mix(); }
