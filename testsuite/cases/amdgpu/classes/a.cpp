#include "shapes.h"
static constexpr Square<2> small;
extern "C" __attribute__((amdgpu_kernel)) void run(int *out) { *out = (*out ? pick(*out) : &small)->area() + *name(); }
