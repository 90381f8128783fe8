#include "library/spectra.hpp"

#include <cmath>
#include <numbers>

#include "library/floats.hpp"
#include "library/indexing.hpp"
#include "library/matrices.hpp"
#include "support/utility.hpp"

namespace ferrule::library {
namespace {

using namespace ir;
using enum ElementType;

/// The values, the left and the right vectors as columns, and `info`, of a matrix with at least as many rows
/// as columns.
Values tall_decomposition(Value a, SingularVectors vectors) {
  const Size m = row_count(a);
  const Size n = column_count(a);
  const Size wanted = vectors == SingularVectors::None ? 0 : 1;
  return run_routine(RoutineKind::SingularValues, static_cast<int>(vectors), {a},
                     {{real_type(a.element()), {n}},
                      {a.element(), {wanted * m, vectors == SingularVectors::Full ? m : n}},
                      {a.element(), {wanted * n, n}},
                      {I32, {}}});
}

/// Taylor's series, for a norm of at most 1, as a polynomial in the fourth power.
Value small_exponential(Value a) {
  const Value square = matmul(a, a);
  const Values powers{identity_like(a), a, square, matmul(square, a)};
  const Value fourth = matmul(square, square);
  Value total;
  for (int first = real_type(a.element()) == F64 ? 16 : 8; first >= 0; first -= 4) {
    total = total ? matmul(total, fourth) : full_like(a, 0);
    for (int k = 3; k >= 0; --k) total = total + powers[k] / std::tgamma(first + k + 1);
  }
  return total;
}

}  // namespace

Singular singular_decomposition(Value a, SingularVectors vectors) {
  const Size m = row_count(a);
  const Size n = column_count(a);
  const Size count = min(m, n);
  const bool is_full = vectors == SingularVectors::Full;
  const auto decompose = [&](bool tall) {
    const Values parts = tall_decomposition(tall ? a : adjoint(a), vectors);
    const Value values = with_shape(parts[0], batch_shape(a, {count}));
    if (vectors == SingularVectors::None) return Values{values, parts[3]};
    return Values{values, parts[3], with_shape(parts[tall ? 1 : 2], batch_shape(a, {m, is_full ? m : count})),
                  with_shape(adjoint(parts[tall ? 2 : 1]), batch_shape(a, {is_full ? n : count, n}))};
  };
  const Size tall = at_least(m, n);
  Values parts = tall.is_constant() ? decompose(tall == 1)
                                    : branch(size_value(a.graph(), tall), {[&] { return decompose(false); },
                                                                           [&] { return decompose(true); }});
  parts.resize(4);
  return {parts[0], parts[1], parts[2], parts[3]};
}

Values hermitian_eigen(Value a) {
  constexpr int64_t kLargestForJacobi = 12;  // It takes several times the arithmetic of QR steps.
  const Size n = row_count(a);
  return run_routine(RoutineKind::HermitianEigen, across_lanes(a, kLargestForJacobi), {a},
                     {{a.element(), {n, n}}, {real_type(a.element()), {n}}, {I32, {}}});
}

Values general_eigen(Value a, bool wants_left, bool wants_right) {
  const Size n = row_count(a);
  const ElementType type = complex_type(real_type(a.element()));
  const int left = wants_left ? 1 : 0;
  const int right = wants_right ? 1 : 0;
  return run_routine(RoutineKind::GeneralEigen, 2 * left + right, {a},
                     {{type, {n}}, {type, {n * left, n}}, {type, {n * right, n}}, {I32, {}}});
}

/// Each matrix is halved until it is small, and its exponential is squared as often.
Value matrix_exponential(Value a) {
  // A bound on the turns lets reverse mode through the loop. Of a larger matrix, the result is NaN.
  constexpr double kMostHalvings = 64;
  const Axes batch = axis_range(0, a.rank() - 2);
  const Value norm = reduce(BinaryOp::Max, sum(abs(a), {a.rank() - 2}), {a.rank() - 2});
  const Value needed = select(norm > 1, ceil(log(norm) / std::numbers::ln2), 0);
  const Value halvings = convert(minimum(needed, kMostHalvings), I32);
  const Value scale =
      convert(select(needed > kMostHalvings, kNaN, pow(0.5, convert(halvings, norm.element()))), a.element());
  const Value most = reduce(BinaryOp::Max, halvings, batch);
  return while_loop(
      {integer(a.graph(), I32, 0), small_exponential(a * along(scale, a, batch))},
      [&](const Values& state) { return (state[0] < kMostHalvings) & (state[0] < most); },
      [&](const Values& state) {
        return Values{state[0] + 1,
                      select(along(state[0] < halvings, a, batch), matmul(state[1], state[1]), state[1])};
      })[1];
}

}  // namespace ferrule::library
