// Has only device code, so no host code asks for its library.
#include "shared.h"
__device__ int shift(int x) { return scale(x) + 5; }
