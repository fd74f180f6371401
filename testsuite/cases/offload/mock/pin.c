// The runtimes' calls for page-locking. With PIN_STATUS set, they fail with that status.
#include <stdio.h>
#include <stdlib.h>
static int status(void) { return getenv("PIN_STATUS") ? atoi(getenv("PIN_STATUS")) : 0; }
#define PINNING(p)                                                              \
  int p##HostRegister(void *start, size_t size, unsigned flags) {               \
    printf(#p "HostRegister %p %zu %u\n", start, size, flags);                  \
    return status();                                                            \
  }                                                                             \
  int p##HostUnregister(void *start) { return printf(#p "HostUnregister %p\n", start), 0; } \
  int p##GetLastError(void) { return puts(#p "GetLastError"), status(); }
PINNING(cuda)
PINNING(hip)
