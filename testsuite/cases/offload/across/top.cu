#include "shared.h"
__constant__ int table[2] = {3, 4};
__global__ void from_top(int *out) { *out = scale_twice(shift(table[LANE & 1])); }
API void launch_top(int *out) { launch_left(out), from_top<<<1, 1>>>(out); }
