extern "C" __device__ float scale(float factor, float value) { return factor * value; }
