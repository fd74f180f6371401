void middle(void);
__attribute__((amdgpu_kernel)) void large(void) { middle(); }
__attribute__((amdgpu_kernel)) __attribute__((amdgpu_flat_work_group_size(1, 256))) void small(void) { middle(); }
