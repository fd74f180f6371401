// The tests of error messages name lines of these sources.
namespace geometry {
int area(int width, int height);
}
extern "C" __attribute__((amdgpu_kernel)) void run(int *out) { *out = geometry::area(out[0], out[1]); }
