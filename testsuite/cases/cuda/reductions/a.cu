// Functions that are equal or nearly so, and data that only some code uses: for --icf and --gc-sections.
// run<<<1,1>>>: out = {22, 22, 24, 3, 12, 12, 7, 1}
typedef int (*Step)(int);
extern __device__ int other_scale(int), other_chain(int), near_chain(int), read_tables(int);
extern __device__ Step steps[2];
__device__ int bias = 1;
__device__ __noinline__ int scale(int x) { return x * 3 + bias; }
__device__ __noinline__ int chain(int x) { return scale(x + 7) ^ x; }
extern "C" __global__ void run(int *out) {
  int zero = threadIdx.x;
  out[0] = chain(zero);
  out[1] = other_chain(zero);
  out[2] = near_chain(zero);
  out[3] = read_tables(zero);
  out[4] = steps[zero](7);
  out[5] = steps[zero + 1](7);
  out[6] = other_scale(zero + 2);
  out[7] = steps[zero] != steps[zero + 1];
}
extern "C" __global__ void twin(int *out) { *out = chain(*out); }
extern "C" __global__ void other_twin(int *out) { *out = other_chain(*out); }
extern "C" __global__ void near_twin(int *out) { *out = near_chain(*out); }
