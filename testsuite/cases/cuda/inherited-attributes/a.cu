// Each kernel gets an attribute from its callee. `parent` names two kernels before their file does.
extern "C" {
__device__ void sparse(float *, unsigned *), release(), cancel(int *);
__global__ void multiplies(float *sums, unsigned *operands) { sparse(sums, operands); }
__global__ void releases() { release(); }
__global__ void cancels(int *places) { cancel(places); }
__global__ void second(), first();
__global__ void parent(void **out) { out[0] = (void *)second; out[1] = (void *)first; }
}
