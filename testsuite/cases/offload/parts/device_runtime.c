// The least of OpenMP's device runtime that a target region calls.
#pragma omp begin declare target device_type(nohost)
int __kmpc_target_init(void *kernel, void *launch) { return -1; }
void __kmpc_target_deinit(void) {}
#pragma omp end declare target
