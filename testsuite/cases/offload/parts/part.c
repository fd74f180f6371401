// One of several parts of a process. Each has device code of its own, with the same names.
#pragma omp requires unified_address
#pragma omp declare target
static int number = NUMBER;
#pragma omp end declare target
int NAME(void) {
  int result = 0;
  number = -1; // the host's copy, which a region that falls back to the host would read
#pragma omp target map(from : result)
  result = number;
  return result;
}
