// Direct factorisations and solves. Each rule differentiates the identity that defines the factors, so it
// costs a few solves and products whichever algorithm found them.
#include "derive/library_rules.hpp"
#include "library/factorizations.hpp"
#include "support/utility.hpp"

namespace ferrule::derive {
namespace {

using namespace ir;
using namespace library;

Value strictly_lower(Value a) { return select(depth_below_diagonal(a) > 0, a, 0); }
Value upper(Value a) { return select(depth_below_diagonal(a) > 0, 0, a); }
Value unit_lower(Value a) { return select(depth_below_diagonal(a) > 0, a, identity_like(a)); }
Value corner(Value a, const Size& count) { return columns(rows(a, 0, count), 0, count); }
Value divided_by_upper(Value a, Value triangle) {
  return triangular_solve(triangle, a, {.left = false, .lower = false});
}

bool is_unit(const Node& node) { return attribute<int64_t>(node, "unit_diagonal") != 0; }
bool transposes(const Node& node) { return attribute<int64_t>(node, "transposes") != 0; }

Values lu_solve_tangents(const Node& node, const Values& t) {
  const Value moved = t[0] ? -matmul(transposes(node) ? transposed(t[0]) : t[0], node.result()) : Value{};
  const Value right = plus(t[2], moved);
  return {right ? lu_solve(node.operands[0], node.operands[1], right, transposes(node)) : Value{}};
}

Values solve_tangents(const Node& node, const Values& t) {
  Value right = t[1];
  if (t[0]) {
    const Value read = select(depth_below_diagonal(t[0]) >= (is_unit(node) ? 1 : 0), t[0], 0);
    right = plus(right, -matmul(read, node.result()));
  }
  return {triangular_solve(node.operands[0], right, {.unit_diagonal = is_unit(node)})};
}

Values cholesky_tangents(const Node& node, const Values& t) {
  const Value l = node.result();
  const Value half = triangular_solve(l, hermitian_from_lower(t[0]), {});
  const Value inner = triangular_solve(l, half, {.left = false, .transposed = true, .conjugated = true});
  const Value lower = strictly_lower(inner);
  return {matmul(l, select(equal(depth_below_diagonal(inner), 0), inner * 0.5, lower))};
}

/// For `a = l u` with `l` tall and unit lower, and `u` square: the tangent of `l`, and that of `u` divided by
/// `u` from the right.
std::pair<Value, Value> unpivoted_tangents(Value l, Value u, Value t) {
  const Size count = column_count(l);
  const Value scaled = divided_by_upper(t, u);
  const Value growth =
      upper(triangular_solve(rows(l, 0, count), rows(scaled, 0, count), {.unit_diagonal = true}));
  return {scaled - matmul(l, growth), growth};
}

/// Nothing is divided by the last pivot of a square matrix, so that one may be 0.
Value with_safe_last_pivot(Value u, const Size& height) {
  const Value row = iota(u.graph(), {ElementType::I64, u.shape()}, u.rank() - 2);
  const Value is_last = equal(row, size_value(u.graph(), height - 1)) & equal(depth_below_diagonal(u), 0);
  return select(is_last & equal(u, 0), 1, u);
}

/// The part of `lower` below the diagonal and the rest of `upper`, in one matrix of the shape of `like`.
Value packed(Value lower, Value upper, Value like) {
  const auto extended = [&](Value a) {
    Shape high(a.rank(), 0);
    for (const int axis : {a.rank() - 2, a.rank() - 1}) high[axis] = like.extent(axis) - a.extent(axis);
    return pad(a, scalar(a.graph(), a.element(), 0), Shape(a.rank(), 0), high);
  };
  const Value below = extended(lower);
  return select(depth_below_diagonal(like) > 0, below, extended(upper));
}

Values lu_tangents(const Node& node, const Values& t) {
  const Value factors = node.result();
  const Size count = min(row_count(factors), column_count(factors));
  const Value l = unit_lower(columns(factors, 0, count));
  const Value u = upper(rows(factors, 0, count));
  const Value permuted = take_rows(t[0], node.result(2));
  const Value pivots = with_safe_last_pivot(corner(u, count), row_count(factors));
  const Value dl = strictly_lower(unpivoted_tangents(l, pivots, columns(permuted, 0, count)).first);
  const Value rest = rows(permuted, 0, count) - matmul(rows(dl, 0, count), u);
  return {packed(dl, triangular_solve(rows(l, 0, count), rest, {.unit_diagonal = true}), factors), {}, {}};
}

/// The tangents of Q and R are the usual ones. The reflections are the unpivoted LU factors of `1 - Q`, with
/// the taus on the diagonal of U.
Values qr_tangents(const Node& node, const Values& t) {
  const Value factors = node.result();
  const Value taus = node.result(1);
  const Size count = taus.shape().back();
  const Value v = unit_lower(columns(factors, 0, count));
  const Value r = upper(rows(factors, 0, count));
  const Value q = orthogonal_factor(factors, taus, count);
  const Value scaled = divided_by_upper(columns(t[0], 0, count), corner(r, count));
  const Value inner = matmul(adjoint(q), scaled);
  const Value below = strictly_lower(inner);
  Value turn = below - adjoint(below);
  if (is_complex(turn.element()))
    turn = select(equal(depth_below_diagonal(turn), 0), (inner - conjugate(inner)) * 0.5, turn);
  const Value dq = matmul(q, turn - inner) + scaled;
  const Value projected = matmul(adjoint(q), t[0]);
  const Value dr = projected - matmul(turn, r);
  const Value u =
      triangular_solve(rows(v, 0, count), rows(identity_like(q) - q, 0, count), {.unit_diagonal = true});
  const Value pivots =
      select(equal(depth_below_diagonal(u), 0), broadcast_to(expand_axes(taus, {taus.rank()}), u.shape()), u);
  const auto [dv, growth] = unpivoted_tangents(v, with_safe_last_pivot(pivots, row_count(v)), -dq);
  return {packed(dv, dr, factors), diagonal(growth) * taus};
}

}  // namespace

void add_factorization_rules(LibraryRules& rules) {
  rules["lower_solve"] = {[](const Node& node, const Values& x) {
                            return Values{triangular_solve(x[0], x[1], {.unit_diagonal = is_unit(node)})};
                          },
                          solve_tangents,
                          [](const Node& node, const Values& others, Value cotangent) {
                            return triangular_solve(others[0], cotangent,
                                                    {.transposed = true, .unit_diagonal = is_unit(node)});
                          },
                          LibraryRule::Form::Columns};
  rules["lu_solve"] = {
      [](const Node& node, const Values& x) { return Values{lu_solve(x[0], x[1], x[2], transposes(node))}; },
      lu_solve_tangents,
      [](const Node& node, const Values& others, Value cotangent) {
        return lu_solve(others[0], others[1], cotangent, !transposes(node));
      },
      LibraryRule::Form::Columns};
  rules["cholesky"] = {[](const Node&, const Values& x) { return Values{cholesky(x[0])}; },
                       cholesky_tangents};
  rules["lu"] = {[](const Node&, const Values& x) { return lu(x[0]); }, lu_tangents};
  rules["qr"] = {[](const Node&, const Values& x) { return qr(x[0]); }, qr_tangents};
}

}  // namespace ferrule::derive
