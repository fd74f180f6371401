#include "common.h"
__global__ void run(int *out) { *out = tuned(*out) + helper(*out) + knob<int>; }
