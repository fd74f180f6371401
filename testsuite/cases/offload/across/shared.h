#pragma once
#include "../gpu/rt.h"
#define API __attribute__((visibility("default")))
#ifndef FACTOR
#define FACTOR 3
#endif
__device__ int scale(int), scale_twice(int), shift(int);
API void launch_base(int *);
API void launch_left(int *);
// Two libraries have a stub of this kernel.
template <class T> __global__ void fill(T *out) { *out = 1; }
