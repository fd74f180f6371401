__attribute__((noinline)) void greedy(void) { __asm__ volatile("v_mov_b32 v99, 0" ::: "v99"); }
void middle(void) { greedy(); }
