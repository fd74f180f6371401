// Has a kernel of kernels.cu again, and under nvcc its own copy of the division helper.
#include "portable.h"
template __global__ void fill<int>(int *);
extern "C" __global__ void divide(double *values) { values[0] /= values[1]; }
