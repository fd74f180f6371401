// Plain C++, so its object does not tell the device link which kernels it uses.
void first(int *), second(int *);
void *kernels[2] = {(void *)first, (void *)second};
