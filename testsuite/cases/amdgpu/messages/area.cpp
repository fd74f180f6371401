extern "C" int clamp_to_range(int);
namespace geometry {
int area(int width, int height) {
  return clamp_to_range(width * height);
}
}
