void strange(void) { __asm__ volatile(".long 0xffffffff"); }
