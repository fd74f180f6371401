void wide(void) { __asm__ volatile("v_mov_b32 v99, 0" ::: "v99"); }
