#pragma once

#include <string>
#include <vector>

#include "ir/ops.hpp"

namespace ferrule::ir {

/// In each line, what a routine gives. Triangles are lower ones, indices count from 0, reflections are stored
/// as in LAPACK, and `info` is 0 on success.
enum class RoutineKind : uint8_t {
  // Selection, from a list of `rows` elements. A result is filled up with zeros.

  /// (keys, how many of them count): the positions of the `columns` lowest, in order. I32 keys have `option`
  /// words, in a list for each, the most significant first. F32 keys are in total order; option 1 reverses
  /// it.
  Order,
  TruePositions,  ///< (flags): the positions of the true ones, and their count.
  /// (boxes, scores for each of `columns` classes, [the highest overlap, the score to exceed], [the most
  /// boxes
  /// of a class, whether an equal score will do]): the class and position of each chosen box, and their
  /// count. A class has room for `option` boxes.
  Suppress,

  // Linear algebra.

  Cholesky,          ///< The factor.
  Lu,                ///< Both factors, the pivots, and the order of the rows.
  TriangularSolve,   ///< (triangle, right-hand sides): the solutions.
  TridiagonalSolve,  ///< (below, diagonal, above, right-hand sides): the solutions, `info`.
  Qr,                ///< R with the reflections, the taus.
  PivotedQr,    ///< (matrix, marks on leading columns): R with the reflections, the columns' order, the taus.
  Hessenberg,   ///< H with the reflections, the taus.
  Tridiagonal,  ///< Of a Hermitian matrix: the reflections, the diagonal, the band beside it, the taus.
  HermitianEigen,  ///< The vectors, the values in increasing order, `info`.
  SingularValues,  ///< Of a tall matrix: the decreasing values, U, V, `info`. Option 1: a thin U; 2: a square
                   ///< one.
  Schur,           ///< T, Z, the eigenvalues, `info`.
  GeneralEigen,    ///< The values, left vectors (option bit 1), right vectors (bit 0), `info`.

  // For real elements alone. For those, the options of runtime/dense/options.h apply above too, and the
  // matrices of Cholesky, Lu, TriangularSolve and Qr lie row by row, like that of the next.

  ReflectionProduct,  ///< (reflections, taus): the first columns of their product.
  /// Of each column of a matrix that lies row by row, with the options of runtime/fourier/lengths.h. `rows`
  /// is the
  /// length of the signal.
  Fourier,
};

/// For one problem of the batch. Each array is flat, and holds a complex number as two reals.
struct RoutineForm {
  std::string_view name;
  std::vector<Type> operands;
  std::vector<Type> results;
  std::vector<Type> scratch;
};

RoutineForm form_of(const Routine& op);

/// "cholesky_f64"
std::string symbol_of(const Routine& op);

}  // namespace ferrule::ir
