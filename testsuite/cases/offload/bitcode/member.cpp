#include "shared.h"
static __attribute__((address_space(3), loader_uninitialized)) int tile[64];
extern "C" NOINLINE int from_member(int x) { return tile[x & 63]++; }
