#include "shared.h"
extern "C" NOINLINE int overridden(int x) { return twice_defined<8>(x) + twice_defined<32>(x); }
