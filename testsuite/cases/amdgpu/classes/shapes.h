// Virtual tables, inline variables and templates: each is in a COMDAT group of both objects.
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
template <int Side> __attribute__((amdgpu_kernel)) void measure(int *out) { *out = Side + calls++; }
const Shape *pick(int);
