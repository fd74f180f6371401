#include "shared.h"
extern "C" PROTECTED int on_request(int x) { return x; }
