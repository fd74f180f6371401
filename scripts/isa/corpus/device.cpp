// What only GPU code has: vectors, halves, LDS, atomics, lane exchange and matrix instructions.
#define GLOBAL __attribute__((address_space(1)))
#define LOCAL __attribute__((address_space(3)))
#define UNROLL _Pragma("unroll")
template <class T, int N> using Vector = T __attribute__((ext_vector_type(N)));

template <class T, int N> struct Tiles {
  static void multiply(GLOBAL T *out, LOCAL const T *a, LOCAL const T *b, int depth) {
    T sum[N][N] = {};
    for (int k = 0; k < depth; k++)
      UNROLL for (int i = 0; i < N * N; i++) sum[i / N][i % N] += a[k * N + i / N] * b[k * N + i % N];
    UNROLL for (int i = 0; i < N * N; i++) out[i] = sum[i / N][i % N];
  }
  static void stencil(GLOBAL Vector<T, N> *out, GLOBAL const Vector<T, N> *in, int row) {
    *out = in[-1] + in[1] + in[-row] + in[row] - in[0] * T(4);
  }
  static Vector<float, N> widen(Vector<T, N> x) { return __builtin_convertvector(x, Vector<float, N>); }
  static Vector<T, N> divide(Vector<T, N> *x) { return x[0] / x[1]; }
  static T pick(Vector<T, N> *x, int i) { return (*x + *x)[__builtin_amdgcn_readfirstlane(i)]; }
};

template <class T> struct Shared {
  static T add(GLOBAL T *to, T x) { return __atomic_fetch_add(to, x, __ATOMIC_RELAXED); }
  static T most(LOCAL T *to, T x) { return __atomic_fetch_max(to, x, __ATOMIC_RELAXED); }
  static void count(T *to, T x) { __atomic_fetch_add(to, x, __ATOMIC_SEQ_CST); }
  static bool replace(T *at, T old, T x) { return __atomic_compare_exchange(at, &old, &x, false, 0, 0); }
};

#define TILES(T) template struct Tiles<T, 2>; template struct Tiles<T, 4>; template struct Tiles<T, 8>;
TILES(signed char) TILES(short) TILES(int) TILES(long) TILES(_Float16) TILES(float) TILES(double)
template struct Shared<int>;
template struct Shared<unsigned long>;
template struct Shared<float>;
template struct Shared<double>;

int reduce_row(int x) {
  x += __builtin_amdgcn_update_dpp(0, x, 0x111, 15, 15, true);
  x += __builtin_amdgcn_update_dpp(0, x, 0x112, 15, 15, true);
  return x + __builtin_amdgcn_ds_bpermute(x & 63, x) + __builtin_amdgcn_ballot_w64(x > 0);
}

#if defined(__gfx908__) || defined(__gfx90a__) || defined(__gfx942__) || defined(__gfx950__)
void matrix(GLOBAL Vector<float, 32> *sum, GLOBAL float *in, int depth) {
  for (int k = 0; k < depth; k++) *sum = __builtin_amdgcn_mfma_f32_32x32x1f32(in[k], in[-k], *sum, 0, 0, 0);
}
#elif defined(__gfx1100__) && !defined(WAVE64)
void matrix(GLOBAL Vector<float, 8> *sum, GLOBAL Vector<_Float16, 16> *in) {
  *sum = __builtin_amdgcn_wmma_f32_16x16x16_f16_w32(in[0], in[1], *sum);
}
#elif defined(__gfx1201__) && !defined(WAVE64)
void matrix(GLOBAL Vector<float, 8> *sum, GLOBAL Vector<_Float16, 8> *in) {
  *sum = __builtin_amdgcn_wmma_f32_16x16x16_f16_w32_gfx12(in[0], in[1], *sum);
}
#endif
