// Eigenvalues, singular values and tridiagonal solves: the Routines that no Composite encloses.
#include <utility>

#include "derive/forward.hpp"
#include "derive/library_rules.hpp"
#include "derive/sequential.hpp"
#include "ir/routines.hpp"
#include "library/matrices.hpp"
#include "support/utility.hpp"

namespace ferrule::derive {
namespace {

using namespace ir;
using namespace library;

/// A flat array of a Routine as a batch of matrices.
Value unpacked(Value flat, ElementType element, const Size& height, const Size& width) {
  Shape stored{flat.extent(0), width, height};
  if (is_complex(element)) stored.emplace_back(2);
  return transposed(bitcast(cast(flat, stored), element));
}

/// The inverse, for a batch of matrices or of vectors.
Value flat_like(Value a, const Shape& shape) {
  return cast(bitcast(a.rank() == 3 ? transposed(a) : a, real_type(a.element())), shape);
}

/// Element `j` of each vector, all down column `j` of a matrix like `a`.
Value by_column(Value vectors, Value a) {
  return broadcast(convert(vectors, a.element()), a.shape(), {0, 2});
}

/// `a / (values[j] - values[i])`, and 0 on the diagonal.
Value over_gaps(Value a, Value values) {
  const Value is_diagonal = equal(depth_below_diagonal(a), 0);
  const Value spread = by_column(values, a);
  return select(is_diagonal, 0, a / select(is_diagonal, 1, spread - transposed(spread)));
}

/// Element `j` is column `j` of `left`, conjugated, times column `j` of `right`.
Value column_products(Value left, Value right) { return sum(right * conjugate(left), {1}); }

Values hermitian_eigen_tangents(const Node& node, const Routine& op, Value t) {
  const Value vectors = unpacked(node.result(0), op.element, op.rows, op.rows);
  const Value moved = matmul(hermitian_from_lower(unpacked(t, op.element, op.rows, op.rows)), vectors);
  const Value turn = over_gaps(matmul(adjoint(vectors), moved), node.result(1));
  return {
      flat_like(matmul(vectors, turn), node.types[0].shape), real_part(column_products(vectors, moved)), {}};
}

/// `node`, run again if it lacks what this option gives.
const Node& with_option(const Node& node, int option) {
  Routine op = *node.as<Routine>();
  return std::exchange(op.option, option) == option ? node : node.graph->add(op, node.operands);
}

Values singular_tangents(const Node& node, const Routine& op, Value t) {
  const Node& whole = with_option(node, std::max(op.option, 1));
  const Size& m = op.rows;
  const Size& n = op.columns;
  const Value values = whole.result(0);
  const Value u = columns(unpacked(whole.result(1), op.element, m, op.option == 2 ? m : n), 0, n);
  const Value v = unpacked(whole.result(2), op.element, n, n);
  const Value moved = matmul(unpacked(t, op.element, m, n), v);
  Values tangents{real_part(column_products(u, moved)), {}, {}, {}};
  if (op.option == 0) return tangents;

  const Value inner = matmul(adjoint(u), moved);
  const Value s = by_column(values, inner);
  const Value inverse = select(equal(values, 0), 0, 1 / select(equal(values, 0), 1, values));
  const auto turn = [&](Value a) { return over_gaps(a + adjoint(a), values * values); };
  Value left_turn = turn(inner * s);
  if (is_complex(op.element)) {
    const Value phase = (inner - adjoint(inner)) * by_column(inverse * 0.5, inner);
    left_turn = select(equal(depth_below_diagonal(inner), 0), phase, left_turn);
  }
  Value du = matmul(u, left_turn);
  if (m != n) du = du + (moved - matmul(u, inner)) * by_column(inverse, moved);
  tangents[1] =
      op.option == 1 || m == n
          ? flat_like(du, node.types[1].shape)
          : missing_tangent(node.result(1), {t}, "the full set of singular vectors of an oblong matrix");
  tangents[2] = flat_like(matmul(v, turn(inner * transposed(s))), node.types[2].shape);
  return tangents;
}

Values general_eigen_tangents(const Node& node, const Routine& op, Value t) {
  const Node& whole = with_option(node, 3);
  const ElementType type = complex_type(real_type(op.element));
  const Value left = unpacked(whole.result(1), type, op.rows, op.rows);
  const Value right = unpacked(whole.result(2), type, op.rows, op.rows);
  const Value moved = matmul(convert(unpacked(t, op.element, op.rows, op.rows), type), right);
  const Value overlap = column_products(left, right);
  Values tangents{flat_like(column_products(left, moved) / overlap, node.types[0].shape)};
  for (const int i : {1, 2})
    tangents.push_back(missing_tangent(node.result(i), {t}, "an eigenvector of a general matrix"));
  return joined(tangents, {Value{}});
}

Value band_of(const Routine& op, Value flat) { return unpacked(flat, op.element, op.rows, 1); }

Values tridiagonal_solve_tangents(const Node& node, const Routine& op, const Values& t) {
  const Value x = unpacked(node.result(), op.element, op.rows, op.columns);
  Value right = t[3];
  for (const int band : {0, 1, 2}) {
    if (!t[band]) continue;
    const Value product = broadcast_to(band_of(op, t[band]), x.shape()) * shifted(x, 1, 1 - band);
    right = plus(right, -flat_like(product, node.types[0].shape));
  }
  return {node.graph->add(op, joined(subrange(node.operands, 0, 3), {right})).result(), {}};
}

}  // namespace

Values routine_tangents(const Node& node, const Values& t) {
  const Routine& op = *node.as<Routine>();
  switch (op.kind) {
    case RoutineKind::HermitianEigen: return hermitian_eigen_tangents(node, op, t[0]);
    case RoutineKind::SingularValues: return singular_tangents(node, op, t[0]);
    case RoutineKind::GeneralEigen: return general_eigen_tangents(node, op, t[0]);
    case RoutineKind::TridiagonalSolve: return tridiagonal_solve_tangents(node, op, t);
    default:
      return map_each(node.results(), [&](Value result) {
        return missing_tangent(result, t, fmt::format("the factorisation '{}'", form_of(op).name));
      });
  }
}

Value transposed_tridiagonal_solve(const Routine& op, const Values& bands, Value cotangent) {
  const auto moved = [&](Value band, int distance) {
    return flat_like(shifted(band_of(op, band), 1, distance), band.shape());
  };
  // On pairs of reals, the transpose of a complex map is its adjoint.
  const auto conjugated = [&](Value band) { return flat_like(conjugate(band_of(op, band)), band.shape()); };
  const Values swapped{moved(bands[2], 1), bands[1], moved(bands[0], -1)};
  return cotangent.graph().add(op, joined(map_each(swapped, conjugated), {cotangent})).result();
}

}  // namespace ferrule::derive
