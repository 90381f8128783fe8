// The runtime's factorisations and solves of real matrices, as the definitions of the Composites in
// factorizations.hpp.
#pragma once

#include "library/matrices.hpp"

namespace ferrule::library {

/// A parameter of a Composite, and the operand that it stands for. Where that is a transposed or reversed
/// view, the routine reads the matrix behind it, so that no copy is made.
struct MatrixOperand {
  ir::Value parameter;
  ir::Value given;
};

ir::Value real_cholesky(const MatrixOperand& a);
ir::Value real_lower_solve(const MatrixOperand& a, const MatrixOperand& b, bool unit_diagonal);
ir::Values real_lu(const MatrixOperand& a);
ir::Values real_qr(const MatrixOperand& a);
/// There are as many taus as columns, and no fewer rows. It has no derivative.
ir::Value real_reflection_product(ir::Value reflections, ir::Value taus);

}  // namespace ferrule::library
