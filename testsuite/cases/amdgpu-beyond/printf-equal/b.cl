int printf(constant const char *, ...);
kernel void second(int x) { printf("then %d\n", x); printf("first %d\n", x); }
