// Compiled to machine code, unlike the others.
#include "shared.h"
extern "C" int from_machine_code(int x) { return for_machine_code(x) + 1; }
