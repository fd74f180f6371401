int printf(constant const char *, ...);
kernel void second(int x) { printf("first %d\n", x); printf("then %d\n", x); }
