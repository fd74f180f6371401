#include "shared.h"
extern "C" {
PROTECTED int unused_variable = 1;
PROTECTED extern const int unused_constant = 2;
PROTECTED int exported_function(int x) { return twice_defined<8>(x); }
__attribute__((weak)) int overridden(int x) { return twice_defined<400>(x); }
int for_machine_code(int x) { return x * 3; }
HIDDEN int undefined(void);
HIDDEN int dead(void) { return undefined(); }
PROTECTED __attribute__((amdgpu_kernel)) void entry(int *out) {
  *out = need_not_be_exported(from_member(overridden(twice_defined<8>(*out))));
}
PROTECTED __attribute__((amdgpu_kernel)) void mixed(int *out) { *out = from_machine_code(*out); }
}
