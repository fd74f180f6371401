#include "shapes.h"
template void measure<2>(int *);
static constexpr Square<2> small;
static constexpr Square<3> large;
const Shape *pick(int n) { return name()[n] ? static_cast<const Shape *>(&small) : &large; }
