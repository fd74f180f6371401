__device__ int runtime_state = 5;
