#include <dlfcn.h>
#include <stdio.h>
int one(void), two(void), library(void), own(void);
int main(void) {
  int (*plugin)(void) = (int (*)(void))dlsym(dlopen("./plugin.so", RTLD_NOW), "plugin");
  printf("%d %d %d %d %d\n", one(), two(), library(), plugin(), own());
}
