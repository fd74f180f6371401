// A kernel that calls a function in another file.
float scale(float factor, float value);

kernel void saxpy(float a, global const float *x, global float *y) {
  uint i = __builtin_amdgcn_workitem_id_x();
  y[i] += scale(a, x[i]);
}
