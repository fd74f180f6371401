#include <stdio.h>
typedef int (*Step)(int);
extern __device__ int bias;
__device__ int near_bias = 3;
__device__ __noinline__ int other_scale(int x) { return x * 3 + bias; }
__device__ __noinline__ int other_chain(int x) { return other_scale(x + 7) ^ x; }
// The same instructions, with another variable at the end of the chain.
__device__ __noinline__ int near_scale(int x) { return x * 3 + near_bias; }
__device__ __noinline__ int near_chain(int x) { return near_scale(x + 7) ^ x; }

__device__ int add(int x) { return x + 5; }
__device__ int other_add(int x) { return x + 5; }
__device__ Step steps[2] = {add, other_add};

__device__ int only_in_dead_table(int x) { return x - 9; }
__device__ int never_called(int x) {
  static __constant__ long long dead_constants[8] = {1, 2, 3, 4, 5, 6, 7, 8};
  static Step dead_table[2] = {only_in_dead_table, add};
  static int dead_zeroes[100];
  printf("dead text");
  return dead_constants[x] + dead_table[x](x) + dead_zeroes[x]++;
}
__device__ int read_tables(int x) {
  static __constant__ char live_bytes[3] = {1, 5, 6};
  static __constant__ __align__(16) int live_vector[4] = {2, 7, 8, 9};
  static const char *live_names[2] = {"\0live text", "more"};
  return live_bytes[x] + live_vector[x] + live_names[x][0];
}
__constant__ int visible[4] = {1, 2, 3, 4};
static __device__ int registered = 5;
__managed__ int managed;
