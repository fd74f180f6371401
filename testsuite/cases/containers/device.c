// One symbol of each kind that resolution tells apart.
int needed(void);
__attribute__((weak)) int optional(void);
__attribute__((weak)) int replaceable(void) { return 1; }
__attribute__((visibility("hidden"))) int hidden = 2;
__attribute__((common, visibility("default"))) int tentative;
__attribute__((used, visibility("protected"))) int kept = 3;
__attribute__((selectany)) int grouped = 4;
static int local(void) { return 5; }
__attribute__((amdgpu_kernel)) void entry(int *out) { *out = needed() + optional() + grouped + local(); }
