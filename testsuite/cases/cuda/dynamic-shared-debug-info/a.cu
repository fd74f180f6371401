// Without -g at the link, .debug_info gets all ones for the address of a dynamic array.
extern __shared__ int pool[];
__global__ void run() { pool[0] = 1; }
