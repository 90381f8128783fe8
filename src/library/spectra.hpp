// Singular values and eigenvalues of batches of real or complex matrices, and the matrix exponential.
#pragma once

#include "ir/builder.hpp"

namespace ferrule::library {

/// The numbers are the routine's options.
enum class SingularVectors : uint8_t { None, Thin, Full };

/// `a = left diag(values) right_adjoint`, with decreasing values. Vectors that were not asked for are null.
struct Singular {
  ir::Value values;
  ir::Value info;
  ir::Value left;
  ir::Value right_adjoint;
};
Singular singular_decomposition(ir::Value a, SingularVectors vectors);

/// From the lower triangle: the vectors as columns, the increasing values, and `info`.
ir::Values hermitian_eigen(ir::Value a);
/// The complex values, the left and the right vectors as columns, and `info`. Vectors that were not asked for
/// are empty.
ir::Values general_eigen(ir::Value a, bool wants_left, bool wants_right);

ir::Value matrix_exponential(ir::Value a);

}  // namespace ferrule::library
