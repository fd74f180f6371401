int even(int);
int odd(int i) { return i ? even(i - 1) * 5 : 0; }
int grow(int i) { volatile int frame[i]; frame[i / 2] = 1; return frame[0]; }
int fixed(int i) { volatile int frame[10]; frame[i] = 1; return frame[0]; }
