// The logging runtime, which here also saves each container as a driver would find it: through the
// pointers that the program hands over. They go to $SAVE_TO, numbered in order.
#include <stdlib.h>
#include <string.h>
#define __cudaRegisterFatBinary log_cuda
#define __hipRegisterFatBinary log_hip
#include "../offload/mock/rt.c"
#undef __cudaRegisterFatBinary
#undef __hipRegisterFatBinary

static uint64_t number(const unsigned char *at, int size) {
  uint64_t value = 0;
  memcpy(&value, at, size);
  return value;
}

static uint64_t size_of(const unsigned char *data) {
  if (data[0] == 0x50) return number(data + 6, 2) + number(data + 8, 8);
  if (data[0] == 'C') return number(data + 8, number(data + 4, 2) == 2 ? 4 : 8);
  uint64_t end = 0, row = 32;
  for (uint64_t i = number(data + 24, 8); i > 0; i--, row += 24 + number(data + row + 16, 8))
    end = number(data + row, 8) + number(data + row + 8, 8);
  return end;
}

static void save(const unsigned char *data, const char *role) {
  static int saved;
  char path[4096];
  snprintf(path, sizeof path, "%s/%02d.%s", getenv("SAVE_TO"), saved++, role);
  FILE *file = fopen(path, "wb");
  if (!file || fwrite(data, size_of(data), 1, file) != 1 || fclose(file)) abort();
}

void **__cudaRegisterFatBinary(struct wrapper *w) {
  save(w->data, "fatbin");
  for (int i = 0; w->version == 2 && w->extra[i]; i++) save(w->extra[i], "module.fatbin");
  return log_cuda(w);
}

void **__hipRegisterFatBinary(struct wrapper *w) {
  save(w->data, "hipfb");
  return log_hip(w);
}
