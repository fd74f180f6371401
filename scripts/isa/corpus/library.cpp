// Instantiates numeric and container code from the C++ library, as device programs do.
#include <algorithm>
#include <cmath>
#include <complex>
#include <map>
#include <numeric>
#include <random>
#include <vector>

template <class T> struct Algorithms {
  static void sort(T *a, T *b) { std::sort(a, b); }
  static void stable_sort(T *a, T *b) { std::stable_sort(a, b); }
  static void select(T *a, T *b, T *c) { std::nth_element(a, b, c); }
  static T *rotate(T *a, T *b, T *c) { return std::rotate(a, b, c); }
  static T *merge(T *a, T *b, T *c, T *d) { return std::merge(a, b, b, c, d); }
  static bool permute(T *a, T *b) { return std::next_permutation(a, b); }
  static T dot(T *a, T *b, T *c) { return std::inner_product(a, b, c, T()); }
  static T *scan(T *a, T *b, T *c) { return std::partial_sum(a, b, c); }
  static void insert(std::vector<T> &v, int at, int n, T x) { v.insert(v.begin() + at, n, x); }
  static int count(std::map<T, int> &m, T x) { return m[x]++; }
};

template <class T> struct Numerics {
  using Complex = std::complex<T>;
  static T bessel(T a, T x) { return std::cyl_bessel_j(a, x) + std::cyl_bessel_k(a, x); }
  static T elliptic(T k, T n, T x) { return std::ellint_2(k, x) + std::ellint_3(k, n, x); }
  static T series(T x) { return std::riemann_zeta(x) + std::expint(x); }
  static T polynomials(unsigned n, T x) { return std::sph_legendre(n, 2, x) + std::hermite(n, x); }
  static Complex ratio(Complex a, Complex b) { return a / b + a * b + std::pow(a, 5); }
  static T normal(std::mt19937 &random) { return std::normal_distribution<T>()(random); }
  static T gamma(std::minstd_rand &random, T a) { return std::gamma_distribution<T>(a)(random); }
};

template struct Algorithms<signed char>;
template struct Algorithms<short>;
template struct Algorithms<long>;
template struct Algorithms<float>;
template struct Numerics<float>;
template struct Numerics<double>;
