#include "common.h"
__device__ int helper(int x) { return tuned(x) + knob<int>; }
