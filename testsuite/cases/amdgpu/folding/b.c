#define FUNCTION __attribute__((noinline))
volatile int left = 1, right = 1;
FUNCTION int twin_b(int x) { return x * 3 + left; }
FUNCTION int taken_b(int x) { return x ^ 5; }
int pong_b(int);
FUNCTION int ping_b(int x) { return x ? pong_b(x - 1) * 7 : 1; }
FUNCTION int pong_b(int x) { return x ? ping_b(x - 2) * 9 : 2; }
const int table_b[2] = {1, 2};
int (*pointer_b)(int) = taken_b;
__attribute__((amdgpu_kernel)) void kernel_b(int *out) { *out = twin_b(*out); }
