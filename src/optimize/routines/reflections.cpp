// Householder's reflections I - tau v v^H, one to a turn, as runtime/linear_algebra/reflections.h has them.
#include "library/floats.hpp"
#include "library/indexing.hpp"
#include "library/matrices.hpp"
#include "optimize/routines/formulas.hpp"

namespace ferrule::optimize::routines {
namespace {

using namespace ir;
using namespace library;
using enum ElementType;

struct Reflection {
  Array first;   ///< The row that it begins at.
  Array stored;  ///< A column that has v below that row.
  Array tau;

  Array vector() const { return where(row_numbers(stored) > first, stored, 1); }
  Reflection inverse() const { return {first, stored, conjugate(tau)}; }
};

/// The one whose inverse leaves `column` with a real number in the row `first`, and zeros below it.
Reflection reflection_for(Array column, Array first) {
  const Array i = row_numbers(column);
  const Array tail = highest(where(i > first, largest_part(column), 0), kDown);
  const Array given = rows_at(column, first);
  const Array unit = unit_for(maximum(tail, largest_part(given)));
  const Array head = given / unit;
  const Array length = sqrt(total(where(i >= first, squared_size(column / unit), 0), kDown));
  const Array beta = -copy_sign(length, real_part(head));
  const Array is_done = (tail <= 0) & equal(imaginary_part(given), 0);
  const Array stored = where(i > first, column / unit / (head - beta), beta * unit);
  return {first, where(is_done | (i < first), column, stored), where(is_done, 0, (beta - head) / beta)};
}

Array operator*(const Reflection& h, Array a) {
  const Array v = h.vector();
  const Array is_reached = row_numbers(a) >= h.first;
  const Array weights = h.tau * total(where(is_reached, conjugate(v) * a, 0), kDown);
  return where(is_reached & ~equal(h.tau, 0), a - v * weights, a);
}

Array operator*(Array a, const Reflection& h) { return adjoint(h.inverse() * adjoint(a)); }

/// `a` with `h` stored in column `k` and `beyond` after that, and `taus` with that of `h`.
Arrays with_reflection(Array a, Array taus, Array k, const Reflection& h, Array beyond) {
  const Array j = column_numbers(a);
  return {where(j > k, beyond, where(equal(j, k), h.stored, a)),
          where(equal(column_numbers(taus), k), h.tau, taus)};
}

Arrays eliminate_column(Array a, Array taus, Array k) {
  const Reflection h = reflection_for(columns_at(a, k), k);
  return with_reflection(a, taus, k, h, h.inverse() * a);
}

Array no_taus(Array a) { return zeros(a, a.element(), 1, min(a.extent(kDown), a.extent(kAcross))); }

}  // namespace

Arrays qr(Array a) {
  const Array taus = no_taus(a);
  return for_turns(taus.extent(kAcross), {a, taus},
                   [](Array k, const Arrays& state) { return eliminate_column(state[0], state[1], k); });
}

/// A wide matrix has a turn for each column too, in which a marked one comes forward.
Arrays pivoted_qr(Array a, Array marks) {
  const Array j = column_numbers(a);
  const Arrays start{with_length(a, kDown, max(a.extent(kDown), 1)), zeros(a, I32, 1, j.extent(kAcross)) + j,
                     no_taus(a)};
  const Arrays end = for_turns(a.extent(kAcross), start, [&](Array k, const Arrays& state) {
    const Array rest = where(row_numbers(state[0]) >= k, state[0], 0);
    const Array unit = unit_for(highest(largest_part(rest), kDown));
    const Array lengths = unit * sqrt(total(squared_size(rest / unit), kDown));
    const Array claims =
        where(equal(columns_at(marks, state[1]), 0), where(is_nan(lengths), -1, lengths), kInfinity);
    const Array sources = exchanged(j, k, first_highest(claims, j >= k, kAcross));
    const Arrays next = eliminate_column(columns_at(state[0], sources), state[2], k);
    return Arrays{next[0], columns_at(state[1], sources), next[1]};
  });
  return {with_length(end[0], kDown, a.extent(kDown)), end[1], end[2]};
}

Arrays hessenberg(Array a) {
  const Size count = max(a.extent(kDown) - 1, 0);
  return for_turns(count, {a, zeros(a, a.element(), 1, count)}, [](Array k, const Arrays& state) {
    const Reflection h = reflection_for(columns_at(state[0], k), k + 1);
    return with_reflection(state[0], state[1], k, h, h.inverse() * (state[0] * h));
  });
}

/// It is the Hessenberg form of a Hermitian matrix.
Arrays tridiagonal(Array a) {
  const Arrays form = hessenberg(hermitian_from_lower(a));
  const Array depth = depth_below_diagonal(a);
  const Array k = column_numbers(form[1]);
  return {where(depth > 0, form[0], where(depth < 0, a, real_part(form[0]))), real_part(diagonal_of(form[0])),
          real_part(at(form[0], k + 1, k)), form[1]};
}

Array apply_reflections(Array reflections, Array taus, Array c) {
  return for_turns(taus.extent(kAcross), {c}, [&](Array turn, const Arrays& state) {
    const Array k = extent_of(taus, kAcross) - 1 - turn;
    return Arrays{Reflection{k, columns_at(reflections, k), columns_at(taus, k)} * state[0]};
  })[0];
}

}  // namespace ferrule::optimize::routines
