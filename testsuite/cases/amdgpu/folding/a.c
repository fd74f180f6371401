#define FUNCTION __attribute__((noinline))
extern volatile int left, right;
FUNCTION int twin_a(int x) { return x * 3 + left; }
FUNCTION int other_target(int x) { return x * 3 + right; }
FUNCTION int taken_a(int x) { return x ^ 5; }
int pong_a(int);
FUNCTION int ping_a(int x) { return x ? pong_a(x - 1) * 7 : 1; }
FUNCTION int pong_a(int x) { return x ? ping_a(x - 2) * 9 : 2; }
const int table_a[2] = {1, 2};
int (*pointer_a)(int) = taken_a;
__attribute__((amdgpu_kernel)) void kernel_a(int *out) { *out = twin_a(*out); }
