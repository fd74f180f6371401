#include "shapes.h"
static constexpr Square<2> small;
static constexpr Square<3> large;
const Shape *pick(int n) { return name()[n] ? static_cast<const Shape *>(&small) : &large; }
