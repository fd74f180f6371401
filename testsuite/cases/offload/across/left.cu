// Has a constructor that launches a kernel, if the environment asks for that.
#include "shared.h"
static __device__ int hidden = 2;
__device__ int scale_twice(int x) { return scale(scale(x)) + hidden++; }
static __global__ void from_left(int *out) { *out = scale(2); }
API void launch_left(int *out) { launch_base(out), from_left<<<1, 1>>>(out), fill<<<1, 1>>>(out); }
extern "C" char *getenv(const char *) noexcept;
static int early = getenv("LAUNCH_EARLY") ? (launch_left(nullptr), 1) : 0;
