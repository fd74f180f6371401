// Each of these saves one register on the stack, which gives it a frame of 8 bytes.
#define USE(reg) __asm__ volatile("v_mov_b32 " reg ", 0" ::: reg)

static __attribute__((noinline)) int wide(int i) { USE("v59"); return i * 3; }
static int taken(int i) { USE("v63"); return i; }
int unused(int i) { USE("v199"); return i; }
int (*volatile hook)(int) = taken;

int outer(int count) {
  volatile int frame[30];
  for (int i = 0; i < count; i++) frame[i] = wide(i);
  return frame[0];
}
