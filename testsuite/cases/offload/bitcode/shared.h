#define HIDDEN __attribute__((visibility("hidden")))
#define PROTECTED __attribute__((visibility("protected")))
#define NOINLINE __attribute__((noinline))
template <int n> HIDDEN NOINLINE int twice_defined(int x) {
  volatile int frame[n];
  frame[x % n] = x;
  return frame[0];
}
inline int need_not_be_exported(int x) { return x + 1; }
extern "C" {
HIDDEN int from_member(int), from_machine_code(int), for_machine_code(int), overridden(int);
}
