void alias(void);
__attribute__((amdgpu_kernel)) void run(void) { alias(); }
