#include "import/stablehlo/matrix_rules.hpp"

#include "import/stablehlo/forms.hpp"
#include "ir/routines.hpp"
#include "library/factorizations.hpp"
#include "library/floats.hpp"
#include "library/slopes.hpp"
#include "support/utility.hpp"

namespace ferrule::import::stablehlo {
namespace {

using namespace ir;
using namespace library;
using enum BinaryOp;

/// Zeros that move with `x`.
Value change_of(Value x) { return sloped(x, full_like(x, 1)); }

Value determinant(Value a) {
  const Values parts = lu(a);
  const int last = parts[1].rank() - 1;
  const Value stays = equal(parts[1], iota(a.graph(), parts[1].type(), last));
  const Value pivots = diagonal(parts[0]);
  return reduce(Multiply, select(stays, pivots, -pivots), {last});
}

/// The determinant to second order, at any rank. Between its singular vectors the matrix is diagonal, and
/// there each minor is a product of singular values.
Value determinant_series(Value a) {
  const Size n = row_count(a);
  const int last = a.rank() - 1;
  const Values svd = run_routine(
      RoutineKind::SingularValues, 1, {with_no_slope(a)},
      {{real_type(a.element()), {n}}, {a.element(), {n, n}}, {a.element(), {n, n}}, {ElementType::I32, {}}});
  const Value change = matmul(matmul(adjoint(svd[1]), change_of(a)), svd[2]);

  const Type cube{ElementType::I32, batch_shape(a, {n, n, n})};
  const auto is_left_out = [&](int axis) {
    return equal(iota(a.graph(), cube, axis), iota(a.graph(), cube, last + 1));
  };
  const Value values = broadcast(svd[0], cube.shape, joined(axis_range(0, last - 1), {last + 1}));
  const Value by_row = is_left_out(last - 1);
  const Value minors = reduce(Multiply, select(by_row | is_left_out(last), 1, values), {last + 1});

  const Value along = broadcast(diagonal(change), a.shape(), axis_range(0, last));
  const Value pairs = (along * transposed(along) - change * transposed(change)) * 0.5;
  const Value terms = select(equal(depth_below_diagonal(a), 0), change, pairs) * convert(minors, a.element());
  return sum(terms, {last - 1, last}) * determinant(matmul(svd[1], adjoint(svd[2])));
}

/// True for each matrix with a pivot that is 0, or that has lost half its digits in cancelling.
Value is_nearly_singular(Value factors) {
  const Value sizes = abs(factors);
  const int last = sizes.rank() - 1;
  const Value cancelled = sum(select(depth_below_diagonal(sizes) > 0, sizes * transposed(sizes), 0), {last});
  const double share = sizes.element() == ElementType::F64 ? 0x1p-26 : 0x1p-12;
  return reduce(Or, diagonal(sizes) <= cancelled * share, {last - 1});
}

/// The change in the pseudo-inverse `p` of `a`, at a constant rank.
Value pseudo_inverse_change(Value a, Value p, Value change) {
  const Value outside_columns = matmul(p, matmul(adjoint(p), adjoint(change)));
  const Value outside_rows = matmul(matmul(adjoint(change), adjoint(p)), p);
  const Value inside = matmul(matmul(p, change) + matmul(outside_columns, a), p);
  return outside_columns + outside_rows - inside - matmul(p, matmul(a, outside_rows));
}

}  // namespace

/// `sign * exp(log(abs(...)))`, of one element or of the pivots.
Value determinant_model(Value y) {
  if (!y.as<Binary>()) return {};
  const Value sign = part(y, Binary{Multiply});
  Value logarithm = part(beneath_views(part(y, Binary{Multiply}, 1)), Unary{UnaryOp::Exp});
  const Value element = part(sign, Unary{UnaryOp::Sign});
  if (element)
    return part(part(logarithm, Unary{UnaryOp::Log}), Unary{UnaryOp::Abs}) == element ? element : Value{};
  if (const Value whole = part(logarithm, Unary{UnaryOp::Real})) logarithm = whole;
  const Value total = unless_number(logarithm, -kInfinity);
  if (!total || !unless_number(sign, 0) || !are_same(part(sign, Select{}), part(logarithm, Select{})))
    return {};
  const Node* factored = find_source(total, [](const Node& node) { return node.op == Op(Composite{"lu"}); });
  if (factored == nullptr) return {};
  const Value a = factored->operands[0];
  if (a.element() != y.element() || batch_shape(a) != y.shape() || row_count(a) == 0) return {};
  const Value is_singular = is_nearly_singular(factored->result());
  const Value series = if_else(
      reduce(Or, is_singular, axis_range(0, y.rank())), [&] { return Values{determinant_series(a)}; },
      [&] { return Values{full_like(y, 0)}; })[0];
  return select(is_singular, series, y);
}

/// `v @ (u.T / where(s > cutoff, s, inf))`
Value pseudo_inverse_model(Value a, Value y) {
  if (!y.as<Dot>() || a.rank() < 2 || y.type() != transposed(a).type()) return {};
  const Value divisor = beneath_views(part(y.operand(1), Binary{Divide}, 1));
  if (!is_number(part(divisor, Select{}, 2), kInfinity)) return {};
  const Node* routine = find_source(divisor, [](const Node& node) { return node.as<Routine>() != nullptr; });
  if (routine == nullptr) return {};
  if (routine->as<Routine>()->kind == RoutineKind::HermitianEigen) a = (a + adjoint(a)) * 0.5;
  // The slope halfway along a change gives the whole of it to second order.
  const Value change = change_of(a);
  const Value first = pseudo_inverse_change(with_no_slope(a), with_no_slope(y), change);
  return pseudo_inverse_change(with_slope_of(a, change * 0.5), with_slope_of(y, first * 0.5), change);
}

}  // namespace ferrule::import::stablehlo
