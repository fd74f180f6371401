void strange(void);
__attribute__((amdgpu_kernel)) void run(void) { strange(); }
