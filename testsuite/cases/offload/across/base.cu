// The bottom of the diamond: top -> left, right -> base.
#include "shared.h"
__device__ int calls;
MANAGED int total = 7;
static __device__ int hidden = 1; // same name in left.cu
__device__ int scale(int x) { return calls++, FACTOR * x + hidden++; }
__global__ void from_base(int *out) { total = *out = scale(1); }
API void launch_base(int *out) { from_base<<<1, 1>>>(out), fill<<<1, 1>>>(out); }
