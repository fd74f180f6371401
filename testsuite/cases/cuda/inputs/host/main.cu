// Host objects, an archive of them and a fatbin. The host never launches `idle`.
extern __device__ int helper(int);
__global__ void launched(int *out) { out[0] = helper(out[0]); }
__global__ void idle(int *out) { out[0] = 1; }
void start(int *out) { launched<<<1, 1>>>(out); }
