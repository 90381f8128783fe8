// The routines of `ir::Routine`. A library gets those that it uses, and the interpreter runs the same code.
// ../dense/ has faster ones for real matrices.
#pragma once

#include "elimination.hpp"
#include "schur.hpp"

#define FERRULE_COMPLEX_TYPES(X, name) X(name, c64, Complex<float>) X(name, c128, Complex<double>)
#define FERRULE_EACH_TYPE(X, name) X(name, f32, float) X(name, f64, double) FERRULE_COMPLEX_TYPES(X, name)

/// X(routine, the element type's name, the element type)
#define FERRULE_EACH_ROUTINE(X)              \
  FERRULE_COMPLEX_TYPES(X, cholesky)         \
  FERRULE_COMPLEX_TYPES(X, lu)               \
  FERRULE_COMPLEX_TYPES(X, triangular_solve) \
  FERRULE_EACH_TYPE(X, tridiagonal_solve)    \
  FERRULE_COMPLEX_TYPES(X, qr)               \
  FERRULE_EACH_TYPE(X, pivoted_qr)           \
  FERRULE_EACH_TYPE(X, hessenberg)           \
  FERRULE_EACH_TYPE(X, tridiagonal)          \
  FERRULE_EACH_TYPE(X, hermitian_eigen)      \
  FERRULE_EACH_TYPE(X, singular_values)      \
  FERRULE_EACH_TYPE(X, schur)                \
  FERRULE_EACH_TYPE(X, general_eigen)
