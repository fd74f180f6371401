__global__ void launched(int *out) { *out = 2; }
void start(int *out) { launched<<<1, 1>>>(out); }
