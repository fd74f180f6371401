// Makes the host's C library declare its types as on a 64-bit machine.
#define __x86_64__ 1
#include <features.h>
#include <bits/types.h>
#include <pthread.h>
#undef __x86_64__
