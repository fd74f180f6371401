// A HIP program for the real headers and device libraries. Its kernels need different hidden arguments and LDS.
#include <hip/hip_runtime.h>
__device__ void report(const char *what, int value);
__device__ int *make_list(int length);
__device__ int sum_and_free(int *list, int length);
__device__ int block_sum(int value);
__device__ int reverse(int value);
__device__ double wave(double x);
__device__ double unused(double x);
