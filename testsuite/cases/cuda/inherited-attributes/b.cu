extern "C" {
__device__ void sparse(float *d, unsigned *a) {
#if __CUDA_ARCH__ >= 800
  asm volatile("mma.sp::ordered_metadata.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32"
               " {%0, %1, %2, %3}, {%4, %5}, {%6, %7}, {%0, %1, %2, %3}, %8, 0;"
               : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])
               : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(a[4]));
#endif
}
__device__ void release() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}
__device__ void cancel(int *places) {
#if __CUDA_ARCH__ >= 1000
  asm volatile("clusterlaunchcontrol.try_cancel.async.shared::cta.mbarrier::complete_tx::bytes.b128 [%0], [%1];"
               :: "r"(places[0]), "r"(places[1]));
#endif
}
__global__ void first() { __shared__ volatile int own; own = 1; }
__global__ void second() {}
}
