// Virtual tables, inline variables and an inline kernel: each is in a COMDAT group of both objects.
struct Shape {
  virtual int area() const { return 0; }
  virtual int corners() const { return 0; }
};
template <int Side> struct Square : Shape {
  int area() const override { return Side * Side; }
};
inline int calls;
inline const char *name() {
  static int asked;
  return asked++ ? "again" : "a shape, again";
}
inline __attribute__((amdgpu_kernel, used)) void count(int *out) { *out = calls++; }
const Shape *pick(int);
