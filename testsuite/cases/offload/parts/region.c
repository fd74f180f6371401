// A target region for a GPU. It is registered and never run.
#pragma omp declare target
int counter = 1;
#pragma omp end declare target
void count(void) {
#pragma omp target
  counter++;
}
int __tgt_target_kernel(void) { return 0; }
int main(void) {}
