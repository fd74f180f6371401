int deep(int i) {
  volatile int frame[100];
  frame[i] = 7;
  return frame[0];
}
