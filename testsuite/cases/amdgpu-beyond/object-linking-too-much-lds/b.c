__attribute__((address_space(3), loader_uninitialized)) volatile int far[9000];
int lookup(int i) { return far[i]; }
