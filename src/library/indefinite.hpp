#pragma once

#include "ir/builder.hpp"

namespace ferrule::library {

/// Bunch and Kaufman's `L D L'` of symmetric or Hermitian matrices, from their lower triangles, as LAPACK
/// stores it: both factors in one triangle, and the I64 pivots, which count from 1 and are negative for a
/// block of two.
ir::Values indefinite_factors(ir::Value a, bool is_hermitian);

}  // namespace ferrule::library
