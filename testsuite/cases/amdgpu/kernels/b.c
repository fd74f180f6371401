__attribute__((visibility("default"))) int counter;
int *where = &counter;
int helper(int x) { return x + *where; }
__attribute__((amdgpu_kernel)) void reset(void) { counter = 0; }
