// Variables that the host registers and never uses. Under --gc-variables the image lacks them.
__device__ int unused[1000] = {1};
__constant__ int unused_constants[1000] = {2};
