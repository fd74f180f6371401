struct point { int x, y; };
int norm(struct point);
static __attribute__((noinline)) int scale(int x) { return x * 3; }
__attribute__((amdgpu_kernel)) void run(int *out) { *out = scale(norm((struct point){out[0], out[1]})); }
