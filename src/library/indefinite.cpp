#include "library/indefinite.hpp"

#include <cmath>

#include "library/floats.hpp"
#include "library/indexing.hpp"
#include "library/matrices.hpp"
#include "library/statistics.hpp"

namespace ferrule::library {
namespace {

using namespace ir;
using enum ElementType;

// Matrices are [batch, n, n], columns [batch, n], and numbers [batch].

Value spread(Value numbers, Value like) { return along(numbers, like, {0}); }
Value entry(Value column, Value row) { return take_points(column, {positions_in(row, 0), row}); }
Value column_at(Value a, Value index) { return take_points(transposed(a), {positions_in(index, 0), index}); }

/// LAPACK's measure of size.
Value size_of(Value x) {
  return is_complex(x.element()) ? abs(parts_of(x).re) + abs(parts_of(x).im) : abs(x);
}

struct Pivot {
  Value row;
  Value is_block;
};

Pivot choose_pivot(Value rest, Value k) {
  // It gives steps of one and of two columns the same bound on growth.
  const double alpha = (1 + std::sqrt(17)) / 8;
  const Value own = size_of(column_at(rest, k));
  const Value rows = positions_in(own, 1);
  const Value below = select(rows > spread(k, own), own, 0);
  const Value best = arg_extreme(BinaryOp::Max, below, 1, Tie::First);
  const Value peak = entry(below, best);
  const Value other = size_of(column_at(rest, best));
  const Value other_peak = reduce(
      BinaryOp::Max, select((rows >= spread(k, own)) & not_equal(rows, spread(best, own)), other, 0), {1});
  const Value moves = (entry(own, k) < peak * alpha) & (entry(own, k) < peak * alpha * (peak / other_peak));
  return {select(moves, best, k), moves & (entry(other, best) < other_peak * alpha)};
}

/// The state is what remains to be factored, the factors, the pivots, and whether column `k` is done already.
Values eliminate(Value k, const Values& state, bool is_hermitian) {
  const auto mirrored = [&](Value x) { return is_hermitian ? conjugate(x) : x; };
  const auto [pivot, is_block] = choose_pivot(state[0], k);
  const Value last = k + convert(is_block, I64);
  const Value rows = positions_in(state[2], 1);
  const Value order = select(equal(rows, spread(last, rows)), spread(pivot, rows),
                             select(equal(rows, spread(pivot, rows)), spread(last, rows), rows));
  const Value rest = take_points(
      state[0], {positions_in(state[0], 0), along(order, state[0], {0, 1}), along(order, state[0], {0, 2})});

  // A single pivot is a block whose second column is that of the identity.
  const Values columns{column_at(rest, k), select(spread(is_block, rows), column_at(rest, last), 0)};
  const Value a = spread(entry(columns[0], k), rows);
  const Value b = spread(select(is_block, entry(columns[0], last), 0), rows);
  const Value d = spread(select(is_block, entry(columns[1], last), 1), rows);
  const Value determinant = a * d - b * mirrored(b);
  const Value divisor = select(equal(determinant, 0), 1, determinant);
  const Values multipliers{(columns[0] * d - columns[1] * b) / divisor,
                           (columns[1] * a - columns[0] * mirrored(b)) / divisor};

  Values next{rest, state[1],
              select((rows >= spread(k, rows)) & (rows <= spread(last, rows)),
                     spread(negated_if(is_block, pivot + 1), rows), state[2])};
  for (int i = 1; i >= 0; --i) {
    next[0] = next[0] - along(multipliers[i], rest, {0, 1}) * along(mirrored(columns[i]), rest, {0, 2});
    const Value stored = select(rows > spread(last, rows), multipliers[i], columns[i]);
    next[1] = select(equal(positions_in(rest, 2), spread(i == 0 ? k : last, rest)),
                     along(stored, rest, {0, 1}), next[1]);
  }
  for (size_t i = 0; i < next.size(); ++i) next[i] = select(spread(state[3], next[i]), state[i], next[i]);
  next.push_back(is_block & ~state[3]);
  return next;
}

}  // namespace

Values indefinite_factors(Value a, bool is_hermitian) {
  Graph& graph = a.graph();
  const Size n = row_count(a);
  const Size count = element_count(batch_shape(a));
  const Value given = reshape(a, {count, n, n});
  const Value whole = is_hermitian ? hermitian_from_lower(given)
                                   : select(depth_below_diagonal(given) < 0, transposed(given), given);
  const Values start{whole, full_like(whole, 0), full(graph, {I64, {count, n}}, 0),
                     full(graph, {Bool, {count}}, 0)};
  const Values done =
      n == 0 || count == 0 ? start : repeat(graph, n, start, [&](Value k, const Values& state) {
        return eliminate(broadcast_to(k, {count}), state, is_hermitian);
      });
  return {reshape(select(depth_below_diagonal(whole) < 0, 0, done[1]), a.shape()),
          reshape(done[2], batch_shape(a, {n}))};
}

}  // namespace ferrule::library
