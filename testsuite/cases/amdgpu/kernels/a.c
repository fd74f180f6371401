extern int counter;
int helper(int);
static const char *const names[] = {"first", "second"};
__attribute__((constructor)) static void start(void) { counter = 1; }
__attribute__((amdgpu_kernel)) void run(int *out) { out[0] = helper(counter) + names[out[1]][0]; }
