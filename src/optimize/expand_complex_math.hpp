// The elementwise primitives on complex numbers, written on their parts.
#pragma once

#include "library/floats.hpp"

namespace ferrule::optimize {

/// For an op whose result is complex.
library::Parts complex_unary(ir::UnaryOp op, const library::Parts& z);
library::Parts complex_binary(ir::BinaryOp op, const library::Parts& a, const library::Parts& b);
ir::Value complex_compare(ir::CompareOp op, const library::Parts& a, const library::Parts& b);

}  // namespace ferrule::optimize
