// Each routine as a formula on batches of matrices. ir/routines.hpp says what they take and give; a list is
// a row here.
#pragma once

#include "optimize/routines/arrays.hpp"

namespace ferrule::optimize::routines {

// ordering.cpp

/// The positions of the `wanted` lowest among the first `count` keys, whose integer words are rows.
Array order(const Arrays& words, Array count, const ir::Size& wanted);
/// The positions of all keys, in order, by comparing each with every other.
Array order_by_counting(const Arrays& words);
Arrays true_positions(Array flags);
/// A box is a column, and a class a row of `scores`. The chosen classes and positions are two columns.
Arrays suppress(Array boxes, Array scores, Array thresholds, Array settings, const ir::Size& room);

// fourier.cpp: of each column.

Array fourier(Array z);
Array inverse_fourier(Array z);
/// All `length` frequencies of a real signal, given those that decide the others.
Array whole_spectrum(Array half, const ir::Size& length);

// elimination.cpp

Array cholesky(Array a);
Arrays lu(Array a);
Array triangular_solve(Array a, Array b, bool is_upper, bool has_unit_diagonal);
/// The bands are columns.
Arrays tridiagonal_solve(Array below, Array diagonal, Array above, Array b);

// reflections.cpp

Arrays qr(Array a);
Arrays pivoted_qr(Array a, Array marks);
Arrays hessenberg(Array a);
Arrays tridiagonal(Array a);
/// The product of the reflections, times `c`.
Array apply_reflections(Array reflections, Array taus, Array c);

// spectra.cpp

Arrays hermitian_eigen(Array a);
/// U has `left_count` columns.
Arrays singular_values(Array a, const ir::Size& left_count);

}  // namespace ferrule::optimize::routines
