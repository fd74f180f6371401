// An OpenMP program whose device code needs GCC's libgomp, libm, libgcc and libc.
#include <math.h>
#include <stdio.h>

int main(void) {
  double sum = 0;
#pragma omp target teams distribute parallel for reduction(+ : sum)
  for (int i = 0; i < 100; i++) sum += sin(i) * pow(i, 0.5);
#pragma omp target
  printf("%f\n", sum);
}
