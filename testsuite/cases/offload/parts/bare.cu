// Needs no header, so it compiles for any host.
struct dim3 { unsigned x, y, z; };
extern "C" int cudaLaunchKernel(const void *, dim3, dim3, void **, unsigned long, void *);
__attribute__((global)) void entry() {}
int main() {}
