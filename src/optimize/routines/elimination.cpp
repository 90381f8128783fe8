// Factorisations and solves by elimination. Each turn finishes a column, and updates all that lies beyond it.
#include "library/indexing.hpp"
#include "library/matrices.hpp"
#include "optimize/routines/formulas.hpp"

namespace ferrule::optimize::routines {
namespace {

using namespace ir;
using namespace library;
using enum ElementType;

/// It writes that row alone, where a selection would write them all.
Array with_row(Array a, Array k, Array row) {
  return a.graph().add(Scatter{{kDown}, std::nullopt, OutOfRange::Clamp}, {a, row, k}).result();
}

Array entry(Array row, int column) { return columns(row, column, column + 1); }

}  // namespace

Array cholesky(Array a) {
  const Array i = row_numbers(a);
  const Array j = column_numbers(a);
  const Array factor = for_turns(a.extent(kDown), {a}, [&](Array k, const Arrays& state) {
    const Array rest = state[0];
    const Array root = sqrt(real_part(at(rest, k, k)));
    const Array column = where(equal(i, k), root, columns_at(rest, k) / root);
    return Arrays{where(j > k, rest - column * adjoint(column), where(equal(j, k), column, rest))};
  })[0];
  return where(i >= j, factor, 0);
}

Arrays lu(Array a) {
  const Size count = min(a.extent(kDown), a.extent(kAcross));
  const Array i = row_numbers(a);
  const Array j = column_numbers(a);
  const Arrays start{a, zeros(a, I32, 1, count), zeros(a, I32, a.extent(kDown), 1) + i};
  return for_turns(count, start, [&](Array k, const Arrays& state) {
    const Array sizes = rough_size(columns_at(state[0], k));
    const Array pivot = first_highest(where(is_nan(sizes), 0, sizes), i >= k, kDown);
    const Array sources = exchanged(i, k, pivot);
    const Array rest = rows_at(state[0], sources);
    const Array head = at(state[0], pivot, k);
    const Array column = at(state[0], sources, k) / where(equal(head, 0), 1, head);
    const Array updated = where(equal(j, k), column, rest - column * rows_at(state[0], pivot));
    return Arrays{where((i > k) & (j >= k), updated, rest),
                  where(equal(column_numbers(state[1]), k), pivot, state[1]), rows_at(state[2], sources)};
  });
}

Array triangular_solve(Array a, Array b, bool is_upper, bool has_unit_diagonal) {
  const Array i = row_numbers(a);
  // A row is divided when it is used and again at the end, so that no turn changes the row that it reads.
  const Array rest = for_turns(max(a.extent(kDown) - 1, 0), {b}, [&](Array turn, const Arrays& state) {
    const Array k = is_upper ? extent_of(a, kDown) - 1 - turn : turn;
    const Array known = has_unit_diagonal ? rows_at(state[0], k) : rows_at(state[0], k) / at(a, k, k);
    return Arrays{where(is_upper ? i < k : i > k, state[0] - columns_at(a, k) * known, state[0])};
  })[0];
  return has_unit_diagonal ? rest : rest / at(a, i, i);
}

/// With partial pivoting, and so row after row. An equation is its three coefficients from the unknown that
/// goes next, and then its right-hand sides.
Arrays tridiagonal_solve(Array below, Array diagonal, Array above, Array b) {
  const Size m = b.extent(kDown);
  const Array i = row_numbers(b);
  const Array last = extent_of(b, kDown) - 1;
  const Array equations = concat({below, diagonal, where(i < last, above, 0), b}, kAcross);
  const Array j = column_numbers(equations);
  const auto advanced = [&](Array equation) {
    return where(equal(j, 2), 0, columns_at(equation, where(j < 2, j + 1, j)));
  };
  const Arrays start{equations, advanced(with_length(equations, kDown, 1))};
  const Array upper = for_turns(m, start, [&](Array k, const Arrays& state) {
    const Array next = rows_at(equations, k + 1);
    const Array exchanges = (k < last) & (rough_size(entry(next, 0)) > rough_size(entry(state[1], 0)));
    const Array pivot = where(exchanges, next, state[1]);
    const Array other = where(exchanges, state[1], next);
    return Arrays{with_row(state[0], k, pivot), advanced(other - entry(other, 0) / entry(pivot, 0) * pivot)};
  })[0];
  const Array x =
      for_turns(m, {zeros(b, b.element(), m, b.extent(kAcross))}, [&](Array turn, const Arrays& state) {
        const Array k = last - turn;
        const Array row = rows_at(upper, k);
        const auto known = [&](int step) {
          return where(turn >= step, entry(row, step) * rows_at(state[0], k + step), 0);
        };
        const Array rest = columns(row, 3, row.extent(kAcross)) - known(1) - known(2);
        return Arrays{with_row(state[0], k, rest / entry(row, 0))};
      })[0];
  const Array singular = lowest(where(equal(entry(upper, 0), 0), i + 1, INT32_MAX), kDown);
  return {x, where(equal(singular, INT32_MAX), 0, singular)};
}

}  // namespace ferrule::optimize::routines
