// Direct factorisations and solves of batches of real or complex matrices. Small fixed sizes are written out,
// and the rest go to the runtime; large complex ones in blocks, joined by products.
#pragma once

#include "library/matrices.hpp"

namespace ferrule::library {

/// The lower factor, from the lower triangle. If the matrix is not positive definite, some diagonal entry of
/// the result is not above 0.
ir::Value cholesky(ir::Value a);

struct TriangularSystem {
  bool left = true;  ///< `op(a) x = b`; otherwise `x op(a) = b`.
  bool lower = true;
  bool transposed = false;
  bool conjugated = false;
  bool unit_diagonal = false;
};
ir::Value triangular_solve(ir::Value a, ir::Value b, TriangularSystem system);

/// With partial pivoting: both factors in one matrix, the I32 row that each row in turn was exchanged with,
/// and the order in which that leaves the rows.
ir::Values lu(ir::Value a);
/// Row `i` of the result is row `order[i]` of `a`.
ir::Value take_rows(ir::Value a, ir::Value order);

/// Solves `a x = b`, or the transposed system, given the LU `factors` of `a` with no exchange of rows. Only
/// derivatives read `a`; with it they cost one more solve, not one more factorisation.
ir::Value lu_solve(ir::Value a, ir::Value factors, ir::Value b, bool transposes = false);

/// Householder vectors below the diagonal and R above, and the taus, as LAPACK has them.
ir::Values qr(ir::Value a);
/// `q c`, or `adjoint(q) c`, for the `q` of which `reflections` and `taus` are the factors.
ir::Value apply_reflections(ir::Value reflections, ir::Value taus, ir::Value c, bool adjoint_of_q);
/// The first `count` columns of that `q`.
ir::Value orthogonal_factor(ir::Value reflections, ir::Value taus, const ir::Size& count);

}  // namespace ferrule::library
