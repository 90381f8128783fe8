// Jacobi's methods for eigenvalues and singular values. In each round of a sweep, column j turns with column
// (round - j) mod n: all pairs of a round are apart, and a sweep has each pair once.
#include <cmath>

#include "library/floats.hpp"
#include "library/indexing.hpp"
#include "library/matrices.hpp"
#include "optimize/routines/formulas.hpp"

namespace ferrule::optimize::routines {
namespace {

using namespace ir;
using namespace library;
using enum ElementType;

/// About ten are usual.
constexpr int kMostSweeps = 60;

double epsilon(Array a) { return real_type(a.element()) == F64 ? 0x1p-52 : 0x1p-23; }

Array partners(Array a, Array round) {
  const Array j = column_numbers(a);
  return where(j > round, round + extent_of(a, kAcross), round) - j;
}

/// For each column.
struct Rotation {
  Array partner;
  Array sine;
  Array versine;  ///< 1 less the cosine, which keeps its digits where the angle is small.
  Array shift;    ///< What it takes from the diagonal.
};

/// The one that makes a Hermitian matrix's `coupling`, in the partner's row, 0 where it `matters`.
Rotation rotation_for(Array partner, Array diagonal, Array coupling, Array matters) {
  const Array size = where(matters, magnitude(coupling), 1);
  const Array gap = (columns_at(diagonal, partner) - diagonal) * 0.5;
  const Array rises = where(equal(gap, 0), column_numbers(diagonal) < partner, gap > 0);
  const Array tangent = where(matters, where(rises, size, -size) / (abs(gap) + hypotenuse(gap, size)), 0);
  const Array secant = sqrt(1 + tangent * tangent);
  return {partner, coupling / size * (tangent / secant), tangent * tangent / (secant * (1 + secant)),
          tangent * size};
}

Array operator*(Array a, const Rotation& turn) {
  return a - (turn.versine * a + turn.sine * columns_at(a, turn.partner));
}

/// A matrix whose largest part is near 1, or zeros in place of one that is not finite.
struct Normalized {
  Array matrix;
  Array unit;
  Array is_finite;
};

Normalized normalized(Array a) {
  const Array unit = unit_for(maximum(reduced(BinaryOp::Max, largest_part(a), {kDown, kAcross}), 0));
  return {where(is_finite(unit), a / unit, 0), unit, is_finite(unit)};
}

/// The `results`, or NaN where it `failed`, and `info`.
Arrays with_info(Arrays results, Array failed) {
  for (Array& x : results) x = where(failed, kNaN, x);
  results.emplace_back(convert(failed, I32));
  return results;
}

/// Turns the columns of a square `a` until they are orthogonal. Gives those, the product of the rotations,
/// and flags on the columns that the last sweep still turned.
Arrays orthogonalized(Array a) {
  const Size n = a.extent(kAcross);
  const Array j = column_numbers(a);
  // Above what rounding leaves of the cosine between two columns, or the sweeps would not end.
  const Array tolerance = epsilon(a) * (2 + sqrt(extent_of(a, kDown, real_type(a.element()))));
  const auto round = [&](Array number, const Arrays& state) {
    const Array partner = partners(a, number);
    const Array squares = total(squared_size(state[0]), kDown);
    const Array products = total(conjugate(columns_at(state[0], partner)) * state[0], kDown);
    // Both of a pair take the same rounding of their product.
    const Array coupling = where(j < partner, products, conjugate(columns_at(products, partner)));
    const Array own = sqrt(squares);
    const Array other = columns_at(own, partner);
    const Array matters = ~equal(j, partner) & (minimum(own, other) > epsilon(a) * epsilon(a)) &
                          (magnitude(coupling) > tolerance * (own * other));
    const Rotation turn = rotation_for(partner, squares, coupling, matters);
    return Arrays{state[0] * turn, state[1] * turn, state[2] | matters};
  };
  const Array none = zeros(a, Bool, 1, n);
  return while_any(
      kMostSweeps, {a, identity(a, n, n), ~none}, [](const Arrays& state) { return state[2]; },
      [&](Array, const Arrays& state) { return for_turns(n, {state[0], state[1], none}, round); });
}

}  // namespace

Arrays hermitian_eigen(Array a) {
  const Size n = a.extent(kAcross);
  const Array i = row_numbers(a);
  const Array j = column_numbers(a);
  const Normalized given = normalized(hermitian_from_lower(a));
  const auto matters = [&](Array coupling, Array own, Array other) {
    return rough_size(coupling) >
           epsilon(a) / 4 * (rough_size(own) + rough_size(other)) + std::pow(epsilon(a), 3);
  };
  const auto unsettled = [&](const Arrays& state) {
    const Array diagonal = real_part(diagonal_of(state[0]));
    return (i > j) & matters(state[0], diagonal, transposed(diagonal));
  };
  const auto round = [&](Array number, const Arrays& state) {
    const Array partner = partners(a, number);
    const Array diagonal = real_part(diagonal_of(state[0]));
    const Array lower = at(state[0], maximum(j, partner), minimum(j, partner));
    const Rotation turn =
        rotation_for(partner, diagonal, where(j < partner, lower, conjugate(lower)),
                     ~equal(j, partner) & matters(lower, diagonal, columns_at(diagonal, partner)));
    const Array turned = adjoint(adjoint(state[0] * turn) * turn);
    return Arrays{where(equal(i, j), diagonal - turn.shift, where(equal(i, partner), 0, turned)),
                  state[1] * turn};
  };
  const Arrays end = while_any(kMostSweeps, {given.matrix, identity(a, n, n)}, unsettled,
                               [&](Array, const Arrays& state) { return for_turns(n, state, round); });
  const Array values = real_part(diagonal_of(end[0]));
  const Array order = order_by_counting({values});
  return with_info({columns_at(end[1], order), columns_at(values, order) * given.unit},
                   ~given.is_finite | reduced(BinaryOp::Or, unsettled(end), {kDown, kAcross}));
}

/// With A P = Q R and R^H X = Y S, U is Q X and V is P Y. The columns of R^H are short, and need few sweeps.
/// Y comes from reflections, which make it orthogonal even where S has zeros.
Arrays singular_values(Array a, const Size& left_count) {
  const Size m = a.extent(kDown);
  const Size n = a.extent(kAcross);
  const Normalized given = normalized(a);
  const Arrays factors = pivoted_qr(given.matrix, zeros(a, I32, 1, n));
  const Array r = with_length(factors[0], kDown, n);
  const Arrays end = orthogonalized(adjoint(where(depth_below_diagonal(r) > 0, 0, r)));
  const Array units = unit_for(highest(largest_part(end[0]), kDown));
  const Array values = units * sqrt(total(squared_size(end[0] / units), kDown));
  const Array order = order_by_counting({-values});

  const Arrays reflected = qr(columns_at(end[0], order));
  const Array unsigned_y = apply_reflections(reflected[0], reflected[1], identity(a, n, n));
  const Array y = where(real_part(diagonal_of(reflected[0])) < 0, -unsigned_y, unsigned_y);
  const Array x = with_length(with_length(columns_at(end[1], order), kDown, m), kAcross, left_count);
  const Array completed = where(column_numbers(x) < extent_of(a, kAcross), x, identity(a, m, left_count));
  return with_info(
      {columns_at(values, order) * given.unit, apply_reflections(factors[0], factors[2], completed),
       rows_at(y, transposed(order_by_counting({factors[1]})))},
      ~given.is_finite | highest(end[2], kAcross));
}

}  // namespace ferrule::optimize::routines
