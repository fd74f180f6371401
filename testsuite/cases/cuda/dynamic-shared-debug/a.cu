// Under -g a dynamic array keeps its symbol, and so has one start in all kernels.
extern __shared__ int pool[];
__global__ void small() { pool[0] = 1; }
__global__ void large() { __shared__ int own[5]; own[0] = 1; pool[0] = 1; }
