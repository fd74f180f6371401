// With base.cu and left.cu it is a program. With the rest of the diamond it launches one kernel more.
#include "shared.h"
API __attribute__((weak)) void launch_top(int *);
__global__ void from_main(int *out) { *out = scale_twice(1); }
int main() {
  launch_top ? launch_top(nullptr) : launch_left(nullptr);
  from_main<<<1, 1>>>(nullptr);
}
