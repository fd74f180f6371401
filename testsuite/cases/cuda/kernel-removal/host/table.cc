// Plain C++ that takes a kernel's address, for a later cudaLaunchKernel.
void by_address(int *);
void *table[] = {(void *)by_address};
